"""The sorted-L1 norm beyond regression: graphs, portfolios and Dantzig selectors."""

from hdstats.beyond.dantzig.model import Dantzig, dantzig
from hdstats.beyond.dantzig.results import DantzigResult
from hdstats.beyond.graphs.model import Graphical, graphical
from hdstats.beyond.graphs.report import EdgeReport
from hdstats.beyond.graphs.results import GraphPath, GraphResult
from hdstats.beyond.portfolios.model import Portfolio, portfolio
from hdstats.beyond.portfolios.results import PortfolioPath, PortfolioResult

__all__ = [
    "Dantzig",
    "DantzigResult",
    "EdgeReport",
    "GraphPath",
    "GraphResult",
    "Graphical",
    "Portfolio",
    "PortfolioPath",
    "PortfolioResult",
    "dantzig",
    "graphical",
    "portfolio",
]
