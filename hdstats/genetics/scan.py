"""A genome scan: screen, clump, then SLOPE (Brzyski et al. 2017)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from hdstats._checks import check_number
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.engine import Sample
from hdstats.inference.wald import two_sided
from hdstats.models import LM
from hdstats.penalties import SLOPE, sequences
from hdstats.report import Axes, Report, Summary, Table, number
from hdstats.report.manhattan import plot_manhattan
from hdstats.storage.genotypes import Genotypes
from hdstats.tuning import FDRCalibration, RefitCache

_BATCH = 256


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Report):
    """A discovery is a clump of correlated markers, named by its most significant one."""

    q: float
    nobs: int
    n_clumps: int
    _markers: pd.DataFrame
    _table: pd.DataFrame
    _clumps: dict[str, list[str]]

    @property
    def discoveries(self) -> list[str]:
        return list(self._table.index)

    @property
    def table(self) -> pd.DataFrame:
        """Each discovery's place, clump size, marginal p-value, and effect per first allele in their joint refit."""
        return self._table.copy()

    @property
    def clumps(self) -> dict[str, list[str]]:
        """The markers of each discovery."""
        return {name: list(members) for name, members in self._clumps.items()}

    @property
    def pvalues(self) -> pd.Series:
        """Every marker's marginal p-value, beside the covariates."""
        return self._markers["p-value"].copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """A Manhattan plot, with the discoveries' clumps marked. Returns the matplotlib axes."""
        return plot_manhattan(self._markers, self._clumps, ax)

    def summary(self) -> Summary:
        counts = {"Samples used": self.nobs, "Markers": len(self._markers), "Clumps": self.n_clumps}
        facts = [*((name, f"{count:,}") for name, count in counts.items()), ("FDR level", f"{self.q:g}")]
        rows = [
            [str(name), str(chromosome), str(position), str(size), f"{pvalue:.1e}", number(estimate)]
            for name, chromosome, position, size, pvalue, estimate in self._table.itertuples()
        ]
        note = (
            "It aims at the expected share of discovered clumps that are not correlated with a causal marker. "
            "It assumes unrelated samples, covariates that account for ancestry, and few causal markers."
        )
        return Summary("Genome scan by SLOPE", facts, [Table("Discoveries", ["", *self._table.columns], rows)], [note])

    @property
    def _contents(self) -> dict[str, Any]:
        return {"markers": self._markers}


@computation()
def scan(
    y: Any, genotypes: Genotypes, q: float = 0.1, *, screen: float = 0.05, clump: float = 0.3, missing: str = "raise"
) -> Scan:
    """Find the regions that affect a quantitative trait, beside the genotypes' covariates.

    Parameters
    ----------
    y : array_like
    genotypes : Genotypes
    q : float
        The false discovery rate among clumps.
    screen : float
        Markers with a larger marginal p-value are left out. SLOPE's sequence is still that for all markers.
    clump : float
        A marker joins a more significant one on its chromosome if their correlation is at least this in size.
    missing : {"raise", "drop"}
        For samples that lack a covariate.
    """
    if not isinstance(genotypes, Genotypes):
        raise TypeError(f"genotypes must come from hd.genetics.read_bed, not be a {type(genotypes).__name__}.")
    check_number("q", q, above=0, below=1)
    check_number("screen", screen, above=0, at_most=1)
    check_number("clump", clump, above=0, at_most=1)
    problem = LM(y, genotypes, missing=missing).problem
    sample, first = problem.sample, len(problem.unpenalized)
    pvalues, basis = _marginal_pvalues(sample, first)
    markers = genotypes.markers[["chromosome", "position"]].assign(**{"p-value": pvalues})
    clumps: dict[int, Indices] = {}
    kept = np.flatnonzero(pvalues < screen)
    kept = kept[np.argsort(pvalues[kept], kind="stable")]
    for _, positions in pd.Series(kept).groupby(markers["chromosome"].to_numpy()[kept]):
        clumps |= _clumped(sample, basis, positions.to_numpy() + first, clump)
    columns = problem.with_unpenalized(np.array(list(clumps), dtype=np.intp))
    found, estimates = columns[:0], np.empty(0)
    if clumps:
        penalty = SLOPE(q, sequences.for_columns("gaussian", q, len(markers), sample.nobs)[: len(clumps)])
        narrowed = replace(problem.on_columns(columns), penalty=penalty)
        chosen = FDRCalibration().choose(RefitCache(narrowed, ()), 0, markers.index).refits
        assert chosen is not None
        refit = narrowed.likelihood.estimate(narrowed.with_unpenalized(chosen.supports[0]))
        found = columns[chosen.supports[0]]
        estimates = np.full(len(found), np.nan) if refit is None else refit.fit.coefficients[first:]
    members = {markers.index[column - first]: list(markers.index[clumps[column] - first]) for column in found}
    table = markers.iloc[found - first].assign(estimate=estimates)
    table.insert(2, "markers", [len(each) for each in members.values()])
    return Scan(q, sample.nobs, len(clumps), markers, table, members)


def _marginal_pvalues(sample: Sample, first: int) -> tuple[Floats, Floats]:
    """Each marker's t-test beside the leading columns, and an orthonormal basis of those."""
    matrix, n = sample.matrix(), sample.n_rows
    basis = np.asfortranarray(scipy.linalg.orth(matrix.take(np.arange(first)), 1e-9))
    errors = sample.y - basis @ (sample.y @ basis)
    left = 1 - n * sum(matrix.products(direction)[first:] ** 2 for direction in basis.T)
    explained = n * matrix.products(errors)[first:] ** 2 / np.where(left > 1e-9, left, np.inf)
    squares = explained / (errors @ errors + 1e-300)
    df = n - basis.shape[1] - 1
    return two_sided(np.sqrt(df * squares / np.maximum(1 - squares, 1e-15)), df), basis


def _clumped(sample: Sample, basis: Floats, columns: Indices, least: float) -> dict[int, Indices]:
    """Each free column in turn leads a clump of all the free ones that correlate with it."""
    Z, matrix = np.empty((len(columns), sample.n_rows), dtype=np.float32), sample.matrix()
    for start in range(0, len(columns), _BATCH):
        X = matrix.take(columns[start : start + _BATCH])
        X -= basis @ (basis.T @ X)
        Z[start : start + _BATCH] = (X / np.linalg.norm(X, axis=0)).T
    clumps, free = {}, np.ones(len(columns), dtype=bool)
    while free.any():
        leaders = np.flatnonzero(free)[:_BATCH]
        start = leaders[0]
        for leader, close in zip(leaders, np.abs(Z[leaders] @ Z[start:].T) >= least - 1e-5, strict=True):
            if free[leader]:
                members = start + np.flatnonzero(close & free[start:])
                clumps[int(columns[leader])], free[members], free[leader] = columns[members], False, False
    return clumps
