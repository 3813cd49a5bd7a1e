"""Searches for the support that minimizes a criterion, starting from the best one on a path.

Among correlated columns one often stands in for two, and no single exchange then helps. So the sampler of supports
proposes them, in the working model; exchanges polish its best; and the criterion scores their real refits.
"""

from collections.abc import Callable

import numpy as np

from hdstats._core.supports import SupportSampler
from hdstats._typing import Floats, Indices
from hdstats.engine import Problem
from hdstats.inference.confirmation import confirmed_choice
from hdstats.inference.joint_subset import JointSearch
from hdstats.inference.nodewise import NodewiseSelection
from hdstats.inference.working_model import WorkingModel, linearization_point, screened
from hdstats.tuning import EBIC, CriterionInputs, LikelihoodCriterion, RefitCache, best_position

_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS = 2**18, 200, 2500  # of the working model
_ROUNDS, _BATCHES, _SWEEPS, _FEWEST_DRAWS = 5, 40, 30, 4
_RIVAL, _PATIENCE = 25.0, 8  # a rival scores this close to the best, and lacks one of its columns; the most batches
_PROPOSALS, _MARGIN = 4, 6.0  # how many are refitted in a round, if their working score is this close to the best


def best_subset(rule: LikelihoodCriterion, refits: RefitCache) -> tuple[CriterionInputs, tuple[str, ...], bool]:
    """Its refit, the rule's notes on it, and whether a search found it.

    If the optimum is not confirmed, the criterion overrates gains in these data. A search finds the supports that it
    overrates most, so the choice is then among those of the path.
    """
    models = _Models(rule, refits)
    start = winner = models.best()
    on_path, notes, is_trusted = _confirmed(rule, models.as_refits())
    if not _can_search(rule, refits.problem):
        return on_path, notes, False
    search = _Search(rule, refits.problem) if refits.problem.sample.width == 1 else JointSearch(refits.problem)
    for _ in range(_ROUNDS):
        models.add(search.proposals(winner), winner)
        winner, previous = models.best(), winner
        if winner is previous or search.is_final:
            break
    if winner is start:
        return on_path, notes, is_trusted
    models.add(search.subsets(refits.problem.support(winner.fit)), winner)
    best, best_notes, is_trusted = _confirmed(rule, models.as_refits())
    return (best, best_notes, True) if is_trusted else (on_path, notes, False)


def _can_search(rule: LikelihoodCriterion, problem: Problem) -> bool:
    """Among more columns than rows, only EBIC has an optimum that is not mostly noise. A criterion knows nothing of
    penalty weights. And a robust loss's pilot fit has made a search of its own.
    """
    weights = np.unique(problem.penalty_weights[problem.penalty_weights > 0])
    is_safe = isinstance(rule, EBIC) or problem.is_tall
    is_plain = len(weights) == 1 and not problem.likelihood.tests.bounds_residuals
    return is_safe and is_plain and problem.largest_support > 0


def _confirmed(rule: LikelihoodCriterion, refits: RefitCache) -> tuple[CriterionInputs, tuple[str, ...], bool]:
    """The choice, its notes, and whether it is the criterion's optimum."""
    choice = confirmed_choice(rule, refits)
    return refits.at(choice.position), choice.notes, choice.position == best_position(refits, rule.scores(refits))


class _Models:
    """The refits so far, starting with those of a path."""

    def __init__(self, rule: LikelihoodCriterion, path: RefitCache) -> None:
        self.rule, self.path, self.problem = rule, path, path.problem
        self._by_support = {b"": path.null}
        self._keep(path.criterion_inputs(range(path.n_eligible)))

    def add(self, supports: list[Indices], start: CriterionInputs) -> None:
        problem = self.problem
        whole = [np.setdiff1d(problem.with_parents(each), problem.unpenalized) for each in supports]
        self._keep(self.path.of_supports([each for each in whole if not problem.is_too_large(each)], start.fit))

    def best(self) -> CriterionInputs:
        models = list(self._by_support.values())
        return models[int(np.argmin(self.rule.score(models, self.path)))]

    def as_refits(self) -> RefitCache:
        """By size. The path's first fit that is too large follows, so that a rule can tell that it hit the limit."""
        models = sorted(self._by_support.values(), key=lambda each: each.size)
        fits = *(each.fit for each in models), *self.path.fits[self.path.n_eligible :][:1]
        return RefitCache(self.problem, fits, known=models)

    def _keep(self, models: list[CriterionInputs]) -> None:
        """A refit that failed, or that set an aliased column to 0, is not that of its support."""
        for each in {id(each): each for each in models}.values():
            support = self.problem.support(each.fit)
            if np.isfinite(each.likelihoods.criterion_llf) and len(support) == each.size * self.problem.sample.width:
                self._by_support[support.tobytes()] = each


