"""The report on whether a selection can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._parallel import map_fits
from hdstats._typing import Indices
from hdstats.diagnostics import Condition, resolution
from hdstats.diagnostics.irrepresentability import SingularSupportError
from hdstats.diagnostics.local import LocalDesign, blocks_of_candidates
from hdstats.diagnostics.selected import selection_conditions
from hdstats.engine import Fit, Problem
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
        return Summary("Diagnosis of a selection", self._facts, tables[0 if conditions else 1 if swaps else 2 :], notes)

    @property
    def _contents(self) -> dict[str, Any]:
        return {"notes": self._notes, "identifiers": self._identifiers}

    def __repr__(self) -> str:
        verdicts = listing([f"{each.name} {words.verdict(each)}" for each in self._conditions])
        return f"<Diagnosis for {dict(self._facts)['Response']}: {verdicts or 'no selection to check'}>"


def diagnosis(
    bound: BoundModel, controls: DoubleSelection, fit: Fit, scale: float, alpha: float, power: float
) -> Diagnosis:
    """Of a penalized fit with this error variance or dispersion."""
    alpha, power = check_number("alpha", alpha, above=0, below=1), check_number("power", power, at_least=0.5, below=1)
    # Without an intercept, the solver leaves a constant column unpenalized.
    weights = controls.problem.describe_columns(controls.problem.sample.matrix()).weights
    problem = replace(controls.problem, penalty_weights=weights)
    support = problem.support(fit) if problem.penalty.selects else problem.unpenalized[:0]
    near = controls.base.fit, controls.base.scale
    blocks = blocks_of_candidates(problem, np.union1d(support, problem.support(controls.base.fit)))
    if support.size and not np.array_equal(support, problem.support(controls.base.fit)):
        refit = problem.likelihood.estimate(problem.with_unpenalized(support), problem.likelihood.best_method)
        near = (refit.fit, refit.scale) if refit is not None and refit.fit.converged else (fit, scale)
    check = partial(_check_block, bound.design.names, problem, controls, fit, support, near, alpha, power)
    tables, by_block, swaps = zip(*map_fits(check, blocks, len(blocks), problem.sample.X.cells, "block"), strict=True)
    columns = pd.concat(tables).groupby(level=0).first()
    conditions = max(by_block, key=lambda each: [condition.value for condition in each])
    weak = []
    if support.size and problem.groups is None:
        coefficients = np.bincount(near[0].columns, near[0].coefficients, problem.sample.n_columns)[support]
        ratios = np.abs(coefficients) / columns.loc[support, "per unit"].to_numpy()
        least, weak = float(ratios.min()), [bound.design.names[j] for j in support[ratios < 1]]
        conditions.append(Condition("beta-min", least, least >= 1, least, least))
    columns.index = pd.Index([bound.design.names[j] for j in columns.index.tolist()])
    rows = sorted({row[:2]: row for each in swaps for row in each}.values(), key=lambda row: (row[0], row[3]))
    rows = [(bound.design.names[own], bound.design.names[other], *rest) for own, other, *rest in rows]
    stand_ins = pd.DataFrame(rows, columns=["selected", "stand-in", "correlation", "deviance change"])
    stand_ins = stand_ins.groupby("selected").head(resolution.MOST_STAND_INS).reset_index(drop=True)
    facts = (
        *words.overview(bound, problem, columns, len(support), len(weak), stand_ins["selected"].nunique()),
        ("Response", bound.design.response.name),
        ("Rows used", str(problem.sample.nobs)),
        ("Penalty", repr(problem.penalty).removesuffix("()")),
        ("Selected", f"{len(problem.support(fit))} of {problem.n_penalized}"),
    )
    notes = [
        *words.on_selection(problem, fit, support.size > 0, conditions),
        *([words.IN_BLOCKS] if len(blocks) > 1 and support.size else []),
        *(words.on_stand_ins(stand_ins) if support.size else []),
        *words.on_detection(bound, alpha, power, weak),
        words.next_steps(problem, conditions, not stand_ins.empty),
    ]
    return Diagnosis(alpha, power, tuple(conditions), stand_ins, columns, facts, tuple(notes), bound.design.identifiers)


def _check_block(
    names: Sequence[str],
    problem: Problem,
    controls: DoubleSelection,
    fit: Fit,
    support: Indices,
    near: tuple[Fit, float],
    alpha: float,
    power: float,
    columns: Indices,
) -> tuple[pd.DataFrame, list[Condition], list[tuple[int, int, float, float]]]:
    """Some candidates' detectable effects; and near the selection's refit, the conditions and the stand-ins."""
    # A lenient fit's refit understates the noise, so that the study's reach is judged beside the default one.
    local = LocalDesign(problem, columns, controls.base.fit, controls.base.scale)
    table = _detectable(local, controls, alpha, power)
    if support.size == 0:
        return table, [], []
    if near[0] is not local.fit:
        local = LocalDesign(problem, columns, *near, earlier=local)
    try:
        conditions = selection_conditions(local, fit, [names[column] for column in columns.tolist()])
    except SingularSupportError:
        conditions = [Condition("independent columns", 0.0, False, 0.0, 0.0)]
    swaps = resolution.stand_ins(local, np.searchsorted(columns, support))
    return table, conditions, [(columns[s.column], columns[s.other], s.correlation, s.cost) for s in swaps]


def _detectable(local: LocalDesign, controls: DoubleSelection, alpha: float, power: float) -> pd.DataFrame:
    sample = local.problem.sample
    between, levels = np.zeros(sample.n_columns, dtype=bool), np.full(len(local.columns), "all")
    if not sample.covariance.is_diagonal:
        used = local.problem.with_unpenalized(local.columns)
        between[used] = controls.nodewise.subject_level(used)
        levels = np.where(between[local.columns], "subject-level", "visit-level")
    guarded = local.problem.likelihood.tests.cov_type("CR3") is not None
    effects = resolution.detectable_effects(local, between, guarded, alpha, power)
    per_sd = effects * np.where(local.sds > 0, local.sds, 1)
    return pd.DataFrame({"level": levels, "per unit": effects, "per SD": per_sd}, index=local.columns)
