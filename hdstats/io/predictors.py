"""A `Predictor` in a file, narrowed to the columns that it reads."""

from dataclasses import replace

import numpy as np

from hdstats._typing import Indices
from hdstats.covariance.structures import TITLES
from hdstats.design.array_encoder import ArrayEncoder
from hdstats.families import Family
from hdstats.formula.encoder import FormulaEncoder
from hdstats.io.encoders import plain_encoder, read_encoder, subjects_of, write_encoder
from hdstats.io.expressions import Functions
from hdstats.io.imputers import helper_columns, read_imputation, write_imputation
from hdstats.io.outcomes import read_outcome, write_outcome
from hdstats.io.record import Fields, Record
from hdstats.io.subjects import Privacy
from hdstats.likelihoods.multinomial.response import Classes
from hdstats.results.predictor import UNKNOWN, FactorEffects, Predictor


def write_predictor(predictor: Predictor, privacy: Privacy) -> Fields:
    """A mixture's has a row of coefficients for each component."""
    encoder, used, family = plain_encoder(predictor.encoder), predictor.columns, predictor.family
    if isinstance(encoder, FormulaEncoder):
        groups = (source for bars in encoder.random for source in bars.group)
        names = (name for each in groups for name in ([each] if isinstance(each, str) else each.variables))
        privacy = replace(privacy, grouping_columns=frozenset(names))
    effects = predictor.effects
    subjects = bool(effects) and privacy.admits("random effects", effects[0].values is not None)
    # A marginal mean needs the random effects' columns, which arrays may share with the fixed ones.
    slopes = bool(effects) and not family.is_linear
    sources = [each.sources if slopes and isinstance(encoder, ArrayEncoder) else None for each in effects]
    needed = [np.arange(int(encoder.intercept)), used, helper_columns(predictor.encoder, used, privacy)]
    columns = np.unique(np.concatenate([*needed, *(each[each >= 0] for each in sources if each is not None)]))
    privacy.check_names([encoder.names[j] for j in columns])
    ranks = None
    if predictor.quantiles is not None:
        kept = privacy.admits("response quantiles", predictor.quantiles[0].size > 0)
        ranks = dict(zip(("ranks", "responses"), predictor.quantiles if kept else (None, None), strict=True))
    is_mixture = predictor.coefficients.ndim == 2 and predictor.outcome is None
    outcome = {} if predictor.outcome is None else {"outcome": write_outcome(predictor.outcome, privacy)}
    return outcome | {
        "family": {"name": family.name, "link": family.link, "alpha": family.alpha},
        "design": write_encoder(encoder, columns, privacy, subjects=subjects, slopes=slopes, response=is_mixture),
        "used": np.searchsorted(columns, used).tolist(),
        "coefficients": predictor.coefficients.tolist(),
        "effects": [_write_effects(*pair, columns, subjects) for pair in zip(effects, sources, strict=True)],
        "imputation": write_imputation(predictor.encoder, used, columns, privacy),
        "ranks": ranks,
    }


def _write_effects(effects: FactorEffects, sources: Indices | None, columns: Indices, subjects: bool) -> Fields:
    if sources is not None:
        sources = np.where(sources < 0, sources, np.searchsorted(columns, sources))
    matrices = [{"arm": arm, "matrix": matrix} for arm, matrix in effects.matrices.items()]
    residual = {} if effects.structure is None else {"structure": effects.structure, "matrices": matrices}
    return residual | {
        "factor": effects.factor,
        "names": list(effects.names),
        "covariance": effects.covariance.tolist(),
        "values": effects.values if subjects else None,
        "sources": None if sources is None else sources.tolist(),
    }


def read_predictor(record: Record, functions: Functions, components: int | None = None) -> Predictor:
    each, listed, design = record.record("family"), record.records("effects"), record.record("design")
    family = Family(each.get("name", str), each.get("link", str), each.optional("alpha", float))
    plain = read_encoder(design, listed, functions)
    if listed and not family.is_linear and not design.has("random"):
        raise design.wrong("random", "is null, though this family's means depend on the random effects")
    used, effects = record.positions("used", len(plain.names), None), []
    for k, each in enumerate(listed):
        names, values = tuple(each.items("names", str)), None
        structure, matrices = None, {}
        if each.fields.keys() & {"structure", "matrices"}:  # only a residual covariance has them
            structure = each.choice("structure", list(TITLES))
            matrices = {arm.get("arm", str): arm.table("matrix") for arm in each.records("matrices")}
        sources = np.full(len(names), UNKNOWN)
        if each.has("sources"):
            sources = each.positions("sources", len(plain.names), len(names), start=UNKNOWN)
        if design.has("subjects"):
            values = each.floats("values", len(subjects_of(plain)[k].combinations), None if structure else len(names))
            if structure and not (values.shape[1] % 4 == 1 if structure == "sp_exp" else values.shape[1] <= len(names)):
                raise each.wrong("values", "does not have the columns of its structure")
        covariance = each.floats("covariance", len(names), len(names))
        effects.append(FactorEffects(each.get("factor", str), names, covariance, values, sources, structure, matrices))
    quantiles = None
    if record.has("ranks"):
        each, quantiles = record.record("ranks"), (np.empty(0), np.empty(0))
        if each.has("ranks"):
            ranks = each.floats("ranks", None)
            quantiles = ranks, each.floats("responses", len(ranks))
    shape = (len(used),) if components is None else (components, len(used))
    encoder = read_imputation(record.record("imputation"), plain) if record.has("imputation") else plain
    outcome = None if family.has_mean else read_outcome(record.record("outcome"), family, functions)
    if isinstance(outcome, Classes):
        shape = len(used), len(outcome.others)
    return Predictor(encoder, used, record.floats("coefficients", *shape), family, tuple(effects), quantiles, outcome)
