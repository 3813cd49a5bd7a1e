"""What linear and generalized mixed models share, with the checks that the data can tell their variances."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.covariance.blocking import MOST_DENSE_CELLS
from hdstats.covariance.conditional import ConditionalErrors
from hdstats.covariance.grouping import COVARIANCES, Grouping
from hdstats.covariance.levels import levels_behind
from hdstats.covariance.posterior import Posterior
from hdstats.covariance.random_effects import RandomEffects
from hdstats.design import Design, quote
from hdstats.engine import Estimate, Kind, Likelihood, Nuisance, Subspace
from hdstats.likelihoods.specification import Specification


@dataclass(frozen=True)
class WithSubjects(Likelihood):
    """A model in which a subject's rows tell of each other."""

    @abstractmethod
    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior | ConditionalErrors: ...

    @abstractmethod
    def relative_covariances(self, nuisance: Nuisance) -> list[Floats]:
        """Those of each factor's effects on the user's columns; in a linear model, over the error variance."""

    @abstractmethod
    def on_boundary(self, nuisance: Nuisance) -> list[bool]:
        """Whether each of those is singular."""


@dataclass(frozen=True)
class WithEffects(WithSubjects):
    """A model whose covariance is that of random effects."""

    @property
    def effects(self) -> RandomEffects:
        assert isinstance(self.sample.covariance, RandomEffects)
        return self.sample.covariance

    @property
    @abstractmethod
    def theta_unit(self) -> float:
        """theta times this is on the scale of a typical row's error."""

    @abstractmethod
    def posterior(self, eta: Floats, nuisance: Nuisance) -> Posterior: ...

    @property
    def has_own_variance(self) -> bool:
        """Whether a random effect for each row would be lost in the rows' own variation."""
        return True

    def cleaned(self, nuisance: Nuisance) -> tuple[Floats, list[bool]]:
        """theta without its negligible directions, and whether each factor is on the boundary."""
        return self.effects.cleaned(nuisance.theta, self.theta_unit)

    def relative_covariances(self, nuisance: Nuisance) -> list[Floats]:
        return [loading @ loading.T for loading in self.effects.loadings(self.cleaned(nuisance)[0])]

    def on_boundary(self, nuisance: Nuisance) -> list[bool]:
        return self.cleaned(nuisance)[1]

    def is_saturated(self, subspace: Subspace) -> bool:
        return super().is_saturated(subspace) or self.effects.spanned(subspace.basis, self.sample.weights) is not None


@dataclass(frozen=True, kw_only=True)
class MixedSpecification(Specification[Kind]):
    structure: str = "unstructured"  # of each factor's covariance matrix

    def __post_init__(self) -> None:
        if self.structure not in COVARIANCES:
            raise ValueError(f"covariance must be one of {', '.join(map(repr, COVARIANCES))}, not {self.structure!r}.")

    def covariance(self, design: Design) -> RandomEffects:
        groupings = tuple(Grouping.build(each.codes, each.Z, each.blocks, self.structure) for each in design.random)
        return RandomEffects(groupings, design.subject_position)


def refuse_too_many_effects(effects: RandomEffects, design: Design) -> None:
    if len(design.random) > 1 and (blocking := effects.blocking).n_cells > MOST_DENSE_CELLS:
        raise ValueError(
            f"{blocking.parts[-1] - blocking.parts[0]:,} random effects of {factor_names(design)} are crossed with "
            f"each other. The limit is {MOST_DENSE_CELLS**0.5:,.0f}. Drop a factor, or its random slopes."
        )


def factor_names(design: Design) -> str:
    return quote(random.factor for random in design.random)


def refuse_confounded(likelihood: WithEffects, design: Design) -> None:
    for random in design.random:
        if len(random.levels) == likelihood.sample.nobs and likelihood.has_own_variance:
            raise ValueError(
                f"The grouping factor {random.factor!r} has one row per subject ({len(random.levels):,} of each), so "
                "the variances between and within subjects cannot be told apart. Check that it is the right "
                "column, or fit a model without its random effects."
            )
    confounded = likelihood.effects.confounded(likelihood.sample, likelihood.has_own_variance)
    culprits = [design.random[position] for position in confounded]
    if len(culprits) > 1:
        raise ValueError(
            f"The variances of {quote(random.factor for random in culprits)} cannot be told apart: these factors "
            "group the rows in the same way, or have too few rows for their random effects. Keep one of them."
        )
    if culprits:
        raise ValueError(
            f"The variances of the error and of the random effects ({', '.join(culprits[0].names)}) of "
            f"{culprits[0].factor!r} cannot be told apart: subjects have too few rows, or a random slope does not "
            "vary within them. Use fewer random effects, or independent ones (||)."
        )


def refuse_spanned_effects(likelihood: Likelihood, design: Design, columns: Indices, remedy: str) -> None:
    """Fixed effects must not stand in for a random one."""
    if not isinstance(likelihood, WithEffects) or len(columns) < min(len(each.levels) for each in design.random):
        return
    if (position := likelihood.effects.spanned(likelihood.span(columns).basis, likelihood.sample.weights)) is not None:
        random = design.random[position]
        raise ValueError(
            f"The {len(columns)} coefficients can fit each of the {len(random.levels)} subjects of {random.factor!r} "
            f"exactly, which leaves nothing to estimate the variance between subjects from. {remedy}"
        )


def corrected_likelihood_ratio(likelihood: WithEffects, null: Estimate, full: Estimate) -> float:
    """Twice its log. The variances are estimated in both fits: held at the larger's, they would make it Wald's.

    Maximum likelihood understates a variance by the share of its m levels that k columns take up. Bartlett's factor
    (m - k - 1/2) / m corrects a linear model's ratio for that.
    """
    sample, columns = likelihood.sample, full.fit.columns
    m, k = levels_behind(likelihood.effects, sample, columns)[:, ~np.isin(columns, null.fit.columns)]
    m, k = np.where(m <= sample.nobs, [m, k], [[sample.nobs], [len(columns)]])  # or else the rows
    gain = max(full.likelihoods.llf - null.likelihoods.llf, 0)
    return 2 * gain * float(np.min(np.maximum(m - k - 0.5, 0) / m, initial=1))
