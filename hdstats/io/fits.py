"""The documents of regressions and mixtures. A fit and a loaded one are written alike, from the same members."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hdstats.design.messages import quote
from hdstats.inference.debiased import ColumnTests
from hdstats.inference.selective import AdjustedTests
from hdstats.inference.wald import Wald
from hdstats.io.expressions import Functions
from hdstats.io.predictors import read_predictor, write_predictor
from hdstats.io.record import Fields, Record
from hdstats.io.saved_fits import SavedMixture, SavedOrdinary, SavedRefit, SavedResult
from hdstats.io.subjects import Privacy
from hdstats.io.summaries import read_summary, write_summary
from hdstats.mixtures.profile import Profile
from hdstats.mixtures.result import MixtureResult
from hdstats.report import Summary
from hdstats.results import OrdinaryResult, Refit, Result

_FIGURES = ("kkt_violation", "llf", "aic", "bic", "ebic", "hbic")
_MIXTURE_TABLES = ("component_criteria", "bse", "pvalues", "pvalues_nominal")


def _write_shared(
    result: Result | MixtureResult | SavedResult | SavedMixture,
    contents: Fields,
    privacy: Privacy,
    figures: tuple[str, ...],
) -> Fields:
    privacy.nobs = result.nobs
    return {
        "response": contents["response"],
        "predictor": write_predictor(contents["predictor"], privacy),
        "lam": float(result.lam),
        "nobs": int(result.nobs),
        "converged": bool(result.converged),
        "selected": result.selected,
        "figures": {name: float(getattr(result, name)) for name in figures if hasattr(result, name)},
    }


def _read_shared(record: Record, functions: Functions, components: int | None = None) -> Fields:
    figures, predictor = record.record("figures"), read_predictor(record.record("predictor"), functions, components)
    withheld = record.items("withheld", str)
    if ("response quantiles" in withheld) != (predictor.quantiles is not None and not predictor.quantiles[0].size):
        raise record.wrong("withheld", "disagrees with the predictor's ranks")
    return {
        "withheld": tuple(withheld),
        "_summary": read_summary(record.record("summary")),
        "_identifiers": tuple(record.items("identifiers", str)),
        "lam": record.get("lam", float),
        "nobs": record.get("nobs", int),
        "converged": record.get("converged", bool),
        "_response": record.get("response", str),
        "_selected": tuple(record.items("selected", str)),
        "_figures": {name: figures.get(name, float) for name in figures.fields},
        "_predictor": predictor,
    }


def write_regression(result: Result | SavedResult, contents: Fields, privacy: Privacy) -> Fields:
    fields = _write_shared(result, contents, privacy, (*_FIGURES, "scale", "alpha", "df_model", "icc"))
    if isinstance(result, OrdinaryResult | SavedOrdinary) and hasattr(result, "r2"):
        fields["figures"] |= {f"{kind} r2": float(value) for kind, value in result.r2.items()}
    fields |= _write_estimates(result, privacy) | {"adjusted": None}
    if isinstance(result, Refit | SavedRefit):
        adjusted: AdjustedTests = contents["adjusted"]
        fields["adjusted"] = {
            "own_pvalues": adjusted.own.pvalues.tolist(),
            "holm": adjusted.holm.tolist(),
            "bonferroni": adjusted.bonferroni.tolist(),
            "nominal": _write_estimates(result.nominal, privacy),
            "nominal_figures": {name: float(getattr(result.nominal, name)) for name in _FIGURES},
        }
    return fields


def _write_estimates(result: Result | SavedResult, privacy: Privacy) -> Fields:
    frame, tests = result.summary_frame(), None
    privacy.check_names(frame.index)
    if isinstance(result, OrdinaryResult | SavedOrdinary):
        tests = {"std_err": result.bse.tolist(), "df": result.df.tolist(), "reml": bool(result.reml)}
        tests["covariance"] = result.cov_params().to_numpy()
    thresholds = {"thresholds": result.thresholds} if result.family.name == "ordinal" else {}
    return thresholds | {
        "params": {"names": list(frame.index), "values": result.params[frame.index].tolist()},
        "summary": write_summary(privacy.summary(result.summary())),
        "summary_frame": frame,
        "tests": tests,
    }


def read_regression(record: Record, functions: Functions) -> SavedResult:
    shared = _read_shared(record, functions)
    fields = shared | _read_estimates(record)
    if not record.has("tests"):
        return SavedResult(**fields)
    if not record.has("adjusted"):
        return SavedOrdinary(**fields)
    each, count = record.record("adjusted"), len(fields["_params"])
    own = ColumnTests(fields["_wald"], each.floats("own_pvalues", count))
    figures = shared["_figures"] | {name: each.record("nominal_figures").get(name, float) for name in _FIGURES}
    nominal = SavedOrdinary(**shared | _read_estimates(each.record("nominal")) | {"_figures": figures})
    adjusted = AdjustedTests(own, each.floats("holm", count), each.floats("bonferroni", count))
    return SavedRefit(**fields, nominal=nominal, _adjusted=adjusted)


def _read_estimates(record: Record) -> Fields:
    names, frame = record.record("params").items("names", str), record.table("summary_frame", "coef")
    count, values = len(names), record.record("params").floats("values", len(names))
    if list(frame.index) != names:
        raise record.wrong("summary_frame", "should have a row for each of params")
    fields = {"_params": pd.Series(values, names), "_frame": frame, "_summary": read_summary(record.record("summary"))}
    if "thresholds" in record.fields:
        fields["_thresholds"] = record.table("thresholds", "estimate")
    if not record.has("tests"):
        return fields
    tests = record.record("tests")
    wald = Wald(values, tests.floats("std_err", count), tests.floats("df", count))
    covariance = tests.floats("covariance", count, count)
    return fields | {"reml": tests.get("reml", bool), "_wald": wald, "_covariance": covariance}


def write_mixture(result: MixtureResult | SavedMixture, contents: Fields, privacy: Privacy) -> Fields:
    fields, summary, tables = _write_shared(result, contents, privacy, (*_FIGURES, "df_model")), result.summary(), {}
    # A penalized mixture has no tests, and nor has one with imputed predictors.
    for name in _MIXTURE_TABLES:
        with suppress(AttributeError, ValueError):
            tables[name] = getattr(result, name)
    with suppress(ValueError):
        tables["summary_frame"] = result.summary_frame()
    noise_rows, intervals = getattr(result, "noise_rows", None), None
    if noise_rows is not None and len(noise_rows) == 0:
        noise_rows = pd.Index([], dtype=object)  # an empty categorical index would still list every label
    elif not privacy.admits("noise rows", noise_rows is not None):
        summary, noise_rows = _without_rows(summary, noise_rows), None
    if contents.get("multiplicities") is not None:
        profile = contents["profile"]
        intervals = {"multiplicities": contents["multiplicities"], "profile": profile and _write_profile(profile)}
    return fields | {
        "proportions": result.mixing_weights.tolist(),
        "variances": result.scale.tolist(),
        "supports": [{"names": names} for names in result.supports],
        "tables": tables,
        "noise_rows": noise_rows,
        "intervals": intervals,
        "summary": write_summary(privacy.summary(summary)),
    }


def _without_rows(summary: Summary, rows: pd.Index | None) -> Summary:
    if rows is None:
        return summary
    listed = f" {quote(rows, 10)} (noise_rows)"
    return replace(summary, notes=[note.replace(listed, " (withheld)") for note in summary.notes])


def read_mixture(record: Record, functions: Functions) -> SavedMixture:
    proportions = record.floats("proportions", None)
    shared, tables = _read_shared(record, functions, len(proportions)), record.record("tables")
    shape, profile, multiplicities = shared["_predictor"].coefficients.shape, None, None
    for name, table in tables.fields.items():
        if not isinstance(table, pd.DataFrame | pd.Series):
            raise tables.wrong(name, "should be a table")
        if name in ("bse", "pvalues", "pvalues_nominal") and table.shape != shape[::-1][: table.ndim]:
            raise tables.wrong(name, "should have the shape of the coefficients")
    if record.has("intervals"):
        each = record.record("intervals")
        multiplicities = each.floats("multiplicities", shape[1])
        profile = _read_profile(each.record("profile"), shape) if each.has("profile") else None
    return SavedMixture(
        **shared,
        _proportions=proportions,
        _variances=record.floats("variances", shape[0]),
        _supports=tuple(tuple(each.items("names", str)) for each in record.records("supports", shape[0])),
        _tables=tables.fields,
        _noise_rows=record.optional("noise_rows", pd.Index),
        _profile=profile,
        _multiplicities=multiplicities,
    )


def _write_profile(profile: Profile) -> Fields:
    fields = {"centres": profile.centres, "errors": profile.errors, "df": profile.df, "at_zero": profile.at_zero}
    return fields | {"heights": np.ravel(profile.heights), "p_without": np.ravel(profile.p_without)}


def _read_profile(record: Record, shape: tuple[int, int]) -> Profile:
    heights = record.floats("heights", None)
    centres, errors, df = (record.floats(name, len(heights), *shape) for name in ("centres", "errors", "df"))
    p_without, at_zero = record.floats("p_without", shape[0]), record.floats("at_zero", *shape)
    return Profile(centres, errors, df, heights[:, None, None], p_without[:, None], at_zero)
