"""Runs adelie on the arrays in a folder, under the Python of adelie's own environment (it pins numpy 1)."""

import json
import sys
import time
from pathlib import Path

import adelie
import numpy as np

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
X, y, lambdas = (np.fromfile(folder / name).reshape(job["shapes"][name], order="F") for name in ("X", "y", "lambdas"))
seconds = np.inf
for threads in (1, 2):
    times = []
    for _ in range(job["repeats"]):
        start = time.perf_counter()
        state = adelie.grpnet(
            X,
            getattr(adelie.glm, job["family"])(y),
            groups=np.arange(0, X.shape[1], job["group_size"]),
            lmda_path=lambdas,
            tol=job["tol"],
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
        )
        times.append(time.perf_counter() - start)
    seconds = min(seconds, float(np.median(times)))
path = np.column_stack([state.intercepts, state.betas.toarray()])
rows, columns = np.nonzero(path)
answer = {
    "seconds": seconds,
    "lambda": rows.tolist(),
    "column": columns.tolist(),
    "value": path[rows, columns].tolist(),
}
(folder / "answer.json").write_text(json.dumps(answer))
