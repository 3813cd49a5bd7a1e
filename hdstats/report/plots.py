"""Plots. matplotlib is imported on first use."""

from typing import Any

import numpy as np
import pandas as pd

_LABELLED = 10


def plot_path(coefficients: pd.DataFrame, ax: Any = None) -> Any:
    """One line for each column against lambda, the index. The first to leave zero are named."""
    import matplotlib.pyplot as plt

    ax = ax or plt.subplots(layout="constrained")[1]
    coefficients = coefficients[coefficients.index > 0]
    lambdas, values = coefficients.index.to_numpy(), coefficients.to_numpy()
    order = np.lexsort((-np.abs(values).sum(axis=0), -np.count_nonzero(values, axis=0)))
    ax.plot(lambdas, values[:, order[_LABELLED:]], color="0.8", linewidth=0.6)
    lines = ax.plot(lambdas, values[:, order[:_LABELLED]])
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlim=(1.1 * lambdas.max(), lambdas.min() / 1.1), xscale="log", xlabel="lambda", ylabel="coefficient")
    if lines:
        legend = ax.legend(
            lines,
            list(coefficients.columns[order[:_LABELLED]]),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax
