"""Our results in statsmodels' tables."""

import pytest
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col

import hdstats as hd

STUDY = hd.simulate.regression(80, 30, n_signals=2)
FORMULA = f"y ~ {' + '.join(STUDY.signals)}"


def test_an_ordinary_fit_gets_the_column_that_statsmodels_own_does():
    ours, theirs = hd.lm(FORMULA, STUDY.data, penalty=None).fit(), smf.ols(FORMULA, STUDY.data).fit()
    table = summary_col([ours, theirs], stars=True, include_r2=False, info_dict={"N": lambda fit: f"{fit.nobs:.0f}"})
    first, second = table.tables[0].to_numpy().T
    assert list(first) == list(second)
    assert first[-1] == "80"


def test_a_refit_gives_its_adjusted_tests():
    refit = hd.lm("y ~ .", STUDY.data).fit().refit()
    table = summary_col([refit, refit.nominal], model_names=["adjusted", "nominal"]).tables[0]
    for name in STUDY.signals:
        assert table.loc[name].tolist() == [f"{fit.params[name]:.4f}" for fit in (refit, refit.nominal)]


def test_a_penalized_fit_says_why_it_has_no_column():
    with pytest.raises(AttributeError, match=r"refit\(\)"):
        summary_col([hd.lm("y ~ .", STUDY.data).fit()])
