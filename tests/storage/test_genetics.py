import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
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


@pytest.fixture
def fit_cohort(tmp_path):
    """Fits three markers and a site by least squares."""
    rng = np.random.default_rng(0)
    G, sites = rng.binomial(2, 0.3, (60, 3)).astype(float), pd.DataFrame({"site": list("abc") * 20})

    def fit(without="", **fields):
        genotypes = hd.genetics.read_bed(write_bed(tmp_path / "old", G, **fields), sites)
        y = np.where(sites.site == without, np.nan, G @ [1, 2, 3] + np.arange(60) % 3 + rng.normal(size=60))
        return hd.LM(y, genotypes, penalty=None).fit()

    return G, fit


def second(tmp_path, dosages, sites, **fields):
    return hd.genetics.read_bed(write_bed(tmp_path / "new", np.array(dosages), **fields), {"site": list(sites)})


@pytest.mark.parametrize("sites", ["aa", "cc", "bc"])
def test_a_small_cohort_is_coded_as_the_fit_was(fit_cohort, tmp_path, sites):
    """Its first marker has no calls, its second shows only the fit's first allele, and its third is reversed."""
    G, result = fit_cohort[0], fit_cohort[1]()
    new = second(tmp_path, [[np.nan, 0, 2], [np.nan, 0, np.nan]], sites, allele_1=list("00G"), allele_2=list("0AA"))
    X = [
        [1, site == "b", site == "c", G[:, 0].mean(), 2, x] for site, x in zip(sites, (0, G[:, 2].mean()), strict=True)
    ]
    assert_allclose(result.predict(new), np.array(X) @ result.params)


@pytest.mark.parametrize(("sites", "without"), [("az", ""), ("Aa", ""), ("ac", "c")])
def test_an_unseen_level_is_refused(fit_cohort, tmp_path, sites, without):
    with pytest.raises(ValueError, match=r"'site' has the levels \['[zAc]'\]"):
        fit_cohort[1](without).predict(second(tmp_path, np.ones((2, 3)), sites))


@pytest.mark.parametrize("names", [[".", ".", "."], ["rs0", ".", "rs2"], ["x", "x", "y"]])
def test_unnamed_markers_are_matched_by_place_and_alleles(fit_cohort, tmp_path, names):
    G, result = fit_cohort[0], fit_cohort[1](sid=names, chromosome=["1", "23", "23"], bp_position=[5, 5, 7])
    fields = {"sid": ["."] * 4, "chromosome": ["chrX", "chrX", "chrX", "chr1"], "allele_2": list("GTGG")}
    dosages = G[:, [2, 0, 1, 0]]
    new = second(tmp_path, dosages, "abc" * 20, bp_position=[7, 5, 5, 5], **fields)
    assert_allclose(result.predict(new), result.fittedvalues)
    with pytest.raises(ValueError, match="chromosome 23 at position 7"):
        result.predict(second(tmp_path / "new", dosages, "abc" * 20, bp_position=[8, 5, 5, 5], **fields))


@pytest.mark.parametrize(("first", "dtype"), [(1, int), (0, int), (1, float)])
def test_ids_that_lost_their_zeros(tmp_path, first, dtype):
    ids = np.arange(first, 120)
    path = write_bed(tmp_path, np.ones((len(ids), 2)), iid=[f"{each:03}" for each in ids[::-1]])
    with pytest.raises(ValueError, match=r"\.fam file has \['(099|119)'.*index has \['(99|119\.0)'"):
        hd.LM(pd.Series(1.0 * ids, pd.Index(ids.astype(dtype), name="IID")), hd.genetics.read_bed(path))


@pytest.mark.parametrize("distance", ["\t0.0\t", "\t"])
def test_fields_are_split_as_plink_does(tmp_path, distance):
    ids = ["a#1", "#2", "NA", '"b', "007"]
    path = write_bed(tmp_path, np.eye(5, 2), iid=ids, sid=["rs#x", "NA"])
    bim = path.with_suffix(".bim")
    bim.write_text(" " + bim.read_text().replace("\t0.0\t", distance).replace("\t", "  ", 7).replace("\n", " \r\n\n"))
    genotypes = hd.genetics.read_bed(path)
    assert list(genotypes.samples) == ids
    assert genotypes.markers.reset_index().to_numpy().tolist() == [
        ["rs#x", "1", 1000, "A", "G"],
        ["NA", "1", 2000, "A", "G"],
    ]


def test_polars_covariates_keep_their_names_and_levels(tmp_path):
    table = pl.DataFrame({"age": [50, None, 60], "arm": pl.Series(list("pdp"), dtype=pl.Enum(["p", "d"]))})
    genotypes = hd.genetics.read_bed(write_bed(tmp_path, np.eye(3)), table).with_covariates(pl.Series("pc", [1, 2, 3]))
    assert list(genotypes.covariates) == ["age", "arm[T.d]", "pc"]
    assert_allclose(genotypes.covariates, [[50, 0, 1], [np.nan, 1, 2], [60, 0, 3]])
