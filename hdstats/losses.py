"""Robust losses for `hdstats.lm`. Pass one as ``loss=``, or its name for its defaults.

Most are a function rho of the standardized residual u = r / s, where s is a robust scale. The fit minimizes
the mean of s^2 rho(u) plus the penalty.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hdstats._checks import check_number
from hdstats._core.robust import PythonLoss, ScaledLoss, ShapedLoss, scores
from hdstats._order import mad
from hdstats._typing import Floats

__all__ = ["DPD", "Custom", "Huber", "Loss", "Quantile", "Rank", "Tukey"]


class Loss:
    """Base of all robust losses. They are immutable descriptions."""

    method: ClassVar[str] = "M-estimation"
    scale_name: ClassVar[str] = "Robust scale"
    units: ClassVar[str] = "Coefficients are in the data's own units."

    @property
    def label(self) -> str:
        return repr(self).removesuffix("()")


class Smooth(Loss, ABC):
    """A loss with a continuous derivative psi."""

    convex: ClassVar[bool] = True

    @abstractmethod
    def scores(self, errors: Floats) -> Floats:
        """rho, psi and psi' of standardized residuals, as three rows."""

    def rescaling(self, errors: Floats, freq_weights: Floats) -> float:
        """The factor by which these standardized residuals would change the scale."""
        return mad(errors, freq_weights)

    def compile(self, y: Floats, counts: Floats, roots: Floats, scale: float) -> ScaledLoss:
        return PythonLoss(y, counts, roots, scale, self.scores)


class _Compiled(Smooth):
    @property
    @abstractmethod
    def _shape(self) -> tuple[str, float]: ...

    def scores(self, errors: Floats) -> Floats:
        return scores(*self._shape, errors)

    def compile(self, y: Floats, counts: Floats, roots: Floats, scale: float) -> ScaledLoss:
        return ShapedLoss(y, counts, roots, scale, *self._shape)


@dataclass(frozen=True)
class Huber(_Compiled):
    """u^2 / 2 up to |u| = c, and straight beyond. It is convex, and an outlier's influence is bounded but not 0.

    Parameters
    ----------
    c : float
        Above 0. The default is 95% efficient for normal errors.
    """

    c: float = 1.345

    def __post_init__(self) -> None:
        check_number("Huber's c", self.c, above=0)

    @property
    def _shape(self) -> tuple[str, float]:
        return "huber", self.c


@dataclass(frozen=True)
class Tukey(_Compiled):
    """The biweight c^2 (1 - (1 - u^2 / c^2)^3) / 6, constant beyond |u| = c: gross outliers have no influence.

    Parameters
    ----------
    c : float
        At least 1.5, below which it would reject much of a normal sample. The default is 95% efficient.
    """

    c: float = 4.685
    convex = False

    def __post_init__(self) -> None:
        check_number("Tukey's c", self.c, at_least=1.5)

    @property
    def _shape(self) -> tuple[str, float]:
        return "tukey", self.c


@dataclass(frozen=True)
class DPD(_Compiled):
    """The density power divergence from normal errors: (1 - exp(-alpha u^2 / 2)) / alpha, at its own best scale.

    Parameters
    ----------
    alpha : float
        Above 0, where it tends to least squares, and at most 1. The default is 92% efficient for normal errors.
    """

    alpha: float = 0.3
    convex = False
    method = "minimum divergence"

    def __post_init__(self) -> None:
        check_number("DPD's alpha", self.alpha, above=0, at_most=1)

    @property
    def _shape(self) -> tuple[str, float]:
        return "welsch", self.alpha

    def rescaling(self, errors: Floats, freq_weights: Floats) -> float:
        """A step towards mean((1 - u^2) w) = alpha / (1 + alpha)^1.5, with w = exp(-alpha u^2 / 2)."""
        values, slopes, _ = self.scores(errors)
        room = freq_weights @ (1 - self.alpha * values - self.alpha / (1 + self.alpha) ** 1.5)
        return min(float(np.sqrt(freq_weights @ (errors * slopes) / room)), 2.0) if room > 0 else 2.0


