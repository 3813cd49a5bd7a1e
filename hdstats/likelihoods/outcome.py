"""What turns a linear predictor into predictions, in a model of more than a mean."""

from abc import ABC, abstractmethod

import pandas as pd

from hdstats._typing import Floats


class Outcome(ABC):
    """A baseline hazard, say, or thresholds. Linear predictors include the offset and any known random effects."""

    def linear(self, eta: Floats, index: pd.Index) -> pd.Series | pd.DataFrame:
        return pd.Series(eta, index)

    @abstractmethod
    def predictions(self, eta: Floats, variances: Floats, index: pd.Index) -> pd.Series | pd.DataFrame:
        """`variances` are those that the random effects of unseen levels add to eta.

        For classes it is a table of probabilities, with a column for each in the order of the response's codes.
        """
