"""Tables and plots, from numbers that are already computed."""

from hdstats.report.axes import GREY, Axes, key, literal, prepare
from hdstats.report.formats import frame_table, listing, number, random_effects_table
from hdstats.report.layout import Table
from hdstats.report.paper import PaperTable, paper_table
from hdstats.report.path_plots import Estimates
from hdstats.report.tables import Report, Savable, Summary

__all__ = ["PaperTable", "Report", "Summary", "Table", "frame_table", "listing", "number", "random_effects_table"]
