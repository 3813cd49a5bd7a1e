"""The documents of reports. These hold no data, so that most come back as what they were."""

from dataclasses import replace

import pandas as pd

from hdstats.beyond.graphs.report import EdgeReport
from hdstats.diagnostics.records import Condition, PatternCondition
from hdstats.families import Family
from hdstats.genetics.scan import Scan
from hdstats.io.archive import RefusedFileError
from hdstats.io.record import Fields, Record
from hdstats.io.saved import SavedOutliers, SavedTables, SavedValidation
from hdstats.io.subjects import Privacy
from hdstats.io.summaries import read_facts, read_summary, write_summary
from hdstats.planning import Plan
from hdstats.results import Diagnosis, FDRReport, OutlierReport, SetReport, Validation
from hdstats.results.protocol import BaseResult


def write_fdr(report: FDRReport, contents: Fields, privacy: Privacy) -> Fields:
    privacy.check_names(report.candidates.index)
    return {
        "method": report.method,
        "q": report.q,
        "expected_false": report.expected_false,
        "controls": report.controls,
        "assumes": report.assumes,
        "candidates": report.candidates,
        "response": contents["response"],
        "estimated_by": contents["estimated_by"],
    }


def read_fdr(record: Record) -> FDRReport:
    return FDRReport(
        record.get("method", str),
        record.get("q", float),
        record.get("expected_false", float),
        record.get("controls", str),
        record.get("assumes", str),
        record.table("candidates", "estimate", "q-value"),
        record.get("response", str),
        record.get("estimated_by", str),
        tuple(record.items("identifiers", str)),
    )


def write_sets(report: SetReport, contents: Fields, privacy: Privacy) -> Fields:
    fields = {"sets": report.set_table, "converged": report.converged, "notes": list(report.notes)}
    return write_fdr(report, contents, privacy) | fields


def read_sets(record: Record) -> SetReport:
    members = record.table("candidates", "probability", "set")["set"]
    table = record.table("sets", "estimate", "size", "correlation", "probability", "q-value")
    if members[members > 0].value_counts().sort_index().tolist() != table["size"].tolist():
        raise RefusedFileError("is damaged: the sizes of its sets are not those of their members.")
    converged, notes = record.get("converged", bool), tuple(record.items("notes", str))
    return SetReport(**vars(read_fdr(record)), converged=converged, notes=notes, _set_table=table)


def write_edges(report: EdgeReport, contents: Fields, privacy: Privacy) -> Fields:
    fields = {"q": report.q, "expected_false": report.expected_false, "assumes": report.assumes}
    return fields | {"candidates": report.candidates, "n_variables": contents["n_variables"]}


def read_edges(record: Record) -> EdgeReport:
    candidates = record.table("candidates", "source", "target", "partial_correlation", "p-value", "q-value")
    level, expected = record.get("q", float), record.get("expected_false", float)
    return EdgeReport(level, expected, record.get("assumes", str), candidates, record.get("n_variables", int))


def write_outliers(report: OutlierReport | SavedOutliers, contents: Fields, privacy: Privacy) -> Fields:
    privacy.check_names(report.params.index)
    fields = {"q": report.q, "sigma": float(report.sigma), "lam": float(report.lam)}
    fields |= {"converged": bool(report.converged), "params": report.params}
    if privacy.admits("flagged rows", isinstance(report, OutlierReport)):
        return fields | {"rows": report.table, "response": contents["response"], "nobs": contents["nobs"]}
    return fields | {"rows": None, "summary": write_summary(replace(report.summary(), tables=[]))}


def read_outliers(record: Record) -> OutlierReport | SavedOutliers:
    shared = record.get("q", float), record.get("sigma", float), record.get("lam", float), record.get("converged", bool)
    params, identifiers = record.get("params", pd.Series), tuple(record.items("identifiers", str))
    if not record.has("rows"):
        return SavedOutliers(("flagged rows",), read_summary(record.record("summary")), identifiers, *shared, params)
    rows = record.table("rows", "shift", "residual")
    return OutlierReport(*shared, rows, params, record.get("response", str), record.get("nobs", int), identifiers)


