"""Extra memory of a tuned mixed fit at 500 subjects x 6 visits x 20,000 columns. Target: 1.5 times the design.

It is the rise of the process's peak resident size (Linux), so it counts BLAS and the compiled core too.
"""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import conclude, timed

import hdstats as hd


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def measure(interface: str, make: Callable[[], hd.LMM], size: int) -> dict[str, object]:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    seconds, result = timed(lambda: make().fit(), 1)
    extra = (resident("VmHWM") - before) / size
    return {
        "from": interface,
        "seconds": seconds,
        "selected": len(result.selected),
        "design MB": size // 10**6,
        "extra / design": extra,
        "met": extra <= 1.5 and result.converged,
    }


if __name__ == "__main__":
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(500), 6)
    X = rng.standard_normal((3000, 20000))
    Z = np.column_stack([np.ones(3000), X[:, 0]])
    y = X[:, :10].sum(axis=1) + np.sum(Z * rng.normal(size=(500, 2))[subjects], axis=1) + rng.normal(size=3000)
    data = pd.DataFrame(X).add_prefix("x").copy()
    data = pd.concat([data, pd.DataFrame({"y": y, "subject": subjects})], axis=1)
    conclude(
        [
            measure("arrays", lambda: hd.LMM(y, X, groups=subjects, exog_re=Z), X.nbytes),
            measure("formula", lambda: hd.lmm("y ~ cols('x*') + (x0 | subject)", data), X.nbytes),
        ]
    )
