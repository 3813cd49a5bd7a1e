"""Pickles every kind of result, beside what it answered. Run it with release 0.1.0: ``make_pickles.py OUT.tar.xz``."""

import json
import math
import pickle
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import CustomContrasts, HelmertContrasts
from scipy import sparse, special

import hdstats as hd

_FIGURES = """
    params lam lambdas llf scale aic bic ebic bse pvalues tuning cov_re variances fittedvalues candidates edges weights
    risk mean_return proportions inclusion_probabilities kkt_violation
"""
GENES = "cols('g?')"


def softplus(x):
    return np.log1p(np.exp(x))


def rho(u):
    return np.hypot(1, u)


def psi(u):
    return u / np.hypot(1, u)


def psi_slope(u):
    return np.hypot(1, u) ** -3


@dataclass(frozen=True)
class Logarithmic(hd.penalties.Concave):
    knee: float = 1.0

    def value(self, t, lam):
        return lam * self.knee * math.log1p(t / self.knee)

    def derivative(self, t, lam):
        return lam / (1 + t / self.knee)


cube = partial(pow, exp=3)


def answers(result, new):
    """What it says, as lists of numbers."""
    found = {}
    for name in _FIGURES.split():
        try:
            found[name] = getattr(result, name)
        except (AttributeError, ValueError):
            continue
    if hasattr(result, "predict"):
        found["predictions"] = result.predict(**new) if isinstance(new, dict) else result.predict(new)
    if hasattr(result, "criteria") and "aic" in result.criteria:
        found["criteria"] = result.criteria[["aic", "bic", "ebic"]]
    if "cov_re" in found:
        found["random_effects"] = result.random_effects
    return {name: _numbers(value) for name, value in found.items() if value is not None and not callable(value)}


def _numbers(value):
    if isinstance(value, dict):
        return [number for each in value.values() for number in _numbers(each)]
    return np.ravel(value.select_dtypes("number") if isinstance(value, pd.DataFrame) else value).astype(float).tolist()


def table(seed=0, n=60):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 6)).round(2), [f"r{k}" for k in range(n)], [f"g{k}" for k in range(6)])
    subject, site = np.arange(n) // 4, rng.integers(5, size=n)
    eta = data.g0 - data.g1 + rng.normal(size=n)[subject] + 0.7 * rng.normal(size=5)[site]
    return data.assign(
        subject=[f"s{k}" for k in subject],
        clinic=subject // 3,
        site=site,
        time=np.arange(n) % 4,
        arm=pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"]),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(3, size=n), "D"),
        w=rng.integers(1, 4, n),
        y=(eta + 0.5 * rng.normal(size=n)).round(2),
        two=(np.where(np.arange(n) % 2, 4, -4) + 2 * data.g0 + 0.3 * rng.normal(size=n)).round(2),
        count=rng.poisson(np.exp(eta / 2 + 1)),
        wins=rng.binomial(6, special.expit(eta)),
        sick=np.where(rng.random(n) < special.expit(eta), "yes", "no"),
        cost=rng.gamma(5, np.exp(eta / 3)).round(2),
    )


