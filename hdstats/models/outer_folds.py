"""Repeats an analysis without each fold of subjects, and predicts that fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from hdstats._progress import counted
from hdstats._typing import Floats, Indices
from hdstats.design import NewRows
from hdstats.design.row_labels import row_codes
from hdstats.engine import Sample
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import listing
from hdstats.results import AveragedResult, OrdinaryResult, PenalizedResult, Result
from hdstats.results.accuracy import HeldOutMeans
from hdstats.results.held_out import HeldOut
from hdstats.results.held_out_classes import HeldOutClasses
from hdstats.results.held_out_survival import HeldOutSurvival
from hdstats.results.predictor import Predictions
from hdstats.results.validation import Validation, validation
from hdstats.tuning import CrossValidation, Rule

Analysis = Callable[[BoundModel, str | Rule | None], Result]  # fits the model on some rows, with this ``select=``


def cross_validated(
    bound: BoundModel, analysis: Analysis, select: str | Rule | None, outer: CrossValidation, seed: int, alpha: float
) -> Validation:
    """`outer` has the folds, and any groups as codes."""
    design, sample = bound.design, bound.likelihood.sample
    if outer.groups is not None:
        sample.check_whole_subjects("groups", outer.groups)
    units = bound.likelihood.clustered("groups", outer.groups).sample
    n_folds, folds = outer.assign(units, seed, design.index)
    pieces, predictions, sizes, failures = [], [], [], 0
    for fold in counted(range(n_folds), "outer fold", n_folds):
        counts = folds(fold)
        rows, kept = np.flatnonzero(counts), sample.freq_weights - counts
        try:
            training = _on_part(bound, kept)
            result = analysis(training, _rule_on_part(select, design.index, np.flatnonzero(kept)))
            baseline = _unpenalized_fit(training)
        except ValueError as error:
            raise ValueError(f"The analysis failed without fold {fold + 1} of {n_folds}. {error}") from error
        predictions.append([_of_new_subjects(each, training, bound, rows) for each in (result, baseline)])
        pieces.append(pd.DataFrame({"row": rows, "count": counts[rows], "fold": fold}))
        sizes.append(len(result.selected))
        failures += not (result.converged and baseline.converged)
    table = pd.concat(pieces, ignore_index=True).sort_values("row", kind="stable")
    rows, counts, labels = (table[column].to_numpy() for column in ("row", "count", "fold"))
    subjects = design.response.matched_sets if units.units is None else units.units
    subjects = None if subjects is None else subjects[rows]
    family, offset = bound.specification.family, None if design.offset is None else design.offset[rows]
    predicted, simple = (pd.concat(each).iloc[table.index] for each in zip(*predictions, strict=True))
    described = family, design.response.take(rows), sample.precision[rows], counts, labels, subjects, alpha, offset
    if isinstance(predicted, pd.DataFrame):
        held_out: HeldOut = HeldOutClasses(*described, classes=predicted.columns)
    else:
        held_out = (HeldOutMeans if family.has_mean else HeldOutSurvival)(*described)
    facts = [("Response", design.response.label), ("Analysis", _describe(result)), ("Rows used", str(sample.nobs))]
    facts += [(f"Rows dropped ({reason})", str(count)) for reason, count in design.dropped.items()]
    facts += [("Independent units", str(held_out.n_subjects)), ("Outer folds", str(n_folds))]
    if not isinstance(result, OrdinaryResult):
        facts.append(("Columns in use", f"{np.median(sizes):g} ({min(sizes)} to {max(sizes)})"))
    notes = _notes(bound, failures)
    if subjects is None and design.response.n_continued:
        notes.append(
            "Each interval counts as a subject. To keep a patient's in one fold, add cluster(id) or pass groups=."
        )
    return validation(held_out, predicted.to_numpy(), simple.to_numpy(), design.index[rows], facts, notes)


def _describe(result: Result) -> str:
    if isinstance(result, PenalizedResult):
        return f"{repr(result.penalty).removesuffix('()')}, lambda by {result.chosen_by}"
    return "average for prediction" if isinstance(result, AveragedResult) else "ordinary fit"


def _notes(bound: BoundModel, failures: int) -> list[str]:
    design = bound.design.plain
    free = [design.terms[j] for j in np.flatnonzero(design.penalty_weights == 0).tolist() if j >= design.intercept]
    terms = listing([term for term in dict.fromkeys(free) if term not in design.identifiers])
    notes = [f"In {failures} of the folds a fit did not converge."] if failures else []
    notes.append("Each fold is predicted by the whole analysis, repeated without it.")
    notes.append(f"The baseline is an ordinary fit of {terms}." if terms else "The baseline has no covariates.")
    if design.random:
        notes.append("Held-out rows are predicted as new subjects', averaged over all the random effects.")
    return notes


def _on_part(bound: BoundModel, freq_weights: Floats) -> BoundModel:
    """The model as these rows alone would make it, with their own imputations and ranks. It shares X with the rest."""
    design, rows = bound.design, np.flatnonzero(freq_weights)
    offset = np.zeros(len(design.y)) if design.offset is None else design.offset
    whole = replace(bound.likelihood.sample, response=design.response, offset=offset)
    sample, random = whole.imputed_from(freq_weights).part(freq_weights), []
    for each in design.random:
        levels, codes = np.unique(each.codes[rows], return_inverse=True)
        random.append(replace(each, levels=each.levels[levels], codes=codes, Z=each.Z[rows]))
    design = replace(
        design,
        response=sample.response,
        weights=None if design.weights is None else design.weights[rows],
        freq_weights=None if design.freq_weights is None else sample.freq_weights,
        offset=None if design.offset is None else sample.offset,
        random=tuple(random),
        index=design.index[rows],
        clusters=None if design.clusters is None else sample.clusters,
    )
    bound.specification.family.check_response(design.response.name, design.y)
    return replace(bound, design=design, likelihood=bound.specification.likelihood(sample, design))


def _rule_on_part(select: str | Rule | None, index: pd.Index, rows: Indices) -> str | Rule | None:
    if not isinstance(select, CrossValidation):
        return select
    folds = select.folds if np.ndim(select.folds) == 0 else row_codes("folds", select.folds, index)[rows]
    groups = None if select.groups is None else row_codes("groups", select.groups, index)[rows]
    return replace(select, folds=folds, groups=groups)


def _unpenalized_fit(bound: BoundModel) -> OrdinaryResult:
    """Firth's, where these terms separate the outcomes."""
    columns = np.flatnonzero(bound.design.penalty_weights == 0)
    estimate = bound.likelihood.singly_imputed().tests.finite_estimate(columns, bound.method)
    if estimate is None:
        raise ValueError(f"The {len(columns)} unpenalized coefficients leave no rows to spare. Use more folds.")
    return OrdinaryResult(bound, estimate.fit, estimate, True).warn_if_failed()


def _of_new_subjects(result: Result, training: BoundModel, whole: BoundModel, rows: Indices) -> Predictions:
    """For these rows of the whole model, whose gaps are filled as the training rows taught. Hazards stay logarithms."""
    design, predictor = whole.design, result.predictor
    dense = np.zeros((len(design.plain.names), *predictor.coefficients.shape[1:]))
    dense[predictor.columns] = predictor.coefficients
    new = NewRows(design.index[rows], np.empty((len(rows), 0)), None if design.offset is None else design.offset[rows])
    eta, linear = _linear_predictor(training.likelihood.sample, rows, dense), predictor.family.name == "cox"
    return predictor.finish(new, eta, linear, lambda: [each.Z[rows] for each in design.random])


def _linear_predictor(sample: Sample, rows: Indices, coefficients: Floats) -> Floats:
    if coefficients.ndim == 2:  # a column for each class
        return np.column_stack([_linear_predictor(sample, rows, each) for each in coefficients.T])
    intercept, slopes = np.split(coefficients, [int(sample.intercept)])
    used = np.flatnonzero(slopes)
    return sample.X.combine(rows, used, slopes[used]) + intercept.sum()
