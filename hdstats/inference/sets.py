"""Discoveries as sets of correlated columns, each a claim that at least one of its members matters.

Sets grow from posterior samples of the support. A set's error is its chance of being false. Given the other columns of
a sample, that is the smaller of its posterior probability of holding no effect, and of its best member's p-value times
the number of candidates. The second keeps the power of Benjamini and Hochberg's procedure where effects are few.
Both are then corrected by how a robust test in the real model compares with the working model's.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices, Mask
from hdstats.inference import wald
from hdstats.inference.debiased import Debiased
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.factors import hidden_factors
from hdstats.inference.joint import JointTests, column_tests
from hdstats.inference.posterior import N_CHAINS, SupportPosterior

LEAST_CORRELATION, LARGEST_SET = 0.5, 25
_LEAST_PROBABILITY, _LEAST_GAIN = 0.03, 0.001  # of a lead column; and that a further member must add
_LEAST_COVERAGE = 0.25  # a set that holds an effect in fewer of the samples is not worth its size
_LARGEST_ERROR = 0.5  # sure sets would otherwise pay for one that is likelier false than true
_PRECISION, _DOUBLINGS = 0.2, 2  # the Monte Carlo error allowed, over q; and how often the chains may double for it
_TESTED = 25  # columns at first, by their debiased tests. They double while a quarter of them pass
_EXCESS_NOISE = 0.3  # about the mean square of a design effect's excess under the right model, for skewed columns

_NOT_CONVERGED = "The sampler's chains still disagree, so each set is judged by the chain that doubts it most."
_SHARED = (
    "Part of the response goes with very many columns at once, as with a batch, a cell type or many small effects. "
    "No set is reported for that part."
)
_BY_CLASS = "Each class is set against the rest, with an equal share of the FDR level, and their sets are merged."
_BY_TESTS = "The q-values are Benjamini and Hochberg's, from debiased tests, which found more than the sampler."


@dataclass(frozen=True)
class ColumnSet:
    members: Indices  # the lead first
    least_correlation: float  # between any two, beside the unpenalized columns
    error: float
    estimate: float  # the lead's coefficient
    qvalue: float = 1.0


@dataclass(frozen=True)
class FoundSets:
    """The arrays have an entry for each candidate."""

    sets: list[ColumnSet]
    probabilities: Floats  # that the column has an effect
    errors: Floats  # of the column on its own, were it reported; above q
    converged: bool
    notes: list[str]


@dataclass(frozen=True)
class _Correction:
    """How a set's robust test in the real model compares with its test in the working model."""

    design_effects: Floats  # the ratio of their variances, at each share of small effects
    df: float  # of the robust test
    estimate: float


@dataclass(frozen=True)
class _Evidence:
    """For a set, in each state: the log odds that it holds an effect, and its best member's F statistic."""

    members: Indices  # positions in the working model
    metrics: Indices  # the state's share of small effects
    log_odds: Floats
    statistics: Floats
    df: Floats

    @classmethod
    def of(cls, posterior: SupportPosterior, members: Indices, states: Indices | None = None) -> "_Evidence":
        if states is None:
            states = posterior.thinned
        log_odds, shares = posterior.sampler.evidence(states, members)
        others = states[:, 2] - np.isin(states[:, 3 : 3 + states[:, 2].max()], members).sum(axis=1)
        df = np.maximum(posterior.model.df - others - 1, 0.5)
        return cls(members, states[:, 0], log_odds, df * shares / np.maximum(1 - shares, 1e-14), df)

    def errors(self, p: int, correction: _Correction | None = None) -> Floats:
        """One for each chain."""
        working = robust = _chi_squared(self.statistics, self.df)
        if correction is not None:
            robust = _chi_squared(self.statistics / correction.design_effects[self.metrics], correction.df)
        # The posterior errs on the safe side, so it loses only what is beyond noise.
        excess = np.maximum(working / np.maximum(robust, 1e-300) - 1, 0).clip(max=1e6)
        loss = working * (1 - 1 / (1 + excess**3 / (excess**2 + _EXCESS_NOISE))) / 2
        bonferroni = p * special.erfc(np.sqrt(robust / 2))
        return np.minimum(special.expit(loss - self.log_odds), bonferroni).reshape(N_CHAINS, -1).mean(axis=1)


