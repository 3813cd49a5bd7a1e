"""The functions of R's survival formulas."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from hdstats.design.cells import as_numbers
from hdstats.design.messages import quote, show
from hdstats.formula.factors import Categorical


def Surv(time: Any, time2: Any = None, event: Any = None, type: str = "right") -> np.ndarray:
    """The columns (time, event), or (start, stop, event). A time alone is an event's."""
    if type not in ("right", "counting"):
        raise ValueError(f"type={type!r} is not supported: times must be right-censored, or (start, stop] intervals")
    *times, status = [each for each in (time, time2, event) if each is not None]
    if not times:
        times, status = [status], True
    if isinstance(status, Categorical) or not pd.api.types.is_numeric_dtype(np.asarray(status)):
        labels = pd.unique(np.asarray(status.values if isinstance(status, Categorical) else status))
        choices = " or ".join(
            f"{getattr(status, 'name', None) or 'status'} == {show(each)}" for each in sorted(labels)[:3]
        )
        raise ValueError(f"the event holds the labels {quote(labels)}. Say which of them is the event: {choices}")
    if any(np.asarray(each).dtype.kind in "mM" for each in times):
        raise ValueError("times must be numbers. From dates, make a column such as (end - entry).dt.days")
    columns = [as_numbers(getattr(each, "name", None) or "time", np.asarray(each)) for each in times]
    return np.column_stack(np.broadcast_arrays(*columns, np.asarray(status, dtype=np.float64)))


def _refused(advice: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(advice)

    return refuse


SURVIVAL_FUNCTIONS = {
    "Surv": Surv,
    "strata": _refused("it must be a term of its own, in hd.cox. For an effect in each stratum write x:site"),
    "cluster": _refused("it must be a term of its own, in hd.cox. Other models take fit(cluster=...)"),
    "frailty": _refused("write a frailty as a random effect, such as (1 | centre)"),
    "tt": _refused("for an effect that changes with time, split the rows and use Surv(start, stop, event)"),
}
