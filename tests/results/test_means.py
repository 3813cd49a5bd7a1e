"""Marginal means, against emmeans's stored answers and against predictions averaged by hand."""

import pickle
from functools import cache

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import REFERENCE, stored

import hdstats as hd

matplotlib.use("Agg")
STUDIES = stored("emmeans")["studies"]
LIMITS = ["[0.025", "0.975]"]


@cache
def table(name):
    if name in ("pbcseq", "first", "gap"):
        visits = hd.datasets.load("pbcseq").eval("year = day / 365")
        first = visits[visits["day"] == 0]
        return {"pbcseq": visits, "first": first, "gap": first.query("not (stage == 1 and sex == 'm')")}[name]
    return hd.datasets.load(name) if name == "epil" else pd.read_csv(REFERENCE / f"{name}.csv")


@cache
def fit_of(position):
    study = STUDIES[position]
    options = {"family": study["family"].lower(), "link": study["link"]} if "family" in study else {}
    if study["model"] == "glmm":
        options |= {"quadrature": 1, "overdispersion": False}
    elif study["model"] == "glm":
        options |= {"overdispersion": False}
    model = getattr(hd, study["model"])(study["formula"], table(study["data"]), penalty=None, missing="drop", **options)
    return model.fit(use_t=False) if study["model"] == "glmm" else model.fit()  # glmer's tests are Z tests


def agree(frame, answers, adjust="none"):
    expected = {name: np.array(values, dtype=float) for name, values in answers.items()}
    errors, df = expected["se"], np.where(expected["df"] > 1e299, np.inf, expected["df"])
    assert np.array_equal(frame["estimate"].isna(), np.isnan(errors))
    assert np.nanmax(np.abs(frame["estimate"] - expected["estimate"]) / errors, initial=0) < 1e-3
    assert_allclose(frame["std err"], errors, rtol=1e-3)
    assert_allclose(frame["df"], df, rtol=1e-2)
    # Both integrate the multivariate t by simulation, emmeans to within 0.001.
    simulated = adjust == "dunnett"
    if "p-value" in frame:
        assert_allclose(frame["p-value"], expected["p"], rtol=1e-2, atol=1e-3 if simulated else 1e-7)
    gaps = np.abs(frame[LIMITS].to_numpy().T - [expected["lower"], expected["upper"]]) / errors
    assert np.nanmax(gaps, initial=0) < (2e-2 if simulated else 5e-3)


@pytest.mark.parametrize(
    ("position", "question"),
    [
        pytest.param(position, question, id=f"{study['formula']}, {k}")
        for position, study in enumerate(STUDIES)
        for k, question in enumerate(study["questions"])
    ],
)
def test_against_emmeans(position, question):
    options = {name: question.get(name) for name in ("by", "at", "slope", "scale")}
    means = fit_of(position).marginal_means(question["variables"], **options)
    agree(means.table, question["means"])
    reference = None
    if "reference" in question:
        reference = means.table.index[question["reference"] - 1]
        reference = reference[1:] if "by" in question else reference
    contrasts = means.contrasts(reference, adjust=question["adjust"])
    agree(contrasts, question["contrasts"], question["adjust"])


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "arm": pd.Categorical(rng.choice(["PBO", "low", "high"], 150), ["PBO", "low", "high"]),
            "week": rng.choice([2, 4, 12], 150),
            "site": rng.choice(["a", "b"], 150, p=[0.8, 0.2]),
            "age": rng.uniform(30, 80, 150),
            "years": rng.uniform(0.5, 4, 150),
        }
    )
    data["y"] = 0.05 * data["age"] + 0.08 * data["week"] * data["arm"].cat.codes + rng.normal(size=150)
    return data.assign(events=rng.poisson(data["years"] * np.exp(0.3 * data["arm"].cat.codes)))


@pytest.fixture(scope="module")
def fit(trial):
    return hd.lm("y ~ arm * C(week) + site + age", trial, penalty=None).fit()


