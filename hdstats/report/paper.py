"""A table for a paper, in each output format."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdstats._checks import check_count
from hdstats.report import latex, markup, office, rounding, text
from hdstats.report.layout import Row, Table

# Control characters, and the code points that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, repr=False)
class PaperTable:
    """A table for a paper. It prints as text, and shows as HTML in a notebook.

    Every string is plain text in every format: markup is escaped, and nothing becomes a spreadsheet's formula.
    Line breaks become spaces, and other control characters are spelled out, as in ``\\x07``.

    Attributes
    ----------
    title : str
        May be empty.
    header : sequence of str
    rows : sequence of Row
        Each has its formatted `cells`, and says whether it `is_heading` or `is_indented` beneath one.
    notes : sequence of str
        The footnotes.
    n_labels : int
        How many columns, from the left, hold labels.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    n_labels: int = 1

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as strings, with a row for each of the table's, headings included."""
        return pd.DataFrame([row.cells for row in self.rows], columns=list(self.header))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return an HTML fragment, and write it to `path` if that is given."""
        fragment = markup.html_table(*self._escaped(html.escape, "<b>{}</b>", "&emsp;{}"))
        # A fragment declares no encoding, so a browser reads it rightly only if it is ASCII.
        return _written(fragment.encode("ascii", "xmlcharrefreplace").decode(), path)

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """Return a LaTeX fragment, which needs booktabs and graphicx, and write it to `path` if that is given."""
        return _written(latex.render_table(*self._escaped(latex.escape, r"\textbf{{{}}}", r"\quad {}")), path)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        """Return Markdown with a pipe table, and write it to `path` if that is given."""
        return _written(markup.markdown_table(*self._escaped(markup.escape_markdown, "**{}**", "&emsp;{}")), path)

    def to_docx(self, path: str | PathLike[str]) -> None:
        """Write a Word document."""
        office.write_docx(Path(path), *self._escaped(str), self.rows)

    def to_excel(self, path: str | PathLike[str]) -> None:
        """Write an Excel workbook (.xlsx), in which every cell is text."""
        office.write_xlsx(Path(path), *self._escaped(str), self.rows)

    def __repr__(self) -> str:
        return text.render_table(*self._escaped(str, indented="  {}"))

    def _repr_html_(self) -> str:
        return self.to_html()

    def _escaped(
        self, escape: Callable[[str], str], heading: str = "{}", indented: str = "{}"
    ) -> tuple[Table, list[str]]:
        """The table and its notes, with every string passed through ``escape``, so that no renderer can miss one."""

        def clean(cells: Sequence[str]) -> list[str]:
            return [escape(printable(cell)) for cell in cells]

        rows = []
        for row in self.rows:
            label, *others = clean(row.cells)
            template = heading if row.is_heading else indented if row.is_indented else "{}"
            rows.append([template.format(label) if label else "", *others])
        text_columns = tuple(range(1, self.n_labels))
        return Table(clean([self.title])[0], clean(self.header), rows, text_columns), clean(self.notes)


def paper_table(
    labels: pd.DataFrame,
    estimates: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    pvalues: ArrayLike | None = None,
    *,
    quantity: str = "Estimate",
    alpha: float = 0.05,
    title: str = "",
    notes: Sequence[str] = (),
    digits: int | None = None,
) -> PaperTable:
    """Lay out estimates that share their units, such as means or contrasts, as "estimate (95% CI)".

    Parameters
    ----------
    labels : DataFrame
        One or more columns of labels, whose names head them, with a row for each estimate. In all but the last, a
        label that repeats the row above is left blank.
    estimates, lower, upper : array_like
        On the scale to show: ratios, not their logarithms. A row with NaN reads "Not estimable".
    pvalues : array_like, optional
    quantity : str
        What the estimates are, such as "Mean" or "Odds ratio".
    alpha : float
        The intervals have level 1 - alpha.
    title : str
    notes : sequence of str
    digits : int, optional
        The number of decimals. By default those that suit the typical row.

    Examples
    --------
    >>> labels = pd.DataFrame({"Visit": [1, 1], "Arm": ["Placebo", "Drug"]})
    >>> paper_table(labels, [1.0, 2.5], [0.4, 1.9], [1.6, 3.1], quantity="Mean").to_frame()
      Visit      Arm      Mean (95% CI)
    0     1  Placebo  1.00 (0.40, 1.60)
    1           Drug  2.50 (1.90, 3.10)
    """
    values = np.column_stack([estimates, lower, upper]).astype(float)
    if digits is None:
        each = [rounding.decimals(*row) for row in values if np.isfinite(row).all()]
        digits = int(np.ceil(np.median(each or [2])))
    digits = check_count("digits", digits, 0)
    header = [*map(str, labels.columns), interval_header(quantity, alpha)]
    columns = [[rounding.with_limits(row, digits) for row in values]]
    if pvalues is not None:
        header.append("p-value")
        columns.append([rounding.pvalue(each) for each in np.asarray(pvalues, dtype=float)])
    rows, above = [], None
    for names, *cells in zip(labels.itertuples(index=False, name=None), *columns, strict=True):
        shown = ["" if above and names[: k + 1] == above[: k + 1] else str(name) for k, name in enumerate(names[:-1])]
        rows.append(Row((*shown, str(names[-1]), *cells)))
        above = names
    return PaperTable(title, tuple(header), tuple(rows), tuple(notes), labels.shape[1])


def interval_header(quantity: str, alpha: float) -> str:
    return f"{quantity} ({100 * (1 - alpha):g}% CI)"


def printable(cell: str) -> str:
    """On one line, and with its control characters spelled out."""
    line = " ".join(cell.splitlines()).replace("\t", " ").strip()
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


def _written(content: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(content, encoding="utf-8")
    return content
