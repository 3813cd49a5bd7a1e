"""The training data, and what codes new rows as they were coded."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.bayesian.encoder import GaussianEncoder
from hdstats.covariance.grouping import Grouping
from hdstats.design.array_encoder import ArrayEncoder, RandomColumns
from hdstats.design.groups import Groups
from hdstats.design.records import Design, Encoder, RandomDesign
from hdstats.design.response import ResponseCoding
from hdstats.design.subjects import Subjects
from hdstats.formula.codings import FactorCoding, NumericCoding, labels_subjects
from hdstats.formula.columns import Coded
from hdstats.formula.encoder import FormulaEncoder, RandomTerms
from hdstats.io.release_0_1.stored import Builder, Builders, Stored, called, unchanged, within
from hdstats.likelihoods.glm.response import Binomial, BinomialCoding
from hdstats.missing.cells import Imputer, MissingCells
from hdstats.missing.chained import Chain, Steps
from hdstats.missing.encoder import ImputingEncoder
from hdstats.storage import Dense, Sparse
from hdstats.storage.base import SomeRows
from hdstats.storage.genotypes import Coding, Genotypes


def check(holds: object, what: str) -> None:
    """Compiled code trusts shapes and positions, so those of a file are checked first."""
    if not holds:
        raise ValueError(f"its {what} do not fit the rest")


def are_positions(values: Indices, stop: int) -> bool:
    return values.dtype.kind == "i" and bool(((values >= 0) & (values < stop)).all())


def design(build: Builder, old: Stored, coding: ResponseCoding) -> Design:
    name, y, trials, classes, random, has_gaps = build.get(
        old, "response", "y", "trials", "classes", "random", "has_gaps"
    )
    if isinstance(coding, BinomialCoding):
        coding, response = replace(coding, classes=classes), Binomial(name, y, trials, classes)
    else:
        response = coding.kind(name, y)  # type: ignore[assignment]
    encoder = _encoder(build, old.state["encoder"], coding, old)
    recipes = getattr(getattr(encoder, "inner", encoder), "recipes", [])
    codings = dict.fromkeys(part.coding for recipe in recipes for part in recipe if isinstance(part, Coded))
    identifiers = tuple(str(each.source) for each in codings if labels_subjects(each, len(y), random))
    found = build.like(Design, old, response=response, encoder=encoder, has_missing=has_gaps, identifiers=identifiers)
    check(found.X.shape == (len(y), len(found.names) - found.intercept), "predictors")
    check(len(found.penalty_weights) == len(found.names), "penalty weights")
    return found


def _encoder(build: Builder, old: Stored, coding: ResponseCoding, design: Stored) -> Encoder:
    if old.kind == "formula.encoder.FormulaEncoder":
        return build.like(FormulaEncoder, old, response_coding=coding)
    if old.kind == "design.array_encoder.ArrayEncoder":
        alleles = build(old.state["coding"])
        markers = None if alleles is None else _markers(alleles, *build.get(design, "X", "names"))
        return build.like(ArrayEncoder, old, response_coding=coding, coding=markers)
    inner = _encoder(build, old.state["inner"], coding, design)
    if old.kind == "imputed.ImputingEncoder":
        return build.like(ImputingEncoder, old, inner=inner)
    return build.like(GaussianEncoder, old, inner=inner)


def _markers(alleles: pd.DataFrame, X: Any, names: Sequence[str]) -> Coding:
    """The old encoder knew only the alleles. The markers' places and means are in the training data."""
    if isinstance(whole := getattr(X, "whole", X), Genotypes):
        return whole.coding
    means = pd.Series(getattr(X, "array", X).mean(axis=0), names[-X.shape[1] :])
    return Coding(alleles.assign(chromosome="0", position=0), means.reindex(alleles.index).to_numpy())  # 0 is unknown


def _chain(build: Builder, old: Stored) -> Chain:
    chain = Chain(np.empty((0, 0)))  # which learns nothing
    chain.centres, chain.scales, chain.varying, steps = build.get(old, "centres", "scales", "varying", "_steps")
    if steps:
        targets, predictors, regressions, _ = zip(*steps, strict=True)
        intercepts, slopes = zip(*regressions, strict=True)
        plan = np.array(targets), np.array([len(each) for each in predictors]), np.concatenate(predictors)
        chain.steps = Steps.of_means(*plan, np.array(intercepts), np.concatenate(slopes))
    return chain


def _intercept_and_slopes(build: Builder, old: Stored) -> tuple[float, Floats]:
    mean, centres, slopes = build.get(old, "mean", "centres", "slopes")
    return mean - centres @ slopes, slopes


def _genotypes(build: Builder, old: Stored) -> Genotypes:
    """The calls are in the pickle itself, which does not name the PLINK files."""
    samples, markers, covariates, packed, fills = build.get(
        old, "samples", "markers", "covariates", "_packed", "_fills"
    )
    check(packed.shape == (len(fills), (len(samples) + 3) // 4), "genotypes")
    check((len(fills), len(covariates)) == (len(markers), len(samples)), "genotypes")
    return Genotypes(samples, markers, covariates, packed, fills)


def _some_rows(build: Builder, old: Stored) -> SomeRows:
    whole, rows = build.get(old, "whole", "rows")
    check(are_positions(rows, len(whole)), "rows")
    return SomeRows(whole, rows)


def _grouping(build: Builder, old: Stored) -> Grouping:
    grouping = build.like(Grouping, old)
    check(are_positions(grouping.codes, grouping.n_levels) and len(grouping.Z) == len(grouping.codes), "subjects")
    return grouping


def _wrapping(cls: type, field: str, build: Builder, old: Stored) -> Any:
    return cls(build(old.state[field]))


BUILDERS: Builders = {
    **unchanged(
        {
            "design.array_encoder.RandomColumns": RandomColumns,
            "design.groups.Groups": Groups,
            "design.records.RandomDesign": RandomDesign,
            "design.subjects.Subjects": Subjects,
            "fitting.gaps.Gaps": MissingCells,
            "fitting.gaps.Imputer": Imputer,
            "formula.codings.FactorCoding": FactorCoding,
            "formula.codings.NumericCoding": NumericCoding,
            "formula.encoder.RandomTerms": RandomTerms,
        }
    ),
    **called({"fitting.chained._Step": lambda *fields: fields, "formula.columns.Coded": Coded}),
    "fitting.chained.BayesianRidge": _intercept_and_slopes,
    "fitting.chained.Chain": _chain,
    "fitting.grouping.Grouping": _grouping,
    "storage.base.SomeRows": _some_rows,
    "storage.genotypes.Genotypes": _genotypes,
    "storage.local.Dense": partial(_wrapping, Dense, "array"),
    "storage.local.Sparse": partial(_wrapping, Sparse, "compressed"),
}

PARTS = {
    "bayesian.encoder.GaussianEncoder",
    "design.array_encoder.ArrayEncoder",
    "design.records.Design",
    "formula.encoder.FormulaEncoder",
    "imputed.ImputingEncoder",
    *within("bayesian.gaussian", "FullPrecision Gaussian LowRankPrecision"),
    *within("numpy", "PCG64 SeedSequence __bit_generator_ctor __generator_ctor __pyx_unpickle_SeedSequence"),
}