def containers():
    """Ordinary data, which a user may have pickled beside a result."""
    days = pd.date_range("2020-01-01", periods=3, unit="ns")
    frame = pd.DataFrame(
        {
            "text": ["a", None, "é"],
            "string": pd.array(["a", None, "c"], dtype="string[python]"),
            "whole": pd.array([1, None, 3], dtype="Int64"),
            "real": pd.array([1.5, None, 3], dtype="Float64"),
            "flag": pd.array([True, None, False]),
            "day": days,
            "zoned": days.tz_localize("Europe/Paris"),
            "utc": days.tz_localize("UTC"),
            "span": days - days[0],
            "month": days.to_period("M"),
            "bin": pd.cut([1, 2, 3], [0, 2, 4]),
            "mixed": [1, "b", pd.NaT],
        }
    )
    indexed = [frame.set_index(name)["whole"] for name in ("day", "zoned", "span", "month", "bin", ["utc", "real"])]
    arrays = [np.arange(6).reshape(2, 3).T, np.ones((2, 3, 4)).transpose(1, 0, 2), np.array(["ab", "c"]), np.empty(0)]
    scalars = [
        np.float32(2),
        np.str_("a"),
        np.datetime64("2020-01-01"),
        days[0],
        days[1] - days[0],
        days[0].to_period("M"),
    ]
    plain = [date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC), timedelta(1), Decimal("1.5"), {1}, range(3), b"a", 1j]
    return [frame, *indexed, *arrays, *scalars, *plain, pd.Interval(0, 1), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")]


def formulas(data):
    start, doses, knots = pd.Timestamp("2020-01-01"), {"low": 1, "mid": 2, "high": 5}, np.array([-0.5, 0.5])  # noqa: F841
    helmert, custom, train = HelmertContrasts(scale=True), CustomContrasts({"a": [1, 0, -1]}), data[:9]  # noqa: F841
    for k, terms in enumerate(
        [
            "log(cost) + log1p(w) + exp10(g0) + sqrt(cost) + np.sin(np.pi * g1) + I(g2^2) + {g3 + g4} + abs(g5)",
            "scale(g0) + center(g1) + poly(g2, 2) + bs(g3, df=4) + ns(g4, knots=knots) + standardize(g5)",
            "cr(g0, df=3) + cc(g1, df=3) + hashed(subject, 3) + factor(site) + Q('g2') + offset(log2(w)) - 1",
            "C(arm, contr.sum) + C(site, contr.poly) + C(time, contr.treatment(1)) + C(w, contr.helmert) + C(day)",
            "C(arm, contr.SAS) + C(site, contr.diff) + C(time, Treatment(2)) + C(w, Sum) + C(clinic, Poly)",
            "C(arm, helmert) + C(w, custom) + C(sick, levels=['yes', 'no'])",
            "I(g0 - g0.mean()) + I(g1 - train.g1.max()) + I(math.pi * g2) + np.maximum.reduce([g3, g4])",
            "I((day - start).dt.days) + I(arm.astype(str).map(doses)) + special.expit(g0) + C(subject)",
        ]
    ):
        yield f"formula {k}", hd.lm(f"y ~ {terms}", data, penalty=None).fit()
    yield "own functions", hd.lm("y ~ softplus(g0) + special.erf(g1) + cube(g2)", data, penalty=None).fit()


def regressions(data):
    gaps, other = data.assign(g0=data.g0.mask(np.arange(60) % 9 == 0)), table(1)
    lm, lmm = partial(hd.lm, f"y ~ time + {GENES}"), partial(hd.lmm, f"y ~ time + {GENES} + (1 | subject)")
    glmm = partial(hd.glmm, f"count ~ {GENES} + (1 | subject)", data)
    models = {
        "lm": lm(data, unpenalized="time", weights="w"),
        "frequencies": lm(data, freq_weights="w"),
        "hierarchy": hd.lm("y ~ g0 * g1 + g2 * arm", data, hierarchy=True),
        "imputed": lm(gaps, missing="impute"),
        "imputed lmm": lmm(gaps, missing="impute"),
        "slopes": hd.lmm(f"y ~ time + {GENES} + (time | subject)", data),
        "crossed": hd.lmm(f"y ~ {GENES} + (1 | subject) + (1 | site)", data),
        "nested": hd.lmm(f"y ~ {GENES} + (1 | clinic / subject)", data, reml=False),
        "binomial": hd.glm(f"sick ~ {GENES}", data, "binomial"),
        "trials": hd.glm(f"cbind(wins, 6 - wins) ~ {GENES}", data, "binomial", link="probit"),
        "poisson": hd.glm(f"count ~ {GENES}", data, "poisson", exposure="w"),
        "negative binomial": hd.glm(f"count ~ {GENES}", data, "negative_binomial"),
        "gamma": hd.glm(f"cost ~ {GENES}", data, "gamma"),
        "log gaussian": hd.glm(f"cost ~ {GENES}", data, "gaussian", link="log"),
        "poisson glmm": glmm("poisson"),
        "negative binomial glmm": glmm("negative_binomial"),
        "binomial glmm": hd.glmm(f"cbind(wins, 6 - wins) ~ {GENES} + (1 | subject)", data, "binomial"),
        "own loss": lm(data, loss=hd.losses.Custom(rho, psi, psi_slope)),
        "own penalty": lm(data, penalty=Logarithmic(0.5)),
        **{loss: lm(data, loss=loss) for loss in ("huber", "tukey", "dpd", "rank")},
        "quantile": lm(data, loss=hd.losses.Quantile(0.4)),
    }
    for name, model in models.items():
        path = model.fit_path([0.4, 0.2, 0.1])
        result = path.select("bic")
        yield name, [result, path, result.refit()]
    for name in hd.penalties.BY_NAME:
        yield name, hd.lm(f"y ~ arm + {GENES}", data, penalty=name).fit(0.1)
    result = models["lm"].fit()
    yield "refits", [result.refit(other), result.refit(cluster=data.subject), result.refit(sigma=1.0)]
    yield "reports", [result, result.fdr(), result.fdr(method="knockoff"), result.diagnose(), result.outliers()]
    yield "grouped folds", lm(data).fit_path([0.4, 0.1]).select(hd.tuning.CrossValidation(3, groups=data.subject))
    yield "tuned", [lm(data, penalty="slope").fit(), lm(data, penalty="ridge").fit()]
    yield "quadrature", [glmm("poisson").fit(0.1).refit(quadrature=5), glmm("poisson", penalty=None).fit()]
    yield "ordinary", [lmm(data, penalty=None).fit(cluster=data.clinic), lm(gaps, penalty=None, missing="impute").fit()]
    yield "abslope", [hd.abslope(f"y ~ {GENES}", each).fit() for each in (data, gaps)]
    yield "dantzig", [hd.dantzig(f"y ~ {GENES}", data, penalty=each).fit() for each in ("lasso", "slope")]
    mixture = partial(hd.mixture, "two ~ g0 + g1 + g2", n_starts=10)
    result, path = mixture(data, [1, 2]).fit(), mixture(data, 2).fit_path([0.3, 0.1])
    noisy = data.assign(two=data.two.mask(data.index == "r3", 90))
    yield (
        "mixtures",
        [result, path, result.refit(other), mixture(noisy, 2, penalty=None).fit(), mixture(noisy, 2).fit(0.1)],
    )
    yield "mixture refit", result.refit()


def genotypes():
    from bed_reader import to_bed

    rng, path = np.random.default_rng(0), Path(tempfile.mkdtemp()) / "study.bed"
    to_bed(path, counts := rng.binomial(2, 0.4, (60, 8)).astype(float))
    return hd.genetics.read_bed(path, pd.DataFrame({"age": rng.normal(size=60)})), 2 * counts[:, 0]


def cases(with_genotypes):
    data = table()
    new = data.iloc[::7].assign(g0=lambda rows: rows.g0 + 0.1)
    for name, results in (*formulas(data), *regressions(data)):
        yield name, results, new.assign(g0=new.g0.mask(new.time == 0)) if "imputed" in name else new
    X, y = data.filter(like="g"), data.y.to_numpy()
    plain = X.to_numpy()
    for name, each in {
        "frame": X,
        "plain": plain,
        "sparse": sparse.csr_array(plain),
        "float32": np.float32(plain),
    }.items():
        yield name, [hd.LM(y, each).fit(0.1), hd.GLM(y > 0, each, "binomial").fit(0.05)], each[:5]
    mixed = [hd.LMM(y, X, data.subject), hd.GLMM(data["count"], X, data.subject, family="poisson")]
    yield "mixed arrays", [model.fit(0.1) for model in mixed], {"data": X[:9], "groups": data.subject[:9]}
    if with_genotypes:
        markers, signal = genotypes()
        fits = [hd.LM(each + signal, markers).fit(0.2) for each in (y, np.append(np.nan, y[1:]))]
        yield "genotypes", [*fits, hd.ABSLOPE(y + signal, markers).fit()], markers
    X = X.assign(g2=X.g0 + X.g2)
    graph, portfolio = hd.graphical(X), hd.portfolio(X, long_only=True)
    unscaled = hd.graphical(X, standardize=False).fit(0.1)
    yield "graphs", [graph.fit(), unscaled, graph.fit_path([0.3, 0.1]), graph.fit().fdr()], X
    yield "portfolios", [portfolio.fit(), portfolio.fit_path([0.1, 0.01])], X


def main(path):
    """Under pandas 2, whose files differ only in their frames, a few cases are enough."""
    members, expected, is_whole = {}, {}, pd.__version__ >= "3"
    for k, (name, results, new) in enumerate(cases(with_genotypes=is_whole)):
        if not (is_whole or name in ("formula 7", "crossed", "reports", "frame")):
            continue
        results = results if isinstance(results, list) else [results]
        fresh = pickle.dumps({"results": tuple(results), "new": new}, 2 + k % 4)
        expected[name] = [answers(result, new) for result in results]
        for result in results:  # which fills its caches
            getattr(result, "summary", str)()
        used = pickle.dumps({"results": tuple(results), "new": new}, 2 + k % 4)
        members[f"{name}.pkl"] = fresh if k % 3 == 0 else used
    for protocol in range(2, 6):
        members[f"containers {protocol}.pkl"] = pickle.dumps(
            [hd.lm("y ~ g0", table(n=8)).fit(0.1), containers()], protocol
        )
    if is_whole:
        import dask.array

        members["dask.pkl"] = pickle.dumps(hd.LM(table().y, dask.array.from_array(np.eye(60, 3))).fit(0.1))
    members["answers.json"] = json.dumps(expected).encode()
    with tarfile.open(path, "w:xz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, BytesIO(content))


if __name__ == "__main__":
    main(sys.argv[1])
