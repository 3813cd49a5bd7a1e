"""Tables and plots, from numbers that are already computed."""

from hdstats.report.formats import frame_table, listing, number, random_effects_table
from hdstats.report.layout import Table
from hdstats.report.tables import Report, Summary

__all__ = ["Report", "Summary", "Table", "frame_table", "listing", "number", "random_effects_table"]
