"""Tests and intervals from one ordinary fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Estimate, Likelihood, Pooled, Sandwiches
from hdstats.inference.directions import Resemblance
from hdstats.inference.kenward_roger import KenwardRoger
from hdstats.inference.sandwich import Sandwich


@dataclass(frozen=True)
class Wald:
    """Estimates whose errors, over their standard errors, follow t (or, at infinite df, normal) laws."""

    estimates: Floats
    standard_errors: Floats
    df: Floats

    def take(self, positions: Indices) -> "Wald":
        return Wald(self.estimates[positions], self.standard_errors[positions], self.df[positions])

    @property
    def statistics(self) -> Floats:
        return self.estimates / self.standard_errors

    @property
    def pvalues(self) -> Floats:
        return two_sided(self.statistics, self.df)

    def intervals(self, alpha: Floats | float) -> tuple[Floats, Floats]:
        margin = -special.stdtrit(self.df, alpha / 2) * self.standard_errors
        return self.estimates - margin, self.estimates + margin


def two_sided(statistics: Floats | float, df: Floats | float) -> Floats:
    return 2 * special.stdtr(df, -np.abs(statistics))


def hotelling(statistics: Floats, rank: int, df: Floats) -> tuple[Floats, Floats]:
    """F and its denominator's df, from Wald's F under a covariance that is Wishart on df. NaN if too few are left."""
    df = np.where(df > rank - 1, df, np.nan)
    return statistics * (1 - (rank - 1) / df), df - rank + 1


def qvalues(pvalues: Floats) -> Floats:
    """Benjamini and Hochberg's."""
    from statsmodels.stats.multitest import fdrcorrection  # slow to import

    return fdrcorrection(pvalues)[1]


