"""The posterior of the support, in a model that also allows for hidden factors and for very many small effects.

y = Z_S b + e, where b ~ N(0, s^2 g I) and e ~ N(0, s^2 ((1 - h) I + h K)). K is the mean of z z' over the candidates,
so a share h of the errors is the sum of a small effect of each. The hidden factors are candidates too.
The constants were set on the designs of benchmarks/sets.py, with other seeds than those that it reports.
"""

import numpy as np
import scipy.linalg
from scipy import special

from hdstats._core.supports import SupportSampler
from hdstats._parallel import stop_if_abandoned
from hdstats._progress import counted
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Fit
from hdstats.inference.directions import spread_of_candidates
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.factors import hidden_factors
from hdstats.inference.working_model import WorkingModel, linearization_point, screened

N_CHAINS = 4
_SHARES = np.array([0, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97])  # the values of h, if the candidates are many
_SMALL = 2.0  # the most that a small effect's expected squared z-score, h df / (1 - h) p, may be
_DENSE = 0.01  # the prior probability that h > 0. On real columns, a few large effects look much like many small ones
_FACTORS = 0.12  # the prior weight of the hidden factors together, over that of all the candidates
_DECAY = 0.7  # a support of k columns has the prior weight _DECAY^k / C(p, k)
_LEAST_G = 30.0  # g is an effect's expected squared z-score. Its prior is flat in log g
_LARGEST_SUPPORT, _LARGEST_RANK = 300, 400
_CELLS, _FEWEST_COLUMNS, _MOST_COLUMNS = 2**21, 400, 2500  # of the working model
_BURN_IN, _SWEEPS, _FEWEST_DRAWS, _ROUNDS = 40, 300, 8, 4


