"""What every fitted mixture offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hdstats._checks import check_flag
from hdstats._parallel import serial_blas
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine.sample import Sample
from hdstats.exceptions import warn_not_converged
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.components import Components, posterior
from hdstats.mixtures.em import Solution
from hdstats.mixtures.outliers import name_rows
from hdstats.mixtures.scoring import CRITERIA, Comparison, Score
from hdstats.report import Summary, Table, frame_table, number


def _criterion(name: str) -> property:
    return property(lambda result: result._score.value(CRITERIA[name]), doc=f"The {name.upper()}, with no surcharge.")


@dataclass(frozen=True, eq=False, repr=False)
class MixtureResult(ABC):
    """A fitted mixture. Components are numbered from 0, the largest first; coefficients are in the data's units."""

    _bound: BoundModel
    _solution: Solution
    _score: Score
    _comparison: Comparison | None

    aic = _criterion("aic")
    bic = _criterion("bic")
    ebic = _criterion("ebic")
    hbic = _criterion("hbic")

    @abstractmethod
    def summary(self) -> Summary:
        """A table to print, with `as_html()`, `as_latex()` and `as_markdown()`."""

    @abstractmethod
    def summary_frame(self) -> pd.DataFrame:
        """The summary's coefficients, unrounded, by component and term."""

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
    def lam(self) -> float:
        """The penalty's level; 0 for an unpenalized fit."""
        return self._solution.lam

    @property
    def llf(self) -> float:
        """The log-likelihood at these estimates."""
        return self._solution.llf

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
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def kkt_violation(self) -> float:
        """The solver's worst violation over all columns, plus how far a further EM step moves, in error SDs."""
        return self._solution.violation

    @property
    def fittedvalues(self) -> pd.Series:
        """The components' means, averaged by the mixing weights."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        return self._bound.design.y - self.fittedvalues

    @property
    def labels(self) -> pd.Series:
        """Each training row's most probable component; -1 for the `noise_rows`."""
        return self.memberships().idxmax(axis=1).mask(self._is_noise, -1)

    @serial_blas()
    def predict(self, data: Any = None, *, by_component: bool = False, **extras: Any) -> Any:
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

    @serial_blas()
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
        found = posterior(errors, components.variances, components.proportions, sample.precision)[0]
        return pd.DataFrame((found * ~self._is_noise if data is None else found).T, design.index, self._labels)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} for {self._bound.design.response.name}: {self.nobs} rows, {self.n_components} "
            f"component{'s' * (self.n_components > 1)}, {len(self._components.columns)} columns in use"
            f"{f', {name_rows(self._bound, self._is_noise)} set aside' * bool(len(self.noise_rows))}"
            f"{'' if self.converged else ', NOT converged'}>"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def _components(self) -> Components:
        return self._solution.components

    @property
    def _is_noise(self) -> Mask:
        rows, kept = np.arange(len(self._bound.design.y)), self._sample.rows
        return ~np.isin(rows, rows if kept is None else kept)

    @property
    def _labels(self) -> pd.Index:
        return pd.RangeIndex(self.n_components, name="component")

    def _names(self, columns: Indices) -> list[str]:
        return [self._bound.design.names[column] for column in columns]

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

    def _warned(self) -> Self:
        if not self.converged:
            warn_not_converged(self._convergence_problem)
        return self

    @property
    def _convergence_problem(self) -> str:
        return (
            f"EM did not converge (KKT violation {self.kkt_violation:.2g}), so these estimates cannot be trusted. "
            "The data may not tell so many components apart."
        )

    def _summarize(self, method: str, facts: list[tuple[str, str]], frame: pd.DataFrame, notes: list[str]) -> Summary:
        design, comparison = self._bound.design, self._comparison
        n_noise, *counts = np.bincount(
            self.labels + 1, self._bound.likelihood.sample.freq_weights, self.n_components + 1
        )
        rows = [
            [str(k), number(self.mixing_weights[k]), number(self.scale[k] ** 0.5), f"{counts[k]:.0f}"]
            for k in self._labels
        ]
        tables = [Table("Components", ["", "Mixing weight", "Error SD", "Rows assigned"], rows)]
        tables += [frame_table(f"Component {k}", part.droplevel(0)) for k, part in frame.groupby(level=0)]
        notes = [
            *[self._convergence_problem] * (not self.converged),
            *[
                f"No component explains the response in {name_rows(self._bound, self._is_noise)} (noise_rows). "
                "Estimates, criteria and tests are those of the other rows. If these are a small subgroup, and not "
                "errors, fit all rows with noise=False."
            ]
            * bool(n_noise),
            "Coefficients are in the data's own units.",
            *notes,
        ]
        if comparison is not None:
            rows = [
                [str(count), f"{score.llf:.2f}", f"{score.n_parameters:.0f}"]
                + [f"{score.value(criterion):.2f}" for criterion in CRITERIA.values()]
                + [f"{score.surcharge:.2f}"]
                for count, score in comparison.scores.items()
            ]
            tables.append(
                Table(
                    "Number of components", ["", "Log-lik.", "Parameters", *map(str.upper, CRITERIA), "Surcharge"], rows
                )
            )
            notes += [f"With {count} components: {failure}" for count, failure in comparison.failures.items()]
        chosen_by = "" if comparison is None else f", by {'E' * bool(self._score.candidates)}BIC + surcharge"
        scores = [("Log-likelihood", self.llf), *((name.upper(), getattr(self, name)) for name in CRITERIA)]
        return Summary(
            f"Mixture of linear models: {method}",
            [
                ("Response", design.response.name),
                ("Rows used", str(self.nobs)),
                *((f"Rows dropped ({reason})", str(count)) for reason, count in design.dropped.items()),
                *[("Rows set aside (outliers)", f"{n_noise:.0f}")] * bool(n_noise),
                ("Components", f"{self.n_components}{chosen_by}"),
                *facts,
                ("Converged", "yes" if self.converged else "NO"),
                ("KKT violation", f"{self.kkt_violation:.1e}"),
                *((name, f"{value:.2f}") for name, value in scores),
            ],
            tables,
            # A mixture pools no imputations.
            [*notes, *(note.partition("; tests pool")[0].rstrip(".") + "." for note in design.notes)],
        )


def refuse_extras(extras: dict[str, Any]) -> None:
    if extras:
        raise TypeError(f"{', '.join(extras)} can only be given with new data.")


def refuse_imputed(bound: BoundModel) -> None:
    if bound.likelihood.sample.missing is not None:
        raise ValueError(
            "A mixture has no tests with imputed predictors, because the imputation ignores its components. "
            "Use missing='drop'."
        )
