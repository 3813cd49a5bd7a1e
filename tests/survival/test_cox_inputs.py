"""How survival outcomes are read, and refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from survival_support import table

import hdstats as hd


def params(formula, data, **options):
    return hd.cox(formula, data, penalty=None, **options).fit().params


@pytest.mark.parametrize(
    "response",
    [
        "Surv(time, status == 2)",
        "Surv(time, status - 1)",
        "Surv(time, dead)",
        "Surv(time, state == 'dead')",
        "survival::Surv(time = time, event = status)",
        "Surv(0, time, status)",
        "Surv(`follow up`, nullable)",
        "cbind(time, status)",
    ],
)
def test_events_are_read_as_r_reads_them(response):
    data = table("lung")
    dead = data["status"] == 2
    data = data.assign(dead=dead, state=np.where(dead, "dead", "alive"), nullable=dead.astype("boolean"))
    data["follow up"] = data["time"]
    assert_allclose(params(f"{response} ~ sex", data), params("Surv(time, status) ~ sex", data))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(futime, status) ~ age", "codes 0, 1, 2.*as in status == 2"),
        ("Surv(status, futime) ~ age", "The time comes first"),
        ("Surv(futime, status == 7) ~ age", "has no events"),
        ("Surv(futime, sex) ~ age", "sex == 'f' or sex == 'm'"),
        ("Surv(futime, factor(status)) ~ age", "which of them is the event"),
        ("Surv(futime, day, status == 2) ~ age", "stop that is not after its start"),
        ("Surv(futime - 100, status == 2) ~ age", "negative times"),
        ("Surv(day, futime, status, type='interval') ~ age", "right-censored"),
        ("futime ~ age", r"Surv\(futime, event\)"),
        ("Surv(futime, status == 2) ~ age + strata(id)", "nothing to compare"),
        ("Surv(futime, status == 2) ~ age:strata(sex)", "term of its own"),
        ("Surv(futime, status == 2) ~ age + frailty(stage)", r"\(1 \| centre\)"),
        ("Surv(futime, status == 2) ~ age + strata(stage) + (1 | stage)", "Keep one of the two"),
        ("Surv(futime, status == 2) ~ age + us(stage | id)", "hd.lmm"),
        ("Surv(futime, status == 2) ~ age + strata(site)", "site"),
    ],
)
def test_a_wrong_formula_is_told_what_to_write(formula, message):
    with pytest.raises(ValueError, match=message):
        hd.cox(formula, table("pbc"))


def test_other_models_point_to_cox():
    with pytest.raises(ValueError, match=r"Use hd\.cox"):
        hd.glm("Surv(time, status) ~ sex", table("lung"), "binomial")
    with pytest.raises(ValueError, match=r"Use hd\.cox"):
        hd.glm("time ~ sex", table("lung"), "cox")
    with pytest.raises(ValueError, match="ties must be"):
        hd.cox("Surv(time, status) ~ sex", table("lung"), ties="exact")


def test_the_dot_leaves_out_times_events_strata_and_clusters():
    data = table("bladder2")
    model = hd.cox("Surv(start, stop, event) ~ . + strata(enum) + cluster(id)", data)
    assert model.exog_names == ["rx", "number", "size"]


def test_arrays_give_the_formulas_fit_and_curves():
    data = table("heart")
    before = data.copy()
    fit = hd.cox("Surv(start, stop, event) ~ age + year + strata(surgery)", data, penalty=None).fit()
    columns = data[["age", "year", "start", "stop", "event", "surgery"]]
    by_name = hd.Cox("stop", "event", columns, start="start", strata="surgery", penalty=None).fit()
    time, event, start, strata = data[["stop", "event", "start", "surgery"]].to_numpy().T
    X = data[["age", "year"]].to_numpy()
    by_position = hd.Cox(time, event > 0, X, start=start, strata=strata, penalty=None).fit()
    expected = fit.predict_survival(data, [50, 500])
    assert_allclose(by_name.predict_survival(columns, [50, 500]), expected)
    assert_allclose(by_position.predict_survival(X, [50, 500], strata=strata), expected)
    with pytest.raises(ValueError, match="as strata="):
        by_position.predict_survival(X)
    pd.testing.assert_frame_equal(data, before)


def test_rows_without_an_outcome_are_dropped_and_counted():
    data = table("lung").astype({"time": float, "status": float})
    holes = data.copy()
    holes.iloc[0, holes.columns.get_loc("time")] = holes.iloc[1, holes.columns.get_loc("status")] = np.nan
    expected = params("Surv(time, status) ~ sex", data[2:])
    for model in (
        hd.cox("Surv(time, status) ~ sex", holes, penalty=None),
        hd.Cox(holes["time"], holes["status"], holes[["sex"]], penalty=None),
    ):
        assert_allclose(model.fit().params, expected)
        assert ("Rows dropped (no response)", "2") in model.fit().summary().facts


def test_a_new_sample_keeps_the_fits_event_codes():
    data = table("lung")
    result = hd.cox("Surv(time, status) ~ sex + age", data[:120], unpenalized="sex").fit()
    with pytest.raises(ValueError, match="has no events"):
        result.refit(data=data[120:].query("status == 1"))
    with pytest.raises(ValueError, match="1/2 as in the fit"):
        result.refit(data=data[120:].assign(status=lambda d: d["status"] - 1))
