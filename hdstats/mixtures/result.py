"""What every fitted mixture offers."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from hdstats._checks import check_flag, refuse_extras
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Sample
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.components import Components
from hdstats.mixtures.em import Solution
from hdstats.mixtures.outliers import name_rows
from hdstats.mixtures.scoring import Comparison, Score
from hdstats.report import Axes, Summary, Table, data_plots, frame_table, number
from hdstats.results.comparison import Scores
from hdstats.results.predictor import Predictor
from hdstats.results.protocol import LikelihoodResult
from hdstats.tuning import CRITERIA, LikelihoodCriterion


@dataclass(frozen=True, eq=False, repr=False)
class MixtureResult(LikelihoodResult):
    """A fitted mixture. Components are numbered from 0, the largest first; coefficients are in the data's units.

    `kkt_violation` is the solver's worst violation over all columns, plus how far a further EM step moves, in error
    SDs. The criteria leave out the surcharge for small or narrow components, which `component_criteria` shows.
    """

    _bound: BoundModel
    _fit: Solution
    _score: Score
    _comparison: Comparison | None

    @property
    @abstractmethod
    def _sample(self) -> Sample:
        """The rows that the components were fitted to."""

    @property
    def n_components(self) -> int:
        return len(self._components)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with one column for each component."""
        return self._frame(self._components.coefficients)

    @property
    def mixing_weights(self) -> pd.Series:
        """The share of the population in each component."""
        return pd.Series(self._components.proportions, self._labels, copy=True)

    @property
    def scale(self) -> pd.Series:
        """Each component's error variance, with no correction for degrees of freedom."""
        return pd.Series(self._components.variances, self._labels, copy=True)

    @property
    def supports(self) -> list[list[str]]:
        """For each component, the penalized columns whose coefficients are not zero."""
        return list(map(self._penalized, self._components.nonzero()))

    @property
    def selected(self) -> list[str]:
        """The penalized columns that are not zero in some component."""
        return self._penalized(self._components.columns[self._components.coefficients.any(axis=0)])

    @property
    def llf(self) -> float:
        """The log-likelihood at these estimates."""
        return self._fit.llf

    @property
    def df_model(self) -> float:
        """The number of coefficients in use, over all components; under a ridge term, the hats' traces."""
        return self._score.n_parameters - (2 * self.n_components - 1)

    @property
    def component_criteria(self) -> pd.DataFrame:
        """The criteria of each number of components that was tried; NaN for one that collapsed."""
        return (self._comparison or Comparison({self.n_components: self._score}, {})).frame()

    @property
    def nobs(self) -> int:
        """The number of rows that the components were fitted to, counting `freq_weights`."""
        return self._sample.nobs

    @property
    def noise_rows(self) -> pd.Index:
        """The labels of the gross outliers. Estimates, criteria and tests are those of the other rows."""
        return self._bound.design.index[self._is_noise]

    @property
    def labels(self) -> pd.Series:
        """Each training row's most probable component; -1 for the `noise_rows`."""
        return self.memberships().idxmax(axis=1).mask(self._is_noise, -1)

    @overload
    def predict(self, data: Any = ..., *, by_component: Literal[False] = ..., **extras: Any) -> pd.Series: ...

    @overload
    def predict(self, data: Any = ..., *, by_component: bool, **extras: Any) -> pd.DataFrame: ...

    @computation()
    def predict(self, data: Any = None, *, by_component: bool = False, **extras: Any) -> pd.Series | pd.DataFrame:
        """Predict the mean response of rows whose component is not known.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            New rows; by default the training rows. A missing value in a column in use gives NaN.
        by_component : bool
            Return a DataFrame with each component's mean.
        **extras
            ``offset`` or ``exposure``, where the model had them as values.
        """
        design, components = self._bound.design, self._components
        if data is None:
            refuse_extras(extras)
            index, offset, X = design.index, design.offset, self._bound.likelihood.sample.gather(components.columns)
        else:
            rows = design.encoder.new_rows(data, components.columns, random=False, **extras)
            index, offset, X = rows.index, rows.offset, rows.X
        means = X @ components.coefficients.T + (0 if offset is None else offset[:, None])
        if check_flag("by_component", by_component):
            return pd.DataFrame(means, index, self._labels)
        return pd.Series(means @ components.proportions, index)

    @computation()
    def memberships(self, data: Any = None, **extras: Any) -> pd.DataFrame:
        """The posterior probability of each component, given a row's predictors and its response.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            New rows, with their response; rows without one are left out. By default the training rows, among
            which the `noise_rows` have 0 for every component.
        **extras
            For `data`: its weights and offsets and, for a model from arrays, ``y``.
        """
        design, components = self._bound.design, self._components
        if data is None:
            refuse_extras(extras)
            sample = self._bound.likelihood.sample
            errors = components.errors(sample)
        else:
            design = design.encoder.new_design(data, components.columns, **extras)
            sample = self._bound.specification.bind(design).likelihood.sample
            errors = sample.y - sample.offset - components.coefficients @ sample.gather(np.arange(sample.n_columns)).T
        found = components.expect(sample, errors)[0]
        return pd.DataFrame((found * ~self._is_noise if data is None else found).T, design.index, self._labels)

    def plot_residuals(self, ax: Axes | None = None, *, kind: str = "fitted") -> Axes:
        """Draw each row's standardized residual in its most probable component, and return the matplotlib axes.

        `kind` is "fitted", for a plot against that component's mean, or "qq", against normal quantiles.
        """
        if kind not in ("fitted", "qq"):
            raise ValueError(f"kind must be 'fitted' or 'qq', not {kind!r}.")
        sample, rows = self._bound.likelihood.sample, np.flatnonzero(~self._is_noise)
        labels = self.labels.to_numpy()[rows]
        errors = self._components.errors(sample)[labels, rows]
        values = errors * np.sqrt(sample.precision[rows] / self._components.variances[labels])
        if kind == "qq":
            values = np.repeat(values, sample.freq_weights[rows].astype(int))
            return data_plots.normal_quantiles(values, "standardized residual", ax)
        return data_plots.residuals(sample.y[rows] - errors, values, "standardized residual", ax)

    def scores(self, *, by_laplace: bool = False) -> Scores:
        """What `hdstats.compare` needs."""
        figures = {"n_selected": len(self.selected), "lam": self.lam, "llf": self.llf}
        figures |= self._criteria | {"converged": self.converged}
        params = pd.concat([own.add_suffix(f" ({k})") for k, own in self.params.items()])
        y, basis = self._bound.design.y[~self._is_noise], self._bound.likelihood.criterion_basis
        return Scores(f"Mixture of {self.n_components}", figures, params, y, self.nobs, basis=basis)

    def _criterion(self, criterion: LikelihoodCriterion) -> float:
        return self._score.value(criterion)

    @property
    def _size(self) -> str:
        components = "1 component" if self.n_components == 1 else f"{self.n_components} components"
        outliers = f", {name_rows(self._bound, self._is_noise)} set aside" if len(self.noise_rows) else ""
        return f"{components}, {len(self._components.columns)} columns in use{outliers}"

    @property
    def _contents(self) -> dict[str, Any]:
        components = self._components
        predictor = Predictor(self._bound.design.encoder, components.columns, components.coefficients, self.family)
        return super()._contents | {"predictor": predictor}

    @property
    def _components(self) -> Components:
        return self._fit.components

    @property
    def _is_noise(self) -> Mask:
        rows, kept = np.arange(len(self._bound.design.y)), self._sample.rows
        return ~np.isin(rows, rows if kept is None else kept)

    @property
    def _labels(self) -> pd.Index:
        return pd.RangeIndex(self.n_components, name="component")

    def _penalized(self, columns: Indices) -> list[str]:
        return self._names(columns[self._bound.design.penalty_weights[columns] > 0])

    def _frame(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values.T, self._names(self._components.columns), self._labels, copy=True)

    def _stacked(self, tables: dict[str, pd.DataFrame], columns: list[Indices]) -> pd.DataFrame:
        """Tables with a column for each component, as one with a row for each of the components' own columns."""
        parts = {
            k: pd.DataFrame({name: table.loc[self._names(own), k] for name, table in tables.items()})
            for k, own in enumerate(columns)
        }
        return pd.concat(parts, names=["component", "term"])

    @property
    def _failure(self) -> str:
        return (
            f"EM did not converge (KKT violation {self.kkt_violation:.2g}), so these estimates cannot be trusted. "
            "The data may not tell so many components apart."
        )

    def _summarize(self, method: str, facts: list[tuple[str, str]], frame: pd.DataFrame, notes: list[str]) -> Summary:
        design, comparison = self._bound.design, self._comparison
        freq_weights = self._bound.likelihood.sample.freq_weights
        n_noise, *counts = np.bincount(self.labels + 1, freq_weights, self.n_components + 1)
        weights, variances = self.mixing_weights, self.scale
        rows = [[str(k), number(weights[k]), number(variances[k] ** 0.5), f"{counts[k]:.0f}"] for k in self._labels]
        tables = [Table("Components", ["", "Mixing weight", "Error SD", "Rows assigned"], rows)]
        tables += [frame_table(f"Component {k}", part.droplevel(0)) for k, part in frame.groupby(level=0)]
        data, first_notes = self._data_facts, [] if self.converged else [self._failure]
        if n_noise:
            data.append(("Rows set aside (outliers)", f"{n_noise:.0f}"))
            first_notes.append(
                f"No component explains the response in {name_rows(self._bound, self._is_noise)} (noise_rows). "
                "Estimates, criteria and tests are those of the other rows. If these are a small subgroup, and not "
                "errors, fit all rows with noise=False."
            )
        notes, count = [*first_notes, "Coefficients are in the data's own units.", *notes], str(self.n_components)
        if comparison is not None:
            count += f", by {'EBIC' if self._score.candidates else 'BIC'} + surcharge"
            rows = [
                [str(k), f"{llf:.2f}", f"{n_parameters:.0f}", *(f"{value:.2f}" for value in scores)]
                for k, llf, n_parameters, *scores in comparison.frame().loc[list(comparison.scores)].itertuples()
            ]
            header = ["", "Log-lik.", "Parameters", *map(str.upper, CRITERIA), "Surcharge"]
            tables.append(Table("Number of components", header, rows))
            notes += [f"With {k} components: {failure}" for k, failure in comparison.failures.items()]
        facts = [*data, ("Components", count), *facts, *self._convergence_facts]
        facts += self._criterion_facts("Log-likelihood", self.llf)
        # A mixture pools no imputations.
        notes += [note.partition("; tests pool")[0].rstrip(".") + "." for note in design.notes]
        return Summary(f"Mixture of linear models: {method}", facts, tables, notes)


def refuse_imputed(bound: BoundModel) -> None:
    if bound.likelihood.sample.missing is not None:
        raise ValueError(
            "A mixture has no tests with imputed predictors, because the imputation ignores its components. "
            "Use missing='drop'."
        )
