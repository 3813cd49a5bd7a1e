"""Survival curves."""

from collections.abc import Sequence

import numpy as np

from hdstats._typing import Floats
from hdstats.report.axes import Axes, key, literals, prepare, style


def curves(steps: Sequence[tuple[object, Floats, Floats]], label: str, ax: Axes | None) -> Axes:
    """Each has a name, the times of its steps, and its values after them."""
    ax, origin = prepare(ax), min(times.min(initial=0) for _, times, _ in steps)
    lines = [
        ax.plot(np.append(origin, times), np.append(1, values), drawstyle="steps-post", **style(k))[0]
        for k, (_, times, values) in enumerate(steps)
    ]
    ax.set(xlabel="time", ylabel=label, ylim=(0, 1.02))
    ax.set_xlim(left=origin)
    key(ax, lines, literals(name for name, _, _ in steps))
    return ax
