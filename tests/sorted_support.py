"""Shared by the tests of graphs, portfolios and Dantzig selectors."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from scipy import special

import hdstats as hd

FRENCH = 100 * hd.datasets.load("french").set_index("dates")
RETURNS, MARKET = FRENCH.loc[:, "NoDur":], FRENCH["MktRF"] + FRENCH["RF"]
PENALTIES = {"lasso": "lasso", "bh": hd.penalties.SLOPE(sequence="bh")}


def bh(count):
    return -special.ndtri(0.1 * np.arange(1, count + 1) / (2 * count))


def sorted_norm(x, weights):
    return np.sort(np.abs(x))[::-1] @ weights


def check_record(result, attribute, name):
    """It pickles, cannot be changed, and escapes `name`, which holds ``<b>&``, in its summaries."""
    before = getattr(pickle.loads(pickle.dumps(result)), attribute)
    edited = getattr(result, attribute)
    edited.iloc[0] = 99.0
    assert getattr(result, attribute).equals(before)
    with pytest.raises(FrozenInstanceError):
        result.lam = 1
    summary = result.summary()
    assert name in summary.as_text()
    assert "&lt;b&gt;&amp;" in summary.as_html()
    assert r"\&" in summary.as_latex()
    assert "Only the first 1" in result.summary(max_rows=1).as_text()
