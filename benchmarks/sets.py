"""The default fit and FDR report with planted signals: on real columns beside susieR, and on independent ones beside
the debiased tests. Needs R with susieR.

Signals are random columns with effects of +1 or -1, and explain 70% of the response's variance.
"""

import argparse
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import fixed, report, require, run_r, with_error
from joblib import Parallel, delayed

import hdstats as hd

Q, R_SQUARED, MOST_VARIABLE = 0.1, 0.7, 2000
FEWEST_FOUND, LARGEST_MEAN_SIZE, MOST_BEATEN = 1.2, 10, 0.05
INDEPENDENT = [
    (50, 2000, 3),
    (100, 1000, 10),
    (150, 1000, 10),
    (500, 1000, 50),
    (800, 2000, 50),
]  # rows, columns, signals
BATCH = 10  # runs, after which the two sides take turns


def standardized(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def planted(X: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, set[int]]:
    signals = rng.choice(X.shape[1], count, replace=False)
    mean = X[:, signals] @ rng.choice([-1.0, 1.0], count)
    return mean + rng.normal(scale=mean.std() * np.sqrt(1 / R_SQUARED - 1), size=len(X)), set(signals.tolist())


def tally(sets: list[list[int]], signals: set[int]) -> dict[str, float]:
    hits = [len(signals.intersection(each)) for each in sets]
    return {
        "found": sum(hits),
        "FDR": hits.count(0) / max(len(sets), 1),
        "sets": len(sets),
        "members": sum(map(len, sets)),
    }


def positions(sets: list[list[str]]) -> list[list[int]]:
    return [[int(name[1:]) for name in each] for each in sets]


def criterion(X: np.ndarray, y: np.ndarray, support: set[int]) -> float:
    """EBIC-R, but for a constant, by least squares."""
    (n, p), k, centred = X.shape, len(support), y - y.mean()
    columns = X[:, sorted(support)]
    share = np.sum((centred - columns @ np.linalg.lstsq(columns, centred)[0]) ** 2) / np.sum(centred**2)
    return float((n - k - 2) * np.log(share) + k * np.log(n * p**2 / (2 * np.pi)))


def analyse(X: np.ndarray, y: np.ndarray, signals: set[int], debiased_too: bool = False) -> dict[str, float]:
    start = time.perf_counter()
    fit = hd.LM(y, X).fit()
    sets = fit.fdr(Q).sets
    outcome = {"seconds": time.perf_counter() - start, **tally(positions(sets), signals)}
    outcome["beaten"] = criterion(X, y, signals) < criterion(X, y, set(positions([fit.selected])[0])) - 1e-6
    if debiased_too:
        outcome["debiased"] = tally(positions(fit.fdr(Q, "debiased").sets), signals)["found"]
    return outcome


def mean_size(runs: pd.DataFrame) -> float:
    return runs["members"].mean() / max(runs["sets"].mean(), 1e-9)


def findings(runs: pd.DataFrame) -> dict[str, str]:
    means, errors = runs.mean(), runs.sem()
    return {"found": with_error(means["found"], errors["found"], 2), "FDR": with_error(means["FDR"], errors["FDR"])}


def beside_susie(name: str, X: np.ndarray, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    rng, ours, theirs = np.random.default_rng([options.seed, zlib.crc32(name.encode())]), [], []
    for _ in range(options.runs // BATCH):
        responses, truths = zip(*(planted(X, 3, rng) for _ in range(BATCH)), strict=True)
        ours += [analyse(X, y, signals) for y, signals in zip(responses, truths, strict=True)]
        answer = run_r("susie", {"X": X, "Y": np.column_stack(responses)})
        theirs += [
            {"seconds": each["seconds"], **tally(each["sets"], signals)}
            for each, signals in zip(answer, truths, strict=True)
        ]
    sides = {"hdstats": pd.DataFrame(ours), "susieR": pd.DataFrame(theirs)}
    own, peer = (runs.mean() for runs in sides.values())
    met = (
        own["found"] >= max(peer["found"], FEWEST_FOUND)
        and own["FDR"] <= Q
        and mean_size(sides["hdstats"]) <= LARGEST_MEAN_SIZE
        and own["seconds"] <= peer["seconds"]
        and own["beaten"] <= MOST_BEATEN
    )
    for method, runs in sides.items():
        row = {"columns": f"{name}, {len(X)} × {X.shape[1]:,}", "method": method, **findings(runs)}
        row |= {"mean size of a set": fixed(mean_size(runs), 1), "seconds": fixed(runs["seconds"].mean(), 2)}
        yield row | {"beaten": fixed(own["beaten"], 2), "met": met} if method == "hdstats" else row


def independent_run(n: int, p: int, count: int, seed: int, run: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, n, p, count, run])
    X = standardized(rng.normal(size=(n, p)))
    return analyse(X, *planted(X, count, rng), debiased_too=True)


def beside_debiased(n: int, p: int, count: int, options: argparse.Namespace) -> dict[str, object]:
    """The costly designs, with many signals, need fewer runs for the same precision."""
    jobs = (
        delayed(independent_run)(n, p, count, options.seed, run) for run in range(options.runs // (1 + count // 10))
    )
    runs = pd.DataFrame(Parallel(-1)(jobs))
    means = runs.mean()
    row = {"rows × columns": f"{n} × {p:,}", "signals": count, "runs": len(runs), **findings(runs)}
    row |= {"found by the debiased tests": fixed(means["debiased"], 2), "beaten": fixed(means["beaten"], 2)}
    return row | {"met": means["found"] >= means["debiased"] and means["FDR"] <= Q and means["beaten"] <= MOST_BEATEN}


def real_columns(paths: list[Path]) -> Iterator[tuple[str, np.ndarray]]:
    yield "khan", standardized(hd.datasets.load("khan").filter(regex=r"^G\d").to_numpy())
    for path in paths:
        X = pd.read_csv(path).drop(columns="y", errors="ignore").select_dtypes("number").to_numpy()
        yield path.name.partition(".")[0], standardized(X[:, np.argsort(-X.var(axis=0))[:MOST_VARIABLE]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--columns", type=Path, action="append", default=[], help="a CSV file of real columns")
    parser.add_argument("--only", choices=["real", "independent"])
    options, met = parser.parse_args(), []
    if options.only != "independent":
        rows = [row for name, X in real_columns(options.columns) for row in beside_susie(name, X, options)]
        met.append(report("sets_real", rows, partial=not options.columns))
    if options.only != "real":
        met.append(report("sets_independent", [beside_debiased(*shape, options) for shape in INDEPENDENT]))
    require(*met)


if __name__ == "__main__":
    main()
