"""Genotypes from PLINK files, and a genome scan at a false discovery rate."""

from hdstats.genetics.bed import read_bed
from hdstats.genetics.scan import Scan, scan
from hdstats.storage.genotypes import Genotypes

__all__ = ["Genotypes", "Scan", "read_bed", "scan"]