class _Search:
    """Supports are sorted positions in the working model, except where they go in and out."""

    def __init__(self, rule: LikelihoodCriterion, problem: Problem) -> None:
        self.rule, self.problem = rule, problem
        self.columns, self._rng = problem.unpenalized[:0], np.random.default_rng(0)

    @property
    def is_final(self) -> bool:
        """Whether the working model would be the same at any other fit."""
        is_settled = self.problem.likelihood.is_least_squares or self.problem.sample.response.is_categorical
        return is_settled and len(self.columns) == self.problem.n_penalized

    def proposals(self, start: CriterionInputs) -> list[Indices]:
        problem, fit = self.problem, start.fit
        count = int(np.clip(_CELLS // problem.sample.n_rows, _FEWEST_COLUMNS, _MOST_COLUMNS))
        nodewise = NodewiseSelection(problem, fit.nuisance, np.empty((2, 0), dtype=np.intp))
        self.columns = np.union1d(self.columns, screened(nodewise, fit, count))
        if self.columns.size == 0:  # the response, or every candidate, is constant
            return []
        self.model = model = WorkingModel(problem, linearization_point(problem, fit), self.columns)
        own = model.positions(fit.columns)
        scores = self._sampled(own)
        for support in (own, np.array(min(scores, key=scores.__getitem__), dtype=np.intp)):
            support, score = _polished(model.Z, support, self._score, problem.largest_support)
            scores[tuple(support)] = score
        ranked = sorted(scores, key=scores.__getitem__)[:_PROPOSALS]
        return [np.sort(model.columns[list(each)]) for each in ranked if scores[each] < scores[ranked[0]] + _MARGIN]

    def subsets(self, support: Indices) -> list[Indices]:
        """By backward elimination. A support must be confirmed against each."""
        positions, subsets = self.model.positions(support), []
        while len(positions) > 1:
            X = self.model.Z[:, positions]
            inverse = np.linalg.pinv(X.T @ X, hermitian=True)
            losses = (inverse @ (self.model.Z[:, -1] @ X)) ** 2 / np.maximum(np.diag(inverse), 1e-300)
            positions = np.delete(positions, losses.argmin())
            subsets.append(np.sort(self.model.columns[positions]))
        return subsets

    def _score(self, shares: Floats, sizes: Indices | int) -> Floats:
        """The working criterion of supports that leave these shares of the response."""
        return self.rule.of_least_squares(np.maximum(shares, 1e-14), sizes, self.model.nobs, self.problem.n_candidates)

    def _sampled(self, own: Indices) -> dict[tuple[int, ...], float]:
        """The supports that two chains visit, with their scores.

        The more rivals the best one has, the longer the chains go on without finding better.
        """
        model, problem, df = self.model, self.problem, max(self.model.df, 1)
        sizes = np.arange(problem.largest_support + 1)
        cost = self.rule.complexity(model.nobs, problem.n_candidates, 1, 1) - np.log(df)
        variances, ones = df * 4.0 ** np.arange(-1, 6), np.ones((1, len(model.Z)))
        size_priors, odds = -sizes * max(cost, 0) / 2, np.ones(len(model.columns))
        sampler = SupportSampler(model.Z, ones, np.zeros(1), variances, size_priors, odds, df)
        starts, scores, least = np.zeros((2, len(sizes) + 2), dtype=np.intp), {}, np.inf
        starts[:, 1], starts[0, 2], starts[0, 3 : 3 + len(own)] = 1, len(own), own
        waited = 0
        for _ in range(_BATCHES):
            draws = max(_FEWEST_DRAWS, int(starts[:, 2].max()))
            chains = [sampler.run(start, _SWEEPS, draws, self._rng) for start in starts]
            starts, states = np.array([chain[-1] for chain in chains]), np.vstack(chains)
            values = self._score(sampler.residual_shares(states), states[:, 2])
            for state, value in zip(states.tolist(), values.tolist(), strict=True):
                scores[tuple(sorted(state[3 : 3 + state[2]]))] = value
            best = min(scores, key=scores.__getitem__)
            waited, least = 0 if scores[best] < least - 1e-6 else waited + 1, scores[best]
            rivals = sum(score < least + _RIVAL and not set(best) <= set(each) for each, score in scores.items())
            if waited >= min(rivals, _PATIENCE):
                break
            starts[1, 2] *= waited % 2  # every other time, one chain starts afresh
        return scores


def _polished(
    Z: Floats, support: Indices, score: Callable[[Floats, int], Floats], largest: int
) -> tuple[Indices, float]:
    """Add, drop or exchange one column, for as long as that lowers the score. Z's columns have length 1, or 0."""
    lengths, previous = np.einsum("ij,ij->j", Z, Z), (support, np.inf)
    while True:
        k, gram = len(support), Z[:, support].T @ Z
        inverse = np.linalg.pinv(gram[:, support], hermitian=True)
        slopes = inverse @ gram
        squares, products = lengths - np.sum(gram * slopes, axis=0), Z[:, -1] @ Z - slopes[:, -1] @ gram
        # Row 0 is the support itself, and row i + 1 is without its column i. The last column stands for adding none.
        freed = np.vstack([np.zeros(Z.shape[1]), slopes / np.sqrt(np.maximum(np.diag(inverse), 1e-300))[:, None]])
        squares, products = squares + freed**2, products + freed * freed[:, -1:]
        shares = products[:, -1:] - products**2 / np.where(squares > 1e-10, squares, np.inf)
        shares[:, -1] = products[:, -1]
        moves = [(0, -1, k), (0, int(shares[0, :-1].argmin()), k + 1)][: 1 + (k < largest)]
        if k:
            row, column = np.unravel_index(shares[1:, :-1].argmin(), (k, Z.shape[1] - 1))
            moves += [(1 + int(shares[1:, -1].argmin()), -1, k - 1), (1 + int(row), int(column), k)]
        scores = [float(score(shares[row, column], size)) for row, column, size in moves]
        if scores[0] >= previous[1]:  # near an exact fit, rounding promises gains that a move does not bring
            return previous
        if min(scores) > scores[0] - 1e-6:
            return support, scores[0]
        previous = support, scores[0]
        row, column, _ = moves[int(np.argmin(scores))]
        kept = np.delete(support, row - 1) if row else support
        support = kept if column < 0 else np.sort(np.append(kept, column))
