"""Ten times the rows, columns or subjects, at a fixed support. Target: at most 12 times the time and memory."""

import tracemalloc

import numpy as np
from common import conclude, timed

import hdstats as hd

LAMBDAS = np.geomspace(1, 0.3, 30)  # the ten signals enter, and nothing else
RUNS = {  # rows and columns; a mixed model has five rows for each subject
    "linear": [(1000, 2000), (10000, 2000), (1000, 20000)],
    "mixed": [(1000, 2000), (10000, 2000), (1000, 20000)],
}


def measure(kind: str, n: int, p: int) -> dict[str, float]:
    rng, groups = np.random.default_rng(0), np.arange(n) // 5
    X = rng.standard_normal((p, n)).T
    y = X[:, :10].sum(axis=1) + rng.normal(size=n) + (kind == "mixed") * rng.normal(size=n)[groups]

    def job() -> hd.results.Path:
        model = hd.LMM(y, X, groups, penalty="lasso") if kind == "mixed" else hd.LM(y, X, penalty="lasso")
        return model.fit_path(LAMBDAS)

    seconds, path = timed(job, 7)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    passes = seconds / timed(lambda: y @ X, 15)[0]
    return {
        "selected": len(path.at(LAMBDAS[-1]).selected),
        "seconds": seconds,
        "in X′r passes": passes,
        "extra MB": peak / 1e6,
    }


if __name__ == "__main__":
    rows = []
    for kind, shapes in RUNS.items():
        runs = [measure(kind, *shape) for shape in shapes]
        for (n, p), run in zip(shapes, runs, strict=True):
            growth = {
                "growth in time": run["seconds"] / runs[0]["seconds"],
                "growth in memory": run["extra MB"] / runs[0]["extra MB"],
            }
            rows.append(
                {"model": kind, "rows × columns": f"{n:,} × {p:,}", **run, **growth, "met": max(growth.values()) <= 12}
            )
    conclude(rows)
