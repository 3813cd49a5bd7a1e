"""Finds each row's sample among the features'."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from hdstats._typing import Indices
from hdstats.design.assays import Assay, TableAssay
from hdstats.design.ids import (
    INDEX,
    Key,
    can_be_ids,
    has_key,
    id_columns,
    index_names,
    key_cells,
    likely_cause,
    loosely,
)
from hdstats.design.messages import listing, quote, suggest
from hdstats.design.table import Table, repeated

On = str | Sequence[str] | Mapping[str, str]

UNMATCHED_IDS = "Unmatched ids:"  # starts the note that quotes some, which a saved file must not hold
_EXAMPLES = 3
_ON = "on='subject', or on={'subject': 'sample'} if the features call it 'sample'; 'index' names an index"


@dataclass(frozen=True)
class Match:
    ours: Key  # the data's
    theirs: Key  # the features'

    @cached_property
    def rows(self) -> Indices:
        """For each row of the data, that of the features, or -1."""
        positions = {each: row for row, each in enumerate(self.theirs.ids) if each is not None}
        return np.array([positions.get(each, -1) for each in self.ours.ids], dtype=np.intp)

    @property
    def on(self) -> dict[str, str]:
        return dict(zip(self.ours.names, self.theirs.names, strict=True))

    @cached_property
    def overlap(self) -> float:
        """Jaccard's index, however the ids are spelled. Every row of the features counts, so repeats lower it."""
        shared = len(self.ours.loose & self.theirs.loose)
        return shared / max(1, len(self.ours.loose) + len(self.theirs.ids) - shared)

    @property
    def has_one_name(self) -> bool:
        return self.ours.names == self.theirs.names and not self.ours.is_unnamed_index

    @property
    def is_plausible(self) -> bool:
        """Small integers match by accident: ages, visits and row numbers. So they must be called ids, or agree well."""
        ours, theirs = self.ours, self.theirs
        if ours.counts_rows and theirs.counts_rows:
            return self.overlap == 1
        if theirs.counts_rows:  # subjects 1 to n would be off by one
            return self.overlap == 1 or (ours.is_unnamed_index and ours.loose <= theirs.loose)
        if ours.may_be_row_numbers:
            is_nested = ours.loose <= theirs.loose or theirs.loose <= ours.loose
            if "0" in ours.loose:
                return self.overlap > 0.5 and is_nested
            has_other_ids = any(Key(ours.table, (name,)).is_named_as_id for name in ours.table.names)
            return self.overlap > 0.5 or (self.overlap > 0 and is_nested and not has_other_ids)
        if ours.is_integer and not (self.has_one_name or ours.is_named_as_id):
            return self.overlap >= 0.8
        return self.overlap > 0

    @cached_property
    def left_over(self) -> tuple[list[Hashable], list[Hashable]]:
        ours, theirs = self.ours.distinct, self.theirs.distinct
        return [each for each in ours if each not in theirs], [each for each in theirs if each not in ours]

    def notes(self) -> tuple[str, ...]:
        lost, (ours, theirs) = int(np.sum(self.rows < 0)), self.left_over
        unused = len(self.theirs.ids) - len(self.theirs.distinct) + len(theirs)
        how = "row number" if self.theirs.counts_rows and self.ours.is_unnamed_index else str(self)
        sentences = [f"The features are joined by {how}."]
        if lost:
            lacking = f"; {self.ours.ids.count(None):,} without an id" if None in self.ours.ids else ""
            sentences.append(
                f"They lack {len(ours):,} of the data's {len(self.ours.distinct):,} ids, which leaves out {lost:,} "
                f"of {len(self.rows):,} rows{lacking}."
            )
        if unused:
            sentences.append(f"The data have no row for {unused:,} of the features' {len(self.theirs.ids):,} samples.")
        if cause := likely_cause(ours, theirs):
            sentences.append(f"Some may be the same ids: {cause[0]}.")
        sides = {"data": ours, "features": theirs}
        examples = [f"{quote(ids, _EXAMPLES)} only in the {side}" for side, ids in sides.items() if ids]
        return (" ".join(sentences), f"{UNMATCHED_IDS} {'; '.join(examples)}.") if examples else (" ".join(sentences),)

    def __str__(self) -> str:
        return str(self.ours) if self.ours.names == self.theirs.names else f"{self.ours} (to their {self.theirs})"


