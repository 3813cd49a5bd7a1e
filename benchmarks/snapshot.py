"""Records what every kind of model answers, so that a refactoring can show that it changed no number.

python snapshot.py --write before.pkl      # before the change
python snapshot.py --against before.pkl    # after it; exits with 1 if anything differs beyond rounding
"""

import argparse
import inspect
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import hdstats as hd

TRIAL = "y ~ treatment * time + cols('gene_*')"
PLANNED = {"unpenalized": "treatment * time"}
FOLLOWED = {"refit", "fdr", "path", "nominal", "diagnose", "outliers"}  # results that are recorded in turn
SKIPPED = re.compile(r"_|plot|save|as_(html|latex|markdown)|stability|select$|model$|scores|warn_if")


def plain(value: Any) -> Any:
    """As lists and text, which compare exactly."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return repr(value.axes), plain(value.to_numpy())
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return repr(value.item() if isinstance(value, np.generic) else value)


def agree(old: Any, new: Any) -> bool:
    """The same text, with numbers that differ by rounding alone."""
    old, new = (re.split(r"(\d+\.\d+(?:e[+-]\d+)?)", str(each)) for each in (old, new))
    return old[::2] == new[::2] and np.allclose(np.array(old[1::2], float), np.array(new[1::2], float), 1e-12, 0)


def attempt(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (AttributeError, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"


def answers(result: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every public attribute, and every method that needs no argument."""
    yield "", plain(result)
    if not type(result).__module__.startswith("hdstats"):
        return
    for name in (name for name in dir(result) if not SKIPPED.match(name)):
        value = attempt(lambda: getattr(result, name))  # noqa: B023
        value = attempt(value) if inspect.ismethod(value) else value
        if name in FOLLOWED and depth < 2:
            yield from ((f"{name}.{key}", each) for key, each in answers(value, depth + 1))
        else:
            yield name, plain(value)


def trial(family: str = "gaussian", n_genes: int = 60, seed: int = 1, n_subjects: int = 40) -> pd.DataFrame:
    data = hd.simulate.trial(n_genes, (1.5, -1.0), n_subjects=n_subjects, family=family, seed=seed).data
    rng = np.random.default_rng(seed)
    extra = {"site": rng.integers(6, size=len(data)), "w": rng.uniform(0.5, 2, len(data)), "n": 1 + data.index % 3}
    return pd.concat([data, pd.DataFrame(extra | {"lab": rng.normal(size=len(data))})], axis=1)


def regression(family: str = "gaussian", p: int = 90, seed: int = 1, effect: float = 1.0) -> pd.DataFrame:
    return hd.simulate.regression(70, p, n_signals=3, effect=effect, family=family, seed=seed).data


