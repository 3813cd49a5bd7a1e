"""The grouped multinomial lasso path beside glmnet's and adelie's, on the same lambdas.

Each path's KKT violation is recomputed here, and hdstats is held to no more than its peer's. It needs Rscript with
glmnet and jsonlite, and ADELIE_PYTHON to name the Python of an environment with adelie.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from common import Race, report_races, require, run_peer, sparse_path, timed
from scipy import signal, special, stats

import hdstats as hd


@dataclass(frozen=True)
class Classes:
    name: str
    X: np.ndarray  # standardized
    y: np.ndarray

    @classmethod
    def named(cls, name: str) -> "Classes":
        """Either khan, or five classes on 500 x 10,000 AR(0.5) columns, of which 20 matter."""
        if name == "khan":
            data = hd.datasets.load("khan")
            y, X = data.pop("Y").to_numpy() - 1, data.to_numpy()
        else:
            rng = np.random.default_rng(0)
            X = signal.lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(500, 10000)))
            y = np.argmax(X[:, 250::500] @ rng.normal(scale=0.5, size=(20, 5)) + rng.gumbel(size=(500, 5)), axis=1)
        return cls(name, np.asfortranarray(stats.zscore(X)), y)

    @cached_property
    def indicators(self) -> np.ndarray:
        return np.eye(self.y.max() + 1)[self.y]

    @cached_property
    def lambdas(self) -> np.ndarray:
        top = np.linalg.norm(self.X.T @ self.indicators, axis=1).max() / len(self.y)
        return np.geomspace(top, top / 100, 100)

    def violation(self, path: np.ndarray) -> float:
        """The worst norm of a column's KKT residual, over the largest lambda. `path` is lambdas x columns x classes."""
        worst = 0.0
        for lam, coefficients in zip(self.lambdas, path, strict=True):
            slopes = coefficients[1:] - coefficients[1:].mean(axis=1, keepdims=True)
            residuals = self.indicators - special.softmax(coefficients[0] + self.X @ slopes, axis=1)
            norms = np.linalg.norm(slopes, axis=1, keepdims=True)
            excess = self.X.T @ residuals / len(self.y) - lam * slopes / np.where(norms > 0, norms, 1)
            breaches = np.linalg.norm(excess, axis=1) - lam * (norms[:, 0] == 0)
            worst = max(worst, breaches.max(), np.linalg.norm(residuals.mean(axis=0)))
        return worst / self.lambdas[0]

    def fit(self, tol: float) -> hd.results.Path:
        return hd.Multinomial(self.y, self.X, penalty="lasso").fit_path(self.lambdas, tol=tol)

    def race(self, peer: str, command: list[str | Path], tol: float, target: float) -> Race:
        repeats, shape = 5 if self.name == "khan" else 1, (100, self.X.shape[1] + 1, -1)
        arrays = {"X": self.X, "y": self.indicators, "lambdas": self.lambdas}
        answer = run_peer(command, arrays, {"tol": tol, "repeats": repeats})
        theirs = self.violation(sparse_path(answer, (100, shape[1] * self.indicators.shape[1])).reshape(shape))
        # hdstats measures its own violation in log odds against a reference, which differs by a small factor.
        seconds, path = timed(partial(self.fit, min(theirs, 0.5) / 2), max(repeats, 3))
        ours = self.violation(np.insert(path.params.to_numpy().reshape(shape), 0, 0, axis=2))
        one_pass = timed(lambda: self.y @ self.X, 15)[0]
        return Race(self.name, peer, (seconds, ours), (answer["seconds"], theirs), target, one_pass)


def races(names: tuple[str, ...] = ("khan", "500 × 10,000, five classes")) -> Iterator[Race]:
    peer = Path(__file__).with_name("multinomial_peer")
    for work in map(Classes.named, names):
        yield work.race("glmnet", ["Rscript", peer.with_suffix(".R")], 1e-7, 3)
        yield work.race("adelie", [os.environ["ADELIE_PYTHON"], peer.with_suffix(".py")], 1e-7, 1)


if __name__ == "__main__":
    require(report_races("multinomial_speed", races(), "Data"))
