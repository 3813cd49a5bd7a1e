"""Genotypes with simulated linkage. Needs bed-reader, and Linux for the memory.

Targets: a default fit on 5,000 x 200,000 stays under 1.5 GB; the scan's FDR is at most q plus two standard errors.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from bed_reader import create_bed
from common import fixed, report, require, with_error
from scipy import signal, special, stats

import hdstats as hd

Q, CHROMOSOME, MOST_GB = 0.1, 2000, 1.5
DEFAULT_FIT = """
import sys, time, numpy as np, hdstats as hd
start, rng = time.perf_counter(), np.random.default_rng(1)
genotypes = hd.genetics.read_bed(sys.argv[1], rng.normal(size=(5000, 3)))
causal = genotypes.take(None, np.arange(1000, 200000, 10000))
result = hd.LM(0.15 * causal @ (1 / causal.std(axis=0)) + rng.normal(size=5000), genotypes).fit()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(len(result.selected), time.perf_counter() - start, int(peak) * 1024 / 1e9)
"""


def write(path: Path, n: int, p: int, rng: np.random.Generator) -> None:
    """Haplotypes are AR(0.95) normals cut at allele frequencies of 5% to 50%; 1% of the calls are missing.

    Each chromosome deals the same ones out to the samples in a new order.
    """
    latent = signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=(2, n, CHROMOSOME + 100)))[..., 100:]
    dosages = np.sum(latent < special.ndtri(rng.uniform(0.05, 0.5, CHROMOSOME)), axis=0, dtype=np.int8).T.copy()
    dosages[rng.uniform(size=dosages.shape) < 0.01] = -127
    with create_bed(path, n, p, properties={"chromosome": (1 + np.arange(p) // CHROMOSOME).astype(str)}) as bed:
        for _ in range(p // CHROMOSOME):
            for marker in dosages.take(rng.permutation(n), axis=1):
                bed.write(marker)


def scan_once(genotypes: hd.genetics.Genotypes, k: int, rng: np.random.Generator) -> tuple[float, float]:
    """A discovery is true if its leading marker has a correlation of at least 0.3 with a causal one."""
    n, p = genotypes.shape
    causal = stats.zscore(genotypes.take(None, rng.choice(p, k, replace=False)))
    y = causal @ (np.sqrt(2 * np.log(p) / n) * np.linspace(0.8, 1.6, k)) + rng.normal(size=n)
    leaders = genotypes.markers.index.get_indexer(hd.genetics.scan(y, genotypes, Q).discoveries)
    if leaders.size == 0:
        return 0.0, 0.0
    linked = np.abs(stats.zscore(genotypes.take(None, leaders)).T @ causal / n) >= 0.3
    return np.mean(~linked.any(axis=1)), linked.any(axis=0).sum() / max(k, 1)


if __name__ == "__main__":
    replicates, rng, rows = int(sys.argv[1]) if sys.argv[1:] else 100, np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "large.bed"), 5000, 200000, rng)
        output = subprocess.run([sys.executable, "-c", DEFAULT_FIT, path], check=True, stdout=subprocess.PIPE).stdout
        selected, seconds, peak = map(float, output.split())
        fit = {"job": "Default fit, 5,000 × 200,000 genotypes, 20 causal", "selected": selected, "seconds": seconds}
        fit_met = report("genome_fit", [fit | {"peak memory, GB": peak, "at most": MOST_GB, "met": peak < MOST_GB}])
        write(path := Path(folder, "small.bed"), 2000, 20000, rng)
        genotypes = hd.genetics.read_bed(path)
        for k in (0, 5, 20):
            false, power = np.transpose([scan_once(genotypes, k, rng) for _ in range(replicates)])
            rate, error = false.mean(), stats.sem(false)
            row = {"causal markers": k, "FDR (SE)": with_error(rate, error)}
            rows.append(row | {"power": fixed(power.mean() if k else np.nan, 2), "met": rate <= Q + 2 * error})
    require(fit_met, report("genome_scan", rows))
