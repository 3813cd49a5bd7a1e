"""What a check of a condition returns."""

from dataclasses import dataclass
from typing import NoReturn, Self

TIE = 1e-7  # statistics this close, relatively, count as equal


@dataclass(frozen=True)
class Condition:
    """A condition's statistic and verdict.

    Attributes
    ----------
    name : str
    value : float
        The statistic if `exact`. Otherwise the bound on it that is less favourable to the condition.
    holds : bool or None
        None if the bounds do not decide it.
    lower, upper : float
        Bounds on the statistic, which are rigorous but for rounding.
    """

    name: str
    value: float
    holds: bool | None
    lower: float
    upper: float

    @classmethod
    def below_one(cls, name: str, lower: float, upper: float) -> Self:
        """For a statistic that must be strictly below 1."""
        holds = True if upper < 1 - TIE else False if lower >= 1 - TIE else None
        return cls(name, float(upper), holds, float(min(lower, upper)), float(upper))

    @classmethod
    def positive(cls, name: str, lower: float, upper: float) -> Self:
        """For a statistic that must be above 0."""
        lower = float(min(lower, upper))
        return cls(name, lower, True if lower > 0 else False if upper == 0 else None, lower, float(upper))

    @property
    def exact(self) -> bool:
        """Whether the bounds agree to seven digits."""
        return self.lower >= self.upper * (1 - TIE)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"A record is neither true nor false. Use .holds for the verdict on {self.name}.")


@dataclass(frozen=True)
class PatternCondition(Condition):
    """A `Condition` for SLOPE's pattern, in which `holds` is the verdict without noise.

    Attributes
    ----------
    holds_with_noise : bool
        Whether it holds with room to spare, so that a little noise leaves the pattern as it is.
    """

    holds_with_noise: bool
