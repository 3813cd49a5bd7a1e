"""Rules that choose lambda. Pass one as ``select=``, or its name for its defaults."""

from hdstats.tuning.calibration import FDRCalibration
from hdstats.tuning.criteria import AIC, BIC, CRITERIA, EBIC, EBICR, HBIC, Cp, LikelihoodCriterion
from hdstats.tuning.cross_validation import CrossValidation, LeaveOneOut, mean_loss
from hdstats.tuning.refits import CriterionInputs, RefitCache
from hdstats.tuning.rule import Choice, Rule, best_position, last_minimum

_BY_NAME: dict[str, Rule] = {
    "ebic": EBIC(),
    "ebicr": EBICR(),
    "hbic": HBIC(),
    "bic": BIC(),
    "aic": AIC(),
    "cp": Cp(),
    "cv": CrossValidation(),
    "cv1se": CrossValidation(one_se=True),
    "loo": LeaveOneOut(),
    "fdr": FDRCalibration(),
}


def as_rule(rule: object) -> Rule:
    """Read the ``select=`` argument."""
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, str) and rule.lower() in _BY_NAME:
        return _BY_NAME[rule.lower()]
    raise (ValueError if isinstance(rule, str) else TypeError)(
        f"select must be one of {', '.join(map(repr, _BY_NAME))}, or an object such as "
        f"hd.tuning.EBIC(gamma=0.5); not {rule!r}."
    )


__all__ = [
    "AIC",
    "BIC",
    "EBIC",
    "EBICR",
    "HBIC",
    "Cp",
    "CrossValidation",
    "FDRCalibration",
    "LeaveOneOut",
    "Rule",
    "as_rule",
]
