"""The model, from a formula or from arrays."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from hdstats._checks import check_count, check_flag, check_number
from hdstats._parallel import computation
from hdstats.bayesian.encoder import GaussianEncoder
from hdstats.bayesian.estimator import solve
from hdstats.bayesian.gaussian import MissingBlock
from hdstats.bayesian.regression import Regression
from hdstats.bayesian.result import METHODS, ABSLOPEResult, Settings
from hdstats.design import Design, FormulaOptions, design_from_arrays
from hdstats.engine import Problem
from hdstats.formula import design_from_formula
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.models import DataOptions, callers_variables, checked, refuse_shared_rows
from hdstats.models.options import Options
from hdstats.penalties import SLOPE
from hdstats.storage import Storage

MOST_CELLS = 2**26


class ABSLOPE:
    """Adaptive Bayesian SLOPE from arrays. The keywords are those of `hdstats.abslope`.

    Parameters
    ----------
    y : array_like
    X : array_like or DataFrame
        Without a column for the intercept, and with NaN for its gaps. It is copied.
    intercept : bool
    """

    def __init__(
        self, y: Any, X: Any, q: float = 0.1, *, intercept: bool = True, **data_options: Unpack[DataOptions]
    ) -> None:
        options = _with_defaults(data_options)
        self.bind(design_from_arrays(y, X, intercept=intercept, **options), q, options["missing"])

    @computation()
    def bind(self, design: Design, q: float, missing: str) -> None:
        self._penalty, self._design = SLOPE(q, "bh"), _checked_copy(design)
        X, scales = np.asarray(self._design.X), np.ones(design.X.shape[1])
        encoder = GaussianEncoder(design.encoder, int(design.intercept), X)
        blocks: list[MissingBlock] = []
        if design.has_missing:
            (X, blocks), scales = encoder.gaussian.condition(X), encoder.gaussian.scales
        for_new_rows = encoder if missing == "impute" else design.encoder
        filled = replace(self._design, X=X, has_missing=False, encoder=for_new_rows)
        self._bound = LinearSpecification().bind(filled)
        refuse_shared_rows(self._bound, "abslope")
        problem = Problem(self._bound.likelihood, self._penalty, design.penalty_weights, True)
        self._regression = Regression(problem, blocks, scales)

    @property
    def q(self) -> float:
        return self._penalty.q

    @property
    def exog_names(self) -> list[str]:
        """The coefficients' names."""
        return list(self._design.names)

    @property
    def nobs(self) -> int:
        return len(self._design.y)

    @computation()
    def fit(
        self, *, method: str = "slobe", sigma: float | None = None, confirm: bool = True, seed: int = 0
    ) -> ABSLOPEResult:
        """Select columns, estimate their coefficients, and impute the gaps.

        Parameters
        ----------
        method : {"slobe", "saem"}
            SLOBE iterates on the latent variables' conditional means. Stochastic-approximation EM draws them.
        sigma : float, optional
            The error's standard deviation, if it is known.
        confirm : bool
            Keep only the columns that pass tests in their refit. Without these the false discovery rate can be
            well above q, but more signals are found.
        seed : int
            For the draws of "saem", and the result's splits and knockoffs.
        """
        if not (isinstance(method, str) and method in METHODS):
            raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
        sigma = None if sigma is None else check_number("sigma", sigma, above=0)
        settings = Settings(self.q, method, sigma, check_flag("confirm", confirm), check_count("seed", seed, 0))
        rng = np.random.default_rng([seed, *b"abslope"]) if method == "saem" else None
        solution = solve(self._regression, self.q, sigma, settings.confirm, rng)
        result = ABSLOPEResult(self._bound, solution.fit, solution, self._regression, self._design, settings)
        return result.warn_if_failed()

    def __repr__(self) -> str:
        design = self._design
        return f"<ABSLOPE for {design.response.name}: {self.nobs} rows, {len(design.names)} coefficients, q={self.q:g}>"


def abslope(formula: str, data: Any, q: float = 0.1, **data_options: Unpack[FormulaOptions]) -> ABSLOPE:
    """A linear model whose predictors may have gaps, selected by adaptive Bayesian SLOPE (Jiang et al. 2022).

    Parameters
    ----------
    formula : str
        As in `hdstats.lm`.
    data : DataFrame or AnnData
    q : float
        The false discovery rate aimed at.
    unpenalized : str or list of str, optional
        Terms that are always in the model.
    weights, offset : str or array_like, optional
        Precision weights, and a known part of the prediction.
    missing : {"impute", "raise", "drop"}
        For rows that lack a predictor. Rows without a response are always dropped, and counted.
    features, on, layer : optional
        As in `hdstats.lm`.

    Examples
    --------
    >>> import hdstats as hd
    >>> study = hd.simulate.regression(100, 200, n_signals=3)
    >>> study.data.loc[::10, study.signals[0]] = None
    >>> hd.abslope("y ~ .", study.data).fit().selected == study.signals
    True
    """
    options, model = _with_defaults(data_options, FormulaOptions), ABSLOPE.__new__(ABSLOPE)
    model.bind(design_from_formula(formula, data, context=callers_variables(), **options), q, options["missing"])
    return model


def _with_defaults(options: Options, known: type = DataOptions) -> Options:
    if misplaced := sorted(options.keys() & {"method", "sigma", "confirm", "seed"}):
        raise TypeError(f"{misplaced[0]} goes to fit(), not to the model.")
    if options.get("penalty_weights") is not None:
        raise ValueError("abslope learns its own penalty weights, so it takes no penalty_weights. Use unpenalized=.")
    if options.get("freq_weights") is not None:
        raise ValueError("abslope needs a row for each observation. Write out the rows of freq_weights.")
    if "missing" not in options:
        options["missing"] = "impute"
    return checked(options, known)


def _checked_copy(design: Design) -> Design:
    """The design with a dense X of its own."""
    X, (n, p), free = design.X, design.X.shape, np.count_nonzero(design.penalty_weights == 0)
    if n * p > MOST_CELLS:
        raise ValueError(
            f"abslope copies the design, and takes up to {MOST_CELLS:,} cells, not {n:,} x {p:,}. "
            "Use fewer columns, or hd.lm with penalty='slope'."
        )
    if free == len(design.names):
        raise ValueError("abslope needs penalized columns to choose from, but this model has none. Use hd.lm.")
    if n < free + 2:
        raise ValueError(f"abslope needs two rows more than its {free} unpenalized coefficients, but has {n}.")
    return replace(design, X=X.take(None, np.arange(p)) if isinstance(X, Storage) else np.array(X, float, order="F"))
