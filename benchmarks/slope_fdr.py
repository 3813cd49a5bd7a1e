"""The FDR and power of SLOPE's own selection at q = 0.1. Target: q p0 / p on an orthogonal design with known sigma."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from common import conclude
from joblib import Parallel, delayed
from scipy import stats

import hdstats as hd
from hdstats.simulate import Simulation

Q, ORTHOGONAL_COLUMNS = 0.1, 200
Outcome = tuple[float, float]  # the share of the selection that is false, and the share of the signals found


def outcome(selected: list[str], signals: list[str]) -> Outcome:
    found = len(set(selected) & set(signals))
    return (len(selected) - found) / max(len(selected), 1), found / len(signals) if signals else np.nan


def orthogonal(k: int, seed: int) -> Outcome:
    n, p, rng = 250, ORTHOGONAL_COLUMNS, np.random.default_rng(seed)
    X = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, p))]))[0][:, 1:]
    y = np.sqrt(2 * np.log(p)) * X[:, :k].sum(axis=1) + rng.normal(size=n)
    result = hd.LM(y, X, penalty=hd.penalties.SLOPE(Q, "bh")).fit(sigma=1)
    return outcome(result.selected, [f"x{j}" for j in range(k)])


def simulated(design: Callable[..., Simulation], seed: int) -> Outcome:
    study = design(seed=seed)
    build = hd.lmm if "|" in study.formula else hd.lm
    result = build(study.formula, study.data, penalty="slope", unpenalized=study.unpenalized).fit()
    return outcome(result.selected, study.signals)


def row(name: str, run: Callable[[int], Outcome], replicates: int, exact: float = np.nan) -> dict[str, object]:
    false, found = np.transpose(Parallel(-1)(map(delayed(run), range(replicates))))
    error = stats.sem(false)
    met = np.isnan(exact) or abs(false.mean() - exact) <= 2.5 * error
    return {"design": name, "FDR": false.mean(), "SE": error, "q p0/p": exact, "power": found.mean(), "met": met}


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    gaussian = partial(hd.simulate.regression, 200, 1000, n_signals=10, effect=0.5, snr=2.5)
    designs = {
        "independent, n=200, p=1,000": partial(gaussian, rho=0),
        "AR(0.5)": partial(gaussian, rho=0.5),
        "AR(0.8)": partial(gaussian, rho=0.8),
        "null trial": partial(hd.simulate.trial, effects=()),
        "trial, three genes": hd.simulate.trial,
        "genes and labs": hd.simulate.genes_and_labs,
    }
    conclude(
        [
            row(f"orthogonal, {k} signals", partial(orthogonal, k), replicates, Q * (1 - k / ORTHOGONAL_COLUMNS))
            for k in (0, 10, 100)
        ]
        + [row(name, partial(simulated, design), replicates) for name, design in designs.items()]
    )
