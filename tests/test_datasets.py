"""The bundled tables match figures computed from their sources, and carry their provenance."""

from importlib.resources import files

import pytest

from hdstats import datasets


def test_pbcseq_matches_r():
    visits = datasets.load("pbcseq")
    assert visits.shape == (1945, 19)
    assert visits["id"].nunique() == 312
    assert set(visits["sex"]) == {"f", "m"}
    assert visits["chol"].isna().sum() == 821
    assert visits[["bili", "chol", "day"]].sum().tolist() == pytest.approx([7142.7, 360210, 2227689])
    assert visits.loc[0, "age"] == pytest.approx(58.765229295003422, abs=2e-14)


def test_btheb_has_a_row_for_each_scheduled_visit():
    visits = datasets.load("btheb")
    assert visits.groupby("month")["bdi"].count().to_dict() == {2: 97, 3: 73, 5: 58, 8: 52}
    assert visits.loc[visits["patient"] == 2, "bdi"].tolist() == [16, 24, 17, 20]
    assert list(visits["treatment"].cat.categories) == ["TAU", "BtheB"]


def test_khan_stacks_the_training_rows_above_the_test_rows():
    samples = datasets.load("khan")
    assert list(samples) == ["Y", *(f"G{number:04}" for number in range(1, 2309))]
    assert samples["Y"].value_counts().to_dict() == {1: 11, 2: 29, 3: 18, 4: 25}
    assert samples["Y"][[0, 1, 63, 64]].tolist() == [2, 2, 3, 2]
    genes = samples.drop(columns="Y").to_numpy()
    assert genes[:63].sum() == pytest.approx(-81721.212237938, abs=1e-8)
    assert genes[63:].sum() == pytest.approx(-31427.2474835762, abs=1e-8)


def test_each_load_is_fresh():
    edited = datasets.load("pbcseq")
    edited.loc[0, "bili"] = -1
    assert datasets.load("pbcseq").loc[0, "bili"] == 14.5


def test_every_bundled_table_is_listed():
    bundled = [file.name for file in files("hdstats._data").iterdir() if file.name.endswith(".csv.gz")]
    assert [f"{name}.csv.gz" for name in datasets.names()] == sorted(bundled)


@pytest.mark.parametrize("name", datasets.names())
def test_the_description_prints_the_provenance_and_names_a_bundled_licence(name):
    description = datasets.describe(name)
    for part in (description.source, description.licence, description.citation, *description.columns):
        assert part in str(description)
    assert f"LICENSE-{name}.txt" in description.licence
    assert (files("hdstats._data") / f"LICENSE-{name}.txt").is_file()


def test_the_pbcseq_guide_covers_every_column():
    assert list(datasets.describe("pbcseq").columns) == list(datasets.load("pbcseq"))


@pytest.mark.parametrize("lookup", [datasets.load, datasets.describe])
def test_an_unknown_name_lists_the_known_ones(lookup):
    with pytest.raises(ValueError, match=r"'pbc'.*khan, pbcseq"):
        lookup("pbc")
