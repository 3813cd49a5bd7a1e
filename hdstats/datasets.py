"""Real data sets that ship with hdstats."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

__all__ = ["Description", "describe", "load", "names"]

_DATA_PACKAGE = "hdstats._data"
_ORDERED_LABELS = {
    "btheb": {"treatment": pd.CategoricalDtype(["TAU", "BtheB"])},
    "toenail": {"outcome": pd.CategoricalDtype(["none or mild", "moderate or severe"])},
}


@dataclass(frozen=True)
class Description:
    """What a data set holds and where it comes from. Print it for a readable page.

    Attributes
    ----------
    title, about, source, licence, citation : str
    columns : dict of str to str
        The meaning of each column, or range of columns.
    """

    title: str
    about: str
    source: str
    licence: str
    citation: str
    columns: dict[str, str]

    def __str__(self) -> str:
        width = max(map(len, self.columns))
        guide = "\n".join(f"  {name:{width}}  {meaning}" for name, meaning in self.columns.items())
        provenance = [f"Source: {self.source}", f"Licence: {self.licence}", f"Citation: {self.citation}"]
        return "\n\n".join([self.title, self.about, f"Columns:\n{guide}", *provenance])


def names() -> list[str]:
    """List the bundled data sets, by the names that `load` and `describe` accept."""
    return sorted(_catalogue())


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    pandas.DataFrame
        A fresh table with the source's column names. It keeps its source's licence: see `describe`.

    Examples
    --------
    >>> load("pbcseq").shape
    (1945, 19)
    """
    _check_name(name)
    with (files(_DATA_PACKAGE) / f"{name}.csv.gz").open("rb") as file:
        table = pd.read_csv(file, compression="gzip", dtype=_ORDERED_LABELS.get(name))
    return table.copy()  # in one block, so that adding a column is cheap


def describe(name: str) -> Description:
    """Give a data set's source, licence, citation and column guide. `name` is one of `names`."""
    _check_name(name)
    return Description(**_catalogue()[name])


def _catalogue() -> dict[str, dict]:
    return tomllib.loads((files(_DATA_PACKAGE) / "catalogue.toml").read_text(encoding="utf-8"))


def _check_name(name: str) -> None:
    if name not in names():
        raise ValueError(f"unknown data set {name!r}; choose from {', '.join(names())}")
