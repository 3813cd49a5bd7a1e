"""Adaptive Bayesian SLOPE at q = 0.1, with 10% of the cells missing. Target: an FDR of at most q + 2 SE.

``abslope.py [replicates] [lasso's replicates]`` runs the default call beside mean imputation and the cross-validated
lasso; ``abslope.py tails [replicates] [first seed]`` runs it on columns and errors that are far from normal;
``abslope.py variants [replicates]`` compares the options of fit(); ``abslope.py size`` times large fits;
``abslope.py tests`` times refit() and fdr(). Times are CPU times.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from common import conclude, fixed, log, with_error
from scipy import signal, stats

import hdstats as hd

Q, MISSING = 0.1, 0.1
Method = Callable[[np.ndarray, np.ndarray], list[str]]
Setting = tuple[float, int, int]  # the correlation of neighbours, the number of signals, and their strength
Study = tuple[np.ndarray, np.ndarray, set[str]]  # y, X and the signals
LAWS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size) / np.sqrt(np.e * (np.e - 1)),
    "t3": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3),
    "rare": lambda rng, size: 1.0 * (rng.random(size) < rng.uniform(0.01, 0.05, size[1])),
    "very rare": lambda rng, size: 1.0 * (rng.random(size) < 0.01),
}
LABELS = {
    "normal": "Normal",
    "lognormal": "Lognormal",
    "t3": "t₃",
    "rare": "0/1, with 1–5% ones",
    "very rare": "0/1, with 1% ones",
}


def simulate(setting: Setting, seed: int, n: int = 100, p: int = 100) -> Study:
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


def simulate_tails(columns: str, errors: str, k: int, missing: float, seed: int, n: int = 200, p: int = 200) -> Study:
    """Independent columns, scaled as in `simulate`, with signals of strength 2 and either sign."""
    rng = np.random.default_rng([seed, k, *f"{columns} {errors}".encode()])
    X = LAWS[columns](rng, (n, p))
    signals = rng.choice(np.flatnonzero(X.std(axis=0)), k, replace=False)
    effects = 2 * np.sqrt(2 * np.log(p) / n) * rng.choice([-1, 1], k) / X[:, signals].std(axis=0)
    y = X[:, signals] @ effects + LAWS[errors](rng, n)
    X[rng.random(X.shape) < missing] = np.nan
    return y, X, {f"x{j}" for j in signals}


def abslope(y: np.ndarray, X: np.ndarray, **options: object) -> list[str]:
    return hd.ABSLOPE(y, X, q=Q).fit(**options).selected


def lasso(y: np.ndarray, X: np.ndarray) -> list[str]:
    return hd.LM(y, np.where(np.isnan(X), np.nanmean(X, axis=0), X), penalty="lasso").fit(select="cv").selected


def measure(method: Method, study: Callable[[int], Study], replicates: int, first: int = 0) -> dict[str, float]:
    false, found, start = [], [], time.process_time()
    for seed in range(first, first + replicates):
        y, X, signals = study(seed)
        selected = set(method(y, X))
        false.append(len(selected - signals) / max(len(selected), 1))
        found.append(len(selected & signals) / len(signals) if signals else np.nan)
    seconds = (time.process_time() - start) / replicates
    return {"FDR": np.mean(false), "SE": stats.sem(false), "power": np.mean(found), "seconds": seconds}


def described(setting: Setting) -> dict[str, object]:
    rho, k, strength = setting
    return {"columns": f"AR({rho})" if rho else "Independent", "signals": k, "strength": strength or "–"}


def row(design: dict[str, object], figures: dict[str, float], others: dict[str, object]) -> dict[str, object]:
    rates = {"FDR (SE)": with_error(figures["FDR"], figures["SE"]), "power": fixed(figures["power"], 2)}
    return design | rates | others | {"met": figures["FDR"] <= Q + 2 * figures["SE"]}


def levels(replicates: int = 100, lasso_replicates: int = 100) -> list[dict[str, object]]:
    rows = []
    for rho, (k, strength) in product((0.0, 0.5), [(0, 0), *product((5, 10, 20), (1, 2, 3, 4))]):
        setting = rho, k, strength
        peer = measure(lasso, partial(simulate, setting), lasso_replicates)
        beside = {"lasso's FDR / power": f"{fixed(peer['FDR'], 2)} / {fixed(peer['power'], 2)}"}
        rows.append(row(described(setting), measure(abslope, partial(simulate, setting), replicates), beside))
    return rows


def tails(replicates: int = 100, first: int = 0) -> list[dict[str, object]]:
    laws = list(product(("rare", "lognormal"), ("lognormal", "t3", "normal")))
    laws, rows = [*laws, ("very rare", "lognormal"), ("normal", "lognormal")], []
    for (columns, errors), (k, missing) in product(laws, [(0, 0), (5, 0), (5, MISSING)]):
        figures = measure(abslope, partial(simulate_tails, columns, errors, k, missing), replicates, first)
        design = {"columns": LABELS[columns], "errors": LABELS[errors], "signals": k, "missing": f"{missing:.0%}"}
        rows.append(row(design, figures, {}))
    return rows


def variants(replicates: int = 100) -> list[dict[str, object]]:
    options = {
        "Default": {},
        '`method="saem"`': {"method": "saem"},
        "`sigma=1`": {"sigma": 1},
        "`confirm=False`": {"confirm": False},
    }
    rows = []
    for setting, (name, chosen) in product([(0.0, 10, 2), (0.5, 20, 2)], options.items()):
        figures = measure(partial(abslope, **chosen), partial(simulate, setting), replicates)
        cells = row(described(setting) | {"`fit()`": name}, figures, {"seconds": fixed(figures["seconds"], 2)})
        rows.append(cells | {"met": np.nan} if "confirm" in chosen else cells)
    return rows


def size() -> list[dict[str, object]]:
    rows = []
    for n, p in [(200, 2000), (20_000, 250)]:
        y, X, signals = simulate((0.5, 10, 3), 0, n, p)
        start = time.process_time()
        result = hd.ABSLOPE(y, X).fit()
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        counts = {"true": len(signals.intersection(result.selected)), "false": len(set(result.selected) - signals)}
        log(shape := f"{n:,} × {p:,}", counts)
        rows.append({"rows × columns": shape, "seconds": seconds, "peak memory, MiB": peak, "met": result.converged})
    return rows


def tests() -> list[dict[str, object]]:
    y, X, _ = simulate((0.5, 10, 3), 0)
    rows = []
    for name, job in {"`refit().pvalues`": lambda fit: fit.refit().pvalues, "`fdr()`": lambda fit: fit.fdr()}.items():
        result = hd.ABSLOPE(y, X).fit()
        start = time.process_time()
        job(result)
        rows.append({"call": name, "seconds": time.process_time() - start})
    return rows


if __name__ == "__main__":
    arguments = sys.argv[1:]
    studies = {"tails": tails, "variants": variants, "size": size, "tests": tests}
    study = studies[arguments.pop(0)] if arguments and arguments[0].isalpha() else levels
    conclude(study(*map(int, arguments)), f"abslope_{study.__name__}")
