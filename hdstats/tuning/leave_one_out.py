"""Ridge's leave-one-out error, in closed form."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.tuning.refits import RefitCache
from hdstats.tuning.rule import Choice, Rule, best_position


@dataclass(frozen=True)
class LeaveOneOut(Rule):
    """The exact mean squared error of predicting each row from the others, for ridge in a linear model.

    The columns keep the scales of the whole sample, and the penalty its weight n lambda beside the RSS.
    """

    def scores(self, refits: RefitCache) -> tuple[Floats, Floats]:
        """The error at each lambda, and its standard error."""
        spectrum, sample = refits.df.spectrum, refits.problem.sample
        if spectrum is None:
            raise ValueError("select='loo' has a closed form only for ridge in a linear model. Use select='cv'.")
        squares = spectrum.left_out_errors(np.array([fit.lam for fit in refits.fits])) ** 2
        means = np.average(squares, axis=0, weights=sample.weights)
        with np.errstate(over="ignore"):
            variances = np.average((squares - means) ** 2, axis=0, weights=sample.weights)
        return means, np.sqrt(variances / max(sample.nobs - 1, 1))

    def choose(self, refits: RefitCache, seed: int, index: pd.Index) -> Choice:
        if refits.problem.sample.clusters is not None:
            raise ValueError(
                "select='loo' leaves out one row, but other rows share its candidates. Use select='cv', which keeps "
                "them together, or pass independent_rows=True to the model."
            )
        means, errors = self.scores(refits)
        return Choice(best_position(refits, means), "leave-one-out CV", means, errors)
