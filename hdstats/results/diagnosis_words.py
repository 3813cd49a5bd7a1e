"""The sentences of a diagnosis."""

import pandas as pd

from hdstats.diagnostics import Condition, PatternCondition
from hdstats.diagnostics.resolution import LEAST_CORRELATION, LIKELIHOOD_RATIO
from hdstats.engine import Fit, Problem
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.likelihoods.specification import BoundModel
from hdstats.penalties import AdaptiveLasso, Lasso, RelaxedLasso, Sorted, ThresholdedLasso
from hdstats.report import listing, number

NEEDS = {
    "irrepresentable": "below 1",
    "group irrepresentable": "below 1",
    "SLOPE irrepresentable": "at most 1",
    "identifiable": "below 1",
    "compatibility": "above 0",
    "restricted eigenvalue": "above 0",
    "beta-min": "at least 1",
    "independent columns": "above 0",
}

IN_BLOCKS = "So large a design is read in blocks, so conditions that need all its columns at once are left out."

# What it means if a condition holds, and if it fails.
_MEANINGS = {
    "irrepresentable": (
        "the lasso could find exactly these columns and signs, if their effects were large enough",
        "other columns imitate the selected ones, so that the lasso would not find exactly these even without noise",
    ),
    "group irrepresentable": (
        "the group lasso could find exactly these groups, if their effects were large enough",
        "other groups imitate the selected ones, so that the group lasso would bring them in even with little noise",
    ),
    "SLOPE irrepresentable": (
        "without noise SLOPE could find exactly this pattern of signs, clusters and their order",
        "SLOPE would not find exactly this pattern of signs, clusters and their order, even without noise. That asks "
        "much more than finding the right columns",
    ),
    "identifiable": (
        "no other coefficients give the same fit with as small a norm, so thresholding could recover large effects",
        "other coefficients give the same fit with as small a norm, so that not even thresholding would recover these",
    ),
    "compatibility": (
        "the lasso's fast bounds on its errors apply, and are tighter the larger this is. The restricted eigenvalue "
        "does the same for the squared error of the coefficients",
        "the lasso's fast bounds on its errors say nothing here, nor do those from the restricted eigenvalue. Both "
        "guard against the worst case, and often fail in wide designs where selection works well",
    ),
    "independent columns": (
        "the selected columns are linearly independent",
        "some selected columns are combinations of the others, so that the data cannot determine their coefficients "
        "and no recovery condition can hold",
    ),
}


def overview(
    bound: BoundModel, problem: Problem, detectable: pd.DataFrame, n_selected: int, n_weak: int, n_replaceable: int
) -> list[tuple[str, str]]:
    """Three plain sentences, each with its label. They name no column, which could be a subject's."""
    medians = detectable.groupby("level")["per SD"].median()
    sizes = [f"{size:.2g} per SD of a typical {level} column".replace(" all ", " ") for level, size in medians.items()]
    reach = f"This study can detect an effect of about {' or '.join(sizes)}, {_unit(bound)}."
    doubts = [f"{n_weak} might be missed in a repeat of the study"] if n_weak else []
    if n_replaceable:
        doubts.append(f"{n_replaceable} could be replaced by a column that was not selected")
    if not problem.penalty.selects:
        selection = "This penalty keeps every column, so there is no selection to check."
    elif n_selected == 0:
        selection = "Nothing was selected, which does not rule out effects below that size."
    else:
        columns = f"the {n_selected} selected column{'s' * (n_selected > 1)}"
        selection = f"Of {columns}, {', and '.join(doubts) or 'none could be replaced by another'}."
    step = "Use fdr() for discoveries that you can report, with a known error rate."
    if n_replaceable:
        step = "Report such a column together with those that could replace it, as fdr() does."
    elif n_weak or n_selected == 0:
        step = f"To detect half that effect, plan for about four times the {_units(problem)}."
    return [("Power", reach), ("Selection", selection), ("Advice", step)]


def _unit(bound: BoundModel) -> str:
    family = bound.specification.family
    if isinstance(bound.likelihood, Ranks):
        return "on the scale of ranks over n"
    return f"in the units of {bound.design.response.name}" if family.is_linear else f"on the {family.link} scale"


def _units(problem: Problem) -> str:
    return "rows" if problem.sample.subjects is None else "subjects"


def verdict(condition: Condition) -> str:
    if isinstance(condition, PatternCondition) and condition.holds and not condition.holds_with_noise:
        return "holds only without noise"
    return {True: "holds", False: "fails", None: "undecided"}[condition.holds]


def statistic(condition: Condition) -> str:
    return number(condition.value) if condition.exact else f"{number(condition.lower)} to {number(condition.upper)}"


