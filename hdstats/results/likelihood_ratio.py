"""The likelihood-ratio test of two nested fits."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import special

from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.covariance.nesting import boundary_count
from hdstats.design.stacked import columns_of
from hdstats.engine import ColumnPool, Estimate, Likelihood, Method, Sample
from hdstats.families import Family
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Report, Summary, Table, number

_ROUNDING = 1e-7
_SHORTFALL = 1e-2  # of a statistic below 0, beyond what the precision of two maxima explains


@dataclass(frozen=True)
class Maximized:
    """A model that was written before the data were seen, and its ordinary fit."""

    bound: BoundModel
    estimate: Estimate

    @property
    def likelihood(self) -> Likelihood:
        return self.bound.likelihood

    @property
    def sample(self) -> Sample:
        return self.bound.likelihood.sample

    @property
    def family(self) -> Family:
        return self.bound.specification.family

    @property
    def n_parameters(self) -> int:
        nuisance = self.sample.covariance.n_parameters + self.family.has_scale + self.family.estimates_alpha
        return self.estimate.rank + nuisance + len(self.estimate.fit.nuisance.thresholds)

    def log_volume(self) -> float:
        """log det X'DX. Recoding the columns changes it as it does -2 times a restricted log-likelihood."""
        subspace, sample = self.likelihood.span(self.estimate.fit.columns), self.sample
        pivots = np.abs(np.diag(subspace.R)) / subspace.pool.units[subspace.positions]
        return float(np.sum(np.log(pivots**2 * sample.n_rows * sample.weight_unit)))


@runtime_checkable
class HasMaximum(Protocol):
    def maximized(self) -> Maximized: ...


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest(Report):
    """What `hdstats.lrt` returns. It prints as its summary.

    Attributes
    ----------
    statistic : float
        Twice the gain in log-likelihood.
    df : int
        The number of further parameters in the larger model.
    pvalue : float
    method : str
        How the likelihoods were found, such as "REML" or "maximum likelihood".
    """

    statistic: float
    df: int
    pvalue: float
    method: str
    _models: Table
    _notes: tuple[str, ...]

    def summary(self) -> Summary:
        facts = [("Statistic", number(self.statistic)), ("df", str(self.df)), ("p-value", f"{self.pvalue:.3g}")]
        return Summary(f"Likelihood-ratio test by {self.method}", facts, [self._models], self._notes)


@computation()
def lrt(smaller: HasMaximum, larger: HasMaximum) -> LikelihoodRatioTest:
    """Test a model against a larger one that contains it, by the ratio of their likelihoods.

    Fits by REML are refitted by maximum likelihood, unless both have the same fixed effects. If the smaller model sets
    a variance to 0, the p-value comes from a mixture of chi-squared laws.

    Parameters
    ----------
    smaller, larger : OrdinaryResult
        Fits with ``penalty=None`` of the same response on the same rows, or refits on an independent sample.

    Examples
    --------
    >>> import hdstats as hd
    >>> visits = hd.datasets.load("epil")
    >>> fits = [hd.lmm(f"log(y + 1) ~ {x} + (1 | subject)", visits, penalty=None).fit() for x in ("1", "C(period)")]
    >>> test = hd.lrt(*fits)
    >>> test.df, test.method
    (3, 'maximum likelihood')
    """
    small, large = _checked("smaller", smaller), _checked("larger", larger)
    order = _matching_rows(small, large)
    boundaries = _boundaries(small, large, order)
    df, notes = large.n_parameters - small.n_parameters, []
    if df == 0:
        raise ValueError("The two fits are of the same model, so there is nothing to test.")

    method = _common_method(small, large)
    llfs = [_log_likelihood(each, method) for each in (small, large)]
    if method == "reml":
        llfs[0] += (small.log_volume() - large.log_volume()) / 2
    elif "reml" in (small.estimate.method, large.estimate.method):
        reason = "their fixed effects differ" if small.estimate.rank < large.estimate.rank else "one was not by REML"
        notes.append(f"The models were refitted by maximum likelihood, since {reason}.")
    gain = 2 * (llfs[1] - llfs[0])
    if gain < -_SHORTFALL:
        raise ValueError(
            f"The larger model's log-likelihood is {-gain / 2:.3g} below the smaller one's, so its fit is not at the "
            "highest maximum, or the two were approximated differently. There is no valid test."
        )
    statistic = gain if gain > _ROUNDING else 0.0
    if boundaries:
        laws = ", ".join(map(str, range(df - boundaries, df))) + f" and {df}"
        notes.append(f"A variance of 0 is on its boundary, so the p-value mixes chi-squared laws on {laws} df.")
    if large.estimate.scale > 1 and not large.family.has_scale:
        notes.append("The counts are overdispersed, and this p-value is too small. test_terms() allows for that.")
    rows = [
        ["smaller", str(small.n_parameters), f"{llfs[0]:.2f}"],
        ["larger", str(large.n_parameters), f"{llfs[1]:.2f}"],
    ]
    models = Table("Models", ["", "parameters", "log-likelihood"], rows)
    name = "maximum likelihood" if method == "ml" else large.bound.specification.method_name(large.likelihood, method)
    pvalue = _chi_bar_squared(statistic, df, boundaries)
    return LikelihoodRatioTest(statistic, df, pvalue, name, models, tuple(notes))


