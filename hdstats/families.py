"""Distributions and links of generalized linear models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hdstats._checks import check_number
from hdstats._core.glm import inverse_link
from hdstats._typing import Floats

# The first link is the default.
_LINKS = {
    "gaussian": ("identity", "log", "inverse"),
    "binomial": ("logit", "probit", "cloglog", "log", "identity"),
    "poisson": ("log", "sqrt", "identity"),
    "gamma": ("log", "inverse", "identity"),
    "negative_binomial": ("log", "sqrt", "identity"),
}
# Models with constructors of their own, whose linear predictor gives no single mean.
_OTHER_LINKS = {"cox": ("log",), "ordinal": ("logit", "probit"), "multinomial": ("logit",)}
_SYNONYMS = {"negativebinomial": "negative_binomial", "negbin": "negative_binomial", "logistic": "binomial"}
_LINK_FUNCTIONS = {
    "identity": lambda mu: mu,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mu: np.log(-np.log1p(-mu)),
    "inverse": lambda mu: 1 / mu,
    "sqrt": np.sqrt,
}


@dataclass(frozen=True)
class Family:
    """A response distribution with its link.

    Parameters
    ----------
    name : {"gaussian", "binomial", "poisson", "gamma", "negative_binomial"}
    link : str, optional
        By default the identity for "gaussian", the logit for "binomial" and the log for the others.
    alpha : float, optional
        Fixes a negative binomial's variance at mu + alpha mu^2. By default alpha is estimated.
    """

    name: str
    link: str = ""
    alpha: float | None = None

    def __post_init__(self) -> None:
        if self.name not in _LINKS | _OTHER_LINKS:
            raise ValueError(f"family must be one of {', '.join(map(repr, _LINKS))}, not {self.name!r}.")
        links = (_LINKS | _OTHER_LINKS)[self.name]
        object.__setattr__(self, "link", self.link or links[0])
        if self.link not in links:
            raise ValueError(
                f"The {self.name} family takes the links {', '.join(map(repr, links))}, not {self.link!r}."
            )
        if self.alpha is not None:
            check_number("alpha", self.alpha, at_least=0)
            if self.name != "negative_binomial":
                raise ValueError(f"alpha belongs to the negative_binomial family, not to {self.name!r}.")

    @property
    def has_mean(self) -> bool:
        """Whether the link is to the response's mean, as it is not in a Cox, ordinal or multinomial model."""
        return self.name in _LINKS

    @property
    def is_linear(self) -> bool:
        return (self.name, self.link) == ("gaussian", "identity")

    @property
    def is_binomial(self) -> bool:
        return self.name == "binomial"

    @property
    def is_count(self) -> bool:
        return self.name in ("poisson", "negative_binomial")

    @property
    def has_scale(self) -> bool:
        return self.name in ("gaussian", "gamma")

    @property
    def estimates_alpha(self) -> bool:
        return self.name == "negative_binomial" and self.alpha is None

    @property
    def is_bounded(self) -> bool:
        """Whether a fit can have means on the edge of their range, at finite coefficients."""
        return self.link in ("identity", "log") if self.is_binomial else self.is_count and self.link != "log"

    @property
    def edges(self) -> tuple[float, float]:
        """The linear predictors at which a count's mean reaches 0, and a probability 1."""
        return self.predictor(0), self.predictor(1) if self.is_binomial else np.inf

    def predictor(self, mean: float) -> float:
        """The link function. Not finite outside its domain."""
        with np.errstate(all="ignore"):
            return float(_LINK_FUNCTIONS[self.link](np.float64(mean)))

    def inverse(self, eta: Floats) -> Floats:
        """The mean mu, which stops at the edges of its range; 1 - mu; and d mu / d eta."""
        return inverse_link(self.link, np.clip(eta, *self.edges) if self.is_bounded else eta)

    def mean(self, eta: Floats) -> Floats:
        return np.where(np.isnan(eta), np.nan, self.inverse(eta)[0])

    def moments(self, eta: Floats, alpha: float) -> tuple[Floats, Floats, Floats]:
        """The mean, its derivative in eta, and the variance function."""
        mu, rest, slope = self.inverse(eta)
        if self.name == "gaussian":
            return mu, slope, np.ones_like(mu)
        factor = rest if self.is_binomial else mu if self.name == "gamma" else 1 + alpha * mu
        return mu, slope, mu * factor

    def deviances(self, y: Floats, eta: Floats, alpha: float) -> Floats:
        """Each row's deviance at weight 1; infinite where the mean is out of range."""
        mu, rest, _ = self.inverse(eta)
        if self.name == "gaussian":
            return (y - mu) ** 2
        with np.errstate(all="ignore"):
            if self.is_binomial:
                half = special.rel_entr(y, mu) + special.rel_entr(1 - y, rest)
            elif self.name == "gamma":
                half = (y - mu) / mu - np.log(y / mu)
            elif alpha == 0:
                half = special.kl_div(y, mu)
            else:
                half = special.rel_entr(y, mu) - (y + 1 / alpha) * (np.log1p(alpha * y) - np.log1p(alpha * mu))
        return np.where(np.isnan(half), np.inf, 2 * np.maximum(half, 0))

    def check_response(self, name: str, y: Floats) -> None:
        if self.name == "gamma" and (y <= 0).any():
            raise ValueError(f"The gamma family needs a positive response, but {name!r} holds {y.min():g}.")
        if self.is_count and (y < 0).any():
            raise ValueError(f"The {self.name} family needs counts, but {name!r} holds {y.min():g}.")
        if self.is_count and (fractional := y[np.abs(y - np.round(y)) > 1e-6]).size:
            raise ValueError(
                f"The {self.name} family needs whole counts, but {name!r} holds {fractional[0]:g}. "
                "For a rate, model the count and pass exposure=."
            )
        if self.is_count and not y.any():
            raise ValueError(f"Every count in {name!r} is 0, so there is nothing to model.")


GAUSSIAN = Family("gaussian")


def as_family(family: Any) -> Family:
    """Read a name, a `Family`, or a statsmodels family."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str):
        name = family.lower().replace(" ", "_").replace("-", "_")
        return Family(_SYNONYMS.get(name, name))
    if isinstance(family, type) or not type(family).__module__.startswith("statsmodels."):
        raise TypeError(f"family must be a name such as 'binomial', or a statsmodels family instance, not {family!r}.")
    link = type(family.link).__name__.lower()
    if link in ("power", "inversepower", "inverse_power"):
        link = {1: "identity", 0.5: "sqrt", -1: "inverse"}.get(family.link.power, f"power {family.link.power}")
    return Family(as_family(type(family).__name__).name, link, getattr(family, "alpha", None))
