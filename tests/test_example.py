"""The example runs as a user would run it."""

import runpy
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

EXAMPLE = Path(__file__).parents[1] / "examples" / "pbc_mixed_model.py"


def test_pbc_mixed_model(capsys):
    script = runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed, result = capsys.readouterr().out, script["result"]
    for words in ("Subset", "EBIC", "312", "trt:years", "Random effects", "P>|z|", "P adjusted"):
        assert words in printed
    assert result.converged
    assert "log(ast)" in result.selected

    # The mixed-model equations make the residuals orthogonal to every fixed column.
    refit = result.refit()
    visits = script["visits"].loc[refit.fittedvalues.index]
    assert_allclose(refit.fittedvalues + refit.resid, np.log(visits["bili"]))
    X = sm.add_constant(np.column_stack([visits["years"], visits["trt"], np.log(visits["ast"])]))
    assert_allclose(sm.OLS(refit.resid, X).fit().params, 0, atol=1e-6)
