"""What a file without subjects must not hold."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from hdstats.design.matching import UNMATCHED_IDS
from hdstats.formula.codings import SUBJECT_NAME, is_identifier
from hdstats.io.values import UnsavableError
from hdstats.report import Summary


@dataclass
class Privacy:
    """Refuses what may describe single subjects, unless they are to be included, and lists what was left out."""

    include_subjects: bool
    identifiers: Sequence[str] = ()  # the factors whose levels are subjects
    nobs: int = 0
    grouping_columns: frozenset[str] = frozenset()
    withheld: list[str] = field(default_factory=list)

    def admits(self, part: str, available: bool = True) -> bool:
        """Whether to write a part that describes subjects."""
        if not (admitted := self.include_subjects and available) and part not in self.withheld:
            self.withheld.append(part)
        return admitted

    def refuse(self, reason: str) -> None:
        if not self.include_subjects:
            raise UnsavableError(f"{reason}. Fit the model without it, or pass include_subjects=True")

    def check_factor(self, name: str) -> None:
        if name in self.identifiers:
            self.refuse(f"the levels of the factor {name!r} look like the labels of subjects")

    def check_names(self, names: Sequence[str] | pd.Index) -> None:
        """A dummy's name holds its level."""
        for factor in self.identifiers:
            if any(_names_level(factor, name) for name in names):
                self.check_factor(factor)

    def check_lookup(self, label: str, columns: Sequence[str], value: object) -> None:
        """A term's constant may be a table by subject, or a column of some data."""
        size = sum(1 for _ in _entries(value))
        by_subject = any(column in self.grouping_columns or SUBJECT_NAME.fullmatch(column) for column in columns)
        if (by_subject and not isinstance(value, int | float)) or is_identifier(size, self.nobs, declared=False):
            self.refuse(f"the term {label!r} holds labels or values that may be those of subjects")

    def summary(self, summary: Summary) -> Summary:
        """Without the notes that quote ids, or name a subject's dummy as a control or as a constant column."""
        if self.include_subjects:
            return summary
        notes = [note for note in summary.notes if not any(_names_level(each, note) for each in self.identifiers)]
        return replace(summary, notes=[note for note in notes if not note.startswith(UNMATCHED_IDS)])


def _names_level(factor: str, text: str) -> bool:
    return factor in text and bool(re.search(rf"(?<![\w.]){re.escape(factor)}\[", text))


def _entries(value: object) -> Iterator[object]:
    if isinstance(value, np.ndarray | pd.Series | pd.Index | pd.DataFrame):
        value = np.asarray(value).ravel().tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for each in value:
            yield from _entries(each)
    else:
        yield value