def match_samples(data: Table, assay: Assay, on: On | None) -> Match:
    """Join by the ids that ``on`` names, or else by the only ones that the tables share."""
    candidates = _candidates(data, assay, on)
    chosen = candidates if on is not None and len(candidates) == 1 else [one for one in candidates if one.is_plausible]
    by_ids = max((one.overlap for one in chosen if not one.ours.may_be_row_numbers), default=0)
    chosen = [one for one in chosen if not one.ours.may_be_row_numbers or one.overlap >= by_ids]
    if any(one.ours.may_be_row_numbers and one.overlap == 1 for one in chosen):  # two parts of one table
        chosen = [one for one in chosen if one.overlap == 1]
    best = max((one.overlap for one in chosen), default=0)
    if best < 0.5:
        _refuse_transposed(data, assay)
    if not best:
        raise _no_match(candidates)
    rivals = sorted((one for one in chosen if one.overlap > best / 2), key=lambda one: int(np.sum(one.rows < 0)))
    match, *others = [one for one in rivals if one.has_one_name] or rivals
    if differing := [one for one in others if _disagree(match, one)]:
        ways = listing(f"on={_written(one)!r}" for one in [match, *differing])
        raise ValueError(f"The features can be joined to the data in several ways. Pass on= to choose: {ways}.")
    _refuse_few(match, is_named=on is not None)
    if twice := repeated(each for each in match.theirs.ids if each is not None):
        raise ValueError(
            f"The features have duplicate ids in their {match.theirs}: {quote(twice)}. Keep one row for each, such as "
            "the mean of its replicates. If a sample takes several columns to name, pass on=['subject', 'visit']."
        )
    return match


def _disagree(best: Match, other: Match) -> bool:
    """A key that holds all the columns of another only refines it."""
    if set(other.ours.names) < set(best.ours.names) or set(best.ours.names) < set(other.ours.names):
        return False
    return bool(np.any((other.rows >= 0) & (other.rows != best.rows)))


def _written(match: Match) -> On:
    if match.ours.names != match.theirs.names:
        return match.on
    return match.ours.names[0] if len(match.on) == 1 else list(match.on)


def _keys(table: Table, *, any_integers: bool) -> list[Key]:
    levels = index_names(table)
    names = dict.fromkeys([*(levels or [INDEX]), *id_columns(table, any_integers=any_integers)])
    return [Key(table, (name,)) for name in names]


def _candidates(data: Table, assay: Assay, on: On | None) -> list[Match]:
    samples = assay.samples
    if on is not None and not isinstance(on, str):
        return [_named(data, samples, on)]
    ours, theirs = _keys(data, any_integers=True), _keys(samples, any_integers=False)
    if len(theirs) > 1 and isinstance(assay, TableAssay):  # row numbers are the last resort
        theirs = [key for key in theirs if not key.counts_rows]
    if on is not None:
        if not (has_key(data, on) or has_key(samples, on)):
            advice = suggest(on, [name for key in ours + theirs for name in key.names])
            raise ValueError(f"on={on!r} is a column of neither the data nor the features. {advice}")
        ours = [Key(data, (on,))] if has_key(data, on) else ours
        theirs = [Key(samples, (on,))] if has_key(samples, on) else theirs
        return [Match(*pair) for pair in product(ours, theirs)]
    shared = [name for name in dict.fromkeys([*index_names(data), *data.names]) if name != INDEX]
    shared = [name for name in shared if has_key(samples, name) and can_be_ids(key_cells(samples, name))]
    names: list[tuple[str, ...]] = [(name,) for name in shared]
    if len(shared) > 1 and all(len(Key(samples, each).distinct) < len(samples) for each in names):
        names.insert(0, tuple(shared))
    alike = [Match(Key(data, each), Key(samples, each)) for each in names]
    if alike and isinstance(assay, TableAssay):
        theirs = [key for key in theirs if not key.counts_rows]
    # A label that many samples share, such as a batch, is no id.
    theirs = [key for key in theirs if key.is_named_as_id or not key.columns or 2 * len(key.distinct) > len(samples)]
    return alike + [match for pair in product(ours, theirs) if not (match := Match(*pair)).has_one_name]


