"""Marginal means and their contrasts (Searle, Speed and Milliken 1980), with the conventions of R's emmeans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._parallel import computation
from hdstats._typing import Indices
from hdstats.design import listing, quote
from hdstats.design.labels import reading_order
from hdstats.formula.encoder import FormulaEncoder
from hdstats.formula.grid import ReferenceGrid
from hdstats.inference.multiplicity import ADJUSTMENTS
from hdstats.missing.encoder import plain
from hdstats.report import Axes, PaperTable, means_plots, paper_table
from hdstats.results.fitted import FittedModel
from hdstats.results.means_estimates import CellEstimator, Estimates, ResultTests
from hdstats.results.means_frame import CallableMeansFrame, LabelMap, MeansFrame
from hdstats.results.means_scale import Exponential, Scale, choose_scales
from hdstats.results.means_words import CellNames, adjustment_note, cell_index, missing_notes

_MOST_PAIRS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class MarginalMeans:
    """Estimated means, or slopes, by cell. It prints as its `table`."""

    _estimator: CellEstimator
    _means: Estimates
    _scale: Scale
    _contrast_scale: Scale

    @property
    def table(self) -> CallableMeansFrame:
        """A DataFrame with a row for each cell: "estimate", "std err", "df" and the limits, and for slopes a test.

        Call it for the table for a paper, as in ``means.table(labels={...}).to_docx("means.docx")``.
        """
        grid, names = self._grid, self._names(None)
        frame = self._means.frame(self._scale, cell_index(grid), with_tests=grid.slope is not None)
        missing = missing_notes(names.cells(grid.by + grid.variables), self._means.is_estimable, self._means.is_fixed)
        return CallableMeansFrame.of(frame, [*missing, *self._notes(names, self._scale)], self._means_table)

    @computation()
    def contrasts(
        self, reference: object = None, *, adjust: str | None = None, alpha: float | None = None
    ) -> MeansFrame:
        """Compare the means within each `by` cell: a DataFrame of tests, whose `table()` is for a paper.

        Parameters
        ----------
        reference : optional
            A level, or a tuple of levels if several variables are compared. Each other mean less this one is tested,
            as in "B - A". By default all pairs, the earlier level less the later, as in "A - B".
        adjust : {"tukey", "dunnett", "holm", "bonferroni"}, optional
            Make p-values and intervals family-wise within each `by` cell. Tukey's method is for all pairs, and
            Dunnett's for comparisons with a reference. By default there is no adjustment.
        alpha : float, optional
            Intervals have level 1 - alpha. By default as for the means.
        """
        grid, names = self._grid, self._names(None)
        alpha = self._means.alpha if alpha is None else check_number("alpha", alpha, above=0, below=1)
        adjust, pairs = _checked_adjustment(adjust, reference), self._pairs(reference)
        estimates = self._estimator.differences(pairs, alpha, adjust)
        pairs = pairs.reshape(-1, 2)
        labels = names.contrasts(pairs, "/" if isinstance(self._contrast_scale, Exponential) else "-")
        index, rows = pd.Index(labels, name="contrast"), labels
        if grid.by:
            cells, codes = cell_index(grid)[pairs[:, 0]], pd.factorize(index)
            levels, n_by = [*cells.levels[: len(grid.by)], codes[1]], len(grid.by)
            index = pd.MultiIndex(levels, [*cells.codes[:n_by], codes[0]], names=[*grid.by, "contrast"])
            within = names.cells(grid.by)
            rows = [f"{label} at {within[cell]}" for label, cell in zip(labels, pairs[:, 0], strict=True)]
        notes = missing_notes(rows, estimates.is_estimable, estimates.is_fixed)
        notes += self._notes(names, self._contrast_scale, adjust)
        frame = estimates.frame(self._contrast_scale, index, with_tests=True)
        return MeansFrame.of(frame, notes, partial(self._contrasts_table, estimates, pairs, adjust))

    def plot(self, x: str | None = None, *, labels: LabelMap | None = None, ax: Axes | None = None) -> Axes:
        """Draw the estimates with their intervals, and return the matplotlib axes.

        Parameters
        ----------
        x : str, optional
            The variable along the axis: by default the first of `by`, or else of those compared. Each combination of
            the others gets a colour.
        labels : dict, optional
            Readable names for variables and levels, as in `table`.
        ax : matplotlib axes, optional
        """
        grid, names = self._grid, self._names(labels)
        variables = grid.by + grid.variables
        if not variables:
            raise ValueError("There is only one mean, so nothing to draw it against. Name a variable, such as 'arm'.")
        x = variables[0] if x is None else x
        if x not in variables:
            raise ValueError(f"x must be one of the variables of these means, {quote(variables)}, not {x!r}.")
        others = [name for name in variables if name != x]
        values, positions = grid.values(x).tolist(), grid.positions(grid.variables + grid.by)
        is_numeric = all(isinstance(value, int | float) for value in values)
        axis = means_plots.Axis(
            names.variable(x), names.levels(x), values if is_numeric else None, reading_order(values)
        )
        groups = [", ".join(row) for row in names.frame(others).to_numpy().tolist()]
        label = f"{self._quantity(names, self._scale)}\n({100 * (1 - self._means.alpha):g}% interval)"
        legend = ", ".join(map(names.variable, others))
        return means_plots.means(self._means.shown(self._scale), axis, positions[x], groups, legend, label, ax)

    def __repr__(self) -> str:
        return f"{self._quantity(self._names(None), self._scale)}\n{self.table!r}"

    def _repr_html_(self) -> str:
        return self.table().to_html()

    @property
    def _grid(self) -> ReferenceGrid:
        return self._estimator.grid

    def _names(self, labels: LabelMap | None) -> CellNames:
        return CellNames(self._grid, labels, self._estimator.fitted)

    def _quantity(self, names: CellNames, scale: Scale) -> str:
        per = "" if self._grid.slope is None else f", per unit of {names.variable(self._grid.slope)}"
        return f"{scale.quantity} {scale.preposition} {names.labels.expression(scale.subject)}{scale.suffix}{per}"

    def _pairs(self, reference: object) -> Indices:
        """For each `by` cell and each contrast, the cell that is added and the one that is taken away."""
        grid = self._grid
        count = grid.size(grid.variables)
        if count < 2:
            advice = f"Give several values, as in at={{{grid.variables[0]!r}: [...]}}." if grid.variables else ""
            raise ValueError(f"There is only one mean, so nothing to compare. {advice or 'Name a variable.'}")
        if reference is None:
            if (total := comb(count, 2) * grid.size(grid.by)) > _MOST_PAIRS:
                raise ValueError(
                    f"There are {total:,} pairs to compare. Pass reference=, or give fewer levels with at=."
                )
            pairs = list(combinations(range(count), 2))
        else:
            control = grid.cell(reference)
            pairs = [(cell, control) for cell in range(count) if cell != control]
        return np.array(pairs) + count * np.arange(grid.size(grid.by))[:, None, None]

    def _notes(self, names: CellNames, scale: Scale, adjust: str | None = None) -> list[str]:
        fitted, grid, notes = self._estimator.fitted, self._grid, names.grid_notes()
        if scale.note:
            notes.append(scale.note)
        if fitted.design.random and fitted.family.link != "identity":
            notes.append("Estimates are for a subject whose random effects are 0, and are not population averages.")
        if self._estimator.tests.allow_for_selection:
            notes.append("Intervals and p-values are adjusted for the selection of variables.")
            if candidates := self._estimator.candidates:
                terms = listing(map(names.labels.expression, candidates))
                notes.append(f"They are family-wise over all candidates where they involve one: {terms}.")
        if not fitted.fit.converged:
            notes.append("The fit did not converge, so these estimates cannot be trusted.")
        if adjust is not None:
            notes.append(adjustment_note(adjust, list(map(names.variable, grid.by))))
        return notes

    def _means_table(self, labels: LabelMap | None, title: str | None, digits: int | None) -> PaperTable:
        grid, names = self._grid, self._names(labels)
        cells = names.frame(grid.by + grid.variables) if grid.by + grid.variables else pd.DataFrame({"": ["Overall"]})
        return self._paper(names, cells, self._means, self._scale, grid.slope is not None, None, title, digits)

    def _contrasts_table(
        self,
        estimates: Estimates,
        pairs: Indices,
        adjust: str | None,
        labels: LabelMap | None,
        title: str | None,
        digits: int | None,
    ) -> PaperTable:
        names, scale = self._names(labels), self._contrast_scale
        cells = names.frame(self._grid.by).iloc[pairs[:, 0]]
        compared = names.contrasts(pairs, "/" if isinstance(scale, Exponential) else "−")
        cells.insert(cells.shape[1], "Comparison", compared, allow_duplicates=True)
        return self._paper(names, cells, estimates, scale, True, adjust, title, digits)

    def _paper(
        self,
        names: CellNames,
        cells: pd.DataFrame,
        estimates: Estimates,
        scale: Scale,
        with_tests: bool,
        adjust: str | None,
        title: str | None,
        digits: int | None,
    ) -> PaperTable:
        if not isinstance(title, str | None):
            raise TypeError(f"title must be text, not {type(title).__name__}.")
        values, lower, upper = estimates.shown(scale)
        notes = [*self._estimator.tests.table_notes(names.labels), " ".join(self._notes(names, scale, adjust))]
        return paper_table(
            cells,
            values,
            lower,
            upper,
            estimates.pvalues if with_tests else None,
            quantity=scale.quantity,
            alpha=estimates.alpha,
            title=self._quantity(names, scale) if title is None else title,
            notes=[note for note in notes if note],
            digits=digits,
        )


def marginal_means(
    fitted: FittedModel,
    tests: ResultTests,
    variables: str | Sequence[str],
    by: str | Sequence[str] | None,
    at: Mapping[str, object] | None,
    slope: str | None,
    scale: str,
    alpha: float,
) -> MarginalMeans:
    """`Result.marginal_means` documents the arguments."""
    encoder, alpha = plain(fitted.design.encoder), check_number("alpha", alpha, above=0, below=1)
    if not isinstance(encoder, FormulaEncoder):
        raise TypeError(
            "Marginal means need a model from a formula, since arrays do not say which columns make a factor. "
            "Use hd.lm, hd.glm, hd.lmm or hd.glmm, or give contrast() the weights."
        )
    if not (at is None or isinstance(at, Mapping)):
        raise TypeError(f"at must be a dict of values by variable, such as {{'age': 60}}, not {at!r:.60}.")
    grid = ReferenceGrid(fitted.design, encoder, _as_list(variables), _as_list(by), at or {}, slope)
    scales = choose_scales(fitted, encoder.response, scale, grid.slope)
    estimator = CellEstimator(fitted, grid, tests)
    return MarginalMeans(estimator, estimator.cells(alpha), *scales)


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]  # type: ignore[list-item]


def _checked_adjustment(adjust: str | None, reference: object) -> str | None:
    method = adjust.lower() if isinstance(adjust, str) else adjust
    if method in (None, "none"):
        return None
    if method not in ADJUSTMENTS:
        raise ValueError(f"adjust must be None or one of {quote(ADJUSTMENTS)}, not {adjust!r}.")
    if method == "tukey" and reference is not None:
        raise ValueError("Tukey's method is for all pairs. Against a reference, use adjust='dunnett'.")
    if method == "dunnett" and reference is None:
        raise ValueError("Dunnett's method compares with a control: pass reference=. For all pairs, use 'tukey'.")
    return method