def test_layout(fit):
    means = fit.marginal_means("arm", by="week")
    assert list(means.table) == ["estimate", "std err", "df", *LIMITS]
    assert means.table.index.names == ["week", "arm"]
    assert list(means.table.loc[12].index) == ["PBO", "low", "high"]
    assert list(means.contrasts()) == ["estimate", "std err", "df", "t", "p-value", *LIMITS]
    assert list(means.contrasts().loc[4].index) == ["PBO - low", "PBO - high", "low - high"]
    against = means.contrasts("PBO", alpha=0.1).loc[(12, "high - PBO")]
    assert_allclose(against, fit.contrast("arm[T.high] + arm[T.high]:C(week)[T.12]", 0.1).iloc[0])
    assert means.table.equals(fit.marginal_means("arm", by="C(week)").table)
    assert list(fit.marginal_means("week").contrasts(2).index) == ["week 4 - week 2", "week 12 - week 2"]
    assert "Averaged with equal weights over site.\nAt age = " in repr(means)
    changed = means.table
    changed.iloc[0, 0] = 99
    assert means.table.iloc[0, 0] != 99
    assert type(means.table[LIMITS]) is pd.DataFrame
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(means.table)), pd.DataFrame(means.table))
    assert b"hdstats" not in pickle.dumps(means.contrasts())


@pytest.mark.parametrize(
    "terms",
    [
        "C(arm, contr.sum) * site + bs(age, df=4)",
        "0 + arm:site + scale(age)",
        "relevel(arm, ref='low') + site + arm:age",
        "interaction(arm, site) + cut(age, 3)",
        "I(arm == 'PBO') + I(site == 'a'):I(age - age.mean())",
    ],
)
def test_means_are_averaged_predictions(trial, terms):
    result = hd.lm(f"y ~ {terms}", trial, penalty=None).fit()
    grid = trial[["arm", "site"]].drop_duplicates().assign(age=trial["age"].mean())
    expected = result.predict(grid).groupby(grid["arm"].astype(str)).mean()
    estimates = result.marginal_means("arm").table["estimate"]
    assert_allclose(estimates, expected[estimates.index])
    assert_allclose(result.marginal_means().table["estimate"], expected.mean())


def test_flags_and_dates(trial):
    data = trial.assign(old=trial["age"] > 70, day=pd.Timestamp("2020") + pd.to_timedelta(range(150), "D"))
    grid = pd.DataFrame({"old": [False, True], "day": data["day"].mean()})
    for terms in ("old", "C(old)", "I(~old)"):
        result = hd.lm(f"y ~ {terms} + I(day.dt.day_of_year)", data, penalty=None).fit()
        assert_allclose(result.marginal_means("old").table["estimate"], result.predict(grid))
        asked = result.marginal_means(at={"old": True, "day": "2020-02-01"}).table["estimate"]
        assert_allclose(asked, result.predict(grid.assign(day=pd.Timestamp("2020-02-01")))[1])


def test_means_are_of_the_rows_used(trial):
    formula, counts = "y ~ arm + log(age) + years", np.arange(150) % 3
    data = trial.assign(n=counts, y=trial["y"].where(trial["age"] < 70))
    weighted = hd.lm(formula, data, freq_weights="n", penalty=None).fit()
    repeated = hd.lm(formula, data.loc[data.index.repeat(counts)].dropna(), penalty=None).fit()
    assert_allclose(weighted.marginal_means("arm").table, repeated.marginal_means("arm").table)


def test_imputed_covariates(trial):
    data = trial.assign(age=trial["age"].mask(trial.index < 15))
    result = hd.lm("y ~ arm + log(age)", data, missing="impute", penalty=None).fit()
    means = result.marginal_means("arm")
    assert_allclose(means.table["estimate"].iloc[0], result.params @ [1, 0, 0, np.log(data["age"].mean())])
    assert_allclose(means.contrasts("PBO")["std err"], result.bse[1:3])


def test_exposure_is_held_at_its_mean_or_as_given(trial):
    peer = smf.poisson("events ~ arm", trial, exposure=trial["years"]).fit(disp=0)
    rates = np.exp(peer.params.iloc[0] + np.append(0, peer.params[1:]))
    for exposure, name in (("years", "years"), (trial["years"].to_numpy(), "(exposure)")):
        result = hd.glm("events ~ arm", trial, "poisson", exposure=exposure, penalty=None).fit()
        means = result.marginal_means("arm", scale="response")
        assert_allclose(means.table["estimate"], rates * trial["years"].mean(), rtol=1e-6)
        assert_allclose(result.marginal_means("arm", at={name: 1}, scale="response").table["estimate"], rates, 1e-6)
        assert_allclose(means.contrasts("PBO")[["estimate", *LIMITS, "p-value"]], result.ratios())
        assert list(means.contrasts("PBO").index) == ["low / PBO", "high / PBO"]


