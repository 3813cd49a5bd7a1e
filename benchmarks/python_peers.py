"""Runs one peer on the arrays in a folder, under the Python of the peer's own environment."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
X, y, lambdas = (np.fromfile(folder / name).reshape(job["shapes"][name], order="F") for name in ("X", "y", "lambdas"))


def adelie(threads: int, lambdas: np.ndarray) -> Callable[[], np.ndarray]:
    import adelie

    groups = np.arange(0, X.shape[1], job["group_size"])
    if job["family"] == "cox":
        glm = adelie.glm.cox(np.zeros(len(y)), y[:, 0], y[:, 1], tie_method="breslow")
    else:
        glm = getattr(adelie.glm, job["family"])(y)
    options = {"tol": job["tol"], "irls_tol": job["tol"], "early_exit": False, "progress_bar": False}
    options["intercept"] = job["family"] != "cox"
    state = adelie.grpnet(X, glm, groups=groups, lmda_path=lambdas, n_threads=threads, **options)
    return lambda: np.column_stack([state.intercepts, state.betas.toarray()])


def skglm(threads: int, lambdas: np.ndarray) -> Callable[[], np.ndarray]:
    from skglm import MCPRegression

    path = MCPRegression(gamma=3, tol=job["tol"], max_iter=1000).path(X, y, alphas=lambdas)[1]
    return lambda: np.roll(path.T, 1, axis=1)


peer, seconds = globals()[job["peer"]], np.inf
peer(1, lambdas[:3])  # imports, and any compilation
for threads in job["threads"]:
    times = []
    for _ in range(job["repeats"]):
        start = time.perf_counter()
        read = peer(threads, lambdas)
        times.append(time.perf_counter() - start)
    seconds = min(seconds, float(np.median(times)))
path = read()
rows, columns = np.nonzero(path)
answer = {
    "seconds": seconds,
    "lambda": rows.tolist(),
    "column": columns.tolist(),
    "value": path[rows, columns].tolist(),
}
(folder / "answer.json").write_text(json.dumps(answer))
