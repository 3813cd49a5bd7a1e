"""One model for each of 20,000 features, beside limma and a loop of lmerTest; and the growth of time and memory.

Times run from the table to the tests of one coefficient, with moderation. lmerTest is scaled up from 100 features.
In place of a KKT violation, the peer's side shows the median relative difference of its t statistics from ours.
"""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import Race, fixed, report, report_races, require, run_peer, timed

import hdstats as hd

FEATURES, LOOPED = 20_000, 100
JOBS = {"": 1, " + (1 | subject)": 300, " + (time | subject)": 100, " + (1 | subject) + (1 | batch)": 100}


def study(p: int) -> pd.DataFrame:
    """50 subjects with 3 visits each, in 6 batches. The variances differ between genes."""
    rng, row = np.random.default_rng(0), np.arange(150)
    layout = pd.DataFrame(
        {"subject": row // 3, "time": row % 3, "arm": row // 3 % 2, "batch": rng.permutation(row % 6)}
    )
    genes = rng.normal(size=(p, 150)) + rng.uniform(0, 1.5, (p, 1)) * rng.normal(size=(p, 50))[:, layout["subject"]]
    genes += 0.3 * rng.normal(size=(p, 6))[:, layout["batch"]]
    genes += 0.3 * rng.normal(size=(p, 50))[:, layout["subject"]] * layout["time"].to_numpy()
    genes *= np.sqrt(5 / rng.chisquare(5, (p, 1)))
    return pd.concat([layout, pd.DataFrame(genes.T, copy=False).add_prefix("gene_")], axis=1)


def analysis(data: pd.DataFrame, bars: str, moderate: bool = True) -> pd.DataFrame:
    return hd.featurewise(f"cols('gene_*') ~ arm * time{bars}", data, moderate=moderate).fit().test("arm:time")


def label(bars: str) -> str:
    return f"`{bars.removeprefix(' + ')}`".replace("|", "\\|") if bars else "None"


def races() -> Iterator[Race]:
    data, script = study(FEATURES), ["Rscript", Path(__file__).with_name("featurewise_peers.R")]
    for bars, target in JOBS.items():
        count = LOOPED if bars else FEATURES
        arrays = {name: data[name] for name in data.columns[:4]} | {"genes": data.iloc[:, 4 : 4 + count].T}
        answer = run_peer(script, arrays, {"bars": bars})
        ours = analysis(data.iloc[:, : 4 + count], bars, moderate=not bars)["t"]
        if (gap := np.median(np.abs(answer["t"] / ours - 1))) > 1e-4:
            raise AssertionError(f"The t statistics with {bars!r} differ by {gap:.1g}.")
        seconds = timed(lambda bars=bars: analysis(data, bars), 3 if bars else 7)[0]
        theirs = answer["seconds"] * FEATURES / count, gap
        yield Race(label(bars), "lmerTest" if bars else "limma", (seconds, np.nan), theirs, target)


def growth(bars: str) -> dict[str, object]:
    tables = [study(p) for p in (FEATURES, 10 * FEATURES)]
    small, large = (
        timed(lambda each=each: analysis(each, bars), repeats)[0] for each, repeats in zip(tables, (3, 1), strict=True)
    )
    tracemalloc.start()
    analysis(tables[1], bars)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    row = {"random effects": label(bars), "time over that of 20,000": fixed(large / small, 1)}
    return row | {"memory, MB": fixed(peak, 0), "met": large / small <= 12 and peak < 500}


if __name__ == "__main__":
    require(
        report_races("featurewise_speed", races(), "Random effects"),
        report("featurewise_growth", [growth(""), growth(" + (1 | subject)")]),
    )
