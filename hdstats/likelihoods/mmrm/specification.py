"""The model of `hdstats.lmm` with a residual covariance, and the checks that the data can tell its parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hdstats.covariance.conditional import positions_and_arms
from hdstats.covariance.grouping import Grouping
from hdstats.covariance.repeated import RepeatedMeasures
from hdstats.covariance.structures import TITLES, Structure
from hdstats.design import Design, quote
from hdstats.engine import Fit, Sample
from hdstats.likelihoods.lmm.specification import LMMSpecification
from hdstats.likelihoods.mmrm.deviance import Deviance
from hdstats.likelihoods.mmrm.likelihood import Repeated
from hdstats.likelihoods.specification import Description, Specification

_MOST_PARAMETERS, _MOST_ENTRIES = 500, 10**6  # of one arm's matrix; and those times its cells, but for us
_MOST_CELLS = 5 * 10**7  # blocks times the square of the largest one's rows


@dataclass(frozen=True, kw_only=True)
class MMRMSpecification(LMMSpecification):
    def covariance(self, design: Design) -> RepeatedMeasures:  # type: ignore[override]
        *bars, visits = design.random
        assert visits.residual is not None
        if design.freq_weights is not None and (design.freq_weights != 1).any():
            raise ValueError("freq_weights would repeat a subject's visit, which a residual covariance cannot have.")
        name, n_arms = visits.residual.structure, max(len(visits.residual.arms), 1)
        positions, arms = positions_and_arms(visits.Z, name, n_arms)
        gaps = _gaps(design, positions, arms)
        structure = Structure(name, max(len(visits.residual.visits), 1), float(np.median(gaps)))
        cells = structure.n_parameters * structure.n_visits**2
        if structure.n_parameters > _MOST_PARAMETERS or (name != "us" and cells > _MOST_ENTRIES):
            raise ValueError(
                f"{visits.residual.term} has {structure.n_visits:,} distinct visits, which is past the limit for this "
                "structure. Give the scheduled visits before the |, or use sp_exp(time | subject) for times that "
                "differ by subject."
            )
        groupings = tuple(Grouping.build(each.codes, each.Z, each.blocks, self.structure) for each in bars)
        precision = np.ones(len(arms)) if design.weights is None else design.weights
        covariance = RepeatedMeasures(structure, visits.codes, positions, arms, n_arms, precision, groupings)
        sizes = np.bincount(covariance.blocks)
        if len(sizes) * int(sizes.max()) ** 2 > _MOST_CELLS:
            raise ValueError(
                f"With {visits.residual.term}, up to {sizes.max():,} rows depend on each other, in {len(sizes):,} "
                f"independent blocks. The blocks times that size squared may be at most {_MOST_CELLS:,}. A factor "
                "with few levels, such as the centre, can be a fixed term."
            )
        return covariance

    def likelihood(self, sample: Sample, design: Design) -> Repeated:  # type: ignore[override]
        likelihood = Repeated(sample)
        _refuse_shortage(likelihood.covariance, design)
        _refuse_unidentified(likelihood, design)
        return likelihood

    def describe(self, likelihood: Any, fit: Fit, scale: float) -> Description:
        covariance = likelihood.covariance
        title = TITLES[covariance.structure.name] + (", by arm" if covariance.n_arms > 1 else "")
        return Description("Mixed model for repeated measures", (("Covariance", title),))


def for_design(specification: Specification[Any], design: Design) -> Specification[Any]:
    """A mixed model's, or if the formula has a residual covariance, the one that allows for it."""
    if design.residual is None:
        return specification
    if not isinstance(specification, LMMSpecification):
        raise ValueError(
            f"{design.residual.term} is a covariance of normal errors, which a {specification.family.name} response "
            "does not have. Use random effects, such as (1 | subject)."
        )
    return MMRMSpecification(structure=specification.structure, reml=specification.reml)


def _gaps(design: Design, positions: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """Those between a subject's successive visits. Each subject must be in one arm, and have a visit only once."""
    visits, residual = design.random[-1], design.residual
    assert residual is not None
    order = np.lexsort((positions, visits.codes))
    same, gaps = np.diff(visits.codes[order]) == 0, np.diff(positions[order])
    if (moved := same & (np.diff(arms[order]) != 0)).any():
        rows = order[moved.argmax() :][:2]
        raise ValueError(
            f"In {residual.term}, the subject {quote(visits.levels[visits.codes[rows[:1]]])} is in both of "
            f"{quote(residual.arms[arm] for arm in arms[rows])}. Each subject needs one arm, and a label of its own."
        )
    if (twice := same & (gaps == 0)).any():
        rows = order[twice.argmax() :][:2]
        visit = residual.visits[int(positions[rows[0]])] if residual.visits else f"{positions[rows[0]]:g}"
        raise ValueError(
            f"In {residual.term}, the subject {quote(visits.levels[visits.codes[rows[:1]]])} has the visit {visit!r} "
            f"more than once, in the rows {quote(design.index[rows])}. Keep one row for each visit, or their mean."
        )
    if not same.any():
        raise ValueError(f"In {residual.term}, no subject has two visits, so there is no covariance. Use hd.lm.")
    return gaps[same]


def _refuse_shortage(covariance: RepeatedMeasures, design: Design) -> None:
    if (shortage := covariance.shortage()) is None:
        return
    (arm, a, b, count), residual = shortage, design.residual
    assert residual is not None
    where = f" in {residual.arms[arm]!r}" if residual.arms else ""
    if a < 0:
        cause = f"there are only {count} subjects{where}, for {covariance.structure.n_visits} visits"
    elif a == b:
        cause = f"the visit {residual.visits[a]!r} has {count} rows{where}, too few for a variance of its own"
    else:
        cause = f"no subject{where} has both of the visits {residual.visits[a]!r} and {residual.visits[b]!r}"
    raise ValueError(f"The data cannot identify {residual.term}: {cause}. Use a simpler structure, such as cs or ar1.")


def _refuse_unidentified(likelihood: Repeated, design: Design) -> None:
    """The parameters are identified if their information is not singular, at a theta of no special kind."""
    covariance, patterns, residual = likelihood.covariance, likelihood.patterns, design.residual
    assert residual is not None
    if covariance.structure.name == "us" and not covariance.groupings:
        return  # each entry has subjects of its own
    count = covariance.n_residual
    theta = np.append(0.6 + 0.2 * np.cos(np.arange(count) ** 2.0), covariance.effects_start)
    if covariance.structure.kind == "toep":  # an AR(1), since many large partial correlations make it nearly singular
        covariance.by_arm(theta)[:, covariance.structure.n_scales + 1 :] = 0
    information = Deviance(patterns, patterns.gather(likelihood.response[:, None]), False, theta).information()
    sizes = np.sqrt(np.maximum(np.diag(information), 1e-300))
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    involved = np.abs(vectors[:, values < 1e-11]).sum(axis=1) > 1e-4
    if involved[count:].any():
        raise ValueError(
            f"The data cannot tell {residual.term} from the random effects of "
            f"{quote(each.factor for each in design.random[:-1])}: they give the rows the same covariances. Keep one."
        )
    if involved.any():
        raise ValueError(
            f"The data cannot identify {residual.term}: no subject has two visits at the distance, or on both sides of "
            "the step, that one of its correlations is for. Use a simpler structure, such as cs or ar1."
        )
