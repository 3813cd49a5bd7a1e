"""Formulas in files: ordinary ones just work, the caller's functions are passed again, and nothing else runs."""

import datetime
import enum
import math
from types import SimpleNamespace

import numpy
import numpy as np
import pandas as pd
import pytest
from io_support import cohort, edit, reloaded, traces
from numpy.testing import assert_array_equal
from scipy import special

import hdstats as hd
from hdstats.io.values import Packer

DATA, NEW = (
    each.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(40 * each["time"], "D"))
    for each in (cohort(), cohort(1))
)
CODES, KNOTS, START = {"north": 1.0, "south": 4.0, "west": 2.0}, np.array([2.0, 3.0]), pd.Timestamp("2019-05-05")
SETTINGS, EARLIER, log1p = SimpleNamespace(cutoff=2.5), DATA.head(100), numpy.log1p

TERMS = [
    "log(dose) + I(g0^2) + exp10(g1 / 9) + sqrt(age)",
    "C(site, contr.treatment('south')) * g0",
    "C(site, Sum) + ordered(time)",
    "relevel(site, 'west') + as.numeric(factor(time))",
    "interaction(site, time > 1)",
    "dummy(site) + hashed(time, 3)",
    "bs(dose, knots=KNOTS, extrapolation='clip') + ns(age, 3) + poly(g0, 2)",
    "cr(dose, df=3, constraints='center') + scale(g0) + center(g1) + standardize(g2)",
    "cut(dose, c(0, 2, 4, Inf)) + np.where(g0 > 0, g1, 0).clip(-1, 1)",
    "I(dose - dose.mean()) + I(g0 / sd(g0)) + I(g1 > median(g1)) + I(g2 > g2.quantile(0.3))",
    "I((dose > 2) & !(g0 < 0)) + I(site %in% c('north', 'west')) + pmax(g1, 0) + abs(g2)",
    "I(site.str.upper().str.startswith('N')) + C(time.astype(int)) + I(dose.clip(2, 4)) + I(g0.astype('float32'))",
    "I(site.map(CODES)) + I(time.map({0: 1, 1: 5, 2: 0, 3: 2}))",
    "I(site.map(CODES.get)) + I(dose.apply(lambda v: max(v, 2))) + I([v * v for v in g0])",
    "I((day - START).dt.days) + I(day.dt.month == 2)",
    "I(dose > SETTINGS.cutoff) + numpy.cos(g0 * math.pi) + log1p(dose) + np.maximum.reduce([g1, g2])",
    "pd.cut(dose, [0, 2, 3, 9]) + pd.to_numeric(age) + np.linalg.norm(cbind(g0, g1), axis=1)",
    "I(age - EARLIER['age'].mean())",
]


@pytest.mark.parametrize("terms", TERMS)
def test_ordinary_formulas_need_nothing_passed(terms, tmp_path):
    result = hd.lm(f"y ~ {terms}", DATA, penalty=None).fit()
    loaded = reloaded(result, tmp_path)
    assert_array_equal(loaded.predict(NEW), result.predict(NEW))
    assert_array_equal(reloaded(loaded, tmp_path).predict(NEW.head(5)), result.predict(NEW.head(5)))
    # A spline's ends are the smallest and the largest value.
    assert len(traces(tmp_path / "fit.hdstats", DATA)) <= (6 if "bs(" in terms or "cr(" in terms else 0)


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2, 10**17],
        [0.5, 1.0, 2.25],
        [True, False, True],
        ["1", "2", "é"],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.date_range("2020-01-01", periods=3),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pd.to_timedelta([1, 2, 3], "D"),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.Categorical(pd.interval_range(0, 3)),
        [(1, "a"), (1, "b"), (2, "a")],
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
def test_levels_keep_their_types(levels, tmp_path):
    data = DATA.assign(level=pd.Series(levels).take(np.arange(len(DATA)) % 3).array)
    for result in (
        hd.lm("y ~ C(level)", data, penalty=None).fit(),
        hd.lmm("y ~ g0 + (1 | level)", data.assign(y=data["y"] + np.arange(len(data)) % 3), penalty=None).fit(),
    ):
        loaded = reloaded(result, tmp_path, True)
        assert_array_equal(loaded.predict(data), result.predict(data))
    assert list(loaded.random_effects["level"].index) == list(result.random_effects["level"].index)
    assert type(loaded.random_effects["level"].index[0]) is type(result.random_effects["level"].index[0])


