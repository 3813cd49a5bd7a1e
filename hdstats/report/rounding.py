"""Estimates, intervals and p-values as a journal prints them."""

import math

from hdstats._typing import Floats

NOT_ESTIMABLE = "Not estimable"

_MOST_DECIMALS = 5  # beyond these, powers of ten are easier to read
_LARGEST = 1e7
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def decimals(estimate: float, lower: float, upper: float) -> int:
    """Two decimals, fewer from 100 up, and more until the margin of error is 3 units of the last one."""
    margins = [margin for margin in (estimate - lower, upper - estimate) if 0 < margin < math.inf]
    margin = min(margins, default=abs(estimate))
    if not 0 < margin < math.inf:
        return 2
    size = max(abs(estimate), margin)
    usual = 2 if size < 100 else 1 if size < 1000 else 0
    # A margin that is only rounding error, as in a perfect fit, does not ask for all the digits of the estimate.
    return max(usual, min(math.ceil(math.log10(3) - math.log10(margin)), 6 - math.floor(math.log10(size))))


def with_limits(values: Floats, digits: int | None = None, ratios: bool = False) -> str:
    """An estimate and its two limits, as "1.52 (1.10, 2.09)"."""
    estimate, lower, upper = map(float, values)
    if math.isnan(estimate) or math.isnan(lower) or math.isnan(upper):
        return NOT_ESTIMABLE
    digits = decimals(estimate, lower, upper) if digits is None else digits
    if lower < 0 < upper and round(estimate, digits) == 0:
        estimate = 0.0
    # One more decimal usually tells which side of 1 a ratio's limit lies on.
    limits = [rounded(x, digits + 1 if ratios and round(x, digits) == 1 else digits) for x in (lower, upper)]
    return f"{rounded(estimate, digits)} ({limits[0]}, {limits[1]})"


def alone(value: float, digits: int | None = None, ratios: bool = False) -> str:
    """An estimate without limits, by default with two digits of its distance from no effect."""
    margin = 0.3 * (min(abs(value - 1), value) if ratios else abs(value))
    return rounded(value, decimals(value, value - margin, value + margin) if digits is None else digits)


def rounded(value: float, digits: int) -> str:
    """Only 0 prints as 0: which side of it a limit lies on matters, and no ratio is 0."""
    if math.isnan(value):
        return NOT_ESTIMABLE
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value == 0:
        return f"{0:.{digits if digits <= _MOST_DECIMALS else 0}f}"
    first = -int(f"{value:.0e}".partition("e")[2])  # the decimal place of its first digit
    if round(value, digits) == 0:
        digits = first
    if abs(value) >= _LARGEST or (digits > _MOST_DECIMALS and first > 3):
        mantissa, _, exponent = f"{value:.{2 if first < 0 else digits - first}e}".partition("e")
        text = f"{mantissa}×10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
    else:
        text = f"{value:.{digits}f}"
    return text.replace("-", "−")


def pvalue(value: float) -> str:
    if math.isnan(value):
        return ""
    if value < 0.001:
        return "<0.001"
    if 0.0495 <= value < 0.05:  # "0.050" would hide which side of 0.05 it is on
        return f"{min(value, 0.0499):.4f}"
    return ">0.999" if value > 0.999 else f"{value:.3f}"
