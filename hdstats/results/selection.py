"""What can be inferred after a penalty has chosen columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag, check_number, refuse_extras
from hdstats._parallel import computation
from hdstats._typing import Mask
from hdstats.design import Coefficients, NotInModelError, interactions
from hdstats.design.stacked import columns_of
from hdstats.engine import Problem
from hdstats.inference.debiased import Debiased
from hdstats.inference.discoveries import METHODS, default_method
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.selective import refuse_reused_rows
from hdstats.inference.stability import selection_frequencies
from hdstats.likelihoods.specification import BoundModel
from hdstats.penalties import SCAD, Subset
from hdstats.results.base import Result
from hdstats.results.coefficient_tests import interval_columns
from hdstats.results.fdr import FDRReport, fdr_report
from hdstats.results.ordinary import ordinary_estimate
from hdstats.results.refit import Refit
from hdstats.results.sets import set_report
from hdstats.tuning import Choice, RefitCache


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The inference of a penalized result.

    Every method takes ``cluster``: each row's subject, where rows depend on each other in a way that the model
    leaves out; or the name of a mixed model's grouping factor. Groups given to cross-validation are the default.
    """

    _refits: RefitCache
    _position: int
    _seed: int
    _choice: Choice | None

    @computation()
    def refit(
        self,
        data: Any = None,
        *,
        reml: bool | None = None,
        quadrature: int | None = None,
        use_t: bool = False,
        sigma: float | None = None,
        cluster: Any = None,
        **extras: Any,
    ) -> Refit:
        """Fit the unpenalized and selected columns without a penalty, and test them.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            An independent sample to fit and test on. By default the data that chose the columns.
        reml : bool, optional
            For a mixed model. By default as the model says, which is REML.
        quadrature : int, optional
            For a generalized mixed model, the number of points. By default as the model says: as many as it needs.
        use_t : bool
            Refer the statistics of `Refit.nominal` to t, not to the normal. The adjusted tests do so in any case.
        sigma : float, optional
            A linear model's error standard deviation, if it is known.
        cluster : array_like or str, optional
            Gives cluster-robust standard errors.
        **extras
            For `data`: its weights, offsets and, for a model from arrays, ``y``, ``groups`` and ``exog_re``.
        """
        problem, support = self._problem, self._refits.supports[self._position]
        columns = problem.with_unpenalized(support)
        if quadrature is not None:
            specification, design = self._bound.specification, self._bound.design
            specification, likelihood = specification.with_quadrature(quadrature, problem.likelihood, design)
            bound = replace(self._bound, specification=specification, likelihood=likelihood)
            refits = RefitCache(replace(problem, likelihood=likelihood), self._refits.fits)
            finer = replace(self, _bound=bound, _refits=refits)
            return finer.refit(data, reml=reml, use_t=use_t, sigma=sigma, cluster=cluster, **extras)
        if data is None:
            refuse_extras(extras)
            bound, controls = self._setting(cluster)
        else:
            if cluster is None and problem.sample.clusters is not None and self._bound.design.clusters is None:
                raise ValueError(
                    "Rows of the training data share their candidates, and so may those of data=. Pass each row's "
                    "subject as cluster=, or independent_rows=True to the model."
                )
            design = self._bound.design.encoder.new_design(data, columns_of(columns, problem.sample.width), **extras)
            bound = self._bound.specification.bind(design).clustered(cluster)
            training = problem.sample.with_y(self._bound.design.y)  # the responses themselves, and not their ranks
            refuse_reused_rows(training, columns, bound.likelihood.sample.with_y(bound.design.y))
            randomization = self._bound.design.randomization and self._bound.design.randomization.among(columns)
            columns = np.arange(len(columns))
            tested = bound.likelihood.tests.overdispersed_model or bound.likelihood
            cohort = Problem(tested, problem.penalty, bound.design.penalty_weights, True)
            controls = DoubleSelection(cohort, np.empty((2, 0), dtype=np.intp), fixed=True, randomization=randomization)
        remedy = "Refit a result that selects fewer columns."
        estimate = ordinary_estimate(bound.with_reml(reml), columns, remedy, sigma, finite=True)
        if data is not None:
            self._refuse_new_collinearity(bound, estimate.aliased)
        counts = problem.size(support), problem.n_candidates
        refit = Refit(
            bound, estimate.fit, estimate, check_flag("use_t", use_t), Debiased(controls, sigma), counts, self._seed
        )
        return refit.warn_if_failed()

    @computation()
    def fdr(
        self, q: float = 0.1, method: str | None = None, *, seed: int | None = None, cluster: Any = None
    ) -> FDRReport:
        """Discoveries among all the penalized columns, at a false discovery rate of at most q.

        They rest on the model and its data, and not on this fit's lambda or, but for its groups, its penalty.

        Parameters
        ----------
        q : float
        method : {"sets", "debiased", "split", "knockoff", "slope", "marginal"}, optional
            The default, "sets", reports sets of correlated columns of which at least one matters. It is "debiased" if
            all columns can be fitted at once; and that or "split" for a robust loss or up to 1,000 imputed columns.
            A method that cannot keep its level for this design raises ValueError.
        seed : int, optional
            For the sampler, splits and knockoffs. By default that of `fit`.
        cluster : array_like or str, optional
        """
        q, seed = check_number("q", q, above=0, below=1), check_count("seed", self._seed if seed is None else seed, 0)
        if method is not None and not (isinstance(method, str) and method in ("sets", *METHODS)):
            raise ValueError(f"method must be one of {', '.join(map(repr, ('sets', *METHODS)))}, not {method!r}.")
        if self._problem.n_penalized == 0:
            raise ValueError("An FDR report needs penalized columns to choose from, but this model has none.")
        bound, controls = self._setting(cluster)
        method = method or default_method(controls)
        return (
            set_report(bound, controls, q, seed) if method == "sets" else fdr_report(bound, controls, q, method, seed)
        )

    @computation()
    def debiased(self, columns: Any = None, *, alpha: float = 0.05, cluster: Any = None) -> pd.DataFrame:
        """Estimates, tests and intervals for any columns, selected or not. Each holds on its own, not family-wise.

        Parameters
        ----------
        columns : str or list of str, optional
            Names of columns or terms; by default all. A few cost far less than all, and get the same answers.
        alpha : float
        cluster : array_like or str, optional
        """
        design, alpha = self._bound.design, check_number("alpha", alpha, above=0, below=1)
        positions = np.arange(len(design.names))
        if columns is not None:
            finder = Coefficients(design.names, design.terms, design.intercept, _not_in_model)
            labels = columns if pd.api.types.is_list_like(columns) else [columns]
            found = [j for label in labels for j in finder.find("columns", str(label))]
            positions = pd.unique(np.array(found, np.intp))
        tests = Debiased(self._setting(cluster)[1]).tests(positions)
        wald, limits = tests.wald, tests.intervals(alpha)
        table = {"estimate": wald.estimates, "std err": wald.standard_errors, "df": wald.df, "p-value": tests.pvalues}
        return pd.DataFrame(table | interval_columns(alpha, limits), index=self._names(positions))

    @computation()
    def stability(
        self, size: int | None = None, *, n_resamples: int = 100, seed: int | None = None, cluster: Any = None
    ) -> pd.Series:
        """How often each penalized column is among the first selected on a random half of the subjects.

        Of the columns with a frequency of at least f > 1/2, at most size^2 / ((2f - 1) p) are expected to be noise,
        if the noise columns are exchangeable.

        Parameters
        ----------
        size : int, optional
            How many columns, or groups, each half selects with this fit's penalty. By default sqrt(0.8 p), which
            makes that bound 1 at f = 0.9; but no more than a tenth of the subjects.
        n_resamples : int
        seed : int, optional
            By default that of `fit`.
        cluster : array_like or str, optional
        """
        problem = self._setting(cluster)[1].problem
        if not problem.penalty.selects:
            raise ValueError(f"Stability selection needs a penalty that selects, not {problem.penalty!r}.")
        subjects = problem.sample.n_subjects
        size = max(min(int(np.sqrt(0.8 * problem.n_candidates)), subjects // 10), 1) if size is None else size
        size, n_resamples = check_count("size", size, 1), check_count("n_resamples", n_resamples, 2)
        seed = check_count("seed", self._seed if seed is None else seed, 0)
        frequencies = selection_frequencies(problem, size, n_resamples, seed)
        series = pd.Series(frequencies[:: problem.sample.width], list(self._bound.design.plain.names), name="frequency")
        return series[problem.by_column.penalty_weights > 0].sort_values(ascending=False, kind="stable")

    @property
    def pvalues(self) -> NoReturn:
        raise AttributeError("A penalized fit has no tests, because its data chose its columns. Use refit() or fdr().")

    bse = zvalues = conf_int = pvalues

    def _refuse_new_collinearity(self, cohort: BoundModel, aliased: Mask) -> None:
        """The remaining coefficients would silently mean something else."""
        columns = self._problem.with_unpenalized(self._refits.supports[self._position])
        kept = self._problem.likelihood.span(columns).kept
        if (lost := aliased & kept & (cohort.likelihood.sample.matrix().units > 0)).any():
            raise ValueError(
                f"In data=, {cohort.design.names[int(lost.argmax())]!r} is a combination of other columns, as when a "
                "factor's reference level is absent. Fit a model whose terms both samples can estimate."
            )

    @property
    def _problem(self) -> Problem:
        return self._refits.problem

    @property
    def _tuned_refits(self) -> RefitCache:
        """Those of the path that was scored, which a searched fit does not lie on."""
        return (self._choice and self._choice.refits) or self._refits

    @cached_property
    def _own_setting(self) -> tuple[BoundModel, DoubleSelection]:
        return self._setting_for(None if self._choice is None else self._choice.clusters)

    def _setting(self, cluster: Any) -> tuple[BoundModel, DoubleSelection]:
        return self._own_setting if cluster is None else self._setting_for(cluster)

    def _setting_for(self, cluster: Any) -> tuple[BoundModel, DoubleSelection]:
        bound = self._bound.clustered(cluster)
        problem = replace(self._problem, likelihood=self._problem.likelihood.on(bound.likelihood.sample))
        overdispersed = problem.likelihood.tests.overdispersed_model
        if overdispersed is not None:
            problem = bound.specification.with_pilot(replace(problem, likelihood=overdispersed))
        refits = self._tuned_refits
        is_default = problem.penalty in (SCAD(), Subset()) and problem.standardize and refits.on_default_grid
        is_same = refits.problem is self._problem and overdispersed is None and cluster is None
        path = refits if is_default and is_same else None
        lower_terms, randomization = interactions.lower_terms(bound.design.plain), bound.design.randomization
        return bound, DoubleSelection(problem, lower_terms, default_path=path, randomization=randomization)


def _not_in_model(label: str) -> NoReturn:
    raise NotInModelError(label)