def on_selection(problem: Problem, fit: Fit, has_support: bool, conditions: list[Condition]) -> list[str]:
    notes = [] if fit.converged else ["The fit did not converge, so that its selection may be arbitrary."]
    if not has_support:
        reason = "Nothing was selected" if problem.penalty.selects else "This penalty does not select"
        caveat = "The true support is unknown: effects below the detectable size may well be there."
        return [*notes, f"{reason}, so there is no support to check. {caveat}"]
    notes.append(
        "The true support is unknown. The conditions are checked as if the selection were it, on the whitened design "
        "as the penalty scales it, beside the unpenalized columns. They can warn, but cannot prove it right."
    )
    notes += [
        f"{each.name[0].upper()}{each.name[1:]} {verdict(each)}: {_MEANINGS[each.name][not each.holds]}."
        for each in conditions
        if each.name in _MEANINGS and each.holds is not None
    ]
    if not all(each.exact for each in conditions):
        notes.append("A range gives rigorous bounds on a value that is costly to find. Undecided: they allow either.")
    return notes + _on_penalty(problem)


def _on_penalty(problem: Problem) -> list[str]:
    penalty, grouped = problem.penalty, problem.groups is not None
    if not penalty.convex:
        group = "group " if grouped else ""
        note = (
            f"A concave penalty such as SCAD or MCP does not need the {group}irrepresentable condition: "
            "it stops shrinking large effects, and so needs mainly that they are large and have no stand-ins. Where "
            "the condition fails, its path may still start with a wrong column and end in a local minimum."
        )
    elif isinstance(penalty, Sorted) and grouped:
        note = "The condition is the group lasso's. For group SLOPE, whose weights vary by rank, it is only a guide."
    elif isinstance(penalty, Sorted):
        note = "Identifiability is in SLOPE's own norm. Compatibility and the restricted eigenvalue are the lasso's."
    elif isinstance(penalty, AdaptiveLasso):
        note = "The columns carry the adaptive weights, which favour this selection because they come from these data."
    elif isinstance(penalty, ThresholdedLasso):
        note = "A thresholded lasso needs identifiability, and not the irrepresentable condition."
    elif grouped or isinstance(penalty, Lasso | RelaxedLasso):
        note = ""
    else:
        note = "The conditions are the lasso's. A ridge term relaxes them, by keeping correlated columns together."
    notes = [note] if note else []
    if grouped:
        notes.append("Stand-ins and detectable effects are for single columns, and not for whole groups.")
    if any(pairs is not None and pairs.size for pairs in (problem.parents, problem.margins)):
        notes.append("The conditions leave out how interactions are tied to their lower terms.")
    return notes


def on_stand_ins(stand_ins: pd.DataFrame) -> list[str]:
    meaning = (
        f"A stand-in has a partial correlation of at least {LEAST_CORRELATION:g} with a selected column, and in its "
        f"place keeps at least 1/{LIKELIHOOD_RATIO} of the likelihood."
    )
    if stand_ins.empty:
        return [f"{meaning} No selected column has one."]
    return [f"{meaning} These data cannot tell {listing(list(stand_ins['selected'].unique()))} from other columns."]


def on_detection(bound: BoundModel, alpha: float, power: float, weak: list[str]) -> list[str]:
    family, sample = bound.specification.family, bound.likelihood.sample
    notes = [
        f"A detectable effect is one that a test beside SCAD's selection finds {100 * power:g}% of the time, "
        f"at a family-wise level of {alpha:g}. It is {_unit(bound)}, per unit or per standard deviation of the column. "
        "Signals that SCAD misses count as noise."
    ]
    if not family.is_linear:
        notes.append("In a generalized model it is a local approximation, which is too hopeful for large effects.")
    if sample.clusters is not None:
        notes.append("It takes no account of the clusters that the model leaves out, and so may be too hopeful.")
    if weak:
        notes.append(
            "Beta-min is the least ratio of a selected column's refitted effect to its detectable one. "
            f"A repeat of the study could well miss {listing(weak)}."
        )
    return notes


def next_steps(problem: Problem, conditions: list[Condition], has_stand_ins: bool) -> str:
    failed, steps = {each.name for each in conditions if each.holds is False}, []
    if not problem.penalty.selects:
        steps.append("fit with penalty='scad' or 'lasso' if you want a selection")
    if failed & {"independent columns", "identifiable"}:
        steps.append("select fewer columns with a larger lam, and drop or merge columns that repeat each other")
    elif problem.penalty.convex and any(name.endswith("irrepresentable") for name in failed):
        better = "'scad' or 'thresholded_lasso'" if problem.groups is None else "'group_scad'"
        steps.append(f"compare with penalty={better}, for which a weaker condition is enough")
    if has_stand_ins:
        steps.append("report each column together with its stand-ins, and see with stability() how often it is chosen")
    if "beta-min" in failed or not conditions:
        steps.append(f"to halve the detectable effect, plan for about four times the {_units(problem)}")
    steps.append("use fdr() for discoveries that you can report")
    if conditions:
        steps.append("confirm the selection on new data with refit(data=...)")
    return f"What to try next: {'; '.join(steps)}."
