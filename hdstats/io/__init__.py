"""Saved results: ``result.save(path)`` writes a file, and `load` reads it."""

from hdstats.io.files import Loaded, load
from hdstats.io.saved import NeedsDataError, Saved, SavedOutliers, SavedTables, SavedValidation
from hdstats.io.saved_fits import SavedMixture, SavedOrdinary, SavedRefit, SavedResult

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