def with_gaps(data: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return data.assign(**{name: data[name].mask(data.index % 11 == k) for k, name in enumerate(columns)})


def regressions() -> Iterator[tuple[str, Any, pd.DataFrame]]:
    """Each model, with new rows for it."""
    data, new = regression(), regression(seed=2)
    for penalty in ("scad", "lasso", "ridge", "elastic_net", "slope", "adaptive_lasso", "thresholded_lasso"):
        yield f"lm {penalty}", hd.lm("y ~ .", data, penalty=penalty), new
    for loss in ("huber", "tukey", "quantile", "rank"):
        yield f"lm {loss}", hd.lm("y ~ .", data.iloc[:, :25], loss=loss), new
        yield f"lm {loss} ordinary", hd.lm("y ~ .", data.iloc[:, :4], loss=loss, penalty=None), new
    yield "lm tall", hd.lm("y ~ .", data.iloc[:, :9]), new
    yield "lm ordinary", hd.lm("y ~ .", data.iloc[:, :4], penalty=None), new
    gaps = with_gaps(regression(p=8), *regression(p=8).columns[1:3])
    yield "lm imputed", hd.lm("y ~ .", gaps, missing="impute"), gaps
    yield "abslope", hd.abslope("y ~ .", gaps), gaps
    yield "dantzig", hd.dantzig("y ~ .", data), new
    for family, source in {"binomial": "binomial", "poisson": "poisson", "negative_binomial": "poisson"}.items():
        data, new = (regression(source, seed=seed, effect=2 if source == "binomial" else 0.6) for seed in (1, 2))
        yield f"glm {family}", hd.glm("y ~ .", data, family), new
        yield f"glm {family} ordinary", hd.glm("y ~ .", data.iloc[:, :4], family, penalty=None), new
    yield "glm gamma", hd.glm("I(y + 1) ~ .", data.iloc[:, :12], "gamma"), new
    yield "glm identity", hd.glm("y ~ .", data.iloc[:, :4], "poisson", link="identity", penalty=None), new
    yield "glm separated", hd.glm("y ~ .", data.assign(y=data.iloc[:, 3] > 0), "binomial"), new

    data, new = trial(), trial(seed=2)
    yield "lm shared rows", hd.lm(TRIAL, data, **PLANNED), new
    yield "lm weights", hd.lm("y ~ time + lab + C(site)", data, weights="w", freq_weights="n"), new
    yield "lm groups", hd.lm("y ~ C(site) * lab + bs(time, df=3)", data, penalty="group_lasso", hierarchy=True), new
    for name, bars in {
        "intercept": "(1 | subject)",
        "slope": "(time | subject)",
        "crossed": "(1|subject) + (1|site)",
    }.items():
        yield f"lmm {name}", hd.lmm(f"{TRIAL} + {bars}", data, **PLANNED), new
        yield f"lmm {name} ordinary", hd.lmm(f"y ~ treatment * time + {bars}", data, weights="w", penalty=None), new
    formula = f"{TRIAL} + (1 | subject)"
    yield "lmm randomized", hd.lmm(formula, data, randomized="treatment", baseline="cols('gene_*')", reml=False), new
    yield "lmm slope penalty", hd.lmm(formula, data, penalty="slope", **PLANNED), new
    gaps = with_gaps(trial(n_genes=3), "lab")
    yield "lmm imputed", hd.lmm(f"{formula} + lab", gaps, missing="impute", **PLANNED), gaps
    for family in ("binomial", "poisson", "negative_binomial"):
        data, new = (trial("binomial" if family == "binomial" else "poisson", 25, seed) for seed in (1, 2))
        yield f"glmm {family}", hd.glmm(formula, data, family, **PLANNED), new
        yield f"glmm {family} ordinary", hd.glmm("y ~ time + (1 | subject)", data, family, penalty=None), new
    formula = "cbind(pmin(y, 9), 9 - pmin(y, 9)) ~ time + lab + (1 | subject)"
    yield "glmm trials", hd.glmm(formula, data, "binomial"), new


def others() -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    X, kind = rng.normal(size=(160, 8)), rng.random(160) < 0.5
    y = np.where(kind, 3 + 2 * X[:, 0], -3 - 2 * X[:, 1]) + rng.normal(size=160) / 2
    yield "mixture", hd.Mixture(y, X, n_components=2)
    yield "mixture ordinary", hd.Mixture(y, X[:, :2], penalty=None)
    yield "mixture lasso", hd.Mixture(y, X[:, :4], penalty="lasso")
    X[:, 1:] += 0.7 * X[:, :-1]
    for penalty in ("slope", "lasso"):
        yield f"graph {penalty}", hd.graphical(pd.DataFrame(X).add_prefix("v"), penalty=penalty)
    yield "portfolio", hd.portfolio(pd.DataFrame(X / 100).add_prefix("asset"))
    yield "arrays", hd.GLMM(kind, X, np.arange(160) // 8, penalty="lasso")


def calls(model: Any, result: Any, new: Any) -> dict[str, Callable[[], Any]]:
    """Those that need arguments."""
    return {
        "predict(new)": lambda: result.predict(new),
        "predict(population)": lambda: result.predict(new, population=True),
        "predict_interval(new)": lambda: result.predict_interval(new),
        "predict_interval(mean)": lambda: result.predict_interval(new, kind="mean", population=True),
        "refit(new)": lambda: result.refit(new).summary(),
        "refit(reml)": lambda: result.refit(reml=False).nominal.summary_frame(),
        "refit(quadrature)": lambda: result.refit(quadrature=3).nominal.summary(),
        "fit(cluster)": lambda: model.fit(cluster=np.arange(model.nobs) // 20).summary_frame(),
        "cv": lambda: model.fit(select=hd.tuning.CrossValidation(3)).tuning,
        "at": lambda: result.path.at(result.lam * 1.01).summary(),
        "lam": lambda: model.fit(lam=result.lam).summary(),
        "fit_path": lambda: model.fit_path(result.lam * np.array([3, 1.5])).criteria,
        "stability": lambda: result.stability(n_resamples=4),
        "compare": lambda: hd.compare([result, result.refit()]),
        **{name: lambda name=name: result.fdr(method=name).candidates for name in ("knockoff", "slope", "marginal")},
    }


def record(only: str) -> dict[str, Any]:
    found = {}
    for name, model, new in [*regressions(), *((name, model, None) for name, model in others())]:
        if re.search(only, name):
            result = model.fit()
            found |= {f"{name}: {key}": value for key, value in answers(result)}
            found |= {f"{name}: {key}": plain(attempt(call)) for key, call in calls(model, result, new).items()}
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write")
    parser.add_argument("--against")
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    now = record(arguments.only)
    if arguments.write:
        with open(arguments.write, "wb") as file:
            pickle.dump(now, file)
    if arguments.against:
        with open(arguments.against, "rb") as file:
            before = {
                key: each for key, each in pickle.load(file).items() if re.search(arguments.only, key.split(":")[0])
            }
        inexact = [key for key in before if before[key] != now.get(key)]
        changed = [key for key in inexact if not agree(before[key], now.get(key))]
        for key in changed:
            old, new = str(before[key]), str(now.get(key))
            start = max(
                next((k for k, pair in enumerate(zip(old, new, strict=False)) if len(set(pair)) > 1), 0) - 30, 0
            )
            print(f"{key}\n  was {old[start : start + 150]!r}\n  now {new[start : start + 150]!r}")
        print(f"{len(changed)} of {len(before)} answers changed, and {len(inexact) - len(changed)} more by rounding.")
        sys.exit(bool(changed))
