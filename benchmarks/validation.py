"""How often validate()'s 95% intervals cover the scores on new subjects of its ten fits, and of the final fit."""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import report
from scipy import special
from sklearn import metrics

import hdstats as hd

SUBJECTS, COLUMNS, NEW_SUBJECTS = 100, 50, 3000
DESIGNS = {  # family, visits, the size of three effects, and lambda unless EBIC chooses it
    "Linear, noise, lasso": ("gaussian", 1, 0.0, 0.1),
    "Linear, signal, SCAD by EBIC": ("gaussian", 1, 0.6, None),
    "Mixed, four visits, signal, lasso": ("gaussian", 4, 0.6, 0.1),
    "Logistic, noise, lasso": ("binomial", 1, 0.0, 0.05),
    "Logistic, signal, lasso": ("binomial", 1, 1.0, 0.05),
}


def draw(rng: np.random.Generator, count: int, family: str, visits: int, size: float) -> tuple[np.ndarray, ...]:
    subjects = np.repeat(np.arange(count), visits)
    X = rng.normal(size=(count, COLUMNS))[subjects]
    eta = size * X[:, :3].sum(axis=1) + (rng.normal(size=count)[subjects] if visits > 1 else 0)
    y = 1.0 * (eta + rng.logistic(size=len(eta)) > 0) if family == "binomial" else eta + rng.normal(size=len(eta))
    return y, X, subjects


def build(y: np.ndarray, X: np.ndarray, subjects: np.ndarray, family: str, lam: float | None) -> hd.models.Model:
    options = {"penalty": "scad" if lam is None else "lasso"}
    return hd.LMM(y, X, subjects, **options) if len(set(subjects)) < len(y) else hd.GLM(y, X, family, **options)


def true_scores(y: np.ndarray, eta: np.ndarray, family: str) -> dict[str, float]:
    if family == "binomial":
        scores = {"AUC": metrics.roc_auc_score(y, eta), "Brier": np.mean((y - special.expit(eta)) ** 2)}
    else:
        scores = {"R2": metrics.r2_score(y, eta), "RMSE": metrics.root_mean_squared_error(y, eta)}
    if np.ptp(eta):
        scores["calibration slope"] = hd.GLM(y, eta[:, None], family, penalty=None).fit().params.iloc[1]
    return scores


def coverage(design: str, means: pd.DataFrame) -> dict[str, str]:
    """A design's row, from the means of each of its scores."""
    row = {"design": design, "score": ", ".join(means["score"].replace({"R2": "R²", "calibration slope": "slope"}))}
    for label, column in (("covers the folds' fits", "covered"), ("covers the final fit", "final covered")):
        row[label] = ", ".join(f"{share:.2f}" for share in means[column])
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=150)
    parser.add_argument("--seed", type=int, default=2)
    rows, options = [], parser.parse_args()
    warnings.simplefilter("ignore", hd.ConvergenceWarning)
    for name, (family, visits, size, lam) in DESIGNS.items():
        rng = np.random.default_rng(options.seed)
        for _ in range(options.runs):
            y, X, subjects = draw(rng, SUBJECTS, family, visits, size)
            model = build(y, X, subjects, family, lam)
            validation, new = model.validate(lam), draw(rng, NEW_SUBJECTS, family, visits, size)
            folds, scores = validation.predictions["fold"].to_numpy(), validation.scores
            fits = [build(y[folds != k], X[folds != k], subjects[folds != k], family, lam).fit(lam) for k in range(10)]
            y, X, subjects = new
            params = np.array([fit.params for fit in [*fits, model.fit(lam)]])
            eta = params[:, 0] + X @ params[:, 1:].T
            of_folds = true_scores(y, eta[np.arange(len(y)), subjects % 10], family)
            for score, final in true_scores(y, eta[:, -1], family).items():
                estimate, lower, upper, gain = scores.loc[score, ["estimate", "lower", "upper", "gain lower"]]
                if not np.isnan(estimate):
                    row = {"design": name, "score": score, "estimate": estimate, "folds' fits": of_folds[score]}
                    row |= {"covered": lower <= of_folds[score] <= upper, "final fit": final}
                    rows.append(row | {"final covered": lower <= final <= upper, "gain found": gain > 0})
    means = pd.DataFrame(rows).groupby(["design", "score"], sort=False).mean()
    print(means.round(3).to_string(), end="\n\n")
    report("validation", [coverage(*each) for each in means.reset_index().groupby("design", sort=False)])


if __name__ == "__main__":
    main()
