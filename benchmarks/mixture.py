"""Support recovery by the default mixture fit, the number of components it finds, and the level of its tests.

python benchmarks/mixture.py [recovery] [outliers] [level] [counts] [ordinary]
"""

import sys
import time
from itertools import permutations

import numpy as np
from common import fixed, log, report, require

import hdstats as hd

N, P = 200, 500
# Name: each component's slopes on the first columns, intercepts, mixing weights, runs, and the target if it has one.
DESIGNS = {
    "Disjoint, 4 each, 60:40, unequal intercepts": (
        [[2] * 4 + [0] * 4, [0] * 4 + [2] * 4],
        [1, -1],
        [0.6, 0.4],
        50,
        0.9,
    ),
    "Opposite, 5 each, 50:50": ([[1.5] * 5, [-1.5] * 5], [0, 0], [0.5, 0.5], 50, 0.9),
    "Disjoint, 5 each, 70:30": ([[1.5] * 5 + [0] * 5, [0] * 5 + [1.5] * 5], [0, 0], [0.7, 0.3], 15, None),
    "One component, 4": ([[1.5] * 4], [0], [1.0], 10, None),
    "Pure noise": ([[0]], [0], [1.0], 10, None),
}


def draw(slopes, intercepts, weights, n, p, seed, rho=0.0):
    """Standard normal columns, AR(rho), and errors with SD 0.5."""
    rng, slopes = np.random.default_rng(seed), np.array(slopes, dtype=float)
    X, component = rng.normal(size=(n, p)), rng.choice(len(weights), n, p=weights)
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    means = np.array(intercepts)[component] + np.sum(X[:, : slopes.shape[1]] * slopes[component], axis=1)
    return means + rng.normal(size=n) / 2, X, [{f"x{j}" for j in np.flatnonzero(row)} for row in slopes]


def recovery():
    for name, (*design, runs, target) in DESIGNS.items():
        outcomes = []
        for seed in range(runs):
            y, X, truth = draw(*design, N, P, 1000 + seed)
            start = time.process_time()
            result = hd.Mixture(y, X).fit()
            seconds, right = time.process_time() - start, result.n_components == len(truth)
            orders = list(permutations(map(set, result.supports))) if right else []
            found = any(all(map(set.issubset, truth, order)) for order in orders)
            by_plain_bic = result.component_criteria["bic"].idxmin() == len(truth)
            noise = len(set(result.selected).difference(*truth))
            exact, aside = tuple(truth) in orders, len(result.noise_rows)
            outcomes.append([right, by_plain_bic, found, exact, noise, aside, result.converged, seconds])
        right, by_plain_bic, found, exact, noise, aside, converged, seconds = np.mean(outcomes, axis=0)
        log(name, {"noise columns": noise, "outliers": aside, "converged": converged})
        yield {
            "signals, and mixing weights": name,
            "runs": runs,
            "right number of components": fixed(right, 2),
            "plain BIC's would be": fixed(by_plain_bic, 2),
            "all signals found": fixed(found if any(truth) else np.nan, 2),
            "exact supports": fixed(exact, 2),
            "seconds": fixed(seconds, 1),
            "met": exact >= target if target else np.nan,
        }


def outliers(runs=20):
    """The default fit with responses spoiled. It is right if it names just those rows and finds the true model."""

    def wide(name):
        def fit(seed, spoil):
            y, X, truth = draw(*DESIGNS[name][:3], N, P, seed)
            result = hd.Mixture(spoil(y, 0.5), X).fit()
            return result, tuple(truth) in permutations(map(set, result.supports))

        return fit

    def few_columns(seed, spoil):
        y, X = narrow(seed, 3, N)
        result = hd.Mixture(spoil(y, 1), X, penalty=None).fit()
        return result, result.n_components == 2 and np.allclose(result.params.loc["x0"], [3, -3], atol=0.5)

    errors = {  # the number of rows, and their new values
        "+50 SD": (1, lambda y, sd: y + 50 * sd),
        "+1000 SD": (1, lambda y, sd: y + 1000 * sd),
        "9999": (1, lambda y, sd: 9999),
        "five, 50 to 5000 SD": (5, lambda y, sd: y + np.array([50, -100, 200, -1000, 5000]) * sd),
    }
    fits = {name: wide(name) for name in list(DESIGNS)[:2]} | {"slopes 3, penalty=None": few_columns}
    for name, fit in fits.items():
        for position, (label, (count, change)) in enumerate(errors.items()):

            def spoil(y, sd, count=count, change=change):
                y[:count] = change(y[:count], sd)
                return y

            fitted = (fit(5000 + 100 * position + seed, spoil) for seed in range(runs))
            named, right = np.mean([(list(r.noise_rows) == list(range(count)), ok) for r, ok in fitted], axis=0)
            yield {"design": name, "error": label, "runs": runs, "named": named, "right": right, "met": right >= 0.9}