def test_the_callers_functions_are_passed_again(tmp_path):
    def bend(x):
        return np.tanh(x)

    def unused(x):
        return x

    formula = "y ~ bend(g0) + special.erf(g1) + unused(g7)"
    result = hd.lm(formula, DATA, unpenalized=["bend(g0)", "special.erf(g1)"]).fit(lam=10)
    result.save(path := tmp_path / "fit")
    with pytest.raises(ValueError, match=r"calls 'bend', 'special\.erf', and"):
        hd.load(path)
    with pytest.raises(ValueError, match=r"calls 'special\.erf', and"):
        hd.load(path, functions={"bend": bend, "special": special})
    functions = {"bend": bend, "special.erf": special.erf}
    loaded = reloaded(hd.load(path, functions=functions), tmp_path, functions=functions)
    assert_array_equal(loaded.predict(NEW), result.predict(NEW))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    Colour = enum.Enum("Colour", "red green")
    data = DATA.assign(colour=[Colour.red, Colour.green] * 60)
    for term, cause in [
        ("I(dose.transform('sqrt'))", "'transform'"),
        ("C(colour)", "Colour"),
        ("I(eval('2') * g0)", "eval"),
    ]:
        with pytest.raises(ValueError, match=f"Cannot save.*{cause}"):
            hd.lm(f"y ~ {term}", data, penalty=None).fit().save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_a_table_by_subject_stays_out_of_the_file(tmp_path):
    ages = DATA.groupby("subject")["age"].first()
    for lookup in (ages, ages.to_dict()):  # noqa: B007
        result = hd.lm("y ~ I(subject.map(lookup))", DATA, penalty=None).fit()
        with pytest.raises(ValueError, match="may be those of subjects"):
            result.save(tmp_path / "fit")
        assert_array_equal(reloaded(result, tmp_path, True).predict(DATA), result.predict(DATA))


def test_a_term_that_depends_on_other_rows_predicts_nothing(tmp_path):
    loaded = reloaded(hd.lm("y ~ I(g0.rank())", DATA, penalty=None).fit(), tmp_path)
    with pytest.raises(ValueError, match="depends on the other rows"):
        reloaded(loaded, tmp_path).predict(NEW)


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH, 'w')",
        "__import__('pathlib').Path(PATH).touch()",
        "__builtins__",
        "_column_0.to_csv(PATH)",
        "_column_0.values.tofile(PATH)",
        "_column_0.apply('to_csv', args=(PATH,))",
        "(lambda name: _column_0.apply(name, args=(PATH,)))('to_csv')",
        "(lambda _bound_0: _column_0.apply(_bound_0, args=(PATH,)))('to_csv')",
        "_column_0.agg('to_csv', 0, PATH)",
        "_column_0.__class__",
        "'{0.__class__}'.format(_column_0)",
        "(each for each in _column_0).gi_frame",
        "_bound_0._function",
        "[0 for _column_0.values in [1]]",
        "(x := 1)",
        "_bound_0(_column_0, **{'out': 1})",
    ],
)
def test_other_code_is_refused(code, tmp_path):
    bend = np.vectorize(math.tanh)
    hd.lm("y ~ bend(g0)", DATA, penalty=None).fit().save(path := tmp_path / "fit")
    code = code.replace("PATH", repr(str(tmp_path / "written")))
    edit(path, lambda document: document["predictor"]["design"]["codings"][0]["source"].update(code=code))
    with pytest.raises(ValueError, match="not safe"):
        hd.load(path, functions={"bend": bend})
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_can_only_call_what_is_passed(tmp_path):
    class Bend(dict):
        def __call__(self, x):
            return np.tanh(x)

    bend = Bend(key=1.0)
    hd.lm("y ~ bend(g0)", DATA, penalty=None).fit().save(path := tmp_path / "fit")

    def source(document):
        return document["predictor"]["design"]["codings"][0]["source"]

    for code in ("_column_0 * _bound_0['key']", "_column_0 * _bound_0.get('key')"):
        edit(path, lambda document, code=code: source(document).update(code=code))
        with pytest.raises(ValueError, match="Cannot compute"):
            hd.load(path, functions={"bend": bend}).predict(NEW)
    edit(path, lambda document: source(document)["bindings"]["_bound_0"].update(function="np.load", passed=False))
    with pytest.raises(ValueError, match=r"'np\.load', which is not allowed"):
        hd.load(path)


def test_numpy_is_never_handed_an_array_interface(tmp_path):
    """This one points at harmless bytes. With an address in their place, NumPy would read any memory."""
    interface = {"data": bytes(120), "shape": (120,), "typestr": "|u1", "version": 3}
    hd.lm("y ~ I(site.str.len())", DATA, penalty=None).fit().save(path := tmp_path / "fit")
    labelled = "_column_0.str.extract('(?P<_' + '_array_interface__>.)').iloc[0]"
    code = f"_bound_0({labelled}.map(lambda each: {interface}))"
    bindings = {"_bound_0": {"function": "np.asarray", "passed": False, "state": None}}
    edit(path, lambda each: each["predictor"]["design"]["codings"][0]["source"].update(code=code, bindings=bindings))
    with pytest.raises(ValueError, match="starts with '__array'"):
        hd.load(path).predict(NEW)

    stored = Packer().pack(pd.Series({"__array_interface__": interface | {"shape": (2,)}}))
    edit(path, lambda document: document["predictor"].update(coefficients=stored))
    with pytest.raises(ValueError, match="starts with '__array'"):
        hd.load(path)