def _chi_bar_squared(statistic: float, df: int, boundaries: int) -> float:
    """Under the smaller model, each variance on its boundary is estimated there about half of the time.

    That is the large-sample law for one more variance or correlated effect (Self and Liang 1987, Stram and Lee 1994).
    For several it takes their estimates as independent.
    """
    if statistic == 0:
        return 1.0
    stuck = np.arange(boundaries + 1)
    tails = np.where(stuck < df, special.chdtrc(np.maximum(df - stuck, 1), statistic), 0)
    return float(special.comb(boundaries, stuck) @ tails / 2**boundaries)


def _checked(name: str, result: HasMaximum) -> Maximized:
    if not isinstance(result, HasMaximum):
        raise TypeError(
            f"lrt takes two fits with penalty=None that still hold their data; {name} is a {type(result).__name__}. "
            "The test does not hold for columns that a penalty selected on these data: use refit() for those."
        )
    model = result.maximized()
    if model.family.is_linear and model.likelihood.criterion_basis is not None:
        raise ValueError(f"The {name} fit has a robust loss, whose ratio is not chi-squared. Use test_terms().")
    if not model.estimate.fit.converged or model.estimate.fit.firth:
        raise ValueError(f"The {name} fit has not converged to a finite maximum, so its likelihood cannot be tested.")
    if model.likelihood.tests.uses_sandwich_alone:
        cause = "sampling weights" if model.sample.clusters is None else "clusters"
        raise ValueError(f"The {name} fit has {cause}, which its likelihood ignores. Use test_terms().")
    if model.estimate.pooled:
        raise ValueError(
            f"The {name} fit has imputed predictors, which its likelihood takes as known. Use test_terms()."
        )
    return model


def _matching_rows(small: Maximized, large: Maximized) -> Indices:
    """The smaller fit's position of each of the larger's rows: by their labels, or else as they come."""
    first, second = small.bound.design.index, large.bound.design.index
    if len(first) != len(second):
        raise ValueError(
            f"The fits are on different rows: the smaller has {len(first)} and the larger {len(second)}. "
            "Drop the rows that either lacks first."
        )
    by_label = [first.get_indexer(second)] if first.is_unique and second.is_unique else []
    for order in [*by_label, np.arange(len(first))]:
        if order.min() >= 0 and np.array_equal(_observed(small.sample)[order], _observed(large.sample)):
            return order
    raise ValueError("The fits are on different rows, or have different responses or weights.")


def _observed(sample: Sample) -> Floats:
    return np.column_stack([*sample.response.keys, sample.precision, sample.freq_weights])


def _plain_basis(model: Maximized) -> Floats:
    """An orthonormal one, of the columns that each of its linear predictors has."""
    columns = columns_of(model.estimate.fit.columns, model.sample.width)
    return ColumnPool(model.sample.plain, columns, np.zeros(model.sample.n_rows)).span(columns).basis


def _boundaries(small: Maximized, large: Maximized, order: Indices) -> int:
    """How many variances the smaller model holds at 0. It must be a special case of the larger."""
    swap = " Give the smaller model first." if small.n_parameters > large.n_parameters else ""
    by_family = _family_boundaries(small.family, large.family)
    if by_family is None:
        raise ValueError(f"The models are not nested: their families or links differ.{swap}")
    if small.likelihood.criterion_basis != large.likelihood.criterion_basis:
        raise ValueError("The models are not nested: their strata, or their rules for ties, differ.")
    columns = _plain_basis(small)[order]
    columns = np.column_stack([columns, small.sample.offset[order] - large.sample.offset])
    if large.sample.response.absorbs_intercept:
        columns -= large.sample.weights @ columns / len(columns)
    basis = _plain_basis(large)
    rest = columns - basis @ (basis.T * large.sample.weights @ columns) / len(basis)
    if np.any(np.linalg.norm(rest, axis=0) > _ROUNDING * (1 + np.linalg.norm(columns, axis=0))):
        raise ValueError(
            f"The models are not nested: the smaller has fixed effects or an offset that the larger lacks.{swap}"
        )
    by_covariance = boundary_count(small.sample.covariance.subset(order), large.sample.covariance)
    if by_covariance is None:
        raise ValueError(f"The models are not nested: the smaller's covariance is not a case of the larger's.{swap}")
    return by_family + by_covariance


def _family_boundaries(small: Family, large: Family) -> int | None:
    """Poisson's law is the negative binomial whose alpha is on its boundary."""
    if small == large:
        return 0
    if large.estimates_alpha and small.is_count and small.link == large.link:
        return int(not small.alpha)
    return None


def _common_method(small: Maximized, large: Maximized) -> Method:
    """A model of independent rows has an exact likelihood, which compares with one by any method."""
    method = large.estimate.method
    if method == "reml" and small.estimate.rank < large.estimate.rank:
        return "ml"
    return method if small.sample.covariance.is_diagonal or small.estimate.method == method else "ml"


def _log_likelihood(model: Maximized, method: Method) -> float:
    likelihood, estimate = model.likelihood, model.estimate
    if method == "reml" and isinstance(likelihood, Linear):
        return likelihood.log_likelihood(estimate.fit.deviance, model.sample.nobs - estimate.rank, model.log_volume())
    if estimate.method == method or model.sample.covariance.is_diagonal:
        return estimate.likelihoods.llf
    refitted = likelihood.estimate(estimate.fit.columns, method)
    if refitted is None or not refitted.fit.converged:
        raise ValueError("The test needs both fits by maximum likelihood, and one of those did not converge.")
    return refitted.likelihoods.llf
