"""A design with ``missing="impute"``: its cells filled, and an encoder that fills those of new rows alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Design, Encoder, NewRows, Part
from hdstats.missing.cells import Imputer, MissingCells, Products
from hdstats.storage import Dense, row_order


@dataclass(frozen=True)
class ImputingEncoder:
    """A column that the imputer does not know is filled with its mean."""

    inner: Encoder
    imputer: Imputer
    first: int  # X's first column, among the coefficients
    means: Floats
    known: Floats | None  # by subject, the imputer's columns that are constant within subjects
    subject_position: int

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        rows = self.inner.new_rows(data, columns, random=random, **extras)
        X, imputed = rows.X.copy(), self.imputer.columns + self.first
        inside = np.isin(columns, imputed)
        if np.isnan(X[:, inside]).any():
            try:
                table = self.inner.new_rows(data, imputed, random=random, **extras).X.copy()
            except ValueError as error:
                raise ValueError(f"Filling the gaps needs the model's other columns, even as NaN. {error}") from None
            if rows.random and self.known is not None:
                codes = rows.random[self.subject_position].codes
                cells = np.ix_(codes >= 0, self.imputer.between)
                table[cells] = np.where(np.isnan(table[cells]), self.known[codes[codes >= 0]], table[cells])
            X[:, inside] = self.imputer.fill(table)[:, np.searchsorted(imputed, columns[inside])]
        return replace(rows, X=np.where(np.isnan(X), self.means[columns], X))

    def new_design(self, data: Any, columns: Indices, **extras: Any) -> Design:
        return self.inner.new_design(data, columns, **extras)

    def parts(self) -> list[tuple[Part, ...]]:
        return self.inner.parts()


def plain(encoder: Encoder) -> Encoder:
    return encoder.inner if isinstance(encoder, ImputingEncoder) else encoder


def wants_imputation(design: Design) -> bool:
    """Without gaps of its own, a design still needs an imputer for those of new rows."""
    asked = getattr(design.encoder, "missing", None) == "impute"
    return design.has_missing or (asked and isinstance(design.X, np.ndarray) and design.freq_weights is None)


def _products(design: Design) -> Products:
    """The main effects' columns of each incomplete interaction. Its own values would mislead: with a baseline
    variable that is recorded at time 0 only, every observed product with time is 0.
    """
    assert isinstance(design.X, np.ndarray)
    first, parts, products = int(design.intercept), design.encoder.parts(), {}
    positions = {name: position for position, name in enumerate(design.names[first:])}
    for column in np.flatnonzero(np.isnan(design.X.sum(axis=0))).tolist():
        if len(parts[column + first]) < 2:
            continue
        name, observed = design.names[column + first], design.X[:, column]
        if positions.keys() >= set(name.split(":")):
            factors = sorted(positions[factor] for factor in name.split(":"))
            expected = design.X[:, factors].prod(axis=1)
            if not np.any(np.abs(observed - expected) > 1e-6 * np.abs(expected)):  # an array's name proves nothing
                products[column] = factors
        elif np.nanmin(observed) == np.nanmax(observed):
            raise ValueError(
                f"{name!r} is {np.nanmax(observed):g} wherever it is observed, so there is nothing to impute it from. "
                "Add its main effects to the model, or copy each subject's baseline value to all visits."
            )
    return products


def impute(design: Design) -> tuple[Design, MissingCells | None]:
    assert isinstance(design.X, np.ndarray)
    if design.freq_weights is not None:
        raise ValueError("missing='impute' needs a row for each observation. Write out the rows of freq_weights.")
    subjects, first = design.random[design.subject_position].codes if design.random else None, int(design.intercept)
    unpenalized = np.flatnonzero(design.penalty_weights[first:] == 0)
    missing = MissingCells.find(design.X, subjects, _products(design), unpenalized)
    imputer = missing.imputer(design.X, np.arange(len(design.y)), complete_too=True)
    X, known = missing.filled(design.X, imputer), None
    if subjects is not None:
        known = X[np.ix_(np.unique(subjects, return_index=True)[1], imputer.columns[imputer.between])]
    counts = np.isnan(design.X[:, missing.columns]).sum(axis=0)
    terms = dict(zip((design.terms[column + first] for column in missing.columns), counts, strict=True))
    listed = ", ".join(f"{term} ({count} rows)" for term, count in list(terms.items())[:8])
    more = f" and {len(terms) - 8} more terms" if len(terms) > 8 else ""
    note = (
        f"Imputed: {listed}{more}. Selection and fitted values use "
        f"conditional means; tests pool {missing.n_draws} imputations by Rubin's rules, and assume missing at random."
    )
    means = np.append([1.0] * first, X.mean(axis=0))
    encoder = ImputingEncoder(design.encoder, imputer, first, means, known, design.subject_position)
    if not design.has_missing:
        return replace(design, encoder=encoder), None
    missing = replace(missing.helped_by(imputer, X), ranks=_ranks(design, X))
    return replace(design, X=X, notes=(*design.notes, note), encoder=encoder), missing


def _ranks(design: Design, X: Floats) -> Indices:
    keys = [each for each in (design.y, design.offset, design.weights, design.response.trials) if each is not None]
    return np.argsort(row_order(keys, Dense(X), None, [(each.codes, each.Z) for each in design.random]))
