"""The sorted-L1 norm beyond regression: graphs, portfolios and Dantzig selectors."""

from hdstats.beyond.graph_model import Graphical, graphical
from hdstats.beyond.graph_report import EdgeReport
from hdstats.beyond.graph_results import GraphPath, GraphResult
from hdstats.beyond.portfolio_model import Portfolio, portfolio
from hdstats.beyond.portfolio_results import PortfolioPath, PortfolioResult
from hdstats.beyond.selector_model import Dantzig, dantzig
from hdstats.beyond.selector_results import DantzigResult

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
