"""How the gaps of new rows are filled: by chained regressions, by a low-rank model, or by abslope's Gaussian model.

The classes here are those of a fit, set up from stored numbers instead of learning them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.bayesian.encoder import GaussianEncoder
from hdstats.bayesian.gaussian import FullPrecision, Gaussian, LowRankPrecision
from hdstats.design import Encoder, NewRows
from hdstats.io.encoders import PlainEncoder, subjects_of
from hdstats.io.record import Fields, Record
from hdstats.io.saved import withheld_error
from hdstats.io.subjects import Privacy
from hdstats.missing.cells import Imputer
from hdstats.missing.chained import Chain, Steps
from hdstats.missing.encoder import ImputingEncoder
from hdstats.missing.identities import ConstrainedChain, Constraints
from hdstats.missing.low_rank import LowRank
from hdstats.missing.neighbours import N_NEIGHBOURS, Neighbours


class _StoredChain(Chain):
    def __init__(self, record: Record, width: int) -> None:
        self.centres, self.scales = record.floats("centres", width), record.floats("scales", width)
        self.varying = record.mask("varying", width)
        n_varying = int(self.varying.sum())
        targets = record.positions("targets", n_varying, None)
        counts = record.positions("counts", n_varying, len(targets))
        predictors, slopes = (
            record.positions("predictors", n_varying, counts.sum()),
            record.floats("slopes", counts.sum()),
        )
        intercepts = record.floats("intercepts", len(targets))
        self.steps = Steps.of_means(targets, counts, predictors, intercepts, slopes)


class _StoredConstraints(Constraints):
    def __init__(self, record: Record, width: int) -> None:
        self.terms, self.derived = record.positions("terms", width, None), record.positions("derived", width, None)
        self.centres, self.scales = record.floats("centres", len(self.terms)), record.floats("scales", len(self.terms))
        self.weights = record.floats("weights", len(self.derived), len(self.terms))
        self.constants = record.floats("constants", len(self.derived))


class _StoredConstrainedChain(ConstrainedChain, _StoredChain):
    def __init__(self, record: Record, width: int) -> None:
        _StoredChain.__init__(self, record, width)
        identities = record.record("identities")
        self.constraints = _StoredConstraints(identities, width)
        self.precision = identities.floats("precision", *[len(self.constraints.terms)] * 2)


class _StoredFull(FullPrecision):
    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.rank = matrix, 0


class _StoredLowRank(LowRankPrecision):
    def __init__(self, diagonal: Floats, G: Floats) -> None:
        self.diagonal, self.G, self.rank = diagonal, G, G.shape[1]


@dataclass(frozen=True)
class _StoredGaussian(GaussianEncoder):
    """Its `training` has no rows."""

    stored: Gaussian | None

    @property
    def gaussian(self) -> Gaussian:
        assert self.stored is not None
        return self.stored

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        if self.stored is not None:
            return super().new_rows(data, columns, random=random, **extras)
        rows = self.inner.new_rows(data, columns, random=random, **extras)
        if np.isnan(rows.X).any():
            raise withheld_error(
                "These rows have gaps in columns in use. With more columns than rows, abslope fills those by a "
                "covariance from which the training rows could be rebuilt"
            )
        return rows


def _is_wide(encoder: GaussianEncoder) -> bool:
    if isinstance(encoder, _StoredGaussian):
        return encoder.stored is None or isinstance(encoder.stored.precision, LowRankPrecision)
    return encoder.training.shape[1] > len(encoder.training)


def _keeps_gaussian(encoder: GaussianEncoder, privacy: Privacy) -> bool:
    available = not isinstance(encoder, _StoredGaussian) or encoder.stored is not None
    return not _is_wide(encoder) or privacy.admits("imputation", available)


def helper_columns(encoder: Encoder, used: Indices, privacy: Privacy) -> Indices:
    """The columns that are read to fill gaps in those that are `used`."""
    if isinstance(encoder, ImputingEncoder) and np.isin(used, encoder.imputer.columns + encoder.first).any():
        return encoder.imputer.columns + encoder.first
    if isinstance(encoder, GaussianEncoder) and _keeps_gaussian(encoder, privacy):
        return np.arange(encoder.first + encoder.training.shape[1])
    return used[:0]


def write_imputation(encoder: Encoder, used: Indices, columns: Indices, privacy: Privacy) -> Fields | None:
    """Positions become those among `columns`."""
    if isinstance(encoder, GaussianEncoder):
        model = _write_gaussian(encoder.gaussian) if _keeps_gaussian(encoder, privacy) else None
        return {"method": "gaussian", "model": model}
    if not isinstance(encoder, ImputingEncoder):
        return None
    model = _write_imputer(encoder, used, columns, privacy) if helper_columns(encoder, used, privacy).size else None
    method = "low rank" if isinstance(encoder.imputer.chain, LowRank) else "chained"
    return {"method": method, "means": encoder.means[columns], "model": model}


def read_imputation(record: Record, inner: PlainEncoder) -> Encoder:
    method, width = record.choice("method", ("chained", "low rank", "gaussian")), len(inner.names)
    model = record.record("model") if record.has("model") else None
    if method == "gaussian":
        first = int(inner.intercept)
        gaussian = None if model is None else _read_gaussian(model, width - first)
        return _StoredGaussian(inner, first, np.empty((0, width - first)), gaussian)
    means = record.floats("means", width)
    if model is None:
        idle = Chain(np.empty((0, 0)))
        return ImputingEncoder(inner, Imputer(np.arange(0), np.zeros(0, bool), idle, idle, {}), 0, means, None, 0)
    imputer, known, position = _read_imputer(model, width, method), None, 0
    if model.has("subjects"):
        subjects, each = subjects_of(inner), model.record("subjects")
        position = each.position("factor", len(subjects))
        known = each.floats("values", len(subjects[position].combinations), int(imputer.between.sum()))
    return ImputingEncoder(inner, imputer, 0, means, known, position)


def _narrowed(imputer: Imputer, used: Indices) -> Imputer:
    """A low-rank model needs the neighbours only of the columns in use, and of those that they are made from."""
    by_subject, by_row = imputer.between_chain, imputer.chain
    if not (isinstance(by_subject, LowRank) and isinstance(by_row, LowRank)):
        return imputer
    products = {column: imputer.products[column] for column in used.tolist() if column in imputer.products}
    needed = np.searchsorted(imputer.columns, np.concatenate([used, *products.values()]))
    needed = np.union1d(needed, by_row.constraints.terms)
    by_row = replace(by_row, neighbours=by_row.neighbours.of(needed))
    shared = np.isin(np.flatnonzero(imputer.between), np.union1d(needed, by_row.neighbours.columns))
    by_subject = replace(by_subject, neighbours=by_subject.neighbours.of(np.flatnonzero(shared)))
    return replace(imputer, between_chain=by_subject, chain=by_row, products=products)


def _write_imputer(encoder: ImputingEncoder, used: Indices, columns: Indices, privacy: Privacy) -> Fields:
    def placed(own: Indices | list[int] | int) -> object:
        return np.searchsorted(columns, np.add(own, encoder.first)).tolist()

    imputer, subjects = _narrowed(encoder.imputer, used[used >= encoder.first] - encoder.first), None
    if encoder.known is not None and privacy.include_subjects:
        subjects = {"factor": encoder.subject_position, "values": encoder.known}
    return {
        "columns": placed(imputer.columns),
        "between": imputer.between.tolist(),
        "between_chain": _write_chain(imputer.between_chain),
        "chain": _write_chain(imputer.chain),
        "products": [{"column": placed(at), "factors": placed(factors)} for at, factors in imputer.products.items()],
        "subjects": subjects,
    }


def _read_imputer(record: Record, width: int, method: str) -> Imputer:
    columns = record.positions("columns", width, None)
    between = record.mask("between", len(columns))
    products = {
        each.position("column", width): each.positions("factors", width, None).tolist()
        for each in record.records("products")
    }
    if (np.diff(columns) <= 0).any() or not set(columns.tolist()).issuperset(set(products).union(*products.values())):
        raise record.wrong("columns", "should be in order, and include those of the products")
    read = _read_low_rank if method == "low rank" else _read_chain
    between_chain = read(record.record("between_chain"), int(between.sum()))
    return Imputer(columns, between, between_chain, read(record.record("chain"), len(columns)), products)


def _write_constraints(each: Constraints) -> Fields:
    fields = {"terms": each.terms, "derived": each.derived, "centres": each.centres, "scales": each.scales}
    return fields | {"weights": each.weights, "constants": each.constants}


def _write_low_rank(model: LowRank) -> Fields:
    return {
        "centres": model.centres,
        "scales": model.scales,
        "loadings": model.loadings,
        "shrinkage": model.shrinkage,
        "noise": model.noise,
        "neighbours": model.neighbours.columns,
        "means": model.neighbours.means,
        "covariances": model.neighbours.covariances,
        "identities": _write_constraints(model.constraints),
    }


def _read_low_rank(record: Record, width: int) -> LowRank:
    shrinkage, size = record.floats("shrinkage", None), N_NEIGHBOURS + 1
    columns = record.positions("neighbours", width, None, size)
    return LowRank(
        record.floats("centres", width),
        record.floats("scales", width),
        record.floats("loadings", width, len(shrinkage)),
        shrinkage,
        record.get("noise", float),
        Neighbours(columns, record.floats("means", *columns.shape), record.floats("covariances", *columns.shape, size)),
        _StoredConstraints(record.record("identities"), width),
    )


def _write_chain(chain: Chain | LowRank) -> Fields:
    if isinstance(chain, LowRank):
        return _write_low_rank(chain)
    steps, identities = chain.steps, None
    if isinstance(chain, ConstrainedChain):
        identities = _write_constraints(chain.constraints) | {"precision": chain.precision}
    return {
        "centres": chain.centres.tolist(),
        "scales": chain.scales.tolist(),
        "varying": chain.varying.tolist(),
        "targets": steps.targets.tolist(),
        "counts": steps.counts.tolist(),
        "intercepts": steps.intercepts,
        "predictors": steps.predictors,
        "slopes": steps.slopes,
        "identities": identities,
    }


def _read_chain(record: Record, width: int) -> Chain:
    return (_StoredConstrainedChain if record.has("identities") else _StoredChain)(record, width)


def _write_gaussian(gaussian: Gaussian) -> Fields:
    fields, precision = {"means": gaussian.means, "scales": gaussian.scales}, gaussian.precision
    if isinstance(precision, FullPrecision):
        return fields | {"precision": precision.matrix}
    return {**fields, "precision": None, "diagonal": precision.diagonal, "factor": precision.G}


def _read_gaussian(record: Record, p: int) -> Gaussian:
    means, scales = record.floats("means", p), record.floats("scales", p)
    if record.has("precision"):
        return Gaussian(means, scales, _StoredFull(record.floats("precision", p, p)))
    return Gaussian(means, scales, _StoredLowRank(record.floats("diagonal", p), record.floats("factor", p, None)))
