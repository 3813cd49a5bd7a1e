"""A design that is read in blocks gets the diagnosis that it would get whole."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import hdstats as hd
from hdstats.diagnostics import local


@pytest.mark.parametrize(("penalty", "bars"), [("subset", ""), ("lasso", ""), ("subset", " + (1 | subject)")])
def test_blocks_change_no_figure(monkeypatch, penalty, bars):
    data = hd.simulate.regression(90, 120, n_signals=3).data
    twin = data["x1"] + 0.05 * np.random.default_rng(0).normal(size=90)
    data = data.assign(x_twin=twin, subject=np.arange(90) // 3)
    result = (hd.lmm if bars else hd.lm)(f"y ~ cols('x*'){bars}", data, penalty=penalty).fit()
    whole = result.diagnose()
    monkeypatch.setattr(local, "_MOST_CELLS", 1000)
    monkeypatch.setattr(local, "_CELLS_OF_A_BLOCK", 3000)
    parts = result.diagnose()
    assert len(whole.stand_ins) > 0
    assert_frame_equal(parts.stand_ins, whole.stand_ins)
    assert list(parts.conditions) == ["irrepresentable", "beta-min"]
    assert parts.conditions["irrepresentable"].value == pytest.approx(whole.conditions["irrepresentable"].value)
    assert_frame_equal(parts.detectable, whole.detectable, rtol=0.02)  # each block has its own typical column
    assert "could be replaced by a column" in dict(parts.summary().facts)["Selection"]


def test_the_report_starts_with_three_sentences():
    report = hd.lm("y ~ .", hd.simulate.regression(60, 50, n_signals=0).data).fit().diagnose()
    power, selection, advice = (text for _, text in report.summary().facts[:3])
    assert f"about {report.detectable['per SD'].median():.2g} per SD" in power
    assert selection.startswith("Nothing was selected")
    assert "four times the rows" in advice
