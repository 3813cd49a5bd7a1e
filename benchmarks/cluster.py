"""The default analysis and `featurewise` on a methylation array in Zarr, on a local Dask cluster that cannot hold it.

It runs with one worker, with two, and with two of which one is killed halfway through each job. Bytes moved are those
of the loopback interface, so nothing else should use it. The array takes 3.6 GB of a temporary folder. Linux only.

Usage: cluster.py [--features 450000] [--samples 2000]
"""

import argparse
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import dask.array
import numpy as np
import pandas as pd
import psutil
import zarr
from common import publish
from distributed import Client, LocalCluster
from scipy import signal as filters
from scipy import special

import hdstats as hd

CHUNK, WORKER_BYTES, N_SIGNALS = 2000, 1e9, 5
# By default Dask's workers hand each chunk's memory back to Linux, and must have it cleared again for the next.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}


def write_study(folder: Path, n: int, p: int) -> pd.DataFrame:
    """Shares of methylation, with three cell types and AR(0.5) neighbours. Five sites and age move the response."""
    rng = np.random.default_rng(0)
    cells, age = rng.normal(size=(n, 3)), rng.normal(size=n)
    y, causes = 0.3 * age + rng.normal(size=n), np.linspace(10, p - 10, N_SIGNALS).astype(int)
    stored = zarr.create_array(folder / "X.zarr", shape=(n, p), chunks=(n, CHUNK), dtype="float32", compressors=None)
    for start in range(0, p, CHUNK):
        width = min(CHUNK, p - start)
        logits = filters.lfilter([0.75**0.5], [1, -0.5], rng.standard_normal((n, width), dtype=np.float32))
        X = special.expit((logits + cells @ rng.normal(0, 0.3, (3, width))) / 2 + rng.normal(0, 1.5, width))
        stored[:, start : start + width] = X
        own = X[:, causes[(causes >= start) & (causes < start + width)] - start]
        y += 0.25 * ((own - own.mean(axis=0)) / own.std(axis=0)).sum(axis=1)
    print("Planted:", [f"cg{j}" for j in causes], flush=True)
    return pd.DataFrame({"y": y, "age": age}, [f"s{i}" for i in range(n)])


def analysis(data: anndata.AnnData) -> list[Any]:
    result = hd.lm("y ~ age + cols('cg*')", data, unpenalized="age").fit()
    refit, report = result.refit(), result.fdr(q=0.1)
    str(refit.summary()), str(report)
    print("Selected:", result.selected, "Sets:", report.sets, flush=True)
    return [refit.summary_frame(), pd.DataFrame(report.sets), result.params]


def each_feature(data: anndata.AnnData) -> list[Any]:
    return [hd.featurewise("cols('cg*') ~ y + age", data).fit().test("y")]


def measured(job: Callable[[], list[Any]], client: Client, kill_after: float) -> tuple[list[Any], dict[str, Any]]:
    """Memory is resident, and sampled twenty times a second. This process is both the client and the scheduler."""
    me, peaks, ended = psutil.Process(), np.zeros(2), threading.Event()
    pids = list(client.run(os.getpid).values())
    began, moved, killed = time.perf_counter(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent, []

    def watch() -> None:
        while not ended.wait(0.05):
            if not killed and time.perf_counter() - began > kill_after:
                killed.append(os.kill(pids[0], signal.SIGKILL))
            if not killed:
                workers = sum(psutil.Process(pid).memory_info().rss for pid in pids)
                np.maximum(peaks, [me.memory_info().rss, workers], out=peaks)

    (watcher := threading.Thread(target=watch)).start()
    try:
        tables = job()
    finally:
        ended.set()
        watcher.join()
    assert killed or kill_after == np.inf
    moved = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - moved
    memory = np.full(2, np.nan) if killed else peaks / 1e9
    figures = {"Seconds": time.perf_counter() - began, "Client, GB": memory[0], "Workers, GB": memory[1]}
    return tables, figures | {"Moved, GB": moved / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=450_000)
    parser.add_argument("--samples", type=int, default=2000)
    options, rows, first, seconds = parser.parse_args(), [], {}, {}
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in KEEP_MEMORY.items()})
    with tempfile.TemporaryDirectory() as name:
        samples = write_study(Path(name), options.samples, options.features)
        sites = pd.DataFrame(index=[f"cg{j}" for j in range(options.features)])
        for workers, kills in ((1, False), (2, False), (2, True)):
            settings = {"threads_per_worker": 1, "memory_limit": WORKER_BYTES, "dashboard_address": None}
            with LocalCluster(n_workers=workers, host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
                data = anndata.AnnData(dask.array.from_zarr(Path(name, "X.zarr")), samples, sites)
                for label, job in (("`featurewise`", each_feature), ("The analysis", analysis)):
                    client.wait_for_workers(workers)
                    kill_after = seconds[label] / 2 if kills else np.inf
                    tables, figures = measured(lambda: job(data), client, kill_after)  # noqa: B023
                    earlier, seconds[label] = first.setdefault(label, tables), figures["Seconds"]
                    same = all(a.equals(b) for a, b in zip(tables, earlier, strict=True))
                    count = f"{workers}, one killed" if kills else workers
                    rows.append({"Job": label, "Workers": count, **figures, "Same bits": "yes" if same else "**no**"})
                    print(rows[-1], flush=True)
    publish("cluster", pd.DataFrame(rows).sort_values("Job", kind="stable"))
    if any(row["Same bits"] != "yes" for row in rows):
        sys.exit("A result changed.")


if __name__ == "__main__":
    main()
