"""Every speed benchmark beside its peers, in one run. It prints a Markdown table and draws docs/methods/speed.svg.

Times run from the array to the finished path, on the same lambdas. Each path's KKT violation is recomputed here,
and hdstats is held to no more than its peer's. The peers are:

    R with glmnet, lme4 and jsonlite     on the PATH, as Rscript
    scikit-learn, sortedl1 and cvxpy     in this environment
    adelie and skglm                     in environments whose Pythons ADELIE_PYTHON and SKGLM_PYTHON name

Usage: speed.py [CSV files of real data, with the response y]
"""

import sys
from itertools import chain
from pathlib import Path

import group_path
import lme4_speed
import matplotlib.pyplot as plt
import mixed_speed
import separable_paths
import slope_path
import sorted_speed
from common import Race, publish
from workloads import SHAPES


def draw(races: list[Race]) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, ax = plt.subplots(figsize=(7.5, 0.8 + 0.22 * len(races)), layout="constrained")
    labels = [f"{race.job} / {race.peer}" for race in races]
    ax.barh(labels, [race.speed_up - 1 for race in races], left=1, color=["C0" if race.met else "C3" for race in races])
    ax.plot([race.target for race in races], labels, "k|", markersize=10, label="target")
    ax.set(xscale="log", xlabel="the peer's time over that of hdstats", ylim=(len(races) - 0.3, -0.7))
    ax.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    ax.tick_params(labelsize=8)
    ax.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "methods" / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    separable = map(separable_paths.races, [*SHAPES, "khan", *sys.argv[1:], "sparse"])
    races = []
    for race in chain(
        *separable,
        slope_path.races(),
        group_path.races(),
        mixed_speed.races(),
        lme4_speed.races(),
        sorted_speed.races(),
    ):
        print(race, file=sys.stderr, flush=True)
        races.append(race)
    publish("speed", "\n".join([Race.HEADER, *map(str, races), ""]))
    draw(races)
    if not all(race.met for race in races):
        sys.exit("A target was missed.")
