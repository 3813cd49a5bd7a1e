"""Timing, running peers, and printing verdicts or writing them into the manual."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

METHODS = Path(__file__).parents[1] / "docs" / "methods"


@dataclass(frozen=True)
class Race:
    """Each side has its time in seconds, and its KKT violation over the lasso's largest lambda."""

    job: str
    peer: str
    ours: tuple[float, float]
    theirs: tuple[float, float]
    target: float
    pass_seconds: float = np.nan

    HEADER = (
        "| Job | Peer | hdstats, s | in X′r passes | Peer, s | Speed-up | Target | KKT, ours / peer's |\n"
        + "|---" * 8
        + "|"
    )

    @property
    def speed_up(self) -> float:
        return self.theirs[0] / self.ours[0]

    @property
    def met(self) -> bool:
        return self.speed_up >= self.target and not self.ours[1] > max(self.theirs[1], 1e-12)

    def __str__(self) -> str:
        cells = [
            self.job,
            self.peer,
            f"{self.ours[0]:.3g}",
            f"{self.ours[0] / self.pass_seconds:.0f}",
            f"{self.theirs[0]:.3g}",
        ]
        cells += [f"{self.speed_up:.2f}", f"{self.target:.2g}" + " **missed**" * (not self.met)]
        return "| " + " | ".join([*cells, f"{self.ours[1]:.0e} / {self.theirs[1]:.0e}"]).replace("nan", "–") + " |"


def best_of(rounds: int, run: Callable[[], Iterable[Race]]) -> Iterator[Race]:
    """Each side's fastest round. A shared machine has slow spells, and a brief job may fall wholly within one."""
    for same in zip(*(list(run()) for _ in range(rounds)), strict=True):
        yield replace(same[0], ours=min(race.ours for race in same), theirs=min(race.theirs for race in same))


def timed(job: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median time in seconds, and the last output."""
    times = []
    time.sleep(0.3)  # BLAS threads spin for a while after earlier work
    for _ in range(repeats):
        start = time.perf_counter()
        output = job()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), output


def run_r(peer: str, arrays: dict[str, np.ndarray], **settings: Any) -> dict[str, Any]:
    """Call a function of peers.R."""
    return run_peer(["Rscript", Path(__file__).with_name("peers.R")], arrays, {"peer": peer, **settings})


def run_python(peer: str, arrays: dict[str, np.ndarray], **settings: Any) -> dict[str, Any]:
    """Call a function of python_peers.py."""
    command = [os.environ[f"{peer.upper()}_PYTHON"], Path(__file__).with_name("python_peers.py")]
    return run_peer(command, arrays, {"peer": peer, **settings})


def run_peer(command: list[Any], arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> dict[str, Any]:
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


def fixed(value: float, digits: int = 3) -> str:
    return "–" if np.isnan(value) else f"{value:.{digits}f}".replace("-", "−")


def with_error(mean: float, error: float, digits: int = 3) -> str:
    return f"{fixed(mean, digits)} ({fixed(error, digits)})"


def log(label: str, figures: dict[str, float] | pd.Series) -> None:
    """Show progress, with the figures for which the manual's table has no column."""
    print(f"{label}: " + ", ".join(f"{name} {value:.3g}" for name, value in figures.items()), file=sys.stderr)


def markdown(table: pd.DataFrame) -> str:
    """Three significant digits, but every digit before the point."""

    def cell(value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "**no**"
        if not isinstance(value, float):
            return str(value)
        return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    rows = [list(table.columns), ["---"] * table.shape[1], *(map(cell, row) for row in table.to_numpy(object))]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def write_table(name: str, text: str) -> None:
    """Replace the table that follows the comment ``<!-- name -->`` in the manual."""
    marker = f"<!-- {name} -->\n\n"
    (page,) = (page for page in METHODS.glob("*.md") if marker in page.read_text("utf-8"))
    page.write_text(re.sub(rf"{marker}(\|.*\n)*", lambda _: marker + text, page.read_text("utf-8")), "utf-8")


def is_writing(partial: bool = False) -> bool:
    """Whether the environment has WRITE_MANUAL=1. A `partial` run, which lacks some of a table's rows, never writes."""
    asked = os.environ.get("WRITE_MANUAL") == "1"
    if asked and partial:
        print("This run lacks some rows, so the manual's table stays as it is.", file=sys.stderr)
    return asked and not partial


def publish(name: str | None, table: pd.DataFrame | str, partial: bool = False) -> None:
    """Print a table. If it has a name and the environment has WRITE_MANUAL=1, also put it into the manual."""
    print(text := table if isinstance(table, str) else markdown(table), flush=True)
    if name and is_writing(partial):
        write_table(name, text)


def report(name: str | None, rows: Iterable[dict[str, Any]], partial: bool = False) -> bool:
    """Publish the rows, and say whether all met their targets. A row without a target has no ``met``, or NaN."""
    table = pd.DataFrame(rows)
    publish(name, table.rename(columns=lambda name: name[0].upper() + name[1:]), partial)
    return "met" not in table or bool(table["met"].all())


def report_races(name: str, races: Iterable[Race], heading: str = "Job") -> bool:
    """Print each race in full as it ends, publish their times, and say whether all met their targets."""
    print(Race.HEADER)
    rows = []
    for race in races:
        print(race, flush=True)
        row = {heading: race.job, "Peer": race.peer, "hdstats, s": race.ours[0], "Peer, s": race.theirs[0]}
        rows.append(row | {"Speed-up": race.speed_up, "Target": race.target, "Met": race.met})
    print()
    publish(name, pd.DataFrame(rows))
    return all(row["Met"] for row in rows)


def require(*met: bool) -> None:
    if not all(met):
        sys.exit("A target was missed.")


def conclude(rows: list[dict[str, Any]], name: str | None = None, partial: bool = False) -> None:
    """Publish the table, by default under the script's name, and fail if any row's ``met`` is false."""
    require(report(name or Path(sys.argv[0]).stem, rows, partial))
