"""What ordinary fits, refits and their saved copies say of each coefficient."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._typing import Floats
from hdstats.families import Family
from hdstats.inference.wald import Wald
from hdstats.results.coefficient_table import ratio_name


def interval_labels(alpha: float) -> tuple[str, str]:
    return f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"


def interval_columns(alpha: float, limits: tuple[Floats, Floats]) -> dict[str, Floats]:
    return dict(zip(interval_labels(alpha), limits, strict=True))


class CoefficientTests(ABC):
    """The tests of single coefficients, in a fit or in its saved copy."""

    if TYPE_CHECKING:  # a subclass may have these as fields, which a real property would block

        @property
        def family(self) -> Family: ...
        @property
        def params(self) -> pd.Series: ...
        @property
        def _wald(self) -> Wald: ...
        @property
        def _intercepts(self) -> list[str]: ...

    @property
    def bse(self) -> pd.Series:
        """Standard errors. NaN for a coefficient that is aliased or infinite."""
        return self._series(self._wald.standard_errors)

    @property
    def zvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self._series(self._wald.statistics)

    tvalues = zvalues

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each test: by the fit's `ddf` in a linear mixed model, infinite for Z."""
        return self._series(self._wald.df)

    @property
    def pvalues(self) -> pd.Series:
        return self._series(self._wald.pvalues)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at level 1 - alpha that agree with `pvalues`, in columns 0 and 1."""
        limits = self._intervals(check_number("alpha", alpha, above=0, below=1))
        return pd.DataFrame(np.column_stack(limits), self.params.index)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Odds ratios under the logit link, and hazard, rate, risk or mean ratios under the log, with `conf_int`."""
        name, limits = ratio_name(self.family), self.conf_int(alpha)
        with np.errstate(over="ignore"):
            ratios = np.exp(pd.concat([self.params, limits], axis=1).to_numpy())
        frame = pd.DataFrame(ratios, limits.index, [name, *interval_labels(alpha)])
        return frame.assign(**{"p-value": self.pvalues})[~frame.index.isin(self._intercepts)]

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        return self._wald.intervals(alpha)

    @abstractmethod
    def _series(self, values: Floats) -> pd.Series:
        """A copy, labelled by the coefficients' names."""