def level(runs=30):
    """Two components are fitted at a lambda that lets noise in, to 120 rows of 150 AR(0.5) columns."""
    designs = {
        "Pure noise": ([[0]], [0], [1.0]),
        "Two components, 2 signals each": ([[2, 0, 2, 0, 0, 0, 0], [0, 0, 0, 0, 2, 0, 2]], [0, 0], [0.5, 0.5]),
    }
    for name, design in designs.items():
        outcomes = []
        for seed in range(runs):
            y, X, truth = draw(*design, 120, 150, 2000 + seed, rho=0.5)
            signals = set().union(*truth)
            try:
                result = hd.Mixture(y, X, 2, penalty="lasso", n_starts=40).fit(0.15)
                nominal = result.refit().pvalues_nominal.drop(["Intercept", *signals], errors="ignore")
            except hd.mixtures.CollapseError:
                continue
            findings = result.fdr(q=0.1)
            pvalues, found = findings.candidates["p-value"], set(findings.discoveries)
            false_share = len(found - signals) / max(len(found), 1)
            power = len(found & signals) / len(signals) if signals else np.nan
            errors = (nominal < 0.05).any(axis=None), pvalues.drop(list(signals)).min() < 0.05
            outcomes.append([*errors, false_share, power])
        nominal, adjusted, false_share, power = np.mean(outcomes, axis=0)
        yield {
            "data": name,
            "runs": len(outcomes),
            "any false `pvalues_nominal` < 0.05": fixed(nominal, 2),
            "any false `pvalues` < 0.05": fixed(adjusted, 2),
            "FDR at q = 0.1": fixed(false_share, 2),
            "power": fixed(power, 2),
            "met": adjusted <= 0.05 and false_share <= 0.1,
        }


def narrow(seed, slope, n=100, p=5):
    """Slopes of plus and minus `slope` on x0 in 70% and 30% of the rows, and errors with SD 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return np.where(rng.random(n) < 0.7, slope, -slope) * X[:, 0] + rng.normal(size=n), X


def counts(runs=15):
    """How often the default finds the true number of components, where few columns leave room for spurious ones."""

    def noise(seed):
        return hd.Mixture(*narrow(seed, 0), penalty=None)

    def unpenalized(seed):
        y, X = narrow(seed, 0, 60, 4)
        return hd.Mixture(y + X[:, 0], X, unpenalized=["x0", "x1", "x2"])

    def separated(seed):
        return hd.Mixture(*narrow(seed, 3), penalty=None)

    def repeated(seed):
        return hd.Mixture(*narrow(seed, 3, 150), freq_weights=1 + np.arange(150) % 3)

    for data, fit, build, truth in (
        ("Pure noise, n = 100, p = 5", "`penalty=None`", noise, 1),
        ("One component, n = 60, p = 4", "Three columns unpenalized", unpenalized, 1),
        ("Slopes ±3, 70:30, n = 100, p = 5", "`penalty=None`", separated, 2),
        ("The same with n = 150", "`freq_weights` of 1 to 3", repeated, 2),
    ):
        right = np.mean([build(3000 + seed).fit().n_components == truth for seed in range(runs)])
        yield {"data": data, "fit": fit, "right number of components": fixed(right, 2), "met": right >= 0.9}


def ordinary(runs=100):
    """The share of null coefficients that a two-component fit with ``penalty=None`` rejects, and its power on x0."""

    def uneven(seed):
        y, X = narrow(seed, 3)
        return y + np.random.default_rng([seed, 1]).normal(size=100) * X[:, 1], X[:, :2]

    def rare(seed):
        y, X = narrow(seed, 0)
        levels = 6 * (np.random.default_rng([seed, 1]).random(100) < 0.3)
        return y + X[:, 0] + levels, np.column_stack([X[:, 0], np.arange(100) < 1 + seed % 4])

    designs = {
        "Slopes ±3": lambda seed: narrow(seed, 3),
        "Slopes ±1": lambda seed: narrow(seed, 1),
        "Slopes ±1, n = 400": lambda seed: narrow(seed, 1, 400),
        "Pure noise": lambda seed: narrow(seed, 0),
        "Slopes ±3, error SD grows with the null column": uneven,
        "Intercepts 6 apart, a null level with 1 to 4 rows": rare,
    }
    for name, design in designs.items():
        outcomes = []
        for seed in range(20 * runs if design is uneven else runs):  # its level is the nearest to the target
            try:
                result = hd.Mixture(*design(4000 + seed), 2, penalty=None).fit()
            except hd.mixtures.CollapseError:
                continue
            nominal, null = result.pvalues_nominal.to_numpy()[2:], result.pvalues.to_numpy()[2:]
            rates = [np.mean(nominal < 0.05), *(np.mean(null < alpha) for alpha in (0.05, 0.01, 0.001))]
            power, narrowest = result.pvalues.loc["x0"] < 0.05, result.scale.min()
            outcomes.append([*rates, *power, narrowest < 0.14**2, len(result.noise_rows) > 0])
        *rates, large, small, narrow_share, aside = np.mean(outcomes, axis=0)
        log(name, {"runs": len(outcomes), "an SD < 0.14": narrow_share, "any outlier": aside})
        labels = ["`pvalues_nominal` < 0.05", "`pvalues` < 0.05", "< 0.01", "< 0.001"]
        row = {"data": name, **{label: fixed(rate, 4) for label, rate in zip(labels, rates, strict=True)}}
        power = np.nan if name == "Pure noise" else f"{large:.2f}, {small:.2f}"
        yield row | {"power in the large, small component": power, "met": rates[1] <= 0.05}


if __name__ == "__main__":
    verdicts = []
    for study in (recovery, outliers, level, counts, ordinary):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            verdicts.append(report(None if study is outliers else f"mixture_{study.__name__}", study()))
    require(*verdicts)
