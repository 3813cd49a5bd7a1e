"""With missing="impute", both builders let gaps in predictors through as NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.design import design_from_arrays
from hdstats.formula import design_from_formula


@pytest.mark.parametrize("convert", [lambda d: d, lambda d: d.astype(object), lambda d: d.convert_dtypes()])
@pytest.mark.parametrize(
    ("term", "variable"),
    [
        *((term, "age") for term in ["age", "scale(age)", "bs(age, df=4)", "poly(age, 2)", "I(age > 50)", "arm:age"]),
        *((term, "site") for term in ["site", "C(site, contr.sum)", "site:gene_2", "I(site == 'west')"]),
        ("C(time)", "time"),
    ],
)
def test_a_gap_is_nan_in_the_columns_that_depend_on_it(trial, term, variable, convert):
    holed = trial.assign(**{variable: trial[variable].mask(trial.index.isin([5, 9]))})
    design = design_from_formula(f"y ~ gene_1 + {term}", convert(holed), missing="impute")
    complete = design_from_formula(f"y ~ gene_1 + {term}", trial.drop(index=[5, 9]))
    assert (design.names, design.has_missing, complete.has_missing, design.dropped) == (complete.names, True, False, {})
    assert_allclose(np.delete(design.X, [5, 9], axis=0), complete.X)
    assert_array_equal(design.X[:, 0], trial["gene_1"])
    assert np.isnan(design.X[[5, 9], 1:]).all()

    cohort = design.encoder.new_design(convert(holed), np.arange(len(design.names)))
    assert cohort.has_missing
    assert_allclose(cohort.X, design.X)
    assert not design.encoder.new_design(holed, np.arange(2)).has_missing


def test_rows_without_a_response_take_their_gaps_with_them(trial):
    trial.loc[3, ["y", "age"]] = np.nan
    for design in (
        design_from_formula("y ~ age", trial, missing="impute"),
        design_from_arrays(trial["y"], trial[["age", "time"]], missing="impute"),
    ):
        assert (len(design.y), design.has_missing) == (47, False)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_with_gaps_is_copied(trial, order):
    X = np.array(trial[["age", "gene_1"]], order=order)
    assert design_from_arrays(trial["y"], X, missing="impute").X is X
    X[4, 1] = np.nan
    X.flags.writeable = False
    fitted = design_from_arrays(trial["y"], X, missing="impute")
    for design in (fitted, fitted.encoder.new_design(X, np.arange(3), y=trial["y"])):
        assert design.has_missing
        assert design.X.flags.writeable
        assert not np.shares_memory(design.X, X)
        assert_array_equal(design.X, X)


@pytest.mark.parametrize("column", ["subject", "time", "age", "gene_2"])
def test_only_predictors_may_have_gaps(trial, column):
    formula, options = "y ~ time + gene_1 + offset(gene_2) + (time | subject)", {"weights": "age", "missing": "impute"}
    holed = trial.assign(**{column: trial[column].mask(trial.index == 2)})
    encoder = design_from_formula(formula, trial, mixed=True, **options).encoder
    arrays = {"groups": "subject", "exog_re": holed[["time"]], "offset": "gene_2", **options}
    for build in (
        lambda: design_from_formula(formula, holed, mixed=True, **options),
        lambda: encoder.new_design(holed, np.arange(3)),
        lambda: design_from_arrays("y", holed.drop(columns=["arm", "site"]), **arrays),
    ):
        with pytest.raises(ValueError, match=rf"cannot be imputed: '{column}' \(1\).*missing=\"drop\""):
            build()


@pytest.mark.parametrize("term", ["empty", "age:gene_1", "I(age + gene_1)"])
def test_a_predictor_needs_an_observed_value(trial, term):
    trial.loc[:20, "age"] = trial.loc[21:, "gene_1"] = trial["empty"] = np.nan
    with pytest.raises(ValueError, match="no observed value"):
        design_from_formula(f"y ~ {term}", trial, missing="impute")


def test_the_default_offers_both_policies(trial):
    with pytest.raises(ValueError, match=r'missing="drop".*missing="impute"'):
        design_from_formula("y ~ age", trial.assign(age=trial["age"].shift()))
