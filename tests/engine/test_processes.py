"""Threads, processes and interrupts, each in an interpreter of its own; and the progress bar."""

import io
import os
import subprocess
import sys

import pytest

from hdstats import _parallel

SAME_BITS = """
import hashlib
import numpy as np
import hdstats as hd

rng = np.random.default_rng(0)
X, groups = rng.normal(size=(100, 3000)), np.arange(100) // 4
y = 2 * X[:, 0] - X[:, 1] + rng.normal(size=100) + rng.normal(size=25)[groups]
models = [hd.LM(y, X), hd.GLM(y > 0, X, "binomial", penalty="lasso"), hd.LMM(y, X, groups)]
outputs = [model.fit().path.params for model in models]
outputs += [models[0].fit(select=hd.tuning.CrossValidation(3)).tuning, models[0].fit().refit().pvalues]
print(*(hashlib.sha256(output.to_numpy().tobytes()).hexdigest() for output in outputs))
"""

# Left alone, either job takes many minutes.
INTERRUPTED = """
import os, signal, threading
import numpy as np
import hdstats as hd

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 3000))
y = rng.poisson(np.exp(X[:, :50].sum(axis=1) / 10))
model = hd.GLM(y, X, "poisson", penalty="lasso")
coarse = model.fit_path([0.2, 0.05, 0.02])
jobs = [
    lambda: model.fit_path(np.geomspace(0.2, 1e-4, 20_000), tol=1e-10),
    lambda: coarse.select(hd.tuning.CrossValidation(1000)),
]
for job in jobs:
    threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        job()
    except KeyboardInterrupt:
        print("interrupted")
print(hd.LM(X[:, 0] + rng.normal(size=1000), X[:, :5]).fit().selected)
"""

MULTIPROCESSING = """
import joblib
import numpy as np
import hdstats as hd

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 80))
y = 2 * X[:, 0] + rng.normal(size=60)

def answers():
    result = hd.LM(y, X, penalty="lasso").fit(select=hd.tuning.CrossValidation(3))
    return result.tuning, result.debiased()

with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
    pooled = answers()
print(*(ours.equals(alone) for ours, alone in zip(pooled, answers())))
"""


def run(script, threads):
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | limits, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_one_and_two_threads_give_the_same_bits():
    assert run(SAME_BITS, 1) == run(SAME_BITS, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
def test_ctrl_c_stops_a_fit_and_leaves_the_package_usable():
    assert run(INTERRUPTED, 2) == ["interrupted", "interrupted", "['x0']"]


def test_a_pool_of_processes_gives_the_same_answers():
    assert run(MULTIPROCESSING, 1) == ["True", "True"]


@pytest.mark.parametrize("audience", ["log", "terminal", "notebook"])
def test_a_progress_bar_needs_someone_to_watch_it(audience, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: audience == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_parallel, "_SECONDS_BEFORE_PROGRESS", 0)
    if audience == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert _parallel.map_fits(abs, [-1, -2], 2, 0) == [1, 2]
    assert ("0/2" in stream.getvalue()) == (audience != "log")
