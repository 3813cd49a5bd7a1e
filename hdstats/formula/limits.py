"""The largest design that a formula may ask for."""

from dataclasses import dataclass

MAX_COLUMNS = 2_000_000
MAX_CELLS = 2**30  # 8 GiB of float64
TABLE_MULTIPLE = 4  # a table that is itself larger than the limits evidently fits in memory


@dataclass(frozen=True)
class SizeLimit:
    rows: int
    table_columns: int

    def check(self, columns: int, sparse: bool = False) -> None:
        """Refuse a design before anything of its size is allocated."""
        affordable = min(MAX_COLUMNS, MAX_CELLS // max(1, 0 if sparse else self.rows))
        allowed = max(affordable, TABLE_MULTIPLE * self.table_columns)
        if columns > allowed:
            raise ValueError(
                f"The formula asks for {columns:,} columns, which on {self.rows:,} rows take "
                f"{8 * columns * self.rows / 2**30:,.1f} GiB. The limit here is {allowed:,} columns. "
                "Use fewer interactions or levels, or build the matrix yourself and pass it as an array."
            )
