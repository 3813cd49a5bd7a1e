"""A quick part of the grid in benchmarks/calibration.py.

Each bound lets a true rate at the level pass in 99 of 100 seeds, and a true rate of 20% fail in at least 9 of 10.
"""

import pandas as pd
import pytest
from calibration import analyse, excess_pvalue, failures
from calibration_designs import Sham, Trial
from scipy import stats


def runs_of(cell, count):
    return pd.DataFrame([analyse(cell, False, 0, run) for run in range(count)])


def assert_at_level(rejections, level):
    bound = stats.binom.ppf(0.99, len(rejections), level)
    assert stats.binom.sf(bound, len(rejections), 0.2) > 0.9
    assert rejections.sum() <= bound


def test_a_confounded_null_treatment_keeps_its_level():
    runs = runs_of(Trial(100, genes=200, random="none", errors="confounded"), 80)
    assert_at_level(runs["arm"], 0.05)
    assert not runs["incoherent"].any()


def test_the_grid_fails_for_a_high_rate_and_allows_for_its_size():
    def runs(rejected):
        return pd.DataFrame({"arm": [1.0] * rejected + [0.0] * (200 - rejected), "incoherent": 0.0})

    assert excess_pvalue(runs(18)["arm"], 0.05) == pytest.approx(stats.binom.sf(17, 200, 0.05))
    assert failures(Trial(10), [runs(18)], 1) == ["arm is 0.090"]
    assert failures(Trial(10), [runs(18)], 300) == []
    assert failures(Trial(10), [runs(40)], 300) == ["arm is 0.200"]
    assert failures(Sham("epil"), [runs(15)], 300) == ["arm is 0.075"]
