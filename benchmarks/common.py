"""Timing, running R, and printing verdicts."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def timed(job: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median time in seconds, and the last output."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        output = job()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), output


def run_r(peer: str, arrays: dict[str, np.ndarray], **settings: Any) -> dict[str, Any]:
    """Call a function of peers.R."""
    return _run(["Rscript", Path(__file__).with_name("peers.R")], arrays, {"peer": peer, **settings})


def run_adelie(arrays: dict[str, np.ndarray], **settings: Any) -> dict[str, Any]:
    return _run([os.environ["ADELIE_PYTHON"], Path(__file__).with_name("adelie_peer.py")], arrays, settings)


def _run(command: list[Any], arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> dict[str, Any]:
    """Arrays go through binary files, and the answer comes back as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.asarray(array, dtype=float).ravel(order="F").tofile(Path(folder, name))
        job = {"shapes": {name: np.shape(array) for name, array in arrays.items()}, **settings}
        Path(folder, "job.json").write_text(json.dumps(job))
        subprocess.run([*command, folder], check=True)
        return json.loads(Path(folder, "answer.json").read_text())


def sparse_path(answer: dict[str, Any], shape: tuple[int, int]) -> np.ndarray:
    """The lambdas x coefficients matrix that a peer sent as triplets."""
    path = np.zeros(shape)
    path[answer["lambda"], answer["column"]] = answer["value"]
    return path


def conclude(rows: list[dict[str, Any]]) -> None:
    """Print the table, and fail if any row's ``met`` is false."""
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format=lambda value: f"{value:.3g}", na_rep=""))
    if not table["met"].all():
        sys.exit("A target was missed.")