def _chi_squared(statistics: Floats, df: Floats | float) -> Floats:
    """Bartlett's, with about the same p-value as these F statistics on 1 and df degrees of freedom."""
    return np.maximum(df - 0.5, 0) * np.log1p(statistics / df)


def find_sets(controls: DoubleSelection, q: float, seed: int) -> FoundSets:
    if (q, seed) not in controls.found_sets:
        find = _find_sets if controls.problem.sample.width == 1 else _find_sets_by_class
        controls.found_sets[q, seed] = find(controls, q, seed)
    return controls.found_sets[q, seed]


def has_stand_ins(controls: DoubleSelection, columns: Indices) -> bool:
    """Whether any of these candidates is correlated enough with another to share a set with it."""
    correlations = np.abs(controls.nodewise.correlations(controls.problem.sample.gather(columns)))
    return bool(np.any(np.sum(correlations >= LEAST_CORRELATION, axis=1) > 1))


def _find_sets(controls: DoubleSelection, q: float, seed: int) -> FoundSets:
    posterior, p = SupportPosterior(controls, seed), controls.problem.n_penalized
    for doubling in range(_DOUBLINGS + 1):
        if doubling:
            posterior.extend()
        held = posterior.inclusions()
        found, alone = _grow_sets(posterior, held, q)
        if converged := _chains_agree(np.reshape([each.errors(p) for each in found], (-1, N_CHAINS)), q):
            break
    model, probabilities = posterior.model, held.mean(axis=0)
    factors = len(model.columns) + np.flatnonzero(probabilities[len(model.columns) :] > 0.5)
    sets = []
    for each, correction in zip(found, _corrections(controls, posterior, found, factors), strict=True):
        errors, Z, estimate = each.errors(p, correction), model.Z[:, each.members], correction.estimate
        error = float(errors.mean() if converged else errors.max())  # of chains that disagree, the most doubtful
        if len(each.members) == 1:
            alone[each.members] = error
        if error <= max(_LARGEST_ERROR, q):
            sets.append(ColumnSet(model.columns[each.members], float(np.abs(Z.T @ Z).min()), error, estimate))
    sets.sort(key=lambda each: each.error)
    qvalues = _running_means(np.array([each.error for each in sets])).tolist()
    reported = [replace(each, qvalue=value) for each, value in zip(sets, qvalues, strict=True) if value <= q]
    notes = [] if converged else [_NOT_CONVERGED]
    if np.mean(held[:, len(model.columns) :].any(axis=1) | (posterior.rows[:, 0] > 0)) > 0.5:
        notes.append(_SHARED)
    if posterior.factors.size == 0 or controls.problem.is_tall:
        likeliest = np.argsort(-probabilities[: len(model.columns)], kind="stable")
        tested = _debiased_discoveries(controls, model.columns[likeliest], alone[likeliest], q)
        if len(tested) > len(reported) + 1:
            reported, notes = tested, [_BY_TESTS]
    # A column that is not reported on its own has no q-value within the level, whatever its posterior says.
    alone = np.where(alone > q, alone, 1.0)
    by_candidate, positions = np.zeros((2, p)), np.searchsorted(controls.nodewise.candidates, model.columns)
    by_candidate[:, positions] = probabilities[: len(positions)], 1 - alone
    return FoundSets(reported, by_candidate[0], 1 - by_candidate[1], converged, notes)


