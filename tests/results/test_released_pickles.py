"""What release 0.1.0 pickled still opens, whole."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE

pytestmark = pytest.mark.skipif(pd.__version__ < "3", reason="pandas 3 wrote them, and older ones cannot read that")


@pytest.fixture(scope="module")
def stored():
    with gzip.open(REFERENCE / "pickles-0.1.0.pkl.gz") as file:
        return pickle.load(file)


@pytest.mark.parametrize("name", ["lmm", "glmm", "imputed", "glm"])
def test_results_paths_refits_and_reports(stored, name):
    old = stored[name]
    result, refit = old["result"], old["refit"]
    assert_allclose(result.params, old["params"])
    assert_allclose(result.predict(old["data"]), old["predictions"])
    assert_allclose(old["path"].at(result.lam).params, old["params"])
    assert_allclose(refit.nominal.params, old["refit params"])
    assert_allclose(refit.nominal.bse, old["refit bse"])
    assert_allclose(refit.predict(old["data"]), old["refit predictions"])
    assert_allclose(old["report"].candidates["q-value"], old["q-values"])

    # The adjusted tests are today's, and not what the pickle had cached.
    assert_allclose(refit.summary_frame(), result.refit().summary_frame(), rtol=1e-6)
    assert np.isfinite(result.fdr().candidates["q-value"]).all()
    for each in (result, refit, old["path"], old["path"].select("ebic"), old["report"]):
        assert each.summary().as_text()


def test_an_ordinary_fit(stored):
    assert_allclose(stored["ordinary"]["result"].summary_frame(), stored["ordinary"]["table"])
