"""Survival data, stored answers, and the partial likelihood written out by its definition."""

from functools import cache

import numpy as np
import pandas as pd
from support import REFERENCE, stored

import hdstats as hd


@cache
def _table(name):
    if name == "pbc":
        return hd.datasets.load("pbcseq").query("day == 0")
    table = pd.read_csv(REFERENCE / f"{name}.csv")
    if name == "lung":
        table = table.assign(months=np.ceil(table["time"] / 30), w=1 + table["age"] % 3, sampling=table["age"] / 50)
        table = table.dropna(subset=["inst", "ph.ecog"])
    return table


def table(name):
    return _table(name).copy()


def cases(kind):
    return {
        "argvalues": stored("survival")[kind],
        "ids": [f"{each['data']}-{k}" for k, each in enumerate(stored("survival")[kind])],
    }


def simulated(n, p, effects=(), seed=0, ties=False, centres=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, p)), columns=[f"x{j}" for j in range(p)])
    eta = data.to_numpy()[:, : len(effects)] @ np.array(effects, dtype=float)
    if centres:
        data["centre"] = np.arange(n) % centres
        eta = eta + 0.7 * rng.normal(size=centres)[data["centre"]]
    lifetime, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2.5, n)
    time = np.minimum(lifetime, censoring)
    return data.assign(time=np.ceil(4 * time) if ties else time, event=1 * (lifetime <= censoring))


def partial_likelihood(eta, stop, event, start=None, strata=None, weights=None, ties="efron"):
    """The log-likelihood and its gradient in eta, one risk set at a time."""
    n = len(eta)
    start = np.full(n, -np.inf) if start is None else np.asarray(start)
    strata, weights = np.zeros(n) if strata is None else np.asarray(strata), np.ones(n) if weights is None else weights
    stop, event, risks = np.asarray(stop), np.asarray(event) > 0, weights * np.exp(eta)
    llf, gradient = (weights * event) @ eta, weights * event
    for stratum, time in set(zip(strata[event], stop[event], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (time <= stop)
        dying = at_risk & event & (stop == time)
        for step in range(dying.sum()):
            shares = risks * (at_risk - dying * (step / dying.sum() if ties == "efron" else 0))
            llf -= weights[dying].mean() * np.log(shares.sum())
            gradient = gradient - weights[dying].mean() * shares / shares.sum()
    return llf, gradient
