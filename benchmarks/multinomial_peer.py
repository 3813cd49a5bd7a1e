"""adelie's side of multinomial_speed.py, under the Python of its own environment. Only the fitting call is timed."""

import json
import sys
import time
from pathlib import Path

import adelie
import numpy as np

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
X, y, lambdas = (np.fromfile(folder / name).reshape(job["shapes"][name], order="F") for name in ("X", "y", "lambdas"))
options = {"tol": job["tol"], "irls_tol": job["tol"], "early_exit": False, "progress_bar": False}
classes, seconds = y.shape[1], np.inf
levels = lambdas / classes**1.5  # its loss is divided by the number of classes, and its penalty multiplied by the root

adelie.grpnet(X, adelie.glm.multinomial(np.ascontiguousarray(y)), lmda_path=levels[:3], **options)
for threads in (1, 2):
    times = []
    for _ in range(job["repeats"]):
        start = time.perf_counter()
        glm = adelie.glm.multinomial(np.ascontiguousarray(y))
        state = adelie.grpnet(X, glm, lmda_path=levels, n_threads=threads, **options)
        times.append(time.perf_counter() - start)
    seconds = min(seconds, float(np.median(times)))
path = np.column_stack([state.intercepts, state.betas.toarray()])
rows, columns = np.nonzero(path)
answer = {"lambda": rows.tolist(), "column": columns.tolist(), "value": path[rows, columns].tolist()}
(folder / "answer.json").write_text(json.dumps(answer | {"seconds": seconds}))
