"""The path workloads. The simulated ones have AR standardized columns, 20 signals and a signal-to-noise ratio of 3."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from common import timed
from scipy import sparse, special, stats

import hdstats as hd

SHAPES = {  # rows, columns, correlation, family
    "wide": (1000, 20000, 0.5, "gaussian"),
    "omics": (200, 20000, 0.5, "gaussian"),
    "logistic": (1000, 20000, 0.5, "binomial"),
    "tall": (30000, 200, 0.5, "gaussian"),
    "500 x 5,000": (500, 5000, 0.5, "gaussian"),
    "omics, AR(0.9)": (200, 20000, 0.9, "gaussian"),
}


@dataclass(frozen=True)
class Workload:
    name: str
    X: Any
    y: np.ndarray
    family: str = "gaussian"

    @classmethod
    def named(cls, name: str) -> "Workload":
        """Also "khan", "sparse", or a CSV file of numbers with the response y."""
        if name == "sparse":
            rng = np.random.default_rng(0)
            X = sparse.random_array(
                (10000, 200000), density=1e-3, format="csc", rng=rng, data_sampler=rng.standard_normal
            )
            X = X @ sparse.diags_array(1 / np.sqrt(np.maximum(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2, 1e-12)))
            signal = X[:, ::10000].sum(axis=1)
            return cls(name, X.tocsc(), signal + rng.normal(scale=signal.std() / 3**0.5, size=10000))
        if name == "khan":
            data, family = hd.datasets.load("khan").rename(columns={"Y": "y"}), "binomial"
            data["y"] = data["y"] == 2
        elif name in SHAPES:
            n, p, rho, family = SHAPES[name]
            data = hd.simulate.regression(n, p, rho=rho, family=family).data
        else:
            data, family, name = pd.read_csv(name), "gaussian", name.split("/")[-1].split(".")[0]
        y = data.pop("y").to_numpy(dtype=float)
        return cls(name, np.asfortranarray(stats.zscore(data.to_numpy())), y, family)

    @cached_property
    def lasso_top(self) -> float:
        return float(np.abs((self.y - self.y.mean()) @ self.X).max() / len(self.y))

    @cached_property
    def pass_seconds(self) -> float:
        """One product X'r."""
        return timed(lambda: self.y @ self.X, 15)[0]

    def grid(self, top: float) -> np.ndarray:
        return np.geomspace(top, top * (1e-4 if len(self.y) > self.X.shape[1] else 1e-2), 100)

    def gradients(self, path: np.ndarray) -> np.ndarray:
        """The negative gradient of the mean loss at each row of a path, whose first column is the intercept."""
        eta = path[:, 1:] @ self.X.T + path[:, :1]
        residuals = self.y - (special.expit(eta) if self.family == "binomial" else eta)
        return np.column_stack([residuals.mean(axis=1), residuals @ self.X / len(self.y)])
