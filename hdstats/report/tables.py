"""Lay out a summary, whose cells are already formatted, as text, HTML or LaTeX."""

import html
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

Fact = tuple[str, str]

_TEXT_WIDTH = 90
_CELL_GAP = 2
_FACT_GAP = 4

_GREEK = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta",
    "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "π": "pi",
    "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega",
}  # fmt: skip
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # At the start of a row these would be read as arguments of the preceding \\ or rule.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default font encoding has other glyphs in these places.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        # pdfLaTeX stops at mathematical Unicode characters.
        **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
        "−": "$-$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


@dataclass(frozen=True)
class Table:
    """One titled table of a `Summary`.

    Attributes
    ----------
    title : str
        May be empty.
    header : sequence of str
    rows : sequence of sequence of str
        Formatted cells, as many in each row as in `header`. The first column holds names and is
        left-aligned; the others are right-aligned.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __post_init__(self) -> None:
        if len(self.header) == 0:
            raise ValueError(f"table {self.title!r} needs at least one column")
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"table {self.title!r} has {len(self.header)} columns, but a row is {row}")


@dataclass(frozen=True, repr=False)
class Summary:
    """A fitted model's report. It prints as text, and shows as HTML in a notebook.

    Every string is plain text in every format: markup is escaped, and line breaks become spaces.

    Attributes
    ----------
    title : str
    facts : sequence of (str, str)
        Labels and values. The first half fills the left column and the rest the right one; a fact too
        long for a column runs across both, above them.
    tables : sequence of Table
    notes : sequence of str
    """

    title: str
    facts: Sequence[Fact]
    tables: Sequence[Table]
    notes: Sequence[str]

    def as_text(self) -> str:
        """Return the summary as text, 90 characters wide unless a table needs more."""
        return _text(self._escaped(str))

    def as_html(self) -> str:
        """Return the summary as an HTML fragment."""
        return _html(self._escaped(html.escape))

    def as_latex(self) -> str:
        """Return the summary as a LaTeX fragment, which needs the booktabs package."""
        return _latex(self._escaped(_escape_latex))

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _escaped(self, escape: Callable[[str], str]) -> "_Layout":
        """Arrange the facts and pass every string through ``escape``, so that no renderer can miss one."""

        def clean(cells: Sequence[str]) -> list[str]:
            return [escape(" ".join(cell.splitlines()).replace("\t", " ")) for cell in cells]

        facts = [(label.removesuffix(":") + ":", value) for label, value in self.facts]
        short = [fact for fact in facts if _fits_one_column(fact)]
        half = (len(short) + 1) // 2
        pairs = zip_longest(short[:half], short[half:], fillvalue=("", ""))
        return _Layout(
            title=clean([self.title])[0],
            long_facts=[clean(fact) for fact in facts if not _fits_one_column(fact)],
            paired_facts=[clean([*left, *right]) for left, right in pairs],
            tables=[
                Table(clean([table.title])[0], clean(table.header), [clean(row) for row in table.rows])
                for table in self.tables
            ],
            notes=clean(self.notes),
        )


@dataclass(frozen=True)
class _Layout:
    """A summary whose strings are safe in one output format."""

    title: str
    long_facts: list[list[str]]  # label, value
    paired_facts: list[list[str]]  # left label and value, right label and value
    tables: list[Table]
    notes: list[str]


def _fits_one_column(fact: Fact) -> bool:
    return _width(" ".join(fact)) <= (_TEXT_WIDTH - _FACT_GAP) // 2


def _width(text: str) -> int:
    """Count terminal cells: none for a combining accent, two for an East Asian character."""
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def _text(layout: _Layout) -> str:
    width = max([_TEXT_WIDTH, *(sum(_column_widths(table)) for table in layout.tables)])
    lines = [layout.title.center(width), "=" * width]
    for label, value in layout.long_facts:
        lines += _wrap(f"{label} {value}", width, indent=_width(label) + 1)
    half = (width - _FACT_GAP) // 2
    for left_label, left_value, right_label, right_value in layout.paired_facts:
        left = left_label + _align_right(left_value, half - _width(left_label))
        right = right_label + _align_right(right_value, half - _width(right_label))
        lines.append(left + _align_right(right, width - half))
    if layout.long_facts or layout.paired_facts:
        lines.append("=" * width)
    for table in layout.tables:
        lines += ["", *_text_table(table, width)]
    if layout.notes:
        lines.append("")
    for note in layout.notes:
        lines += _wrap(note, width, indent=2)
    return "\n".join(line.rstrip() for line in lines)


def _text_table(table: Table, width: int) -> list[str]:
    widths = _column_widths(table)
    spare = (width - sum(widths)) // len(widths)
    value_widths = [needed + spare for needed in widths[1:]]

    def line(cells: Sequence[str]) -> str:
        values = "".join(map(_align_right, cells[1:], value_widths))
        return cells[0] + _align_right(values, width - _width(cells[0]))

    body = [line(row) for row in table.rows] or ["(none)"]
    return [*_wrap(table.title, width), "-" * width, line(table.header), "-" * width, *body, "-" * width]


def _column_widths(table: Table) -> list[int]:
    """Measure each column, counting the gap before it."""
    names, *values = (max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True))
    return [names, *(needed + _CELL_GAP for needed in values)]


def _align_right(text: str, width: int) -> str:
    return " " * (width - _width(text)) + text


def _wrap(text: str, width: int, indent: int = 0) -> list[str]:
    # Long and hyphenated words are usually column names, which must stay whole.
    return textwrap.wrap(text, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False)


def _html(layout: _Layout) -> str:
    lines = ['<div class="hdstats-summary">', "<table>", f"<caption>{layout.title}</caption>"]
    for label, value in layout.long_facts:
        cell = f'<td colspan="3" style="text-align: left">{value}</td>'
        lines.append(f"<tr>{_html_cells([label])}{cell}</tr>")
    lines += [f"<tr>{_html_cells(row[:2])}{_html_cells(row[2:])}</tr>" for row in layout.paired_facts]
    lines.append("</table>")
    for table in layout.tables:
        body = [f"<tr>{_html_cells(row)}</tr>" for row in table.rows or _placeholder_rows(table)]
        header = f"<thead><tr>{_html_cells(table.header, tag='th')}</tr></thead>"
        lines += [
            "<table>",
            f"<caption>{table.title}</caption>",
            header,
            "<tbody>",
            *body,
            "</tbody></table>",
        ]
    lines += [f"<p>{note}</p>" for note in layout.notes]
    return "\n".join([*lines, "</div>"])


def _html_cells(cells: Sequence[str], tag: str = "td") -> str:
    # Inline styles, because notebooks bring their own alignment rules and may strip style sheets.
    values = "".join(f'<{tag} style="text-align: right">{cell}</{tag}>' for cell in cells[1:])
    return f'<th style="text-align: left">{cells[0]}</th>{values}'


def _latex(layout: _Layout) -> str:
    facts = [
        [label, rf"\multicolumn{{3}}{{p{{0.6\linewidth}}}}{{\raggedright {value}}}"]
        for label, value in layout.long_facts
    ]
    lines = _latex_tabular(layout.title, "lrlr", [*facts, *layout.paired_facts])
    for table in layout.tables:
        alignment = "l" + "r" * (len(table.header) - 1)
        lines += _latex_tabular(table.title, alignment, [table.header], table.rows or _placeholder_rows(table))
    lines += [rf"\noindent{{}}{note}\par" for note in layout.notes]
    return "\n".join(lines)


def _latex_tabular(title: str, alignment: str, *sections: Sequence[Sequence[str]]) -> list[str]:
    """Centre a titled table, with a rule between its sections of rows."""
    body = "\n\\midrule\n".join("\n".join(" & ".join(row) + r" \\" for row in rows) for rows in sections)
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", body, r"\bottomrule", r"\end{tabular}"]
    return [r"\begin{center}", rf"\textbf{{{title}}}\par\nopagebreak\smallskip", *tabular, r"\end{center}"]


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES).replace("--", "{-}{-}")  # two hyphens would join into a dash


def _placeholder_rows(table: Table) -> list[list[str]]:
    return [["(none)", *[""] * (len(table.header) - 1)]]
