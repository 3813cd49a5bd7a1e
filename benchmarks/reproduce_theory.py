"""What Bogdan and co-authors show of SLOPE, the lasso, least squares and ridge."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import linalg, optimize, stats

import hdstats as hd

AS_GIVEN = {"intercept": False, "standardize": False}


def repeated(run: Callable[..., Any], replicates: int, *arguments: Any) -> np.ndarray:
    return np.array(Parallel(-1)(delayed(run)(np.random.default_rng(seed), *arguments) for seed in range(replicates)))


def with_error(runs: np.ndarray, digits: int = 3) -> str:
    return f"{runs.mean():.{digits}f} ({stats.sem(runs):.{digits}f})"


def _false_shares(rng: np.random.Generator, p: int, k: int, levels: tuple[float, ...]) -> list[float]:
    y = rng.normal(size=p) + 2 * np.sqrt(2 * np.log(p)) * (np.arange(p) < k)
    models = (hd.LM(y, np.eye(p), penalty=hd.penalties.SLOPE(q, "bh"), **AS_GIVEN) for q in levels)
    selections = (model.fit(1 / p).params.to_numpy() != 0 for model in models)  # unit columns and sigma = 1
    return [selected[k:].sum() / max(selected.sum(), 1) for selected in selections]


def slope_fdr(replicates: int = 500, p: int = 200) -> pd.DataFrame:
    rows, levels = [], (0.05, 0.1, 0.2)
    for k in (0, 10, 50, 100):
        runs = repeated(_false_shares, replicates, p, k, levels)
        rows.append(
            [
                k,
                *(
                    c
                    for q, own in zip(levels, runs.T, strict=True)
                    for c in (f"{q * (1 - k / p):.3f}", with_error(own))
                ),
            ]
        )
    return pd.DataFrame(rows, columns=["Signals", *(name for q in levels for name in (f"Bound, q = {q}", "Ours"))])


def _conditions(rng: np.random.Generator, rho: float, positive: bool, sizes: list[int]) -> list[list[bool]]:
    X = np.sqrt(1 - rho) * rng.normal(size=(100, 300)) + np.sqrt(rho) * rng.normal(size=(100, 1))
    signs = np.ones(300) if positive else rng.choice([-1.0, 1.0], 300)
    betas = [signs * (np.arange(300) < k) for k in sizes]
    return [
        [hd.diagnostics.irrepresentable(X, beta).holds for beta in betas],
        [hd.diagnostics.identifiable(X, beta, exact=False).holds for beta in betas],
    ]


def _donoho_tanner(n: int, p: int) -> float:
    """The k at which the l1 norm's cone of descent has the statistical dimension n."""

    def dimension(k: float) -> float:
        def bound(t: float) -> float:
            return k * (1 + t**2) + 2 * (p - k) * ((1 + t**2) * stats.norm.sf(t) - t * stats.norm.pdf(t))

        return optimize.minimize_scalar(bound, bounds=(0, 10)).fun

    return optimize.brentq(lambda k: dimension(k) - n, 1, n)


def recovery_curves(replicates: int = 200) -> pd.DataFrame:
    sizes, theory = (
        [1, 2, 4, 6, 8, 10, 13, 18, 24, 28, 32, 36, 42, 48, 56],
        (100 / (2 * np.log(300)), _donoho_tanner(100, 300)),
    )
    rows = [["theory, independent columns", *(f"{k:.1f}" for k in theory)]]
    designs = {
        "independent": (0, False),
        "correlation 0.9": (0.9, False),
        "correlation 0.9, positive signs": (0.9, True),
    }
    axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")[1]
    for ax, (name, design) in zip(axes, designs.items(), strict=True):
        curves = repeated(_conditions, replicates, *design, sizes).mean(axis=0)
        for curve, label, k, colour in zip(
            curves, ("irrepresentable", "identifiable"), theory, ("C3", "C0"), strict=True
        ):
            ax.plot(sizes, curve, ".-", color=colour, label=label)
            ax.axvline(k, color=colour, linestyle=":")
        ax.set(title=name, xlabel="signals")
        halves = (np.interp(-0.5, -np.minimum.accumulate(curve), sizes) for curve in curves)
        rows.append([f"ours, {name}", *(f"{k:.1f}" for k in halves)])
    axes[0].set_ylabel("share of designs")
    axes[0].legend(frameon=False, loc="upper right", fontsize="small")
    return pd.DataFrame(
        rows, columns=["Signals at which it holds in half of the designs", "Irrepresentable", "Identifiable"]
    )


