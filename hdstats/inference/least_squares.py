"""Any model as plain least squares, for the FDR methods that follow a path."""

from collections.abc import Callable, Iterator

import numpy as np

from hdstats._typing import Floats
from hdstats.covariance.grouping import summing
from hdstats.design import Response
from hdstats.engine import Fit, Likelihood, Problem, Sample, solve_path
from hdstats.inference.double_selection import DoubleSelection
from hdstats.penalties import Penalty
from hdstats.storage import Dense

_COLUMNS_FOR_NOISE = 200

LeastSquares = Callable[[Sample], Likelihood]  # makes the linear model of a sample


class LeastSquaresForm:
    """The candidates Z, of length 1, and the response y, of mean square 1: whitened, and beside the unpenalized
    columns. A GLM's response is its working residual there.
    """

    def __init__(self, controls: DoubleSelection, least_squares: LeastSquares) -> None:
        self.problem, self.least_squares = controls.problem, least_squares
        problem, sample, nodewise = controls.problem, controls.problem.sample, controls.nodewise
        y = problem.likelihood.tests.working_response(problem.unpenalized)
        y = y - sample.is_centred * sample.mean(y)
        self.y = nodewise.beside(problem.unpenalized, y[:, None])[:, 0] * len(y) ** 0.5
        self.Z, self.p, self.spare = nodewise.standardized, problem.n_penalized, sample.nobs - len(problem.unpenalized)
        self.between = nodewise.subject_level(nodewise.candidates)

    def path(self, penalty: Penalty, Z: Floats | None = None, largest: int | None = None) -> list[Fit]:
        Z, ones = self.Z if Z is None else np.asfortranarray(Z), np.ones(len(self.y))
        sample = Sample(Dense(Z), False, Response("y", self.y), ones, ones, np.zeros_like(ones))
        problem = Problem(self.least_squares(sample), penalty, np.ones(Z.shape[1]), False)
        largest = self.problem.largest_support if largest is None else largest
        return [fit for fit in solve_path(problem, largest=largest).fits if len(fit.columns) <= largest]

    def magnitudes(self, fit: Fit) -> Floats:
        """Standardized, in units of the response's standard deviation."""
        return np.abs(fit.coefficients) / np.sqrt(len(self.y))

    def noise(self, fit: Fit) -> Iterator[tuple[int, float, int]]:
        """For subject-level columns and for the others: their number, the SD of an unrelated one's gradient, and
        its degrees of freedom. Each selected column hides some of the noise.
        """
        sample, errors = self.problem.sample, self.y - self.Z[:, fit.columns] @ fit.coefficients
        for level in (self.between, ~self.between):
            if not level.any():
                continue
            scores, units = self.Z[:, np.flatnonzero(level)[:_COLUMNS_FOR_NOISE]] * errors[:, None], self.spare
            if sample.subjects is None:
                scores /= np.sqrt(sample.freq_weights)[:, None]
            else:
                scores = summing(sample.subjects) @ scores
                if level is self.between:
                    units = max(len(scores) - len(self.problem.unpenalized), 2)
            df = max(units - int(level[fit.columns].sum()), 1)
            variance = np.sum(scores**2) / max(int(scores.any(axis=0).sum()), 1) * units / df
            yield int(level.sum()), float(np.sqrt(variance)) / len(errors) + 1e-300, df
