"""The report on whether a selection can be trusted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats.diagnostics import Condition, resolution
from hdstats.diagnostics.irrepresentability import SingularSupportError
from hdstats.diagnostics.local import LocalDesign, check_size
from hdstats.diagnostics.selected import selection_conditions
from hdstats.engine import Fit
from hdstats.inference.double_selection import DoubleSelection
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Report, Summary, Table, listing, number
from hdstats.results import diagnosis_words as words

_MOST_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Report):
    """What a design allows a selection to find. It prints as text, and has `as_html()` and `as_latex()`.

    Attributes
    ----------
    alpha, power : float
        The family-wise level and the power at which an effect counts as detectable.
    """

    alpha: float
    power: float
    _conditions: tuple[Condition, ...]
    _stand_ins: pd.DataFrame
    _columns: pd.DataFrame
    _facts: tuple[tuple[str, str], ...]
    _notes: tuple[str, ...]
    _identifiers: tuple[str, ...] = ()

    @property
    def conditions(self) -> dict[str, Condition]:
        """The conditions that apply to this penalty, by name; none if nothing is selected."""
        return {condition.name: condition for condition in self._conditions}

    @property
    def table(self) -> pd.DataFrame:
        """The same as a table."""
        fields = ["value", "lower", "upper", "exact", "holds"]
        rows = [[getattr(condition, field) for field in fields] for condition in self._conditions]
        return pd.DataFrame(rows, index=list(self.conditions), columns=fields)

    @property
    def stand_ins(self) -> pd.DataFrame:
        """Selected columns, up to five others that could replace each, their partial correlation, and the rise in
        deviance from the swap.
        """
        return self._stand_ins.copy()

    @property
    def detectable(self) -> pd.DataFrame:
        """Each penalized column's level and smallest detectable effect, per unit and per standard deviation."""
        return self._columns.copy()

    @property
    def detectable_by_level(self) -> pd.DataFrame:
        """The number of columns at each level, and the medians of their detectable effects."""
        levels = self._columns.groupby("level")
        return pd.concat([levels.size().rename("columns"), levels.median()], axis=1)

    def summary(self) -> Summary:
        """The report."""
        conditions = [[c.name, words.statistic(c), words.NEEDS[c.name], words.verdict(c)] for c in self._conditions]
        swaps = [[*row[:2], *map(number, row[2:])] for row in self._stand_ins.to_numpy()[:_MOST_ROWS]]
        by_level = self.detectable_by_level.itertuples()
        effects = [[level, str(count), *map(number, medians)] for level, count, *medians in by_level]
        tables = [
            Table("Conditions, if the selection were the truth", ["", "value", "needs", "verdict"], conditions, (2, 3)),
            Table("Columns that could stand in", ["", *self._stand_ins.columns[1:]], swaps, (1,)),
            Table("Smallest detectable effect (median)", ["", "columns", "per unit", "per SD"], effects),
        ]
        cut = [f"Only the first {_MOST_ROWS} stand-ins are listed; stand_ins has them all."]
        notes = [*self._notes, *cut] if len(self._stand_ins) > _MOST_ROWS else self._notes
        return Summary("Diagnosis of a selection", self._facts, tables if conditions else tables[2:], notes)

    @property
    def _contents(self) -> dict[str, Any]:
        return {"notes": self._notes, "identifiers": self._identifiers}

    def __repr__(self) -> str:
        verdicts = listing([f"{each.name} {words.verdict(each)}" for each in self._conditions])
        return f"<Diagnosis for {self._facts[0][1]}: {verdicts or 'no selection to check'}>"


def diagnosis(
    bound: BoundModel, controls: DoubleSelection, fit: Fit, scale: float, alpha: float, power: float
) -> Diagnosis:
    """Of a penalized fit with this error variance or dispersion."""
    alpha, power = check_number("alpha", alpha, above=0, below=1), check_number("power", power, at_least=0.5, below=1)
    # Without an intercept, the solver leaves a constant column unpenalized.
    weights = controls.problem.describe_columns(controls.problem.sample.matrix()).weights
    problem = replace(controls.problem, penalty_weights=weights)
    check_size(problem)
    # A lenient fit's refit understates the noise, so that the study's reach is judged beside the default one.
    local = LocalDesign(problem, controls.base.fit, controls.base.scale)
    names = [bound.design.names[column] for column in local.columns.tolist()]
    columns = _detectable(local, controls, names, alpha, power)
    support = problem.support(fit) if problem.penalty.selects else local.columns[:0]
    conditions, swaps, weak = [], [], []
    if support.size:
        if not np.array_equal(support, problem.support(local.fit)):
            refit = problem.likelihood.estimate(problem.with_unpenalized(support), problem.likelihood.best_method)
            near = (refit.fit, refit.scale) if refit is not None and refit.fit.converged else (fit, scale)
            local = LocalDesign(problem, *near, earlier=local)
        try:
            conditions = selection_conditions(local, fit, names)
        except SingularSupportError:
            conditions = [Condition("independent columns", 0.0, False, 0.0, 0.0)]
        positions = np.searchsorted(local.columns, support)
        swaps = resolution.stand_ins(local, positions)
        if problem.groups is None:
            ratios = np.abs(local.coefficients(local.fit)[positions]) / columns["per unit"].to_numpy()[positions]
            least, weak = float(ratios.min()), [names[j] for j in positions[ratios < 1]]
            conditions.append(Condition("beta-min", least, least >= 1, least, least))
    rows = [(names[each.column], names[each.other], each.correlation, each.cost) for each in swaps]
    stand_ins = pd.DataFrame(rows, columns=["selected", "stand-in", "correlation", "deviance change"])
    facts = (
        ("Response", bound.design.response.name),
        ("Rows used", str(problem.sample.nobs)),
        ("Penalty", repr(problem.penalty).removesuffix("()")),
        ("Selected", f"{len(problem.support(fit))} of {problem.n_penalized}"),
    )
    notes = [
        *words.on_selection(problem, fit, conditions),
        *(words.on_stand_ins(stand_ins) if conditions else []),
        *words.on_detection(bound, alpha, power, weak),
        words.next_steps(problem, conditions, not stand_ins.empty),
    ]
    return Diagnosis(alpha, power, tuple(conditions), stand_ins, columns, facts, tuple(notes), bound.design.identifiers)


def _detectable(
    local: LocalDesign, controls: DoubleSelection, names: list[str], alpha: float, power: float
) -> pd.DataFrame:
    sample = local.problem.sample
    between, levels = np.zeros(sample.n_columns, dtype=bool), np.full(len(names), "all")
    if not sample.covariance.is_diagonal:
        between = controls.nodewise.subject_level(np.arange(sample.n_columns))
        levels = np.where(between[local.columns], "subject-level", "visit-level")
    guarded = local.problem.likelihood.tests.cov_type("CR3") is not None
    effects = resolution.detectable_effects(local, between, guarded, alpha, power)
    per_sd = effects * np.where(local.sds > 0, local.sds, 1)
    return pd.DataFrame({"level": levels, "per unit": effects, "per SD": per_sd}, index=names)