class SupportPosterior:
    """Samples from it. `states` is chains x sweeps x the sampler's rows; its columns are positions in `model.Z`.

    Other models than the linear are linearized at a fit. So short runs alternate with refits of a typical support,
    which also brings the candidates that go with that support into the working model.
    """

    def __init__(self, controls: DoubleSelection, seed: int) -> None:
        self.problem = problem = controls.problem
        self._rng = np.random.default_rng([seed, *b"supports"])
        candidates = controls.nodewise.candidates
        self.factors = np.empty((problem.sample.n_rows, 0))
        # Among few candidates a factor is only a few of them, whose effect it would take.
        if not problem.likelihood.tests.can_fit_full_model(np.arange(problem.sample.n_columns)):
            self.factors = hidden_factors(problem, candidates, rotated_too=True)
        count = int(np.clip(_CELLS // problem.sample.n_rows, _FEWEST_COLUMNS, _MOST_COLUMNS))
        self._background = spread_of_candidates(problem, candidates, count)
        fit, columns = controls.base.fit, candidates[:0]
        is_settled = problem.likelihood.is_least_squares or problem.sample.response.is_categorical
        for _ in range(_ROUNDS):
            columns = np.union1d(columns, screened(controls.nodewise, fit, count))
            self.model = WorkingModel(problem, linearization_point(problem, fit), columns, self.factors)
            self.sampler, starts = self._start(self.model.positions(fit.columns))
            self.states = self._run(starts, _BURN_IN)[:, _BURN_IN // 2 :]
            if is_settled and len(columns) == len(candidates):
                break
            if (better := self._refit(fit)) is None:
                break
            fit = better
        # The errors of many sets average out, so large supports need fewer sweeps.
        sweeps = np.clip(_SWEEPS * 10 / max(self.states[:, :, 2].mean(), 1), _SWEEPS / 4, _SWEEPS)
        self.states = self._run(self.states[:, -1], int(sweeps))

    def extend(self) -> None:
        """Double the chains' length."""
        self.states = np.hstack([self.states, self._run(self.states[:, -1], self.states.shape[1])])

    @property
    def rows(self) -> Indices:
        return self.states.reshape(-1, self.states.shape[2])

    @property
    def thinned(self) -> Indices:
        """As many rows of each chain as repay a factorization for each set: fewer if supports are large."""
        count = np.clip(_SWEEPS * (10 / max(self.states[:, :, 2].mean(), 1)) ** 2, _SWEEPS / 10, _SWEEPS)
        step = max(int(self.states.shape[1] / count), 1)
        return np.ascontiguousarray(self.states[:, ::step]).reshape(-1, self.states.shape[2])

    def inclusions(self) -> Mask:
        """Whether each state holds each column of the working model."""
        supports = self.rows[:, 3:]
        held = np.zeros((len(supports), self.model.Z.shape[1] - 1), dtype=bool, order="F")
        held[np.nonzero(supports >= 0)[0], supports[supports >= 0]] = True
        return held

    def states_of(self, support: Indices) -> Indices:
        """One support at each value of h, with its coefficients all but unshrunken."""
        states, support = np.full((len(_SHARES), self.states.shape[2]), -1), support[: self.states.shape[2] - 3]
        states[:, 0], states[:, 1], states[:, 2] = np.arange(len(_SHARES)), len(self._variances) - 1, len(support)
        states[:, 3 : 3 + len(support)] = support
        return states

    def _run(self, starts: Indices, sweeps: int) -> Indices:
        chains = []
        for start in counted(starts, "chain", len(starts)):
            stop_if_abandoned()
            chains.append(self.sampler.run(start, sweeps, max(_FEWEST_DRAWS, int(starts[:, 2].mean())), self._rng))
        return np.array(chains)

    def _refit(self, fit: Fit) -> Fit | None:
        """That of the sampled support that is most like the others; None if it is the same, or fails."""
        held, likelihood = self.inclusions()[:, : len(self.model.columns)], self.problem.likelihood.singly_imputed()
        typical = held[np.argmax(held @ (held.mean(axis=0) - 0.25))]
        columns = self.problem.with_unpenalized(self.model.columns[typical])
        if np.array_equal(columns, fit.columns):
            return None
        estimate = likelihood.tests.finite_estimate(columns, "reml" if likelihood.best_method == "reml" else "ml")
        return estimate.fit if estimate is not None and estimate.fit.converged else None

    def _start(self, support: Indices) -> tuple[SupportSampler, Indices]:
        """The chains start from this support and from none, with and without many small effects."""
        model, p, n_factors = self.model, self.problem.n_penalized, self.factors.shape[1]
        df = max(model.df, 1)  # the unpenalized columns may fit every cluster
        rotated, spectrum, multiplicities = _diagonalized(model.Z, model.candidates(self._background), df)
        ratios = _SHARES / (1 - _SHARES)
        ratios *= min(_SMALL * p / (df * ratios[-1]), 1)
        variances = (1 + ratios[:, None] * spectrum) / (1 + ratios[:, None])
        priors = np.log(np.where(_SHARES > 0, _DENSE / (len(_SHARES) - 1), 1 - _DENSE))
        priors -= np.log(variances) @ multiplicities / 2
        sizes = np.arange(max(min(model.df // 2, p, _LARGEST_SUPPORT), 1) + 1)
        size_priors = sizes * np.log(_DECAY) + special.betaln(sizes + 1, p - sizes + 1)
        odds = np.append(np.ones(len(model.columns)), np.full(n_factors, _FACTORS * p / max(n_factors, 1)))
        g = self._variances = _LEAST_G * 2.0 ** np.arange(np.log2(1e4 * df / _LEAST_G))
        starts, support = np.zeros((N_CHAINS, len(sizes) + 2), dtype=np.intp), support[: sizes[-1]]
        starts[2:, 0], starts[:, 1] = len(_SHARES) // 2, np.searchsorted(g, model.df)
        starts[::2, 2], starts[::2, 3 : 3 + len(support)] = len(support), support
        return SupportSampler(rotated, 1 / variances, priors, g, size_priors, odds, df), starts


def _diagonalized(Z: Floats, background: Floats, df: int) -> tuple[Floats, Floats, Floats]:
    """Z in coordinates in which K is diagonal; K's value in each; and how many of the df dimensions each stands for.

    K has a mean eigenvalue of 1. Beyond its leading eigenvectors it is taken as a multiple of the identity.
    """
    is_wide = background.shape[1] >= len(background)
    values, vectors = np.linalg.eigh(background @ background.T if is_wide else background.T @ background)
    total, leading = max(values.sum(), 1e-300), np.flatnonzero(values > 1e-9 * values[-1])[-_LARGEST_RANK:]
    basis = vectors[:, leading] if is_wide else background @ (vectors[:, leading] / np.sqrt(values[leading]))
    inside, spectrum, spare = basis.T @ Z, values[leading] * df / total, df - len(leading)
    if spare <= 0:
        return np.asfortranarray(inside), spectrum, np.ones(len(leading))
    rest = Z - basis @ inside
    if len(rest) > 2 * rest.shape[1]:
        rest = scipy.linalg.qr(rest, mode="r")[0][: rest.shape[1]]
    spectrum = np.append(spectrum, np.full(len(rest), max(df - spectrum.sum(), 0) / spare))
    multiplicities = np.append(np.ones(len(leading)), np.full(len(rest), spare / len(rest)))
    return np.asfortranarray(np.vstack([inside, rest])), spectrum, multiplicities
