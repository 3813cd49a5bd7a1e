"""What results share: all of them, those with a likelihood for a response, and those with a lambda."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.design.stacked import columns_of
from hdstats.exceptions import warn_not_converged
from hdstats.families import Family
from hdstats.likelihoods.specification import BoundModel
from hdstats.penalties import Penalty
from hdstats.report import Axes, Savable, Summary, number, path_plots
from hdstats.results.coefficient_table import Tabulated
from hdstats.results.labels import Labels
from hdstats.results.predictor import Predictions
from hdstats.tuning import AIC, BIC, EBIC, HBIC, Choice, LikelihoodCriterion


class Solved(Protocol):
    """A solver's record of one lambda."""

    @property
    def lam(self) -> float: ...
    @property
    def converged(self) -> bool: ...
    @property
    def violation(self) -> float: ...


class BaseResult(Savable, ABC):
    """Any fit: a regression, a mixture, a graph or a portfolio."""

    _fit: Solved

    @abstractmethod
    def summary(self) -> Summary:
        """A table to print, with `as_html()`, `as_latex()` and `as_markdown()`."""

    @abstractmethod
    def summary_frame(self) -> pd.DataFrame:
        """The summary's table of estimates, unrounded."""

    @property
    def lam(self) -> float:
        """The penalty's level; 0 for an unpenalized fit."""
        return self._fit.lam

    @property
    def converged(self) -> bool:
        """Whether the fit met its tolerance, with finite estimates."""
        return self._fit.converged

    @property
    def kkt_violation(self) -> float:
        """The worst breach of the optimality conditions; in a regression, over all columns and on lambda's scale."""
        return self._fit.violation

    def warn_if_failed(self) -> Self:
        """Every result passes through here as it is made, so that none fails quietly."""
        if not self.converged:
            warn_not_converged(self._failure)
        return self

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self._description}{'' if self.converged else ', NOT converged'}>"

    @property
    @abstractmethod
    def _description(self) -> str:
        """What follows the class's name in the repr."""

    @property
    @abstractmethod
    def _failure(self) -> str:
        """What to tell the user if it has not converged."""

    @property
    def _convergence_facts(self) -> list[tuple[str, str]]:
        return [("Converged", "yes" if self.converged else "NO"), ("KKT violation", f"{self.kkt_violation:.1e}")]


class LikelihoodResult(BaseResult, Tabulated):
    """A fit of a response, which criteria can score: a regression or a mixture."""

    _bound: BoundModel

    @property
    def nobs(self) -> int:
        """The number of rows used, counting `freq_weights`."""
        return self._bound.likelihood.sample.nobs

    @property
    def family(self) -> Family:
        return self._bound.specification.family

    @abstractmethod
    def predict(self) -> Predictions: ...

    @property
    def aic(self) -> float:
        return self._criterion(AIC())

    @property
    def bic(self) -> float:
        return self._criterion(BIC())

    @property
    def ebic(self) -> float:
        return self._criterion(EBIC())

    @property
    def hbic(self) -> float:
        return self._criterion(HBIC())

    @property
    def fittedvalues(self) -> Predictions:
        """The fitted means: with the random effects, or averaged over a mixture's components."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        return self._bound.design.y - self.fittedvalues

    @abstractmethod
    def _criterion(self, criterion: LikelihoodCriterion) -> float: ...

    @property
    @abstractmethod
    def _size(self) -> str: ...

    @property
    def _description(self) -> str:
        return f" for {self._bound.design.response.name}: {self.nobs} rows, {self._size}"

    @property
    def _contents(self) -> dict[str, Any]:
        return {"response": self._bound.design.response.name, "identifiers": self._bound.design.identifiers}

    @property
    def _criteria(self) -> dict[str, float]:
        return {"aic": self.aic, "bic": self.bic, "ebic": self.ebic, "hbic": self.hbic}

    @property
    def _data_facts(self) -> list[tuple[str, str]]:
        design = self._bound.design
        dropped = [(f"Rows dropped ({reason})", str(count)) for reason, count in design.dropped.items()]
        return [("Response", design.response.label), ("Rows used", str(self.nobs)), *dropped]

    @property
    def _response_label(self) -> str:
        return self._bound.design.response.label

    def _table_notes(self, labels: Labels) -> list[str]:
        design = self._bound.design
        groups = " and ".join(
            dict.fromkeys(f"{len(each.levels):,} groups ({labels.expression(each.factor)})" for each in design.random)
        )
        notes = [f"{self.nobs:,} observations{f' in {groups}' if groups else ''}."]
        if design.dropped:
            reasons = ", ".join(f"{count:,} ({reason})" for reason, count in design.dropped.items())
            notes.append(f"Rows left out: {reasons}.")
        if design.has_missing:
            notes.append("Missing predictors were imputed.")
        return [" ".join(notes)]

    def _criterion_facts(self, llf_name: str, llf: float) -> list[tuple[str, str]]:
        return [(llf_name, f"{llf:.2f}"), *((name.upper(), f"{value:.2f}") for name, value in self._criteria.items())]

    def _names(self, columns: Indices) -> list[str]:
        names = self._bound.design.names
        return [names[column] for column in columns]

    def _column_names(self, coefficients: Indices) -> list[str]:
        """Those of the coefficients' columns, each once."""
        names = self._bound.design.plain.names
        return [names[column] for column in columns_of(coefficients, self._bound.likelihood.sample.width)]

    def _by_coefficient(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=list(self._bound.design.names), copy=True)

    @property
    def _n_penalized(self) -> int:
        return int(np.count_nonzero(self._bound.design.plain.penalty_weights))


class TunedResult(BaseResult):
    """A fit under a penalty, at a lambda that a rule or the user chose."""

    _choice: Choice | None

    @property
    @abstractmethod
    def penalty(self) -> Penalty: ...

    @abstractmethod
    def summary(self, *, max_rows: int = 100) -> Summary: ...

    @property
    def chosen_by(self) -> str:
        """How lambda was chosen."""
        return self._choice.rule if self._choice else "the user"

    @property
    def tuning(self) -> pd.DataFrame | None:
        """The score that the rule gave each lambda, with its standard error under cross-validation."""
        if self._choice is None or self._choice.scores is None:
            return None
        errors = {} if self._choice.standard_errors is None else {"std err": self._choice.standard_errors}
        return pd.DataFrame({"score": self._choice.scores, **errors}, index=pd.Index(self._scored[0], name="lam"))

    def plot_tuning(self, ax: Axes | None = None) -> Axes:
        """Draw `tuning` against lambda, with the choice marked, and return the matplotlib axes."""
        tuning, choice = self.tuning, self._choice
        if tuning is None or choice is None:
            raise ValueError(
                f"Lambda was chosen by {self.chosen_by}, which scores no path, so there is no curve to draw. "
                f"{self._TUNING_ADVICE}"
            )
        sizes = self._scored[1] if self.penalty.selects else None
        return path_plots.tuning(tuning, choice.rule, choice.position, sizes, self._COUNTED, ax)

    _TUNING_ADVICE = "Use fit(select='ebic') or fit(select='cv')."
    _COUNTED = "columns"

    @property
    @abstractmethod
    def _scored(self) -> tuple[Floats, Sequence[int] | None]:
        """The lambdas that the rule scored, and how much each selects, if that is known."""

    @property
    def _penalty_facts(self) -> list[tuple[str, str]]:
        penalty = repr(self.penalty).removesuffix("()")
        return [("Penalty", penalty), ("Lambda", number(self.lam)), ("Chosen by", self.chosen_by)]

    def _repr_html_(self) -> str:
        return self.summary(max_rows=20).as_html()