LEVELS = np.geomspace(30, 0.1, 25)  # the first weight, in units of sigma


def _errors(rng: np.random.Generator, k: int) -> list[list[list[float]]]:
    n, p = 100, 200
    X = rng.normal(size=(n, p)) @ linalg.cholesky(linalg.toeplitz(0.9 ** np.arange(p))) / np.sqrt(n)
    beta = np.sqrt(2 * np.log(p / k)) * (rng.permutation(p) < k)
    y, sequence = X @ beta + rng.normal(size=n), stats.norm.isf(0.2 * np.arange(1, p + 1) / (2 * p))
    penalties = "lasso", hd.penalties.SLOPE(sequence=sequence / sequence[0])
    misses = [hd.LM(y, X, penalty=each, **AS_GIVEN).fit_path(LEVELS / n).params.to_numpy() - beta for each in penalties]
    return [[np.sum(each**2, axis=1), np.sum((each @ X.T) ** 2, axis=1)] for each in misses]


def slope_and_lasso(replicates: int = 100) -> pd.DataFrame:
    rows, axes = [], plt.subplots(1, 2, figsize=(7, 3), layout="constrained")[1]
    for ax, k in zip(axes, (30, 100), strict=True):
        runs = repeated(_errors, replicates, k)
        for position, name in enumerate(("lasso", "SLOPE")):
            ax.plot(LEVELS, runs[:, position, 0].mean(axis=0), label=name)
            best = (own[:, own.mean(axis=0).argmin()] for own in np.swapaxes(runs[:, position], 0, 1))
            rows.append([k, name, *(with_error(each, 1) for each in best)])
        ax.set(xscale="log", yscale="log", title=f"{k} signals", xlabel="largest weight, in units of σ")
    axes[0].set_ylabel("squared estimation error")
    axes[0].legend(frameon=False)
    return pd.DataFrame(rows, columns=["Signals", "Penalty", "Estimation error", "Prediction error"])


def _mean_square(rng: np.random.Generator, n: int, p: int) -> float:
    fit = hd.LM(rng.normal(size=n), rng.normal(size=(n, p)), penalty=None, intercept=False).fit()
    return np.mean(fit.params**2)


def least_squares(replicates: int = 300, n: int = 100) -> pd.DataFrame:
    rows = [
        [p, f"{1 / (n - p - 1):.4f}", with_error(repeated(_mean_square, replicates, n, p), 4)] for p in (10, 50, 80, 90)
    ]
    return pd.DataFrame(rows, columns=["p", "1/(n − p − 1)", "Ours"])


def _ridge_gains(rng: np.random.Generator, p: int, squared_norm: float, gammas: np.ndarray) -> np.ndarray:
    """Least squares' squared error less ridge's. The penalty gamma |b|^2 on the RSS is lambda = gamma / n."""
    X, beta = np.linalg.qr(rng.normal(size=(2 * p, p)))[0], np.full(p, np.sqrt(squared_norm / p))
    path = hd.LM(X @ beta + rng.normal(size=2 * p), X, penalty="ridge", **AS_GIVEN).fit_path([*gammas / (2 * p), 0])
    errors = np.sum((path.params.to_numpy() - beta) ** 2, axis=1)
    return errors[-1] - errors[:-1]


def ridge(replicates: int = 500, p: int = 50) -> pd.DataFrame:
    rows, gammas = [], np.geomspace(100, 0.05, 40)
    for share in (0.5, 2, 3, 6):
        gains = repeated(_ridge_gains, replicates, p, share * p, gammas).mean(axis=0)
        crossing = np.argmax(gains > 0)
        ours = (
            f"{np.interp(0, gains[crossing - 1 : crossing + 1], gammas[crossing - 1 : crossing + 1]):.2f}"
            if crossing
            else "every γ tried"
        )
        rows.append([f"{share:g}", f"{2 / (share - 1):.2f}" if share > 1 else "every γ", ours])
    return pd.DataFrame(rows, columns=["‖β‖² / pσ²", "Ridge wins up to γ = 2pσ²/(‖β‖² − pσ²)", "Ours"])
