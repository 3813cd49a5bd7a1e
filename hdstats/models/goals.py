"""What ``goal=`` asks of a fit."""

from typing import Literal

from hdstats.penalties import Penalty, Subset
from hdstats.tuning import CrossValidation, LeaveOneOut, Rule, as_rule

Goal = Literal["select", "predict"]


def is_default_penalty(penalty: Penalty) -> bool:
    return penalty == Subset()


def rule_for(goal: Goal, penalty: Penalty | None, lam: float | None, select: str | Rule | None) -> str | Rule | None:
    """``select=``, with the goal's default. Without a penalty there is nothing to tune for either goal."""
    if not isinstance(goal, str) or goal not in ("select", "predict"):
        raise ValueError(f"goal must be 'select' or 'predict', not {goal!r}.")
    if goal == "select" or penalty is None:
        return select
    if lam is not None:
        raise ValueError("Give lam or goal='predict', not both: that goal chooses lam by cross-validation.")
    rule = as_rule("cv" if select is None else select)
    if not isinstance(rule, CrossValidation if is_default_penalty(penalty) else CrossValidation | LeaveOneOut):
        raise ValueError(
            f"goal='predict' tunes by cross-validation, and not by select={select!r}. Leave select out, or set the "
            "folds with hd.tuning.CrossValidation(...)."
        )
    return rule
