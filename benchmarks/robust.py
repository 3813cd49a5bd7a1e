"""Robust losses under outliers: estimation error, false selections, the level of tests, and outlier detection.

python benchmarks/robust.py [error] [level] [outliers] [speed]; by default all.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import fixed, log, report, require, with_error
from joblib import Parallel, delayed

import hdstats as hd

LOSSES = ("tukey", "dpd", "huber", "quantile", "rank", "squared")
REDESCENDING = LOSSES[:2]
KINDS = {"none": (0, False), "+10": (10, False), "±10": (10, True), "+1,000": (1000, False), "±1,000": (1000, True)}
Q, ALPHA = 0.1, 0.05
RATES = {  # each one's heading and target
    "FWER": ("family-wise error of `refit()` at 0.05", ALPHA),
    "level": ("an unpenalized term's level at 0.05", ALPHA),
    "FDR": ('FDR of `fdr(0.1, "debiased")`', Q),
}


def draw(seed, n, p, signals, effect=1.0):
    """Independent standard normal columns and errors; the first columns matter."""
    rng = np.random.default_rng([seed, n, p, signals])
    X, beta = rng.standard_normal((n, p)), np.zeros(p)
    beta[:signals] = effect * rng.choice([-1, 1], signals)
    return X, beta, rng.standard_normal(n), rng


def spoiled(errors, size, two_sided, rng):
    """A tenth of the rows, the first, are moved by so many SDs."""
    count = len(errors) // 10
    shifts = size * (rng.choice([-1, 1], count) if two_sided else np.ones(count))
    return errors + np.pad(shifts, (0, len(errors) - count))


def rate(outcomes, target):
    """Its mean and standard error. It is met unless it is over its target by two standard errors."""
    mean, error = np.mean(outcomes), np.std(outcomes) / np.sqrt(len(outcomes))
    return mean, error, mean <= target + 2 * error


def slope_errors(seed, size):
    """By loss and kind of outlier. The slopes of a rank fit are first rescaled to the truth's length."""
    X, beta, noise, rng = draw(seed, *size)
    errors = {}
    for kind, outliers in KINDS.items():
        y = X @ beta + spoiled(noise, *outliers, rng)
        for loss in LOSSES if kind in ("none", "+1,000") else REDESCENDING:
            slopes = hd.LM(y, X, loss=loss, penalty="scad").fit().params.to_numpy()[1:]
            if loss == "rank" and slopes.any():
                slopes = slopes * np.linalg.norm(beta) / np.linalg.norm(slopes)
            errors[loss, kind] = np.linalg.norm(slopes - beta)
    return pd.Series(errors)


def error(replicates=50):
    """Mean Euclidean error of the slopes, and its largest ratio to that on clean data."""
    rows, worst, ratios = [], {}, {}
    for size in ((100, 200, 3), (100, 1000, 5), (100, 1000, 10), (200, 1000, 10)):
        errors = pd.DataFrame(Parallel(-1)(delayed(slope_errors)(seed, size) for seed in range(replicates)))
        design = {"rows, columns, signals": ", ".join(f"{each:,}" for each in size)}
        means = errors.mean()
        for kind in list(KINDS)[:-1]:
            cells = {f"`{loss}`": fixed(means.get((loss, kind), np.nan), 2) for loss in LOSSES}
            rows.append({**design, "outliers": kind, **cells})
        for loss in LOSSES:
            ratio = means[loss].max() / means[loss, "none"]
            spread = (errors[loss, means[loss].idxmax()] - ratio * errors[loss, "none"]).sem() / means[loss, "none"]
            log(f"{size}, {loss}", {**means[loss], "worst ratio": ratio, "its SE": spread})
            if loss in REDESCENDING and ratio > worst.get(loss, 0):
                worst[loss] = ratio
                cells = {"worst ratio (SE)": with_error(ratio, spread, 2), "met": ratio <= 2}
                ratios[loss] = {"loss": f"`{loss}`", **design, **cells}
    report("robust_error", rows)
    return report("robust_ratio", ratios.values())


def decisions(seed, loss):
    X, beta, noise, rng = draw(seed, 100, 200, 3)
    noise = rng.standard_t(2, 100) if seed % 2 else spoiled(noise, 50, False, rng)
    result, real = hd.LM(X @ beta + noise, X, loss=loss, penalty="scad", unpenalized=["x199"]).fit(), {"x0", "x1", "x2"}
    pvalues, found = result.refit().pvalues, set(result.fdr(Q, "debiased").discoveries)
    return {
        "null": len(hd.LM(noise, X, loss=loss, penalty="scad").fit().selected),
        "FWER": (pvalues[[name for name in result.selected if name not in real]] < ALPHA).any(),
        "level": pvalues["x199"] < ALPHA,
        "FDR": len(found - real) / max(len(found), 1),
        "power": len(found & real) / 3,
    }


def level(replicates=300):
    """At 100 x 200, with 3 signals and an unpenalized column without effect; and null fits without signals."""
    rows = []
    for loss in LOSSES[:-1]:
        runs = pd.DataFrame(Parallel(-1)(delayed(decisions)(seed, loss) for seed in range(replicates)))
        row, verdicts = {"loss": f"`{loss}`", "columns selected without any signal": fixed(runs["null"].mean(), 2)}, []
        for name, (label, target) in RATES.items():
            mean, error, met = rate(runs[name], target)
            log(loss, {name: mean, "its SE": error})
            row[label] = fixed(mean)
            verdicts.append(met)
        rows.append(row | {"its power": fixed(runs["power"].mean(), 2), "met": all(verdicts)})
    return report("robust_level", rows)


def outliers(replicates=40):
    """At 200 x 300, with 5 signals."""
    rows = []
    for kind, shifts in {"none": (0, False), "+5": (5, False), "+1,000": (1000, False)}.items():
        false, found = [], []
        for seed in range(replicates):
            X, beta, noise, rng = draw(seed, 200, 300, 5)
            flagged = np.array(hd.LM(X @ beta + spoiled(noise, *shifts, rng), X, penalty="scad").fit().outliers(Q).rows)
            real = np.count_nonzero(flagged < 20) * bool(shifts[0])
            false.append((len(flagged) - real) / max(len(flagged), 1))
            found.append(real / 20)
        mean, error, met = rate(false, Q)
        power = fixed(np.mean(found) if shifts[0] else np.nan, 2)
        rows.append({"outliers": kind, "FDR (SE)": with_error(mean, error), "power": power, "met": met})
    return report("robust_outliers", rows)


def speed():
    """CPU seconds for a SCAD fit at 200 x 1,000."""
    X, beta, noise, rng = draw(0, 200, 1000, 5)
    y, rows = X @ beta + spoiled(noise, 100, False, rng), []
    for loss in LOSSES:
        times = []
        for _ in range(3):
            start = time.process_time()
            hd.LM(y, X, loss=loss, penalty="scad").fit()
            times.append(time.process_time() - start)
        rows.append({"loss": loss, "seconds": np.median(times), "met": np.median(times) <= 1})
    return report(None, rows)


if __name__ == "__main__":
    studies, verdicts = {study.__name__: study for study in (error, level, outliers, speed)}, []
    for name in sys.argv[1:] or studies:
        print(f"\n{name}: {studies[name].__doc__}")
        verdicts.append(studies[name]())
    require(*verdicts)
