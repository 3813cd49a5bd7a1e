"""A row's prediction does not depend on the rows that come with it."""

import pickle
import re

import numpy as np
import pandas as pd  # noqa: F401 (the formulas use it)
import pytest
from numpy.testing import assert_allclose

import hdstats as hd
from hdstats.formula import design_from_formula


def standardized(x):
    return (x - x.mean()) / x.std()


def capped(x):
    return np.minimum(x, np.quantile(x, 0.95))


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    "term",
    [
        "I(age - age.mean())",
        "I(age > np.median(age))",
        "C(age > age.quantile(0.3)):time",
        "I((age - min(age)) / (max(age) - min(age)))",
        "I(age - age.sum() / len(age))",
        "I(age - age[arm == 'drug'].mean())",
        "I(age - site.map(age.groupby(site).mean()))",
        "poly(age / age.std(), 2)",
        "age.clip(*np.percentile(age, [10, 90]))",
        "age.map(lambda a: a - age.mean())",
        "pd.cut(age, [0, age.median(), 100])",
        "offset(log(age / age.mean()))",
        "(0 + I(age - age.mean()) | site)",
        "np.maximum(gene_1, np.zeros(len(age)))",
        "np.max([gene_1, gene_2], axis=0)",
        "doubled(age)",
        "site.str.upper()",
    ],
)
def test_summaries_are_those_of_the_fit(trial, term):
    trial["y"] += trial["age"] / 10
    fit = hd.lmm(f"y ~ {term} + (1 | subject)", trial, penalty=None).fit()
    fit = pickle.loads(pickle.dumps(fit))
    for rows in ([5], [40, 2, 3]):
        assert_allclose(fit.predict(trial.iloc[rows]), fit.fittedvalues.iloc[rows])


@pytest.mark.parametrize(
    "term",
    [
        "pd.qcut(age, 3, labels=False)",
        "C(pd.qcut(age, 3))",
        "pd.qcut(time, 3, labels=False)",
        "pd.cut(age, 3, labels=False)",
        "age.rank()",
        "age.cumsum()",
        "np.r_[0, np.diff(age)]",
        "I(age - age.groupby(subject).transform('mean'))",
        "site.astype('category').cat.codes.abs()",
        "standardized(age)",
        "capped(age)",
    ],
)
def test_a_term_that_needs_the_other_rows_is_refused_for_new_data_only(trial, term):
    fit = hd.lm(f"y ~ {term}", trial, penalty=None).fit()
    assert_allclose(fit.predict(trial), fit.fittedvalues)
    for new in (trial[:9], trial.assign(age=trial["age"] + 1, time=9 - trial["time"], site="west")):
        with pytest.raises(ValueError, match=f"{re.escape(term)}.*depends on the other rows"):
            fit.predict(new)


def test_a_few_labels_that_look_like_numbers_do_not_make_a_term_depend_on_others(trial):
    trial["stage"] = np.tile(["1", "2", "early", "late", "other", "relapse"], 8)
    fit = hd.lm("y ~ np.where(stage == 'late', 1, 0)", trial, penalty=None).fit()
    assert_allclose(fit.predict(trial[3:5]), fit.fittedvalues[3:5])


def test_an_independent_sample_keeps_the_cutoff_and_may_rank_its_own_response(trial):
    design = design_from_formula("y.rank() ~ I(age > age.median())", trial)
    older = trial[trial["age"] > 45]
    sample = design.encoder.new_design(older, np.arange(2))
    assert_allclose(sample.X[:, 0], older["age"] > trial["age"].median())
    assert_allclose(sample.y, older["y"].rank())