def test_robust_errors_carry_over(trial):
    result = hd.lm("y ~ arm + age", trial, penalty=None).fit(cluster=np.arange(150) // 5)
    contrasts = result.marginal_means("arm").contrasts("PBO")
    assert_allclose(contrasts[["std err", "df"]], np.column_stack([result.bse, result.df])[1:3])
    assert contrasts["df"].max() < 30


def test_dunnett_against_its_integral():
    """With equal groups the correlations are 1/2, and the multivariate t is an integral in two dimensions."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": np.repeat(list("abcde"), 6), "y": np.repeat([0, 0.5, 1.5, 2.2, 3], 6)})
    means = hd.lm("y ~ arm", data.assign(y=data["y"] + rng.normal(size=30)), penalty=None).fit().marginal_means("arm")
    contrasts, z, s = means.contrasts("a", adjust="dunnett"), np.linspace(-8, 8, 401), np.linspace(0, 2.5, 401)

    def tail(t):
        reach = np.sqrt(2) * abs(t) * s[:, None]
        inside = (stats.norm.cdf(z + reach) - stats.norm.cdf(z - reach)) ** 4
        return 1 - integrate.simpson(integrate.simpson(inside * stats.norm.pdf(z), z) * stats.chi.pdf(5 * s, 25) * 5, s)

    expected = np.array([tail(t) for t in contrasts["t"]])
    assert_allclose(contrasts["p-value"], expected, rtol=0.02, atol=2e-5)
    critical = (contrasts["0.975]"] - contrasts["estimate"]) / contrasts["std err"]
    assert tail(critical.iloc[0]) == pytest.approx(0.05, abs=2e-4)
    assert contrasts.equals(means.contrasts("a", adjust="dunnett"))


@pytest.mark.parametrize("adjust", [None, "tukey", "dunnett", "holm", "bonferroni"])
def test_an_interval_reaches_zero_at_its_p_value(fit, adjust):
    means, reference = fit.marginal_means("arm", at={"week": 12}), "low" if adjust == "dunnett" else None
    pvalue = means.contrasts(reference, adjust=adjust)["p-value"]
    row = pvalue.idxmax()
    for alpha, covers in ((0.99 * pvalue[row], True), (1.01 * pvalue[row], False)):
        lower, upper = means.contrasts(reference, adjust=adjust, alpha=alpha).loc[row].iloc[-2:]
        assert (lower < 0 < upper) == covers


def test_what_cannot_be_estimated_is_said(trial):
    data = trial.query("not (arm == 'low' and week == 12)")
    means = hd.lm("y ~ arm * C(week)", data, penalty=None).fit().marginal_means("arm", by="week")
    assert means.table.isna().all(axis=1).tolist() == [False] * 7 + [True, False]
    assert "Not estimable, because a cell is empty or columns are collinear: week 12 low." in repr(means.table)
    assert means.table().to_frame().iloc[7, -1] == "Not estimable"
    contrasts = means.contrasts(adjust="bonferroni")
    assert "PBO - low at week 12" in contrasts._repr_html_()
    assert contrasts.loc[(12, "PBO - high"), "p-value"] == means.contrasts().loc[(12, "PBO - high"), "p-value"]


def test_equal_slopes_have_no_test(fit):
    slopes = fit.marginal_means("arm", slope="age")
    assert_allclose(slopes.table[["estimate", "p-value"]], [[fit.params["age"], fit.pvalues["age"]]] * 3)
    contrasts = slopes.contrasts(adjust="tukey")
    assert (contrasts["estimate"] == 0).all()
    assert contrasts["p-value"].isna().all()
    assert "no test" in repr(contrasts)


def test_tables_for_a_paper(fit, trial):
    means = fit.marginal_means("arm", by="week")
    labels = {"arm": "Treatment", "week": "Week", "PBO": "Placebo", ("arm", "low"): "10 mg", "y": "FEV1"}
    cells, first = means.table(labels=labels, digits=1).to_frame(), means.table.iloc[0]
    assert list(cells) == ["Week", "Treatment", "Mean (95% CI)"]
    assert cells.iloc[0].tolist() == ["2", "Placebo", "{:.1f} ({:.1f}, {:.1f})".format(*first[["estimate", *LIMITS]])]
    paper = means.contrasts("PBO", adjust="holm").table(labels=labels)
    assert list(paper.header) == ["Week", "Comparison", "Difference (95% CI)", "p-value"]
    assert paper.to_frame().iloc[-2:, 1].tolist() == ["10 mg − Placebo", "high − Placebo"]
    assert paper.rows[-1].cells[-1] == "<0.001"
    assert "Holm's method, within each Week" in paper.to_html().replace("&#x27;", "'")
    with pytest.raises(ValueError, match="Did you mean 'arm'"):
        means.table(labels={"arms": "Treatment"})
    coded = hd.glm("events ~ drug", trial.assign(drug=1 * (trial["arm"] != "PBO")), "poisson", penalty=None).fit()
    ratios = coded.marginal_means("drug", scale="response").contrasts(0)
    shown = ratios.table(labels={("drug", 0): "Placebo", ("drug", 1): "Drug"}).to_frame()
    assert (shown.iloc[0, 0], shown.columns[1]) == ("Drug / Placebo", "Rate ratio (95% CI)")


def test_plot(fit):
    means = fit.marginal_means("arm", by="week")
    ax = means.plot(labels={"PBO": "Placebo", "week": "Week"})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Placebo", "low", "high"]
    assert (ax.get_xlabel(), list(ax.get_xticks())) == ("Week", [2, 4, 12])
    high = means.table.xs("high", level="arm")
    assert_allclose(ax.lines[2].get_ydata(), high["estimate"])
    assert_allclose(np.array(ax.collections[2].get_segments())[:, :, 1], high[LIMITS])
    assert len(means.plot("arm").get_xticks()) == 3
    assert len(fit.marginal_means("age", at={"age": range(30, 80)}).plot().lines[0].get_xdata()) == 50
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.marginal_means("arms"), "Did you mean 'arm'"),
        (lambda fit: fit.marginal_means(3), "given by its name"),
        (lambda fit: fit.marginal_means("arm", by="arm"), "each variable once"),
        (lambda fit: fit.marginal_means("arm", at={"week": 5}), "the levels of 'week' are 2, 4, 12"),
        (lambda fit: fit.marginal_means("arm", at={"age": "old"}), "'age' in at="),
        (lambda fit: fit.marginal_means("arm", at={"age": np.nan}), "'age' in at="),
        (lambda fit: fit.marginal_means("arm", at={"age": []}), "one or more"),
        (lambda fit: fit.marginal_means("age", "arm", at={"age": range(900)}), "2,700 cells"),
        (lambda fit: fit.marginal_means("age", at={"age": range(300)}).contrasts(), "44,850 pairs"),
        (lambda fit: fit.marginal_means("arm", at=60), "must be a dict"),
        (lambda fit: fit.marginal_means("arm", slope="week"), "is a factor"),
        (lambda fit: fit.marginal_means("arm", scale="log"), "'link' or 'response'"),
        (lambda fit: fit.marginal_means("age").contrasts(), "Give several values"),
        (lambda fit: fit.marginal_means("arm").contrasts("placebo"), "the levels of 'arm'"),
        (lambda fit: fit.marginal_means(["arm", "site"]).contrasts("PBO"), "one level for each"),
        (lambda fit: fit.marginal_means("arm").contrasts(adjust="fdr"), "adjust must be"),
        (lambda fit: fit.marginal_means("arm").contrasts(adjust="dunnett"), "pass reference="),
        (lambda fit: fit.marginal_means("arm").contrasts("PBO", adjust="tukey"), "for all pairs"),
        (lambda fit: fit.marginal_means("arm").plot("age"), "x must be"),
    ],
)
def test_bad_questions(fit, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(fit)


def test_fits_without_means(trial):
    with pytest.raises(TypeError, match=r"refit\(\)"):
        hd.lm("y ~ arm + age", trial).fit().marginal_means("arm")
    with pytest.raises(TypeError, match="from a formula"):
        hd.LM(trial["y"], trial[["age"]], penalty=None).fit().marginal_means("age")


def test_the_encoder_keeps_no_rows(trial):
    def size(data):
        result = hd.lm("y ~ arm:age + C(week) + log(years)", data, penalty=None).fit()
        return len(pickle.dumps(result._fitted.predictor))

    assert size(pd.concat([trial] * 10, ignore_index=True)) == size(trial)
