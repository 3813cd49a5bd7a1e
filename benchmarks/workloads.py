"""The four path workloads: AR(0.5) standardized columns, 20 signals, 100 lambdas."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import hdstats as hd

SHAPES = {
    "wide": (1000, 20000, "gaussian"),
    "omics": (200, 20000, "gaussian"),
    "tall": (20000, 250, "gaussian"),
    "logistic": (1000, 20000, "binomial"),
}


@dataclass(frozen=True)
class Workload:
    X: np.ndarray
    y: np.ndarray
    family: str

    @classmethod
    def named(cls, name: str) -> "Workload":
        n, p, family = SHAPES[name]
        data = hd.simulate.regression(n, p, family=family).data
        y = data.pop("y").to_numpy(dtype=float)
        return cls(np.asfortranarray(stats.zscore(data.to_numpy())), y, family)

    @property
    def lasso_top(self) -> float:
        return float(np.abs((self.y - self.y.mean()) @ self.X).max() / len(self.y))

    def grid(self, top: float) -> np.ndarray:
        return np.geomspace(top, top * (1e-4 if len(self.y) > self.X.shape[1] else 1e-2), 100)

    def gradients(self, path: np.ndarray) -> np.ndarray:
        """The negative gradient of the mean loss at each row of a path, whose first column is the intercept."""
        eta = path[:, 1:] @ self.X.T + path[:, :1]
        residuals = self.y - (special.expit(eta) if self.family == "binomial" else eta)
        return np.column_stack([residuals.mean(axis=1), residuals @ self.X / len(self.y)])
