"""Threads, processes and interrupts, each in an interpreter of its own; and the progress line."""

import io
import os
import subprocess
import sys
import threading
import time

import pytest

from hdstats import _parallel, _progress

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
    gaps = np.where(X[:, 3:6] > 1, np.nan, X[:, :3])
    return result.tuning, result.debiased(), hd.LM(y, gaps, penalty=None, missing="impute").fit().bse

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
    assert run(MULTIPROCESSING, 1) == ["True"] * 3


@pytest.mark.parametrize("audience", ["log", "terminal", "notebook"])
def test_progress_is_shown_if_someone_watches(audience, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: audience == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "_SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(_progress, "_SECONDS_BETWEEN", 0.001)
    if audience == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)

    def wait_to_be_shown(fold):
        text, deadline = f"fold {fold} of 2, lambda 1 of 1", time.monotonic() + (0.05 if audience == "log" else 60)
        for _ in _progress.counted([0], "lambda", 1):
            while text not in stream.getvalue() and time.monotonic() < deadline:
                time.sleep(0.001)
        return text in stream.getvalue()

    with _parallel.computation():
        assert _parallel.map_fits(wait_to_be_shown, [1, 2], 2, 0, "fold") == [audience != "log"] * 2
    assert not stream.getvalue().rstrip("\r").rpartition("\r")[2].strip()  # the line is wiped
    assert not any(isinstance(each, _progress._Line) for each in threading.enumerate())


def test_a_job_within_a_job_keeps_to_one_thread():
    def after_an_inner_job(_):
        _parallel.map_fits(abs, [1], 1, 0, "fit")
        return _parallel.solver_threads()

    assert _parallel.map_fits(after_an_inner_job, [0], 1, 0, "fold") == [1]
