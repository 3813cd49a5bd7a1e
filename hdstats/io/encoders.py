"""How new rows are coded, for some of a model's columns: from a formula, or from arrays."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hdstats._typing import Indices
from hdstats.bayesian.encoder import GaussianEncoder
from hdstats.design import Encoder
from hdstats.design.array_encoder import ArrayEncoder, RandomColumns
from hdstats.design.joined import Joining
from hdstats.design.labels import UNSEEN
from hdstats.design.response import NUMERIC
from hdstats.design.subjects import Labels, Subjects
from hdstats.design.vectors import OFFSETS, WEIGHTS
from hdstats.formula.codings import Coding, FactorCoding, NumericCoding
from hdstats.formula.columns import Coded, Recipe
from hdstats.formula.encoder import FormulaEncoder, RandomTerms
from hdstats.formula.expressions import Source
from hdstats.io.expressions import Functions, read_source, write_source
from hdstats.io.record import Fields, Record
from hdstats.io.subjects import Privacy
from hdstats.io.values import UnsavableError
from hdstats.missing.encoder import ImputingEncoder
from hdstats.storage import genotypes
from hdstats.storage.markers import ALLELES

PlainEncoder = FormulaEncoder | ArrayEncoder
NO_RESPONSE = ""


class _NoSubjects(Subjects):
    def locate(self, variables: Sequence[Labels]) -> Indices:
        return np.full(len(variables[0].values), UNSEEN, dtype=np.intp)


def plain_encoder(encoder: Encoder) -> PlainEncoder:
    while isinstance(encoder, ImputingEncoder | GaussianEncoder):
        encoder = encoder.inner
    assert isinstance(encoder, FormulaEncoder | ArrayEncoder)
    return encoder


def subjects_of(encoder: PlainEncoder) -> tuple[Subjects, ...]:
    if isinstance(encoder, FormulaEncoder):
        return encoder.subjects
    return () if encoder.random is None else (encoder.random.subjects,)


def write_encoder(
    encoder: PlainEncoder, columns: Indices, privacy: Privacy, *, subjects: bool, slopes: bool, response: bool
) -> Fields:
    """The flags say what else is needed: the subjects' labels, the random effects' columns, the response."""
    fields = {
        "names": [encoder.names[j] for j in columns],
        "missing": encoder.missing,
        "vectors": dict(encoder.vector_columns),
        "subjects": list(map(write_subjects, subjects_of(encoder))) if subjects else None,
    }
    if isinstance(encoder, ArrayEncoder):
        return {"from": "arrays"} | fields | _write_arrays(encoder, columns, privacy, subjects)
    return {"from": "formula"} | fields | _write_formula(encoder, columns, privacy, subjects, slopes, response)


def read_encoder(record: Record, effects: list[Record], functions: Functions) -> PlainEncoder:
    names, vectors = tuple(record.items("names", str)), record.record("vectors")
    if unknown := vectors.fields.keys() - {*WEIGHTS, *OFFSETS}:
        raise record.wrong("vectors", f"has the unknown entry {min(unknown)!r}")
    shared: Fields = {
        "names": names,
        "penalty_weights": np.zeros(len(names)),
        "response_coding": NUMERIC,
        "missing": record.choice("missing", ("raise", "drop", "impute")),
        "vector_columns": {name: vectors.optional(name, str) for name in vectors.fields},
    }
    subjects: tuple[Subjects, ...] = ()
    if record.has("subjects"):
        subjects = tuple(map(read_subjects, record.records("subjects", len(effects))))
    if record.choice("from", ("formula", "arrays")) == "arrays":
        return _read_arrays(record, shared, effects, subjects)
    return _read_formula(record, shared, effects, subjects, functions)


def write_subjects(subjects: Subjects) -> Fields:
    levels = [{"values": each} for each in subjects.levels]
    return {"factor": subjects.factor, "variables": levels, "combinations": subjects.combinations}


def read_subjects(record: Record) -> Subjects:
    levels = tuple(_levels(each, "values") for each in record.records("variables"))
    combinations = record.positions("combinations", max(map(len, levels)), None, len(levels))
    if (combinations >= list(map(len, levels))).any():
        raise record.wrong("combinations", "points past a variable's values")
    return Subjects(record.get("factor", str), levels, combinations)


def _levels(record: Record, name: str) -> list[object]:
    levels = record.get(name, list)
    if not levels or len(set(levels)) < len(levels):
        raise record.wrong(name, "should hold distinct labels")
    return levels


def _write_formula(
    encoder: FormulaEncoder, columns: Indices, privacy: Privacy, subjects: bool, slopes: bool, response: bool
) -> Fields:
    codings: dict[Coding, int] = {}

    def part(each: str | Coded) -> str | Fields:
        if isinstance(each, str):
            return each
        coding = codings.setdefault(each.coding, len(codings))
        return {"coding": coding, "reduced": each.reduced, "position": each.position}

    def products(recipes: list[Recipe]) -> list[Fields]:
        return [{"product": list(map(part, recipe))} for recipe in recipes]

    fixed = products([encoder.recipes[j] for j in columns])
    random = [
        {
            "group": [write_source(each, privacy) for each in bars.group] if subjects else None,
            "columns": products(bars.recipes),
        }
        for bars in (encoder.random if subjects or slopes else ())
    ]
    return {
        "columns": fixed,
        "codings": [_write_coding(coding, privacy) for coding in codings],
        "offsets": [write_source(each, privacy) for each in encoder.offsets],
        "random": random or None,
        "response": _write_response(encoder.response, privacy) if response else None,
        "joining": encoder.joining and {"on": encoder.joining.on, "layer": encoder.joining.layer},
    }


def _write_response(source: Source, privacy: Privacy) -> str | Fields | None:
    """Predictions do not need it, so it must not stand in the way of saving or of loading."""
    with suppress(UnsavableError):
        fields, functions = write_source(source, privacy), Functions(None)
        read_source(fields, "response", functions)
        if source != NO_RESPONSE and not functions.missing:
            return fields
    return None


def _read_formula(
    record: Record, shared: Fields, effects: list[Record], subjects: tuple[Subjects, ...], functions: Functions
) -> FormulaEncoder:
    codings = [_read_coding(each, functions) for each in record.records("codings")]

    def part(column: Record, fields: object) -> str | Coded:
        if isinstance(fields, str):
            return fields
        each = Record(fields, f"{column.path}product.")
        coding, reduced = codings[each.position("coding", len(codings))], each.get("reduced", bool)
        if each.get("position", int) not in coding.names(reduced):
            raise each.wrong("position", "is not that of one of the coding's columns")
        return Coded(coding, reduced, each.get("position", int))

    def recipes(owner: Record, count: int) -> list[Recipe]:
        columns = owner.records("columns", count)
        return [tuple(part(column, each) for each in column.get("product", list)) for column in columns]

    def sources(owner: Record, name: str, count: int | None = None) -> list[Source]:
        return [read_source(each, owner.path + name, functions) for each in owner.items(name, object, count)]

    random = []
    for k, bars in enumerate(record.records("random", len(effects)) if subjects or record.has("random") else ()):
        names = tuple(effects[k].items("names", str))
        group = sources(bars, "group", len(subjects[k].levels)) if subjects else []
        random.append(RandomTerms(tuple(group), recipes(bars, len(names)), names, ()))
    response = record.value("response")
    return FormulaEncoder(
        response=NO_RESPONSE if response is None else read_source(response, f"{record.path}response", functions),
        recipes=recipes(record, len(shared["names"])),
        terms=shared["names"],
        offsets=sources(record, "offsets"),
        random=tuple(random),
        subjects=subjects,
        joining=_read_joining(record.record("joining")) if record.fields.get("joining") is not None else None,
        **shared,
    )


def _read_joining(record: Record) -> Joining:
    on = record.record("on") if record.has("on") else None
    names = None if on is None else {name: on.get(name, str) for name in on.fields}
    return Joining(names, record.optional("layer", str))


def _write_coding(coding: Coding, privacy: Privacy) -> Fields:
    privacy.check_factor(str(coding.source))
    source = write_source(coding.source, privacy)
    if isinstance(coding, NumericCoding):
        return {"kind": "numeric", "source": source, "suffixes": coding.suffixes, "redundant": coding.redundant}
    contrasts = {
        "reduced" if reduced else "full": {"names": names, "matrix": matrix}
        for reduced, (names, matrix) in (coding.contrasts or {}).items()
    }
    return {"kind": "factor", "source": source, "levels": coding.levels, "contrasts": contrasts or None}


def _read_coding(record: Record, functions: Functions) -> Coding:
    source = read_source(record.value("source"), f"{record.path}source", functions)
    if record.choice("kind", ("numeric", "factor")) == "numeric":
        return NumericCoding(source, record.items("suffixes", str), record.optional("redundant", int))
    levels, contrasts = _levels(record, "levels"), {}
    for name in ("full", "reduced") if record.has("contrasts") else ():
        each = record.record("contrasts").record(name)
        names = each.items("names", str)
        contrasts[name == "reduced"] = names, each.floats("matrix", len(levels), len(names))
    return FactorCoding(source, levels, contrasts=contrasts or None)


def _write_arrays(encoder: ArrayEncoder, columns: Indices, privacy: Privacy, subjects: bool) -> Fields:
    random, names = encoder.random, [encoder.names[j] for j in columns]
    effects = random and {
        "groups": random.groups_column if subjects else None,
        "by_name": random.by_name,
        "only_intercept": random.only_intercept,
    }
    return {
        "intercept": encoder.intercept,
        "by_name": encoder.by_name,
        "width": encoder.width,
        "positions": encoder.positions[columns[columns >= encoder.intercept] - encoder.intercept].tolist(),
        "random": effects,
        "genotypes": encoder.coding and _write_genotypes(encoder.coding, names, privacy),
    }


def _read_arrays(record: Record, shared: Fields, effects: list[Record], subjects: tuple[Subjects, ...]) -> ArrayEncoder:
    intercept, width, random = record.get("intercept", bool), record.get("width", int), None
    if len(effects) != record.has("random"):
        raise record.wrong("random", "disagrees with the number of grouping factors")
    if effects:
        each, names = record.record("random"), tuple(effects[0].items("names", str))
        known = subjects[0] if subjects else _NoSubjects("", (), np.empty((0, 1), dtype=np.intp))
        flags = each.get("by_name", bool), each.get("only_intercept", bool)
        random = RandomColumns(known, each.optional("groups", str), names, *flags)
    return ArrayEncoder(
        intercept=intercept,
        by_name=record.get("by_name", bool),
        positions=record.positions("positions", width, len(shared["names"]) - intercept),
        width=width,
        random=random,
        coding=_read_genotypes(record.record("genotypes")) if record.has("genotypes") else None,
        **shared,
    )


def _write_genotypes(coding: genotypes.Coding, names: list[str], privacy: Privacy) -> Fields:
    lines = coding.markers.index.get_indexer(names)
    lines = lines[lines >= 0]
    for name, levels in coding.levels.items():
        privacy.check_lookup(name, [name], levels)
    return {
        "markers": coding.markers.iloc[lines],
        "means": None if coding.means is None else np.asarray(coding.means[lines]),
        "levels": dict(coding.levels),
    }


def _read_genotypes(record: Record) -> genotypes.Coding:
    markers, levels = record.table("markers", "chromosome", "position", *ALLELES), record.record("levels")
    means = record.floats("means", len(markers)) if record.has("means") else None
    return genotypes.Coding(markers, means, {name: levels.items(name, str) for name in levels.fields})
