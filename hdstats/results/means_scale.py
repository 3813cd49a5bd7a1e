"""The scale on which marginal means are shown: the linear predictor's, or the response's."""

import ast
import math
from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats
from hdstats.families import Family
from hdstats.formula.code import parse_python
from hdstats.formula.expressions import Expression, Source
from hdstats.likelihoods.glm.predictive import bounded_means
from hdstats.results.coefficient_table import ratio_name
from hdstats.results.fitted import FittedModel

_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class Scale:
    """The linear predictor as it is. Subclasses transform it."""

    quantity: str  # what the estimates are, for a table's header
    subject: str  # and what they are of
    note: str = ""
    preposition: str = "of"  # between the two, in a title
    suffix: str = ""

    def values(self, eta: Floats, centre: Floats) -> Floats:
        """An estimate, or a limit around the estimate `centre`."""
        return eta

    def slopes(self, eta: Floats) -> Floats:
        """Those of `values`, for the delta method."""
        return np.ones(len(eta))


@dataclass(frozen=True, kw_only=True)
class Exponential(Scale):
    base: float = math.e
    shift: float = 0  # what the formula added to the response before it took the log

    def values(self, eta: Floats, centre: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.base**eta - self.shift

    def slopes(self, eta: Floats) -> Floats:
        return np.abs(np.log(self.base)) * (self.values(eta, eta) + self.shift)


@dataclass(frozen=True, kw_only=True)
class InverseLink(Scale):
    family: Family

    def values(self, eta: Floats, centre: Floats) -> Floats:
        return bounded_means(self.family, eta, centre)

    def slopes(self, eta: Floats) -> Floats:
        return np.abs(self.family.inverse(eta)[2])


def choose_scales(fitted: FittedModel, response: Source, scale: str, slope: str | None) -> tuple[Scale, Scale]:
    """Those of the means or slopes, and of their contrasts."""
    if scale not in ("link", "response"):
        raise ValueError(f"scale must be 'link' or 'response', not {scale!r}.")
    family, name, on_ranks = fitted.family, str(response), fitted.predictor.quantiles is not None
    logged = _logged(response) if family.link == "identity" else None
    event = fitted.design.response.label.removeprefix(name)  # such as which outcome is a success
    suffix, note = event, ""
    if on_ranks:
        suffix, note = " (ranks)", "Estimates are of the response's ranks, which run from -0.5 to 0.5."
    elif family.link != "identity":
        suffix, note = f"{event} ({family.link} scale)", f"Estimates are on the {family.link} scale."
    linear = Scale("Mean", name, note, "of", suffix), Scale("Difference", name, note, "in", suffix)
    if slope is not None:
        linear = Scale("Slope", name, note, "of", suffix), Scale("Difference in slope", name, note, "of", suffix)
    if scale == "link":
        return linear
    if on_ranks:
        raise ValueError("A fit on ranks has means of ranks, and none of the response. Leave out scale='response'.")
    if family.link == "identity" and logged is None:
        return linear

    tested = f"Tests and intervals were made on the {'log' if logged else family.link} scale."
    if logged is not None:
        inner, base, shift = logged
        means: Scale = Exponential("Geometric mean", inner, tested, base=base, shift=shift)
        shifted = f" Ratios are of {inner} {'+' if shift > 0 else '-'} {abs(shift):g}." if shift else ""
        ratios = Exponential("Ratio of geometric means", inner, tested + shifted, base=base)
    else:
        means = InverseLink("Probability" if family.is_binomial else "Mean", name, tested, suffix=event, family=family)
        if family.link not in ("log", "logit"):
            if slope is not None:
                raise ValueError(f"A slope gives a ratio only under a log or logit link, not {family.link}.")
            return means, linear[1]
        ratios = Exponential(ratio_name(family).capitalize(), name, tested, "for", event)
    if slope is None:
        return means, ratios
    return ratios, replace(ratios, quantity="Ratio of ratios")


def _logged(response: Source) -> tuple[str, float, float] | None:
    """Of a response such as ``log2(y + 1)``: "y", the base and the shift."""
    if not isinstance(response, Expression):
        return None
    call, backticked = parse_python(response.label)
    if not (isinstance(call, ast.Call) and call.args):
        return None
    function, (inner, *others) = ast.unparse(call.func).rpartition(".")[2], call.args
    if function not in _BASES:
        return None
    base, shift = _BASES[function], float(function == "log1p")
    for argument in [*others, *(keyword.value for keyword in call.keywords)]:
        if (given := _number(argument)) is None:
            raise ValueError(f"Cannot undo {response.label!r}. Write its base as a number.")
        base = given
    if isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Add):
        for variable, constant in ((inner.left, inner.right), (inner.right, inner.left)):
            if (added := _number(constant)) is not None:
                inner, shift = variable, shift + added
                break
    text = ast.unparse(inner)
    for placeholder, name in backticked.items():
        text = text.replace(placeholder, name)
    return text, base, shift


def _number(node: ast.expr) -> float | None:
    return float(node.value) if isinstance(node, ast.Constant) and isinstance(node.value, int | float) else None
