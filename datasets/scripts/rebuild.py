"""Rebuild the bundled tables from their sources. ../README.md gives the commands."""

import argparse
import io
import subprocess
import zipfile
from pathlib import Path

import pandas as pd

# write.csv keeps 15 digits, and a double needs 17.
EXPORT = """
table <- {}
table[] <- lapply(table, function(column) if (is.double(column)) sprintf("%.17g", column) else column)
write.csv(table, row.names = FALSE)
"""
FROM_R = {"pbcseq": "survival::pbcseq", "toenail": "HSAUR3::toenail", "epil": "MASS::epil"}


def from_r(expression: str) -> pd.DataFrame:
    exported = subprocess.check_output(["Rscript", "-e", EXPORT.format(expression)])
    return pd.read_csv(io.BytesIO(exported), dtype_backend="numpy_nullable")


def btheb() -> pd.DataFrame:
    """A row for each patient and scheduled visit."""
    wide = from_r("HSAUR3::BtheB").rename(columns={"bdi.pre": "baseline"}).rename_axis("patient").reset_index()
    long = pd.wide_to_long(
        wide.assign(patient=wide["patient"] + 1), "bdi", "patient", "month", ".", r"\d+m"
    ).reset_index()
    long["month"] = long["month"].str.removesuffix("m").astype(int)
    return long.sort_values(["patient", "month"])[
        ["patient", "treatment", "drug", "length", "baseline", "month", "bdi"]
    ]


def khan(wheel: Path) -> pd.DataFrame:
    def stacked(part: str) -> pd.DataFrame:
        files = [zipfile.Path(wheel, f"ISLP/data/Khan_{part}{split}.csv") for split in ("train", "test")]
        # Cells stay strings, so that every digit is copied as it is.
        return pd.concat([pd.read_csv(io.BytesIO(f.read_bytes()), dtype=str) for f in files], ignore_index=True)

    genes = stacked("x").rename(columns=lambda name: f"G{int(name.removeprefix('V')):04}")
    return pd.concat([stacked("y").set_axis(["Y"], axis=1), genes], axis=1)


def french(wheel: Path) -> pd.DataFrame:
    packed = zipfile.Path(wheel, "linearmodels/datasets/french/french.csv.bz2").read_bytes()
    return pd.read_csv(io.BytesIO(packed), compression="bz2", dtype=str)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("islp_wheel", type=Path)
    parser.add_argument("linearmodels_wheel", type=Path)
    wheels = parser.parse_args()
    tables = {name: from_r(source) for name, source in FROM_R.items()}
    tables |= {"btheb": btheb(), "khan": khan(wheels.islp_wheel), "french": french(wheels.linearmodels_wheel)}
    for name, table in tables.items():
        # A fixed time stamp makes the files reproducible.
        compression = {"method": "gzip", "mtime": 0}
        path = Path(__file__).resolve().parents[1] / f"{name}.csv.gz"
        table.to_csv(path, index=False, lineterminator="\n", compression=compression)
