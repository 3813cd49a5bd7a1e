"""Saved results: ``result.save(path)`` writes a file, and `load` reads it."""

from hdstats.io.files import Loaded, load
from hdstats.io.saved import (
    NeedsDataError,
    Saved,
    SavedMixture,
    SavedOrdinary,
    SavedOutliers,
    SavedRefit,
    SavedResult,
    SavedTables,
    SavedValidation,
)

__all__ = [
    "Loaded",
    "NeedsDataError",
    "Saved",
    "SavedMixture",
    "SavedOrdinary",
    "SavedOutliers",
    "SavedRefit",
    "SavedResult",
    "SavedTables",
    "SavedValidation",
    "load",
]
