"""Writes PLINK files."""

import numpy as np
from bed_reader import to_bed


def write_bed(folder, dosages, chromosomes=None, alleles="AG", **fields):
    p = dosages.shape[1]
    properties = {
        "iid": [f"s{i}" for i in range(len(dosages))],
        "sid": [f"rs{j}" for j in range(p)],
        "chromosome": (np.ones(p, dtype=int) if chromosomes is None else chromosomes).astype(str),
        "bp_position": 1000 * np.arange(1, p + 1),
        "allele_1": [alleles[0]] * p,
        "allele_2": [alleles[1]] * p,
    }
    folder.mkdir(exist_ok=True)
    to_bed(folder / "study.bed", dosages, properties=properties | fields)
    return folder / "study.bed"
