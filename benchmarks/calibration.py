"""Runs the default analysis (fit, refit, FDR report) over a grid of designs, and fails if it breaks a promise.

Targets: without a signal at most 0.3 columns are selected on average; no type I error or FDR is significantly above
its level, at 5% over the whole grid; a sham arm rejects in at most 7% of runs; and every row of a refit agrees with
itself.
"""

import argparse
import re
import sys
import warnings
import zlib
from pathlib import Path
from typing import Any

import calibration_multinomial
import calibration_ordinal
import numpy as np
import pandas as pd
from calibration_designs import Sham, Trial, grid
from calibration_gaps import gap_cells
from calibration_survival import survival_cells
from common import METHODS, is_writing
from joblib import Parallel, delayed
from scipy import special

import hdstats as hd

ALPHA, Q, MOST_SELECTED, MOST_SHAM = 0.05, 0.1, 0.3, 0.07
LEVELS = {"arm": ALPHA, "arm × time": ALPHA, "FDR": Q}


def analyse(cell: Trial | Sham, planted: bool, seed: int, run: int) -> dict[str, float]:
    """One data set, which depends on nothing but these arguments."""
    replicate = cell.draw(np.random.default_rng([seed, zlib.crc32(str(cell).encode()), planted, run]), planted)
    with warnings.catch_warnings(action="ignore", category=hd.ConvergenceWarning):
        result = replicate.model.fit()
        table = result.refit().summary_frame().dropna()
        sets = None if replicate.signals is None else result.fdr(Q).sets
    rejected, lower, upper = table["P adjusted"] < ALPHA, table.iloc[:, -2], table.iloc[:, -1]
    agrees = table["coef"].between(lower, upper) & (rejected == ((lower > 0) | (upper < 0)))
    outcome = {"incoherent": float(not agrees.all()), "not converged": float(not result.converged)}
    outcome |= {
        label: float(rejected.get(name, False)) for label, name in zip(LEVELS, replicate.null_terms, strict=False)
    }
    if replicate.signals is not None and sets is not None:
        outcome["selected"] = len(set(result.selected) - replicate.signals)
        hits = [len(replicate.signals.intersection(each)) for each in sets]
        outcome["FDR"], outcome["found"] = hits.count(0) / max(len(hits), 1), sum(hits)
    return outcome


def excess_pvalue(rates: pd.Series, level: float) -> float:
    """The binomial tail of their sum. Shares between 0 and 1 vary less than that, so the test is then cautious."""
    total = rates.sum()
    return float(special.betainc(total, len(rates) - total + 1, level)) if total else 1.0


def failures(cell: Trial | Sham, scenarios: list[pd.DataFrame], n_tests: int) -> list[str]:
    """The promises that a cell breaks. Its first scenario has no signal."""
    broken = [
        f"{label} is {runs[label].mean():.3f}"
        for runs in scenarios
        for label, level in LEVELS.items()
        if label in runs
        and (
            excess_pvalue(runs[label], level) < 0.05 / n_tests
            or (isinstance(cell, Sham) and runs[label].mean() > MOST_SHAM)
        )
    ]
    if "selected" in scenarios[0] and scenarios[0]["selected"].mean() > MOST_SELECTED:
        broken.append(f"{scenarios[0]['selected'].mean():.2f} columns are selected from noise")
    if any(runs["incoherent"].any() for runs in scenarios):
        broken.append("a row of a refit disagrees with itself")
    return broken


def table_row(cell: Trial | Sham, scenarios: list[pd.DataFrame], broken: list[str]) -> str:
    def means(label: str, chosen: list[pd.DataFrame], digits: int) -> str:
        return " / ".join(f"{runs[label].mean():.{digits}f}" for runs in chosen if label in runs)

    cells = [means("selected", scenarios[:1], 2), *(means(label, scenarios, 3) for label in LEVELS)]
    return (
        "| " + " | ".join([f"{cell}{' **missed**' if broken else ''}", *cells, means("found", scenarios[1:], 1)]) + " |"
    )


def overview(outcomes: list[list[pd.DataFrame]], options: argparse.Namespace) -> str:
    runs = pd.concat([runs for scenarios in outcomes for runs in scenarios]).reindex(columns=[*LEVELS, "not converged"])
    files = "".join(f" --columns {Path(each).name}" for each in options.columns)
    files += "" if options.part == "main" else f" --part {options.part}"
    return (
        f"`python calibration.py --seed {options.seed} --runs {options.runs}{files}`: {len(outcomes)} cells and "
        f"{len(runs):,} analyses, of which {runs['not converged'].sum():.0f} did not converge. Over all cells the "
        f"type I error is {runs['arm'].mean():.3f} for the arm and {runs['arm × time'].mean():.3f} for its slope, "
        f"and the FDR is {runs['FDR'].mean():.3f}."
        + (f" Each sham arm has {options.sham_runs} runs." if options.part == "main" else "")
    )


def other_outcomes(files: list[str]) -> dict[str, list[Any]]:
    questions = {"Times to an event": survival_cells(files), **calibration_ordinal.cells()}
    return questions | {"Classes without an order": calibration_multinomial.cells(files)}


PARTS = {
    "main": (grid, "calibration.md"),
    "outcomes": (other_outcomes, "measured-outcomes.md"),
    "gaps": (lambda files: {"Gaps in thousands of columns": gap_cells(files)}, "measured-gaps.md"),
}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--runs", type=int, default=200, help="of each cell, without signals and again with them")
    parser.add_argument("--sham-runs", type=int, default=400)
    parser.add_argument("--columns", action="append", default=[], help="a CSV file of real columns; 70 rows or more")
    parser.add_argument("--only", default="", help="a regular expression for the cells' names")
    parser.add_argument("--part", choices=PARTS, default="main", help="of the grid; each has a page of the manual")
    return parser.parse_args()


def main() -> None:
    options = read_options()
    questions, page = PARTS[options.part]
    cells = {cell: title for title, listed in questions(options.columns).items() for cell in listed}
    outcomes = {}
    with Parallel(-1) as parallel:
        for cell in (cell for cell in cells if re.search(options.only, str(cell))):
            count, scenarios = (options.sham_runs, [False]) if isinstance(cell, Sham) else (options.runs, [False, True])
            outcomes[cell] = [
                pd.DataFrame(parallel(delayed(analyse)(cell, planted, options.seed, run) for run in range(count)))
                for planted in scenarios
            ]
            print(table_row(cell, outcomes[cell], []), file=sys.stderr, flush=True)
    n_tests = sum(label in runs for scenarios in outcomes.values() for runs in scenarios for label in LEVELS)
    broken = {cell: failures(cell, scenarios, n_tests) for cell, scenarios in outcomes.items()}
    lines = [overview(list(outcomes.values()), options)]
    for title in dict.fromkeys(cells[cell] for cell in outcomes):
        lines += ["", f"| {title} | Selected | Arm | Arm × time | FDR | Found |", "|---" * 6 + "|"]
        lines += [table_row(cell, outcomes[cell], broken[cell]) for cell in outcomes if cells[cell] == title]
    text = "\n".join(lines)
    print(text)
    if is_writing(partial=bool(options.only) or not options.columns):
        manual = METHODS / page
        before, _, after = re.split(
            r"(?<=<!-- grid -->\n)(.*)(?=<!-- end of grid -->)", manual.read_text("utf-8"), flags=re.S
        )
        manual.write_text(f"{before}\n{text}\n\n{after}", "utf-8")
    if missed := [f"{cell}: {reason}" for cell, reasons in broken.items() for reason in reasons]:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
