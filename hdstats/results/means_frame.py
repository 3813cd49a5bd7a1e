"""A data frame of marginal means or contrasts, which can also lay itself out for a paper."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import pandas as pd

from hdstats.report import PaperTable

LabelMap = Mapping[Any, str]


class Layout(Protocol):
    def __call__(self, labels: LabelMap | None, title: str | None, digits: int | None) -> PaperTable: ...


class MeansFrame(pd.DataFrame):
    """A DataFrame that prints with its `notes`, and has a `table` for a paper. Frames made from it are plain ones."""

    _metadata: ClassVar = ["notes", "_layout"]

    notes: tuple[str, ...]
    _layout: Layout

    @classmethod
    def of(cls, frame: pd.DataFrame, notes: Sequence[str], layout: Layout) -> "MeansFrame":
        made = cls(frame, copy=True)
        made.notes, made._layout = tuple(notes), layout
        return made

    def table(
        self, labels: LabelMap | None = None, *, title: str | None = None, digits: int | None = None
    ) -> PaperTable:
        """A table for a paper, with `to_docx`, `to_latex`, `to_html`, `to_markdown` and `to_excel`.

        It shows the estimates as they were made, whatever has been done to this frame since.

        Parameters
        ----------
        labels : dict, optional
            Text to show for variables and levels, as in a result's `table`: ``{"arm": "Treatment", "B": "Drug"}``.
        title : str, optional
            By default it names the quantity and the response.
        digits : int, optional
            The number of decimals. By default those that suit the typical row.
        """
        return self._layout(labels, title, digits)

    def __reduce__(self) -> tuple[type, tuple[pd.DataFrame]]:
        """A pickle is of the numbers alone, since the layout refers to the fit and so to its data."""
        return pd.DataFrame, (pd.DataFrame(self),)

    def __repr__(self) -> str:
        return "\n".join([repr(pd.DataFrame(self)), *self.notes])

    def _repr_html_(self) -> str | None:
        markup = super()._repr_html_()
        return markup and markup + "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)


class CallableMeansFrame(MeansFrame):
    """So that ``means.table`` is the frame, and ``means.table()`` the table for a paper, as a result's is."""

    __call__ = MeansFrame.table
