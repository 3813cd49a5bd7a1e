"""An `Outcome` in a file."""

import numpy as np

from hdstats.families import Family
from hdstats.io.encoders import read_subjects, write_subjects
from hdstats.io.expressions import Functions, read_source, write_source
from hdstats.io.record import Fields, Record
from hdstats.io.subjects import Privacy
from hdstats.likelihoods.cox.baseline import Baseline, Curve
from hdstats.likelihoods.multinomial.response import Classes
from hdstats.likelihoods.ordinal.thresholds import Thresholds
from hdstats.likelihoods.outcome import Outcome


def write_outcome(outcome: Outcome, privacy: Privacy) -> Fields:
    if isinstance(outcome, Classes):
        return {"levels": list(outcome.levels), "reference": outcome.reference}
    if isinstance(outcome, Thresholds):
        return {"levels": list(outcome.levels), "thresholds": outcome.values.tolist()}
    assert isinstance(outcome, Baseline)
    if not privacy.admits("baseline hazard", bool(outcome.curves)):
        return {"centre": outcome.centre, "curves": None, "strata": None}
    sources = [write_source(each, privacy) for each in outcome.sources]
    strata = outcome.strata and write_subjects(outcome.strata) | {"sources": sources}
    return {"centre": outcome.centre, "curves": [each._asdict() for each in outcome.curves], "strata": strata}


def read_outcome(record: Record, family: Family, functions: Functions) -> Outcome:
    if family.name == "multinomial":
        levels, reference = record.get("levels", list), record.get("reference", int)
        if not 0 <= reference < len(levels) > 1:
            raise record.wrong("reference", "should be the position of one of two or more levels")
        return Classes(tuple(levels), reference)
    if family.name == "ordinal":
        levels = record.get("levels", list)
        values = record.floats("thresholds", len(levels) - 1)
        if (np.diff(values) < 0).any():
            raise record.wrong("thresholds", "should increase")
        return Thresholds(tuple(levels), values, family.link)
    return _read_baseline(record, functions)


def _read_baseline(record: Record, functions: Functions) -> Baseline:
    centre, strata, sources = record.get("centre", float), None, []
    if not record.has("curves"):
        return Baseline(centre, ())
    if record.has("strata"):
        each = record.record("strata")
        strata = read_subjects(each)
        sources = [read_source(one, f"{each.path}sources", functions) for one in each.items("sources", object)]
    curves = []
    for each in record.records("curves", 1 if strata is None else len(strata.combinations)):
        times = each.floats("times", None)
        curves.append(Curve(times, each.floats("log_hazards", len(times)), each.get("end", float)))
    return Baseline(centre, tuple(curves), strata, tuple(sources))