def write_diagnosis(report: Diagnosis, contents: Fields, privacy: Privacy) -> Fields:
    privacy.check_names(report.detectable.index)
    conditions = [
        {"name": each.name, "value": each.value, "holds": each.holds, "lower": each.lower, "upper": each.upper}
        | {"holds_with_noise": each.holds_with_noise if isinstance(each, PatternCondition) else None}
        for each in report.conditions.values()
    ]
    return {
        "alpha": report.alpha,
        "power": report.power,
        "conditions": conditions,
        "stand_ins": report.stand_ins,
        "detectable": report.detectable,
        "facts": list(map(list, report.summary().facts)),
        "notes": list(contents["notes"]),
    }


def read_diagnosis(record: Record) -> Diagnosis:
    return Diagnosis(
        record.get("alpha", float),
        record.get("power", float),
        tuple(map(_read_condition, record.records("conditions"))),
        record.table("stand_ins", "selected", "stand-in", "correlation", "deviance change"),
        record.table("detectable", "level", "per unit", "per SD"),
        tuple(read_facts(record)),
        tuple(record.items("notes", str)),
        tuple(record.items("identifiers", str)),
    )


def _read_condition(record: Record) -> Condition:
    verdict = record.get("name", str), record.get("value", float), record.optional("holds", bool)
    bounds = record.get("lower", float), record.get("upper", float)
    if record.has("holds_with_noise"):
        return PatternCondition(*verdict, *bounds, record.get("holds_with_noise", bool))
    return Condition(*verdict, *bounds)


def write_scan(report: Scan, contents: Fields, privacy: Privacy) -> Fields:
    fields = {"q": report.q, "nobs": int(report.nobs), "n_clumps": report.n_clumps, "markers": contents["markers"]}
    return fields | {"discoveries": report.table, "clumps": [{"markers": each} for each in report.clumps.values()]}


def read_scan(record: Record) -> Scan:
    place = "chromosome", "position", "p-value"
    markers, table = record.table("markers", *place), record.table("discoveries", *place, "markers", "estimate")
    members = [each.items("markers", str) for each in record.records("clumps", len(table))]
    counts = record.get("nobs", int), record.get("n_clumps", int)
    return Scan(record.get("q", float), *counts, markers, table, dict(zip(table.index, members, strict=True)))


def write_plan(report: Plan, contents: Fields, privacy: Privacy) -> Fields:
    return {"q": report.q, "replicates": report.replicates, "table": report.table}


def read_plan(record: Record) -> Plan:
    table = record.table("table", "power", "power SE", "FDR", "FDR SE")
    return Plan(record.get("q", float), record.get("replicates", int), table)


def write_validation(report: Validation | SavedValidation, contents: Fields, privacy: Privacy) -> Fields:
    fields = {"scores": report.scores, "summary": write_summary(report.summary()), "predictions": None}
    if privacy.admits("out-of-fold predictions", isinstance(report, Validation)):
        assert isinstance(report, Validation)
        fields |= {"predictions": report.predictions, "response": contents["response"], "alpha": report.alpha}
        fields["family"] = {"name": report.family.name, "link": report.family.link, "alpha": report.family.alpha}
    return fields


def read_validation(record: Record) -> Validation | SavedValidation:
    scores = record.table("scores", "estimate", "lower", "upper", "baseline", "gain", "gain lower", "gain upper")
    summary = read_summary(record.record("summary"))
    if not record.has("predictions"):
        return SavedValidation(("out-of-fold predictions",), summary, (), scores)
    each = record.record("family")
    family = Family(each.get("name", str), each.get("link", str), each.optional("alpha", float))
    predictions = record.table("predictions", "observed", "predicted", "baseline", "fold", "weight")
    described = record.get("response", str), tuple(summary.facts), tuple(summary.notes)
    return Validation(family, record.get("alpha", float), predictions, scores, *described)


def write_tables(result: BaseResult | SavedTables, contents: Fields, privacy: Privacy) -> Fields:
    return {"summary": write_summary(result.summary()), "summary_frame": result.summary_frame()}


def read_tables(record: Record) -> SavedTables:
    return SavedTables((), read_summary(record.record("summary")), (), record.table("summary_frame"))
