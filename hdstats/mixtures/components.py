"""A mixture's parameters, its E step, and the guard against collapse. Arrays have a row for each component."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine import Likelihood, Sample

LEAST_SD = 1e-10  # of a component's error, over the response's: any less may be rounding error
SPARE_ROWS = 2  # that a component needs beyond its coefficients
_LEAST_MEMBERSHIP = 1e-14  # the solver's row weights must be positive


class CollapseError(ValueError):
    """The likelihood has no upper bound: it grows for ever as one component closes in on a few rows."""

    def __init__(
        self, cause: str, advice: str = "Use fewer components, fewer unpenalized terms, or another lam."
    ) -> None:
        super().__init__(cause, advice)

    @property
    def headline(self) -> str:
        return f"The mixture collapsed: {self.args[0]}."

    def __str__(self) -> str:
        return f"{self.headline} Its likelihood then grows without limit, and means nothing. {self.args[1]}"


@dataclass(frozen=True)
class Components:
    """In the data's own units. Columns that are not listed have coefficient 0 in every component."""

    columns: Indices
    coefficients: Floats
    variances: Floats
    proportions: Floats

    def __len__(self) -> int:
        return len(self.proportions)

    def on_columns(self, columns: Indices) -> Floats:
        """The coefficients of some sorted columns."""
        found, shared = np.zeros((len(self), len(columns))), np.isin(self.columns, columns, kind="table")
        found[:, np.searchsorted(columns, self.columns[shared])] = self.coefficients[:, shared]
        return found

    def nonzero(self) -> list[Indices]:
        return [self.columns[row != 0] for row in self.coefficients]

    def errors(self, sample: Sample) -> Floats:
        return sample.y - sample.offset - self.coefficients @ sample.gather(self.columns).T

    def expect(self, sample: Sample, errors: Floats | None = None) -> tuple[Floats, float]:
        """The memberships, and the log-likelihood. The `errors` are computed unless they are known."""
        errors = self.errors(sample) if errors is None else errors
        memberships, densities = posterior(errors, self.variances, self.proportions, sample.precision)
        return memberships, float(sample.freq_weights @ densities)

    def by_size(self) -> "Components":
        """The largest component first; equally large ones by their variances."""
        return self.take(np.lexsort((self.variances, -self.proportions.round(6))))

    def take(self, chosen: Indices) -> "Components":
        """The mixture of just these components, in this order."""
        proportions = self.proportions[chosen]
        shares = proportions / proportions.sum()
        return Components(self.columns, self.coefficients[chosen], self.variances[chosen], shares)


def assemble(lines: list[tuple[Indices, Floats]], variances: Floats, proportions: Floats) -> Components:
    """From each component's own columns and coefficients."""
    columns = np.unique(np.concatenate([own for own, _ in lines]))
    coefficients = np.zeros((len(lines), len(columns)))
    for row, (own, values) in zip(coefficients, lines, strict=True):
        row[np.searchsorted(columns, own)] = values
    return Components(columns, coefficients, variances, proportions)


def posterior(errors: Floats, variances: Floats, proportions: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Each row's memberships and log density. Any leading axes count separate mixtures."""
    log_joint = errors**2 * (precision / (-2 * variances[..., None]))
    log_joint += (np.log(proportions) - np.log(2 * np.pi * variances) / 2)[..., None]
    top = log_joint.max(axis=-2, keepdims=True)
    log_joint -= top
    # The floor falls with the squared error, so that a row adds nothing to a component's variance however far it is.
    joint = np.maximum(np.exp(np.maximum(log_joint, -200)), _LEAST_MEMBERSHIP / (1 - log_joint))
    total = joint.sum(axis=-2, keepdims=True)
    return joint / total, (top + np.log(total))[..., 0, :] + np.log(precision) / 2


def refuse_few_rows(rows: float, n_coefficients: int) -> None:
    if not rows >= n_coefficients + SPARE_ROWS - 1e-9:
        noun = "coefficient" if n_coefficients == 1 else "coefficients"
        raise CollapseError(f"a component has {rows:.1f} rows for its variance and {n_coefficients} {noun}")


def least_sd(likelihood: Likelihood) -> float:
    """A response far from 0 carries the rounding error of its level too."""
    return LEAST_SD * likelihood.response_scale + 1e-15 * abs(likelihood.shift)


def refuse_exact_fit(mean_square: float, likelihood: Likelihood) -> None:
    if not mean_square > least_sd(likelihood) ** 2:
        raise CollapseError("a component fits its rows exactly, as it can where many responses are tied")
