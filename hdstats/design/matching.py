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
    keys,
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
        is_named = not (self.ours.is_unnamed_index or self.ours.may_be_row_numbers or self.theirs.may_be_row_numbers)
        return is_named and self.ours.names == self.theirs.names

    @property
    def is_of_one_table(self) -> bool:
        """Its two parts share one index object, or have the same rows left in the same order."""
        ours, theirs = self.ours, self.theirs
        if ours.is_unnamed_index and theirs.is_unnamed_index and ours.table.frame.index.is_(theirs.table.frame.index):
            return True
        return ours.may_be_row_numbers and theirs.may_be_row_numbers and not ours.counts_rows and ours.ids == theirs.ids

    @cached_property
    def is_by_position(self) -> bool:
        """Whether row numbers may be all that agrees. They do so in any two tables, however each was sorted."""
        sides = [key for key in (self.ours, self.theirs) if key.may_be_row_numbers]
        if not sides or self.is_of_one_table:
            return False
        if len(sides) == 2:
            return any(key.has_row_zero or key.has_other_ids for key in sides) or all(key.counts_rows for key in sides)
        (key,) = sides
        if key.has_other_ids:
            return key.has_row_zero or key.counts_rows or self.overlap < 1
        return key.has_row_zero and self.overlap < 1  # subjects 1 to n would be off by one

    @property
    def is_plausible(self) -> bool:
        """Small integers match by accident: ages, visits and row numbers. So they must be called ids, or agree well."""
        ours, theirs = self.ours, self.theirs
        if not self.overlap or self.is_by_position:
            return False
        if ours.may_be_row_numbers:
            return self.overlap > 0.5 or ours.loose <= theirs.loose or theirs.loose <= ours.loose
        if ours.is_named_as_id or self.overlap >= 0.8:
            return True
        return len(ours.names) == 1 and (not ours.is_integer or (self.has_one_name and theirs.is_distinct))

    @cached_property
    def left_over(self) -> tuple[list[Hashable], list[Hashable]]:
        ours, theirs = self.ours.distinct, self.theirs.distinct
        return [each for each in ours if each not in theirs], [each for each in theirs if each not in ours]

    def notes(self) -> tuple[str, ...]:
        lost, (ours, theirs) = int(np.sum(self.rows < 0)), self.left_over
        unused = len(self.theirs.ids) - len(self.theirs.distinct) + len(theirs)
        how = "row number" if self.theirs.is_default_index and self.ours.may_be_row_numbers else str(self)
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
    if on is not None and (not isinstance(on, str) or (has_key(data, on) and has_key(assay.samples, on))):
        chosen = candidates
    elif on is not None and len(candidates) == 1:
        chosen = [one for one in candidates if not one.is_by_position]
    else:
        chosen = [one for one in candidates if one.is_plausible]
    distinct = max((one.overlap for one in chosen if one.theirs.is_distinct), default=0)
    chosen = [one for one in chosen if one.theirs.is_distinct or one.overlap > distinct]  # not an age that both have
    by_ids = max((one.overlap for one in chosen if not one.ours.may_be_row_numbers), default=0)
    chosen = [one for one in chosen if not one.ours.may_be_row_numbers or one.overlap >= by_ids]
    best = max((one.overlap for one in chosen), default=0)
    if best < 0.5:
        _refuse_transposed(data, assay)
    if not best:
        raise _no_match(candidates)
    rivals = sorted((one for one in chosen if one.overlap > best / 2), key=lambda one: int(np.sum(one.rows < 0)))
    alike = [one for one in rivals if one.has_one_name]
    taken = {name for one in alike for name in one.ours.names}
    match, *others = alike + [one for one in rivals if taken.isdisjoint([*one.ours.names, *one.theirs.names])]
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


def _candidates(data: Table, assay: Assay, on: On | None) -> list[Match]:
    samples = assay.samples
    if on is not None and not isinstance(on, str):
        return [_named(data, samples, on)]
    ours, theirs = keys(data, any_integers=True), keys(samples, any_integers=False)
    if len(theirs) > 1 and isinstance(assay, TableAssay):  # row numbers are the last resort
        theirs = [key for key in theirs if not key.is_default_index]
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
        theirs = [key for key in theirs if not key.is_default_index]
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
    for key in keys(data, any_integers=False):
        found = [each for each in key.distinct if loosely(each) in headings]
        is_numbered = key.is_integer and assay.names[:1] == ["0"]  # as the columns of a bare array are
        if 2 * len(found) > min(len(key.distinct), len(headings)) and not (key.is_default_index or is_numbered):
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
        named = [key.is_named_as_id and not key.may_be_row_numbers for key in (ours, theirs)]
        return match.has_one_name, *named, not theirs.may_be_row_numbers, is_distinct, not ours.is_integer

    numbered = [one for one in candidates if one.overlap and one.is_by_position]
    numbered = [one for one in numbered if one.ours.may_be_row_numbers or one.ours.is_named_as_id or one.overlap == 1]
    advice = ""
    if numbered:
        best = max(numbered, key=lambda one: one.overlap)
        advice = (
            f" The data's {best.ours} and the features' {best.theirs} overlap, but may do so only as row numbers. "
            f"If equal numbers do mean the same sample, pass on={_written(best)!r}."
        )
    if not candidates or (match := max(candidates, key=is_likely)).theirs.has_row_zero or match.overlap:
        return ValueError(
            "The features have no sample ids that the data share. Put the ids in their index, or in a column that has "
            f"the same name in the data; or pass {_ON}.{advice}"
        )
    return ValueError(
        f"No ids of the features match the data's. {_examples(match)} If the ids are elsewhere, pass {_ON}.{advice}"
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