def _find_sets_by_class(controls: DoubleSelection, q: float, seed: int) -> FoundSets:
    """The sets of each class against the rest, at an equal share of q. Of those that overlap, the smallest stands."""
    problem, models = controls.problem.by_column, controls.problem.likelihood.tests.marginal_models()
    each_class = (DoubleSelection(replace(problem, likelihood=each), controls.lower_terms) for each in models)
    found = [_find_sets(each, q / len(models), seed) for each in each_class]
    reported, taken = [], set[int]()
    for each in sorted((each for one in found for each in one.sets), key=lambda each: (len(each.members), each.qvalue)):
        if taken.isdisjoint(each.members.tolist()):
            taken.update(each.members.tolist())
            reported.append(replace(each, qvalue=min(each.qvalue * len(models), q)))
    # One class against the rest is not logistic, so a column may only mend that model's shape.
    tests = JointTests(Debiased(controls))
    confirmed = tests.confirmed(np.array([each.members[0] for each in reported], np.intp))
    reported = sorted((each for each in reported if each.members[0] in confirmed), key=lambda each: each.qvalue)
    estimates = tests.tests(np.array([each.members[0] for each in reported], np.intp)).wald.estimates
    reported = [replace(each, estimate=value) for each, value in zip(reported, estimates.tolist(), strict=True)]
    probabilities = np.max([one.probabilities for one in found], axis=0)
    errors = np.min([one.errors for one in found], axis=0) * len(models)
    errors, candidates = np.where(errors > q, np.minimum(errors, 1), 1.0), controls.nodewise.candidates
    notes = [_BY_CLASS, *(note for note in (_NOT_CONVERGED, _SHARED) if any(note in one.notes for one in found))]
    if problem.is_tall or hidden_factors(problem, candidates).size == 0:
        likeliest = np.argsort(-probabilities, kind="stable")
        tested = _debiased_discoveries(controls, candidates[likeliest], 1 - probabilities[likeliest], q)
        if len(tested) > len(reported) + 1:
            reported, notes = tested, [_BY_TESTS]
    return FoundSets(reported, probabilities, errors, all(one.converged for one in found), notes)


def _debiased_discoveries(controls: DoubleSelection, likeliest: Indices, errors: Floats, q: float) -> list[ColumnSet]:
    """What Benjamini and Hochberg's procedure finds by debiased tests of the likeliest columns.

    The prior doubts effects that are many and each barely detectable, as on real columns it must. Where no factor
    links the columns, or they are fewer than the rows, their own tests hold, and find those. They replace the sets if
    they are at least two more, and never join them: the false discoveries of two lists would add up.

    Pooling imputations is costly. So columns are tested on conditional means first, and must then pass both tests.
    """
    problem, screening = controls.problem, controls
    if problem.sample.missing is not None:
        screening = replace(controls, problem=replace(problem, likelihood=problem.likelihood.singly_imputed()))
    debiased, p = column_tests(screening), problem.by_column.n_penalized
    pvalues, estimates = np.empty(0), np.empty(0)
    while True:
        tests = debiased.tests(likeliest[len(pvalues) : max(2 * len(pvalues), _TESTED)])
        pvalues, estimates = np.append(pvalues, tests.pvalues), np.append(estimates, tests.wald.estimates)
        qvalues = wald.qvalues(np.append(pvalues, np.ones(p - len(pvalues))))[: len(pvalues)]
        if len(pvalues) == len(likeliest) or np.sum(qvalues <= q) < len(pvalues) / 4:
            break
    if screening is not controls and (passed := np.flatnonzero(qvalues <= q)).size:
        tests = column_tests(controls).tests(likeliest[passed])
        pvalues[passed], estimates[passed] = np.maximum(pvalues[passed], tests.pvalues), tests.wald.estimates
        qvalues = wald.qvalues(np.append(pvalues, np.ones(p - len(pvalues))))[: len(pvalues)]
    found = np.argsort(pvalues, kind="stable")[: np.sum(qvalues <= q)]
    return [ColumnSet(likeliest[k : k + 1], 1.0, errors[k], estimates[k], qvalues[k]) for k in found]


def _running_means(values: Floats) -> Floats:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


