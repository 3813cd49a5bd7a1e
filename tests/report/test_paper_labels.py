"""Forest plots and saved copies have the rows of a fit's table, and footnotes name its method."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import hdstats as hd

EPIL = hd.datasets.load("epil")
LABELS = {"trt": "Arm", "progabide": "$5 drug$", "lbase": "Logarithm of the count in the eight weeks before"}


@pytest.fixture(scope="module")
def fit():
    return hd.glm("y ~ trt * lbase", EPIL, family="poisson", penalty=None).fit(cluster=EPIL["subject"])


def test_a_forest_has_the_rows_of_the_table(fit):
    ax, rows = fit.plot_forest(labels=LABELS, ax=Figure().subplots()), fit.table(LABELS).rows
    drawn = [tick.get_text().strip() for tick in ax.get_yticklabels()]
    assert drawn == [row.cells[0].replace("$", r"\$") for row in rows]
    assert [tick.get_text() for tick in ax.child_axes[0].get_yticklabels()] == [row.cells[1] for row in rows]
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.column_stack([np.exp(fit.params[1:]), [2, 3, 5]]))
    with pytest.raises(ValueError, match="labels has 'arm'"):
        fit.plot_forest(labels={"arm": "Arm"})


def test_footnotes_name_the_method(fit):
    assert "59 clusters" in " ".join(fit.table().notes)
    notes = " ".join(hd.lmm("y ~ trt + (1 | subject)", EPIL, penalty=None).fit().table().notes)
    assert all(words in notes for words in ("Linear mixed model", "REML", "Satterthwaite"))


def test_a_saved_copy_has_the_same_rows(fit, tmp_path):
    penalized = hd.lm("y ~ trt + lbase + C(period)", EPIL, unpenalized="trt").fit()
    for result in (fit, penalized, penalized.refit()):
        result.save(tmp_path / "fit.hdstats")
        saved, table = hd.load(tmp_path / "fit.hdstats").table(LABELS), result.table(LABELS)
        assert (saved.title, saved.header, saved.rows) == (table.title, table.header, table.rows)
