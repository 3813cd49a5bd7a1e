"""Power and false discovery rates of a planned study, by simulation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._parallel import computation, map_fits
from hdstats.exceptions import ConvergenceWarning
from hdstats.models import glm, glmm
from hdstats.report import GREY, Axes, Report, Summary, frame_table, key, literal, prepare
from hdstats.simulate import Simulation, from_design

_FIGURES = ("power", "FDR", "selection power", "selection FDR", "failed")


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Report):
    """Curves of power and FDR. It prints as a table.

    Attributes
    ----------
    q : float
    replicates : int
    """

    q: float
    replicates: int
    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """For each value: the mean share of the signals discovered, the FDR, and the standard errors of those; then the
        same two for the penalized fit's own selection, which promises no level; and the share of fits that failed.
        """
        return self._table.copy()

    def needed(self, power: float = 0.8) -> float:
        """The value from which the power stays at or above a target, by linear interpolation between those tried."""
        power, curve = check_number("power", power, above=0, at_most=1), self._table["power"].dropna()
        short = np.flatnonzero(curve.to_numpy() < power)
        if not (curve.empty or short.size):
            raise ValueError(
                f"At the smallest {curve.index.name} tried, {curve.index[0]:g}, the power is already "
                f"{curve.iloc[0]:.2f}. Try smaller values."
            )
        if curve.empty or curve.iloc[-1] < power:
            raise ValueError(
                f"At the largest {curve.index.name} tried, {self._table.index[-1]:g}, the power is "
                f"{self._table['power'].iloc[-1]:.2f}, short of {power:g}. Try larger values."
            )
        segment = curve.iloc[short[-1] : short[-1] + 2]
        return float(np.interp(power, segment, segment.index))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the power and FDR with bands of two standard errors, and return the matplotlib axes."""
        ax, sizes, handles = prepare(ax), self._table.index.to_numpy(), []
        for name, colour in (("power", "C0"), ("FDR", "C3")):
            means, margins = self._table[name].to_numpy(), 2 * self._table[f"{name} SE"].to_numpy()
            handles += ax.plot(sizes, means, "o-", color=colour, markersize=4)
            ax.fill_between(sizes, (means - margins).clip(0), (means + margins).clip(None, 1), color=colour, alpha=0.15)
        handles.append(ax.axhline(self.q, color=GREY, linestyle=":"))
        ax.set(xlabel=literal(self._table.index.name), ylabel="share", ylim=(-0.02, 1.02))
        key(ax, handles, ["power", "FDR", f"q = {self.q:g}"], outside=False)
        return ax

    def summary(self) -> Summary:
        """A table to print, with `as_html()`, `as_latex()` and `as_markdown()`."""
        facts = [("Varied", str(self._table.index.name)), ("FDR level", f"{self.q:g}")]
        note = (
            "Power is the mean share of the true signals that are in a set of the FDR report. The selection is the "
            "penalized fit's own, which promises no level."
        )
        table = frame_table("Power and false discovery rate", self._table.rename(index="{:g}".format))
        return Summary("Study plan", [*facts, ("Replicates", str(self.replicates))], [table], [note])


@computation()
def plan(
    design: Any,
    vary: str,
    values: Any,
    *,
    replicates: int = 50,
    q: float = 0.1,
    method: str | None = None,
    penalty: Any = "subset",
    seed: int = 0,
    **settings: Any,
) -> Plan:
    """Simulate a study at several sample or effect sizes, and analyse each replicate as real data would be.

    Parameters
    ----------
    design : function, array_like or DataFrame
        One of `hdstats.simulate`, or any function of keywords and ``seed`` that returns a `Simulation`. A matrix of
        columns stands for `hdstats.simulate.from_design` on it.
    vary : str
        The keyword of the design that changes, such as "n", "n_subjects" or "effect".
    values : sequence
        Its values. One that is itself a sequence, as for ``effects``, is listed by its largest magnitude.
    replicates : int
    q, method
        As in `PenalizedResult.fdr`.
    penalty : str or hdstats.penalties.Penalty
    seed : int
    **settings
        The design's other keywords.

    Examples
    --------
    >>> import hdstats as hd
    >>> curves = hd.plan(hd.simulate.trial, "n_subjects", [30, 90], n_genes=100, replicates=3)
    >>> 30 < curves.needed(0.8) < 90
    True
    """
    simulate = design if callable(design) else partial(from_design, design)
    replicates, seed = check_count("replicates", replicates, 2), check_count("seed", seed, 0)
    if not isinstance(vary, str) or vary in settings or vary == "seed":
        raise ValueError(f"vary must name one keyword of the design that is not also given a value, not {vary!r}.")
    values = list(values) if pd.api.types.is_list_like(values) else []
    values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    levels = [
        max(abs(check_number("Each of values", each)) for each in (value if np.ndim(value) and len(value) else [value]))
        for value in values
    ]
    if not levels or len(set(levels)) < len(levels):
        raise ValueError(f"values must be a sequence of different sizes for {vary}, not {values or None!r}.")
    if penalty is None:
        raise ValueError("A plan is for choosing among candidate columns, so it needs a penalty.")
    q = check_number("q", q, above=0, below=1)
    # Each value sees the same seeds, which smooths the curves.
    jobs = [(settings | {vary: value}, [seed, replicate]) for replicate in range(replicates) for value in values]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # they are counted as failed
        outcomes = map_fits(partial(_replicate, simulate, penalty, q, method), jobs, len(jobs), 0, "trial")
    if all(refusal for _, refusal in outcomes):
        raise ValueError(f"No replicate could be analysed. {outcomes[-1][1]}")
    index = pd.Index(levels * replicates, name=vary)
    runs = pd.DataFrame([shares for shares, _ in outcomes], index, _FIGURES).groupby(level=0)
    table, errors = runs.mean(), runs.sem()
    table.insert(1, "power SE", errors["power"])
    table.insert(3, "FDR SE", errors["FDR"])
    return Plan(q, replicates, table)


def _replicate(
    simulate: Callable[..., Simulation], penalty: Any, q: float, method: str | None, job: tuple[dict, list[int]]
) -> tuple[list[float], str | None]:
    """The figures, and why the data could not be analysed, if so. Such a study finds nothing."""
    study = simulate(**job[0], seed=np.random.default_rng(job[1]))
    if not isinstance(study, Simulation):
        raise TypeError(f"design must return an hd.simulate.Simulation, not {type(study).__name__}.")
    build: Callable[..., Any] = glmm if "|" in study.formula else glm
    try:
        result = build(study.formula, study.data, study.family, penalty=penalty, unpenalized=study.unpenalized).fit()
        found = result.fdr(q, method).sets, [[name] for name in result.selected]
        failed, refusal = not result.converged, None
    except ValueError as error:
        found, failed, refusal = ([], []), True, str(error)
    shares = []
    for sets in found:
        hits = [len(set(each) & set(study.signals)) for each in sets]
        power = sum(hits) / len(study.signals) if study.signals else np.nan
        shares += [power, hits.count(0) / max(len(hits), 1)]
    return [*shares, float(failed)], refusal
