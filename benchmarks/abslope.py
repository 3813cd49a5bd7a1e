"""Adaptive Bayesian SLOPE at q = 0.1, with 10% of the cells missing. Target: an FDR of at most q + 2 SE.

``abslope.py [replicates] [lasso's replicates]`` runs the default call beside mean imputation and the cross-validated
lasso; ``abslope.py variants [replicates]`` compares the options of fit(); ``abslope.py size`` times large fits.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from common import conclude
from scipy import signal, stats

import hdstats as hd

Q, MISSING = 0.1, 0.1
Method = Callable[[np.ndarray, np.ndarray], list[str]]
Setting = tuple[float, int, int]  # the correlation of neighbours, the number of signals, and their strength


def simulate(setting: Setting, seed: int, n: int = 100, p: int = 100) -> tuple[np.ndarray, np.ndarray, set[str]]:
    """Columns have norm 1, errors have SD 1, and signals are strength * sqrt(2 log p)."""
    rho, k, strength = setting
    rng = np.random.default_rng([seed, round(100 * rho), k, strength])
    innovations = rng.normal(size=(n, p))
    innovations[:, 1:] *= np.sqrt(1 - rho**2)
    X = stats.zscore(signal.lfilter([1], [1, -rho], innovations)) / np.sqrt(n)
    signals = rng.choice(p, k, replace=False)
    y = strength * np.sqrt(2 * np.log(p)) * X[:, signals].sum(axis=1) + rng.normal(size=n)
    X[rng.random(X.shape) < MISSING] = np.nan
    return y, X, {f"x{j}" for j in signals}


def abslope(y: np.ndarray, X: np.ndarray, **options: object) -> list[str]:
    return hd.ABSLOPE(y, X, q=Q).fit(**options).selected


def lasso(y: np.ndarray, X: np.ndarray) -> list[str]:
    return hd.LM(y, np.where(np.isnan(X), np.nanmean(X, axis=0), X), penalty="lasso").fit(select="cv").selected


def measure(method: Method, setting: Setting, replicates: int) -> dict[str, float]:
    false, found, start = [], [], time.process_time()
    for seed in range(replicates):
        y, X, signals = simulate(setting, seed)
        selected = set(method(y, X))
        false.append(len(selected - signals) / max(len(selected), 1))
        found.append(len(selected & signals) / len(signals) if signals else np.nan)
    seconds = (time.process_time() - start) / replicates
    return {"FDR": np.mean(false), "SE": stats.sem(false), "power": np.mean(found), "seconds": seconds}


def row(setting: Setting, figures: dict[str, float], has_target: bool = True, **others: object) -> dict[str, object]:
    met = not has_target or figures["FDR"] <= Q + 2 * figures["SE"]
    return {**dict(zip(("rho", "signals", "strength"), setting, strict=True)), **figures, **others, "met": met}


def levels(replicates: int = 100, lasso_replicates: int = 100) -> list[dict[str, object]]:
    rows = []
    for rho, (k, strength) in product((0.0, 0.5), [(0, 0), *product((5, 10, 20), (1, 2, 3, 4))]):
        setting = rho, k, strength
        peer = measure(lasso, setting, lasso_replicates)
        beside = {"lasso FDR": peer["FDR"], "lasso power": peer["power"]}
        rows.append(row(setting, measure(abslope, setting, replicates), **beside))
    return rows


def variants(replicates: int = 100) -> list[dict[str, object]]:
    options = {"default": {}, "saem": {"method": "saem"}, "sigma=1": {"sigma": 1}, "confirm=False": {"confirm": False}}
    return [
        row(setting, measure(partial(abslope, **chosen), setting, replicates), "confirm" not in chosen, fit=name)
        for setting, (name, chosen) in product([(0.0, 10, 2), (0.5, 20, 2)], options.items())
    ]


def size() -> list[dict[str, object]]:
    rows = []
    for n, p in [(200, 2000), (20_000, 250)]:
        y, X, signals = simulate((0.5, 10, 3), 0, n, p)
        start = time.perf_counter()
        result = hd.ABSLOPE(y, X).fit()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        counts = {"true": len(signals.intersection(result.selected)), "false": len(set(result.selected) - signals)}
        rows.append({"n": n, "p": p, "seconds": seconds, "peak MiB": peak, **counts, "met": result.converged})
    return rows


if __name__ == "__main__":
    arguments = sys.argv[1:]
    study = {"variants": variants, "size": size}[arguments.pop(0)] if arguments and arguments[0].isalpha() else levels
    conclude(study(*map(int, arguments)))