@dataclass(frozen=True)
class WaldTests:
    """An ordinary fit, with the covariance that its tests use. A fit that failed gives no tests.

    That is the model's; or, if the sample has clusters, their sandwich; or, with a `cov_type`, whichever of
    the model's and that sandwich is the larger in each direction.

    A candidate is tested far in the tail, where a sandwich that is too small by chance does most harm; and a sandwich
    rests on the few subjects with extreme values. So given its `resemblance`, a candidate's variance is also at least
    that of all subjects' residuals along the directions of similar candidates, whose degrees of freedom it takes.
    """

    likelihood: Likelihood
    estimate: Estimate
    cov_type: Sandwiches | None = None
    use_t: bool = True
    resemblance: Resemblance | None = None
    planned: bool = False  # it tests unpenalized terms, whose sandwich has degrees of freedom even without subjects
    randomized_by_row: bool = False

    @cached_property
    def _sandwich(self) -> Sandwich:
        tests = self.likelihood.tests
        own = tests.cluster_sandwich if tests.uses_sandwich_alone else "CR2"
        return Sandwich.of(self.likelihood, self.estimate, self.cov_type or own)

    @cached_property
    def _row_sandwich(self) -> Sandwich:
        return Sandwich.of(self.likelihood, self.estimate, self.cov_type or "CR2", by_row=True)

    @cached_property
    def _squares_along_probes(self) -> Floats:
        assert self.resemblance is not None
        return self._sandwich.squares_along(self.resemblance.probes)

    @cached_property
    def _level_df(self) -> Floats:
        df, kept = np.full(len(self.estimate.aliased), np.inf), ~self.estimate.aliased
        df[kept] = self.likelihood.tests.level_df(self.estimate.fit.columns[kept])
        return df

    def positions(self, columns: Indices) -> Floats:
        """The contrasts that pick these columns."""
        return (self.estimate.fit.columns == columns[:, None]).astype(float)

    def covariance(self, contrasts: Floats, separately: bool = False) -> Floats:
        """NaN for a contrast with an aliased or infinite coefficient. If `separately`, only the diagonal holds."""
        uncertainty, fit = self.estimate.uncertainty, self.estimate.fit
        assert uncertainty is not None
        unusable = np.isnan(uncertainty.standard_errors) | (not (fit.converged or fit.separated))
        usable = ~contrasts[:, unusable].any(axis=1)
        covariance, C = np.full((len(contrasts),) * 2, np.nan), contrasts[usable]
        if usable.any():
            known = C @ uncertainty.covariance @ C.T
            by_sandwich = self.likelihood.tests.uses_sandwich_alone
            if self.cov_type is not None or (by_sandwich and self.estimate.pooled):
                growth = np.ones(len(C))
                if uncertainty.shortfall is not None:  # a sandwich takes the rows' weights as known too
                    growth += np.maximum(np.sum(C @ uncertainty.shortfall * C, axis=1), 0) / (np.diag(known) + 1e-300)
                known = self._with_sandwich(known, C, separately) * np.sqrt(np.outer(growth, growth))
            elif by_sandwich:
                known = self._sandwich.covariance(C)
            if self._rests_on_sandwich(C):
                missed = self._sandwich.misses(C)
                known = np.where(missed | missed[:, None], np.nan, known)
            covariance[np.ix_(usable, usable)] = known
        return covariance

    def _rests_on_sandwich(self, contrasts: Floats) -> bool:
        """With no other estimate of the variance beneath it. A model of independent rows says nothing of clusters."""
        sample = self.likelihood.sample
        if self.estimate.pooled:
            return False
        if self.cov_type is None:
            return self.likelihood.tests.uses_sandwich_alone
        unmodelled = sample.clusters is not None and sample.covariance.is_diagonal
        return unmodelled and bool(np.isnan(self._pooled(contrasts)[0]).all())

    def rests_on_one_cluster(self) -> Mask:
        """The coefficients that have no test for that reason."""
        contrasts = np.eye(len(self.estimate.aliased))
        if not (self.estimate.rank and self.estimate.fit.converged and self._rests_on_sandwich(contrasts)):
            return np.zeros(len(contrasts), dtype=bool)
        return self._sandwich.misses(contrasts)

    def _with_sandwich(self, model: Floats, contrasts: Floats, separately: bool) -> Floats:
        """CR2 restores what leverage h hides of a variance that is the same in all directions, a share h. Of an excess
        in some rows, or in one direction within subjects, it hides 1 - (1 - h)^2. So any excess is enlarged again.
        """
        larger, sandwich = np.maximum if separately else _larger, self._sandwich.covariance(contrasts)
        sample = self.likelihood.sample
        if sample.subjects is None and not self.planned:
            return larger(model, sandwich)
        if isinstance(uncertainty := self.estimate.uncertainty, Pooled):  # the sandwich sees one imputation
            sandwich = sandwich + contrasts @ uncertainty.between @ contrasts.T
        if self._rests_on_sandwich(contrasts):
            return sandwich
        own, pooled = np.diag(model), self._pooled(contrasts)[0]
        excess, unfitted = pooled - own, np.array([self._sandwich.informing(each)[1] for each in contrasts])
        if self.cov_type != "CR3":
            excess = np.fmax(excess, np.diag(sandwich) - own)
        growth = np.sqrt(1 + np.fmax(excess / np.maximum(own, 1e-300), 0) / unfitted)
        robust, by_row = larger(model * np.outer(growth, growth), sandwich), self._within_batches(contrasts)
        if by_row.all() or (separately and by_row.any()):
            cells = np.ix_(by_row, by_row)
            robust[cells] = larger(model[cells], self._row_sandwich.covariance(contrasts[by_row]))
        return robust

    def _within_batches(self, contrasts: Floats) -> Mask:
        """Those that rest on the rows, for want of levels: of a treatment that was assigned to rows, or of candidates
        whose directions no others share.
        """
        has_batches = self.likelihood.sample.has_batches
        if self.randomized_by_row or self.resemblance is None or not has_batches:
            return np.full(len(contrasts), has_batches and self.randomized_by_row)
        return np.asarray(~contrasts[:, ~self.resemblance.is_alone].any(axis=1))

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        if not self.use_t:
            return np.full(len(contrasts), np.inf)
        caps = np.where(contrasts != 0, self._level_df, np.inf).min(axis=1, initial=np.inf)
        return np.minimum(self.variance_df(contrasts), caps)

    def variance_df(self, contrasts: Floats) -> Floats:
        """The degrees of freedom before any allowance for a factor's few levels."""
        assert self.estimate.uncertainty is not None
        df = self.estimate.uncertainty.degrees_of_freedom(contrasts)
        sample = self.likelihood.sample
        if sample.clusters is None and (self.cov_type is None or (sample.subjects is None and not self.planned)):
            return df
        robust = self._pooled(contrasts)[1]
        robust[np.isnan(robust)] = self._sandwich.degrees_of_freedom(contrasts[np.isnan(robust)])
        return np.where(self._within_batches(contrasts), df, np.fmin(df, robust))

    def _pooled(self, contrasts: Floats) -> Floats:
        """Each contrast's pooled variance and its degrees of freedom, as two rows; NaN if it holds no candidate."""
        pooled, resemblance = np.full((2, len(contrasts)), np.nan), self.resemblance
        if resemblance is None or self.estimate.uncertainty is None:
            return pooled
        overlaps = np.where(contrasts != 0, np.nan_to_num(resemblance.overlaps), 0)
        for position in np.flatnonzero(overlaps.any(axis=1)):
            contrast, leading = contrasts[position], overlaps[position].argmax()
            weights, unfitted = self._sandwich.informing(contrast)
            subjects = weights.sum() * unfitted
            variance = weights @ self._squares_along_probes @ resemblance.weights[leading] / subjects
            variance *= np.sum((self._sandwich.plain @ contrast) ** 2)
            # Any excess differs from column to column, and each subject tells of it only once.
            excess = max(1 - contrast @ self.estimate.uncertainty.covariance @ contrast / max(variance, 1e-300), 0)
            pooled[:, position] = variance, subjects / min(resemblance.overlaps[leading] + excess**2, 1)
        return pooled

    def contradicted(self, alpha: float) -> Mask:
        """The coefficients whose sandwich variance exceeds the model's beyond chance, at a family-wise level."""
        assert self.estimate.uncertainty is not None
        variances = self.estimate.uncertainty.standard_errors**2
        contrasts = np.eye(len(variances))
        ratios = np.diag(self._sandwich.covariance(contrasts)) / variances
        beyond = ratios > 1
        for df_of in (self._sandwich.largest_df, self._sandwich.degrees_of_freedom):
            df = df_of(contrasts[beyond])
            beyond[beyond] = special.chdtrc(df, df * ratios[beyond]) < alpha / len(variances)
        return beyond

    def each(self, contrasts: Floats | None = None) -> Wald:
        """Separate tests of the contrasts: by default, of the coefficients."""
        fit = self.estimate.fit
        C = np.eye(len(fit.columns)) if contrasts is None else contrasts
        variances = np.diag(self.covariance(C, separately=True))
        return Wald(C @ fit.coefficients, np.sqrt(variances), self.degrees_of_freedom(C))

    def jointly(self, contrasts: Floats) -> tuple[float, int, float, float]:
        """The F statistic that all are 0, its two degrees of freedom, and its p-value.

        Fai and Cornelius (1996) combine the degrees of freedom along the principal axes of the contrasts' covariance.
        The inverse of a sandwich is too large on average, so its test is Hotelling's.
        """
        contrasts = contrasts[~contrasts[:, self.estimate.aliased].any(axis=1)]
        covariance = self.covariance(contrasts)
        if not (covariance.size and np.isfinite(covariance).all()):
            return np.nan, len(contrasts), np.nan, np.nan
        sizes = np.sqrt(np.diag(covariance))
        variances, axes = np.linalg.eigh(covariance / np.outer(sizes, sizes))
        if not variances[0] > 1e-12:  # a sandwich of too few clusters
            return np.nan, len(contrasts), np.nan, np.nan
        independent = (axes / np.sqrt(variances)).T @ (contrasts / sizes[:, None])
        statistic, rank = float(np.mean((independent @ self.estimate.fit.coefficients) ** 2)), len(contrasts)
        if isinstance(self.estimate.uncertainty, KenwardRoger):
            factor, df = self.estimate.uncertainty.f_approximation(independent)
            return factor * statistic, rank, df, float(special.fdtrc(rank, df, factor * statistic))
        to_principal = np.linalg.svd(sizes[:, None] * axes * np.sqrt(variances))[2]
        each = self.degrees_of_freedom(to_principal @ independent)
        if np.isinf(each).all():
            return statistic, rank, np.inf, float(special.chdtrc(rank, rank * statistic))
        df = float(each.min() if each.min() <= 2 else 2 + 1 / np.mean(1 / (each - 2)))
        if rank > 1 and self._rests_on_sandwich(contrasts):
            statistic, df = map(
                float, hotelling(np.array(statistic), rank, np.array(self._sandwich.hotelling_df(contrasts)))
            )
        return statistic, rank, df, float(special.fdtrc(rank, df, statistic))


def _larger(model: Floats, other: Floats) -> Floats:
    sizes = np.sqrt(np.diag(model)) + 1e-300
    variances, axes = np.linalg.eigh(model / np.outer(sizes, sizes))
    root = sizes[:, None] * axes * np.sqrt(np.maximum(variances, 1e-14))
    ratios, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, other).T))
    return (root @ axes * np.maximum(ratios, 1)) @ (root @ axes).T