def _grow_sets(posterior: SupportPosterior, held: Mask, q: float) -> tuple[list[_Evidence], Floats]:
    """Disjoint sets, from the likeliest columns on; and each column's error on its own."""
    model, p, supports = posterior.model, posterior.problem.n_penalized, posterior.rows[:, 3:]
    probabilities, supports = held[:, : len(model.columns)].mean(axis=0), supports[:, : posterior.rows[:, 2].max()]
    free, alone, found = probabilities > 0, 1 - probabilities, []
    for lead in np.argsort(alone, kind="stable")[: np.count_nonzero(probabilities >= _LEAST_PROBABILITY)]:
        if not free[lead]:
            continue
        evidence = _Evidence.of(posterior, np.array([lead]))
        alone[lead] = evidence.errors(p).mean()
        if alone[lead] > q:
            correlated = free & (np.abs(model.Z[:, lead] @ model.Z[:, : len(free)]) >= LEAST_CORRELATION)
            if len(members := _grown(supports, held, lead, np.flatnonzero(correlated), q)) > 1:
                evidence = _Evidence.of(posterior, members)
        if evidence.errors(p).mean() <= max(_LARGEST_ERROR, q):
            found.append(evidence)
            free[evidence.members] = False
    return found, alone


def _grown(supports: Indices, held: Mask, lead: int, correlated: Indices, q: float) -> Indices:
    """Add the column that most raises the chance that the set holds an effect, until that is 1 - q/2."""
    members, missed = [lead], ~held[:, lead]
    while missed.mean() > q / 2 and len(members) < LARGEST_SET:
        gains = np.bincount(supports[missed].ravel() + 1, minlength=held.shape[1] + 1)[correlated + 1] / len(held)
        if gains.max(initial=0) <= _LEAST_GAIN:
            break
        members.append(correlated[gains.argmax()])
        missed &= ~held[:, members[-1]]
    return np.array(members if missed.mean() < 1 - _LEAST_COVERAGE else [lead])


def _chains_agree(errors: Floats, q: float) -> bool:
    """On the expected share of false sets, among those that any of them would report. `errors` is sets x chains."""
    errors = errors[np.argsort(errors.mean(axis=1), kind="stable")]
    shares = np.apply_along_axis(_running_means, 0, errors) if errors.size else errors
    reported = shares[(shares <= q).any(axis=1)]
    return bool(np.all(reported.std(axis=1, ddof=1) / np.sqrt(N_CHAINS) <= _PRECISION * max(q, 0.05)))


def _corrections(
    controls: DoubleSelection, posterior: SupportPosterior, found: list[_Evidence], factors: Indices
) -> list[_Correction]:
    """From each lead's tests beside the others. The real model has no small effects, so what they explain is never
    given back.
    """
    if not found:
        return []
    problem, model, debiased = controls.problem, posterior.model, Debiased(controls)
    leads = np.array([each.members[0] for each in found])
    lower = controls.lower_terms[1, np.isin(controls.lower_terms[0], model.columns[leads])]
    columns = np.unique(np.concatenate([problem.unpenalized, model.columns[leads], lower]))
    scores = posterior.factors[:, factors - len(model.columns)]
    tested = debiased.fit_of(columns, problem.likelihood.tests.cov_type("CR3"), scores)
    states, corrections = posterior.states_of(np.append(leads, factors)), []
    for lead, column in zip(leads, model.columns[leads].tolist(), strict=True):
        estimate, error, df, pvalue = debiased.test_in(tested, column)
        df = float(np.clip(df, 1, 1e6))
        robust = special.stdtrit(df, pvalue / 2) ** 2 if pvalue > 1e-100 else (estimate / error) ** 2
        ratios = np.maximum(_Evidence.of(posterior, np.array([lead]), states).statistics, 1e-9) / max(robust, 1e-9)
        corrections.append(_Correction(np.maximum(ratios, min(ratios[0], 1)), df, estimate))
    return corrections