@dataclass(frozen=True)
class Quantile(Loss):
    """The check loss r (q - [r < 0]), whose fit is the response's conditional quantile.

    Parameters
    ----------
    q : float
        Between 0 and 1.
    """

    q: float = 0.5
    method = "quantile regression"

    def __post_init__(self) -> None:
        check_number("The quantile q", self.q, above=0, below=1)


@dataclass(frozen=True)
class Rank(Loss):
    """Least squares on (rank of y - its mean) / n, which no increasing transformation of y changes.

    Coefficients are on that scale. Predictions return to the response's, through its empirical quantiles.
    """

    method = "least squares on ranks"
    scale_name = "Error SD of ranks"
    units = "Coefficients are changes in the response's rank, as a share of the rows."


@dataclass(frozen=True, repr=False)
class Custom(Smooth):
    """A smooth convex loss of your own, with its minimum at 0.

    Parameters
    ----------
    value, gradient, curvature : callable
        rho and its first two derivatives. Each takes an array of standardized residuals u = (y - fit) / s, and
        returns an array with one number for each.

    Examples
    --------
    >>> import hdstats as hd, numpy as np
    >>> hd.losses.Custom(lambda u: np.hypot(1, u), lambda u: u / np.hypot(1, u), lambda u: np.hypot(1, u) ** -3)
    Custom()
    """

    value: Callable[[Floats], Floats]
    gradient: Callable[[Floats], Floats]
    curvature: Callable[[Floats], Floats]

    def __post_init__(self) -> None:
        for name in _PARTS:
            if not callable(function := getattr(self, name)):
                raise TypeError(f"A custom loss's {name} must be a function of an array, not {function!r}.")
        # The points are irregular, so as to miss any knot at a round number.
        points, step = np.sinh(np.linspace(-3, 3, 60)), 1e-5
        below, at, above = (self.scores(points + shift) for shift in (-step, 0, step))
        if not np.isfinite([below, at, above]).all():
            raise ValueError("A custom loss must be finite for standardized residuals from -11 to 11.")
        for name, lower, claimed, found in zip(_PARTS[1:], _PARTS, at[1:], (above - below) / (2 * step), strict=False):
            if (wrong := np.abs(claimed - found) > 1e-3 * np.abs(found) + 1e-5 * np.median(np.abs(at[1]))).any():
                k = wrong.argmax()
                raise ValueError(
                    f"A custom loss's {name} must be the derivative of its {lower} in u = (y - fit) / s, but at "
                    f"u = {points[k]:.3g} it is {claimed[k]:.4g} where that is {found[k]:.4g}."
                )
        if at[2].min() < 0 or not at[2].any() or np.any(at[1] * points <= 0):
            raise ValueError("A custom loss must be convex, with some positive curvature and its minimum at 0.")

    def __repr__(self) -> str:
        return "Custom()"

    def scores(self, errors: Floats) -> Floats:
        return np.array([self._call(name, errors) for name in _PARTS])

    def _call(self, name: str, errors: Floats) -> Floats:
        """Overflow is no error: it only tells the solver that a trial step went too far."""
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(getattr(self, name)(errors.copy()), dtype=float)
        except Exception as error:
            raise ValueError(f"The custom loss's {name} raised {error!r} on an array of residuals.") from error
        if result.shape != errors.shape:
            raise ValueError(
                f"The custom loss's {name} must return one number for each row, of shape {errors.shape}, "
                f"not shape {result.shape}."
            )
        if np.isnan(result).any():
            raise ValueError(f"The custom loss's {name} returned NaN at u = {errors[np.isnan(result)][0]:.4g}.")
        return result


_PARTS = ("value", "gradient", "curvature")
_BY_NAME = {"squared": None, "huber": Huber(), "tukey": Tukey(), "quantile": Quantile(), "dpd": DPD(), "rank": Rank()}


def as_loss(loss: object) -> Loss | None:
    """Read the ``loss=`` argument. None stands for least squares."""
    if isinstance(loss, Smooth | Quantile | Rank):
        return loss
    if isinstance(loss, str) and loss.lower() in _BY_NAME:
        return _BY_NAME[loss.lower()]
    raise (ValueError if isinstance(loss, str) else TypeError)(
        f"loss must be one of {', '.join(map(repr, _BY_NAME))}, or an object such as hd.losses.Quantile(0.9) or "
        f"hd.losses.Custom(value, gradient, curvature); not {loss!r}."
    )
