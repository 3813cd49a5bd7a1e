import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from storage_support import write_bed

import hdstats as hd


@pytest.fixture
def study(tmp_path):
    """Blocks of five markers in strong linkage, with some missing calls."""
    rng = np.random.default_rng(0)
    alleles = np.repeat(rng.normal(size=(2, 401, 120)), 5, axis=2) + 0.4 * rng.normal(size=(2, 401, 600))
    G = np.sum(alleles > 0.5, axis=0).astype(float)
    clinical = pd.DataFrame(
        {"age": rng.normal(50, 9, 401), "sex": rng.choice(["f", "m"], 401)}, [f"s{i}" for i in range(401)]
    )
    y = G[:, 12] - G[:, 407] + 0.05 * clinical.age + rng.normal(size=401)
    G[rng.uniform(size=G.shape) < 0.02] = np.nan
    path = write_bed(tmp_path, G, 1 + np.arange(600) // 200)
    dense = np.column_stack([clinical.age, clinical.sex == "m", np.where(np.isnan(G), np.nanmean(G, axis=0), G)])
    return y, clinical, path, dense


def test_covariates_are_unpenalized_and_aligned_by_sample(study):
    y, clinical, path, dense = study
    clinical.loc["s3", "sex"] = None
    dense[3, 1] = np.nan
    genotypes = hd.genetics.read_bed(path, clinical.iloc[::-1])
    ours = hd.LM(y.sample(frac=1, random_state=0), genotypes, missing="drop").fit()
    assert_allclose(ours.params, hd.LM(y, dense, unpenalized=[0, 1], missing="drop").fit().params, atol=1e-6)
    assert list(ours.params.index[:4]) == ["Intercept", "age", "sex[T.m]", "rs0"]
    assert ours.selected == ["rs12", "rs407"]
    with pytest.raises(ValueError, match="sample id"):
        hd.LM(y.rename(str.upper), genotypes)


def test_scan(study):
    y, clinical, path, dense = study
    found = hd.genetics.scan(y, hd.genetics.read_bed(path, clinical), 0.05)
    assert found.discoveries == ["rs12", "rs407"]
    assert sorted(found.clumps["rs12"]) == [f"rs{j}" for j in range(10, 15)]
    assert found.pvalues["rs100"] == pytest.approx(
        sm.OLS(y, sm.add_constant(dense[:, [0, 1, 102]])).fit().pvalues.iloc[-1]
    )
    assert_allclose(found.table["estimate"], sm.OLS(y, sm.add_constant(dense[:, [0, 1, 14, 409]])).fit().params[-2:])
    assert "rs407" in str(found)
    ax = found.plot()
    assert_allclose(ax.lines[-1].get_ydata(), -np.log10(found.table["p-value"]))
    plt.close(ax.figure)


def test_a_scan_of_noise(study):
    genotypes, noise = hd.genetics.read_bed(study[2]), np.random.default_rng(1).normal(size=(20, 401))
    assert sum(bool(hd.genetics.scan(y, genotypes).discoveries) for y in noise) <= 4
    assert hd.genetics.scan(noise[0], genotypes, screen=1e-9).table.empty


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda data: data[:-10], "truncated"),
        (".bed", lambda data: b"PK" + data, "not a PLINK"),
        (".bed", lambda data: b"", "not a PLINK"),
        (".bim", lambda data: data[: data.rindex(b"\n", 0, -1) + 1], "599 markers"),
        (".fam", lambda data: data[: data.rindex(b"\n", 0, -1) + 1], "400 samples"),
        (".bim", lambda data: b"1 rs1\n" * 600, "six fields"),
    ],
)
def test_damaged_files(study, suffix, damage, message):
    file = study[2].with_suffix(suffix)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=message):
        hd.genetics.read_bed(study[2])


def test_a_missing_companion_file(study):
    study[2].with_suffix(".fam").unlink()
    with pytest.raises(FileNotFoundError, match=r"study\.fam"):
        hd.genetics.read_bed(study[2])


def test_new_files_are_matched_by_allele_and_by_sample(tmp_path):
    rng, groups = np.random.default_rng(0), pd.Series(np.arange(90) // 3, [f"s{i}" for i in range(90)])
    G, files = rng.binomial(2, 0.4, (90, 4)).astype(float), {}
    for alleles, dosages in {"AG": G, "GA": 2 - G, "AT": G}.items():
        (tmp_path / alleles).mkdir()
        files[alleles] = hd.genetics.read_bed(write_bed(tmp_path / alleles, dosages, alleles=alleles))
    y = 2 * G[:, 0] + rng.normal(size=30)[groups] + rng.normal(size=90)
    result = hd.LMM(y, files["AG"], groups[::-1]).fit()
    pd.testing.assert_series_equal(result.predict(files["GA"], groups=groups[::-1]), result.fittedvalues)
    with pytest.raises(ValueError, match=r"'rs0' has the alleles \['A', 'T'\]"):
        result.predict(files["AT"])
    with pytest.raises(ValueError, match="leftover row numbers"):
        hd.LM(pd.Series(y).drop(7), files["AG"])
