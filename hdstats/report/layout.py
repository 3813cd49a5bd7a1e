"""What the renderers of every format are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Table:
    """One titled table of a `Summary`.

    Attributes
    ----------
    title : str
        May be empty.
    header : sequence of str
    rows : sequence of sequence of str
        Formatted cells, as many in each row as in `header`. The first column holds names and is left-aligned.
    text_columns : tuple of int
        The positions of any others that hold text. The rest hold numbers, and are right-aligned.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if len(self.header) == 0:
            raise ValueError(f"table {self.title!r} needs at least one column")
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"table {self.title!r} has {len(self.header)} columns, but a row is {row}")

    @property
    def is_text(self) -> list[bool]:
        return [position == 0 or position in self.text_columns for position in range(len(self.header))]

    @property
    def body(self) -> Sequence[Sequence[str]]:
        """The rows, or one that says that there are none."""
        return self.rows or [["(none)", *[""] * (len(self.header) - 1)]]


@dataclass(frozen=True)
class Row:
    """One row of a `PaperTable`."""

    cells: Sequence[str]
    is_heading: bool = False
    is_indented: bool = False


@dataclass(frozen=True)
class Line:
    """One row of labelled coefficients, in a table or a forest plot.

    A "term" has a row to itself. A "heading" has rows of the other roles beneath it.
    """

    label: str
    coefficient: str | None = None
    role: Literal["term", "heading", "level", "reference", "unselected"] = "term"

    @property
    def is_indented(self) -> bool:
        return self.role not in ("term", "heading")

    def remark(self, ratios: bool) -> str:
        """What stands in place of an estimate."""
        if self.role == "reference":
            return "1 (reference)" if ratios else "Reference"
        return "Not selected" if self.role == "unselected" else ""


@dataclass(frozen=True)
class Layout:
    """A summary whose strings are safe in one output format."""

    title: str
    long_facts: list[list[str]]  # label, value
    paired_facts: list[list[str]]  # left label and value, right label and value
    tables: list[Table]
    notes: list[str]
