"""Data with recognizable labels, and tools to open and alter saved files."""

import io
import json
import zipfile

import numpy as np
import pandas as pd

import hdstats as hd


def cohort(seed=0, n_subjects=30, n_genes=8):
    rng = np.random.default_rng(seed)
    n, subjects = 4 * n_subjects, np.repeat(np.arange(n_subjects), 4)
    data = pd.DataFrame(rng.normal(size=(n, n_genes))).add_prefix("g")
    data["subject"] = [f"PATIENT{seed}-{k:03}" for k in subjects]
    data["site"] = np.array(["north", "south", "west"])[subjects % 3]
    data["time"], data["dose"] = np.tile([0.0, 1, 2, 3], n_subjects), rng.uniform(1, 5, n)
    data["age"] = rng.uniform(30, 70, n_subjects)[subjects]
    eta = data["g0"] - 0.7 * data["g1"] + rng.normal(size=n_subjects)[subjects] * (0.7 + 0.2 * data["time"])
    data["y"], data["count"] = eta + 0.5 * rng.normal(size=n), rng.poisson(np.exp(eta / 2))
    data["event"], data["cost"] = 1 * (eta + rng.logistic(size=n) > 0), rng.gamma(4, np.exp(eta / 3))
    data["two"] = np.where(rng.random(n) < 0.5, 3, -3) * data["g0"] + 0.3 * rng.normal(size=n)
    return data.set_axis([f"ROW{seed}-{k:03}" for k in range(n)])


def with_gaps(data, columns, seed=0):
    rng = np.random.default_rng(seed)
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < 0.15) for name in columns})


def reloaded(result, folder, include_subjects=False, **options):
    result.save(folder / "fit.hdstats", include_subjects)
    return hd.load(folder / "fit.hdstats", **options)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def edit(path, change):
    """Alter the document, and keep the checksums right."""
    contents = members(path)
    change(document := json.loads(contents["document.json"]))
    write_members(path, contents | {"document.json": json.dumps(document)})


def traces(path, data):
    """The labels, and the values that are not round, that a file has of these data, as text or in binary."""
    contents = members(path)
    text = contents.pop("document.json")
    raw = b"".join(contents.values())
    arrays = [np.load(io.BytesIO(each)) for each in contents.values()]
    text += b"".join(str(each.tolist()).encode() for each in arrays if each.dtype.kind == "U")
    values = data.select_dtypes(float).to_numpy().ravel()
    values = np.unique(values[np.isfinite(values) & (values != values.round(3))])
    found = [label for label in ("PATIENT", "ROW") if label.encode() in text + raw]
    return found + [
        value for value in values.tolist() if np.float64(value).tobytes() in raw or repr(value).encode() in text
    ]
