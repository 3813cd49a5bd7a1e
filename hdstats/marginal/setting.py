"""A model for each feature, on its data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.likelihoods.specification import BoundModel
from hdstats.marginal.counts import Libraries
from hdstats.marginal.features import Features
from hdstats.marginal.formula import FeatureFormula
from hdstats.marginal.layout import Layout
from hdstats.results.contrasts import read_contrasts
from hdstats.results.terms import TermHypotheses


@dataclass(frozen=True)
class Setting:
    formula: FeatureFormula
    bound: BoundModel  # with made-up values for the feature
    features: Features
    layout: Layout
    hypotheses: TermHypotheses
    kept: Mask  # the coefficients that are not aliased
    libraries: Libraries | None

    @property
    def names(self) -> list[str]:
        return list(self.bound.design.names)

    @property
    def terms(self) -> list[str]:
        """Those that a summary tests: all but the intercept, or those that hold a feature."""
        terms = np.array(self.bound.design.terms, dtype=object)[self.kept]
        chosen = terms[terms != "Intercept"] if self.layout.are_responses else terms[self.layout.own]
        return list(dict.fromkeys(chosen))

    def clustered(self, clusters: Indices | None) -> "Setting":
        return replace(
            self, layout=replace(self.layout, likelihood=self.layout.likelihood.clustered("cluster", clusters))
        )

    def hypothesis(self, asked: Any) -> tuple[str, Floats, bool]:
        """Its label, its contrasts of the kept coefficients, and whether it is a term's."""
        if asked is None:
            if len(self.terms) != 1:
                raise ValueError(f"Say what to test: one of the terms {self.terms}, a coefficient or a contrast.")
            asked = self.terms[0]
        asked = self._spelled(asked)
        if isinstance(asked, str) and asked not in self.names and (term := self._term(asked)) is not None:
            return self.term_hypothesis(term)
        try:
            weights = read_contrasts(asked, self.names)
        except ValueError as error:
            raise ValueError(f"{error} The terms are {self.terms}.") from None
        if (aliased := weights.loc[:, ~self.kept].any()).any():
            raise ValueError(
                f"{aliased.idxmax()!r} is constant or a combination of earlier columns, so it has no test."
            )
        contrasts = weights.to_numpy()[:, self.kept]
        self._check_estimable(", ".join(weights.index), contrasts)
        if np.linalg.matrix_rank(contrasts) < len(contrasts):
            contrasts = np.linalg.svd(contrasts)[2][: np.linalg.matrix_rank(contrasts)]
        return ", ".join(weights.index), contrasts, False

    def term_hypothesis(self, asked: str) -> tuple[str, Floats, bool]:
        if (term := self._term(asked if asked in self.terms else self._spelled(asked))) is None:
            raise ValueError(f"{asked!r} is not one of the terms {self.terms}.")
        contrasts = self.hypotheses.of(term)[:, self.kept]
        if not contrasts.size:
            raise ValueError(f"The term {term!r} is constant or a combination of other terms, so it has no test.")
        self._check_estimable(term, contrasts)
        return term, contrasts, True

    def confounders(self, contrasts: Floats) -> list[str]:
        """The aliased columns whose effects these contrasts would take for their own."""
        shares = np.abs(contrasts @ self._aliases) > 1e-6 * np.abs(self._aliases).max(axis=0, initial=1e-300)
        return np.array(self.names, dtype=object)[~self.kept][shares.any(axis=0)].tolist()

    @cached_property
    def _aliases(self) -> Floats:
        """Each aliased column as a combination of the kept ones."""
        X = self.layout.likelihood.sample.gather(np.arange(len(self.kept)))
        sizes = np.linalg.norm(X, axis=0).clip(1e-300)
        combinations = np.linalg.lstsq((X / sizes)[:, self.kept], (X / sizes)[:, ~self.kept])[0]
        return np.where(np.abs(combinations) > 1e-7, combinations, 0) / sizes[self.kept, None]

    def _check_estimable(self, label: str, contrasts: Floats) -> None:
        if others := self.confounders(contrasts):
            raise ValueError(
                f"{label!r} cannot be told from {others[0]!r}, so it has no test. If that is a subject, write it as a "
                "random effect, such as (1 | subject)."
            )

    def _spelled(self, asked: Any) -> Any:
        if self.layout.are_responses or "each" in self.names:
            return asked
        if isinstance(asked, dict):
            return {self._spelled(name): weight for name, weight in asked.items()}
        if isinstance(asked, list):
            return list(map(self._spelled, asked))
        return self.formula.spelled(asked) if isinstance(asked, str) else asked

    def _term(self, text: str) -> str | None:
        """Its factors may be in any order, and a factor written C(x) may be called x."""
        wanted = sorted(text.replace(" ", "").replace("`", "").split(":"))
        for term in dict.fromkeys(self.bound.design.terms):
            factors = term.replace(" ", "").split(":")
            if wanted in (sorted(factors), sorted(each[2:-1] if each.startswith("C(") else each for each in factors)):
                return term
        return None
