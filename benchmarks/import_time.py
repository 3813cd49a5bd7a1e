"""``import hdstats`` must take no longer than ``import statsmodels.api``.

Run ``python benchmarks/import_time.py``. Each import is timed in a fresh process, and the two take turns.
"""

import argparse
import subprocess
import sys
from statistics import median

from common import conclude

OURS, PEER = "hdstats", "statsmodels.api"


def import_seconds(module: str) -> float:
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    rounds = [(import_seconds(OURS), import_seconds(PEER)) for _ in range(1 + parser.parse_args().repeats)]
    ours, theirs = map(median, zip(*rounds[1:], strict=True))  # the first round fills the caches
    conclude([{f"`{OURS}`, s": ours, f"`{PEER}`, s": theirs, "ratio": ours / theirs, "met": ours <= theirs}])
