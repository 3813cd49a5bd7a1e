"""Unpenalized mixtures, with their tests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.engine import Sample
from hdstats.inference.wald import two_sided
from hdstats.mixtures.components import Components
from hdstats.mixtures.em import Ordinary
from hdstats.mixtures.information import Errors, standard_errors
from hdstats.mixtures.profile import Profile, profile
from hdstats.mixtures.result import MixtureResult, refuse_imputed
from hdstats.mixtures.splitting import ASSUMES, N_SPLITS
from hdstats.report import Summary, frame_table
from hdstats.results.coefficient_tests import interval_labels


@dataclass(frozen=True, eq=False, repr=False)
class OrdinaryMixture(MixtureResult):
    """A maximum-likelihood fit on columns that its data did not choose. Tables have a column for each component.

    After ``refit(data=...)``, tests and intervals are family-wise over the selected coefficients.
    """

    _model: Ordinary
    _family_wise: bool
    _rivals: tuple[Components, ...]  # the search's other finalists

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors from the observed information; NaN for a coefficient that a component lacks."""
        errors = self._standard_errors
        return self._frame(np.nan * self._components.coefficients if errors is None else errors.observed)

    @property
    def zvalues(self) -> pd.DataFrame:
        return self.params / self.bse

    @property
    def pvalues_nominal(self) -> pd.DataFrame:
        """The textbook Wald tests, with a t law on a component's rows. They reject too often if components overlap."""
        rows = self._components.proportions[:, None] * self.nobs
        df = rows - self._model.ranks[:, None]
        return self._frame(two_sided(self.zvalues.to_numpy().T * np.sqrt(df / rows), df))

    @property
    def pvalues(self) -> pd.DataFrame:
        """Small-sample sandwich tests that allow for rival maxima, and for a component that may not exist.

        With one component they are the t tests of least squares.
        """
        if self._profile is None:
            return self.bse
        return self._frame(np.minimum(self._profile.pvalues() * self._multiplicities, 1))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals that agree with `pvalues`: limits in columns 0 and 1, by component and term."""
        alphas = check_number("alpha", alpha, above=0, below=1) / self._multiplicities
        lower, upper = [self.bse] * 2 if self._profile is None else map(self._frame, self._profile.limits(alphas))
        limits = self._stacked({"lower": lower, "upper": upper}, self._model.columns)
        return limits.set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        tables = {"coef": self.params, "std err": self.bse, "z": self.zvalues, "p-value": self.pvalues}
        limits = self.conf_int(alpha).set_axis(list(interval_labels(alpha)), axis=1)
        return pd.concat([self._stacked(tables, self._model.columns), limits], axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        if self._bound.likelihood.sample.missing is not None:
            estimates = self._stacked({"coef": self.params}, self._model.columns)
            return self._summarize("maximum likelihood", [], estimates, ["Imputed predictors leave it without tests."])
        notes = ["Standard errors come from the observed information."]
        if self.n_components > 1:
            notes.append("Tests and intervals also allow for few rows, uneven errors and rival maxima.")
        notes += [
            f"The data do not show that component {k} is needed (p = {pvalue:.2g}), so none of its coefficients "
            "can be significant. Use fewer components."
            for k, pvalue in enumerate(self._profile.p_without[:, 0] if self._profile else [])
            if pvalue >= alpha
        ]
        if self._family_wise:
            notes.append("Tests and intervals are family-wise over the selected terms.")
        notes += self._singularity_notes
        return self._summarize("maximum likelihood", [], self.summary_frame(alpha), notes)

    @cached_property
    @computation()
    def _standard_errors(self) -> Errors | None:
        refuse_imputed(self._bound)
        return standard_errors(self._model, self._components) if self.converged else None

    @cached_property
    @computation()
    def _profile(self) -> Profile | None:
        errors = self._standard_errors
        return None if errors is None else profile(self._model, self._fit, errors, self._rivals)

    @property
    def _sample(self) -> Sample:
        return self._model.likelihood.sample

    @property
    def _contents(self) -> dict[str, Any]:
        if self._bound.likelihood.sample.missing is not None or isinstance(self, MixtureRefit):  # it has no intervals
            return super()._contents
        return super()._contents | {"profile": self._profile, "multiplicities": self._multiplicities}

    @property
    def _singularity_notes(self) -> list[str]:
        note = "The information is singular, so there are no standard errors. Use fewer components."
        return [note] if self.converged and self._standard_errors is None else []

    @property
    def _multiplicities(self) -> Floats:
        selected = self._bound.design.penalty_weights[self._components.columns] > 0
        return np.where(selected & self._family_wise, sum(map(len, self.supports)), 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class MixtureRefit(OrdinaryMixture):
    """The unpenalized fit of each component's selected columns, on the data that selected them.

    `bse`, `zvalues` and `pvalues_nominal` are the textbook's, which ignore selection. `pvalues` accounts for it.
    """

    _split_pvalues: Callable[[], Floats]

    @property
    def pvalues(self) -> pd.Series:
        """For each column, a test that it matters in some component, by multiple sample splitting.

        They are family-wise over all candidates for selected columns, and term by term for unpenalized ones.
        The intercept has none.
        """
        columns = self._components.columns
        pvalues = np.minimum(self._split_pvalues()[columns], 1)
        return pd.Series(np.where(columns < self._bound.design.intercept, np.nan, pvalues), self._names(columns))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Refuses: intervals need independent data."""
        raise ValueError(
            "These data also chose the columns, so the refit's intervals would be too narrow. "
            "Use refit(data=independent_sample).conf_int()."
        )

    def summary_frame(self) -> pd.DataFrame:  # type: ignore[override]
        tables = {"coef": self.params, "std err": self.bse, "z": self.zvalues, "P nominal": self.pvalues_nominal}
        return self._stacked(tables, self._model.columns)

    def summary(self) -> Summary:  # type: ignore[override]
        notes = [
            "P nominal is the textbook p-value, which ignores selection. Report P adjusted, which tests that a term "
            "matters in some component, not necessarily this one: family-wise for selected terms, and term by term "
            f"for unpenalized ones. It comes from {N_SPLITS} sample splits, and assumes that {ASSUMES}.",
            *self._singularity_notes,
        ]
        summary = self._summarize("refit", [("Selected", str(len(self.selected)))], self.summary_frame(), notes)
        adjusted = frame_table("Tests that account for selection", self.pvalues.dropna().to_frame("P adjusted"))
        return replace(summary, tables=[*summary.tables, adjusted])