def _named(data: Table, samples: Table, on: On) -> Match:
    pairs = dict(on) if isinstance(on, Mapping) else {name: name for name in on} if isinstance(on, Sequence) else {}
    if not pairs or not all(isinstance(name, str) for name in (*pairs, *pairs.values())):
        raise TypeError(f"on must be a column's name, a list of them, or a dict, not {on!r}. Write {_ON}.")
    for side, table, names in (("data", data, pairs), ("features", samples, pairs.values())):
        if absent := [name for name in names if not has_key(table, name)]:
            raise ValueError(f"on= names {absent[0]!r}, which the {side} lack. {table.advise(absent[0])}")
    return Match(Key(data, tuple(pairs)), Key(samples, tuple(pairs.values())))


def _refuse_transposed(data: Table, assay: Assay) -> None:
    headings = set(map(loosely, assay.names))
    for key in _keys(data, any_integers=False):
        found = [each for each in key.distinct if loosely(each) in headings]
        is_numbered = key.is_integer and assay.names[:1] == ["0"]  # as the columns of a bare array are
        if 2 * len(found) > min(len(key.distinct), len(headings)) and not (key.counts_rows or is_numbered):
            named = id_columns(assay.samples, any_integers=False) if isinstance(assay, TableAssay) else []
            how = f"features.set_index({named[0]!r}).T" if named else "features.T"
            raise ValueError(
                f"The features seem to have genes in rows and samples in columns: the ids {quote(found, _EXAMPLES)} "
                f"of the data's {key} are among their headings. Transpose them, as with {how} in pandas."
            )


def _no_match(candidates: list[Match]) -> ValueError:
    def is_likely(match: Match) -> tuple[bool, ...]:
        ours, theirs = match.ours, match.theirs
        is_distinct = 2 * len(ours.distinct) > len(theirs.ids) and not ours.counts_rows
        return match.has_one_name, ours.is_named_as_id, theirs.is_named_as_id, is_distinct, not ours.is_integer

    if not candidates or (match := max(candidates, key=is_likely)).theirs.counts_rows:
        return ValueError(
            "The features have no sample ids that the data share. Put the ids in their index, or in a column that has "
            f"the same name in the data; or pass {_ON}."
        )
    return ValueError(
        f"No ids of the features match the data's. {_examples(match)} If the ids are elsewhere, pass {_ON}."
    )


def _examples(match: Match) -> str:
    ours, theirs = (quote(ids, _EXAMPLES) or "no others" for ids in match.left_over)
    return f"The data's {match.ours} has {ours}; the features' {match.theirs} has {theirs}."


def _refuse_few(match: Match, is_named: bool) -> None:
    ours, theirs = match.left_over
    count = len(match.ours.distinct) - len(ours)
    if count >= min(len(ours), len(theirs)) and count:
        return
    if cause := likely_cause(ours, theirs):
        advice = f"It seems that {cause[0]}, as in {cause[1]}. Spell them alike."
    elif is_named:
        return
    else:
        advice = f"If that is right, pass on={_written(match)!r}."
    found = f"Only {count:,}" if count else "None"
    raise ValueError(
        f"{found} of the data's {len(match.ours.distinct):,} ids match the features'. {_examples(match)} {advice}"
    )
