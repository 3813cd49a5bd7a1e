"""A summary, whose cells are already formatted, in each output format."""

import html
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike
from typing import Any

from hdstats.report import latex, markup, text
from hdstats.report.layout import Layout, Table

Fact = tuple[str, str]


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
        return text.render(self._escaped(str))

    def as_html(self) -> str:
        """Return the summary as an HTML fragment."""
        return markup.render_html(self._escaped(html.escape))

    def as_latex(self) -> str:
        """Return the summary as a LaTeX fragment, which needs the booktabs and graphicx packages."""
        return latex.render(self._escaped(latex.escape))

    def as_markdown(self) -> str:
        """Return the summary as Markdown, with GitHub's pipe tables."""
        return markup.render_markdown(self._escaped(markup.escape_markdown))

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def _escaped(self, escape: Callable[[str], str]) -> Layout:
        """Arrange the facts and pass every string through ``escape``, so that no renderer can miss one."""

        def clean(cells: Sequence[str]) -> list[str]:
            return [escape(" ".join(cell.splitlines()).replace("\t", " ")) for cell in cells]

        facts = [(label.removesuffix(":") + ":", value) for label, value in self.facts]
        short = [fact for fact in facts if text.fits_one_column(fact)]
        half = (len(short) + 1) // 2
        pairs = zip_longest(short[:half], short[half:], fillvalue=("", ""))
        long_facts = [clean(fact) for fact in facts if not text.fits_one_column(fact)]
        paired_facts = [clean([*left, *right]) for left, right in pairs]
        tables = [
            Table(clean([table.title])[0], clean(table.header), list(map(clean, table.rows)), table.text_columns)
            for table in self.tables
        ]
        return Layout(clean([self.title])[0], long_facts, paired_facts, tables, clean(self.notes))


class Savable:
    def save(self, path: str | PathLike[str], include_subjects: bool = False) -> None:
        """Write a file that `hdstats.load` reads, in this version and in later ones.

        It holds no patient's row or label, unless `include_subjects` adds such things as the random effects.
        """
        from hdstats.io.files import save  # which knows every result in turn

        save(self, self._contents, path, include_subjects)

    @property
    def _contents(self) -> dict[str, Any]:
        """What a file needs beyond the public members."""
        return {}


class Report(Savable, ABC):
    """Something that prints as its summary, in each of that one's formats."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def as_text(self) -> str:
        return self.summary().as_text()

    def as_html(self) -> str:
        return self.summary().as_html()

    def as_latex(self) -> str:
        return self.summary().as_latex()

    def as_markdown(self) -> str:
        return self.summary().as_markdown()

    def __str__(self) -> str:
        return self.as_text()

    __repr__ = __str__  # unless a report has a shorter one

    def _repr_html_(self) -> str:
        return self.as_html()
