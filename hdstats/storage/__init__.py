"""Ways to hold a design. The fitting code sees each only as a `Storage`, and the solver only as its `Matrix`."""

from hdstats.storage.base import Storage
from hdstats.storage.local import Dense, Sparse
from hdstats.storage.remote import Remote

__all__ = ["Dense", "Remote", "Sparse", "Storage"]
