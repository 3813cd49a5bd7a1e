"""The passes over the features that a fit needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from hdstats._parallel import map_fits
from hdstats._typing import Floats
from hdstats.marginal.counts import Libraries, Trend
from hdstats.marginal.estimates import Estimates
from hdstats.marginal.features import Block, Features
from hdstats.marginal.layout import Layout
from hdstats.marginal.linear import LinearFits
from hdstats.marginal.moderation import Prior, fitted_prior, moderated
from hdstats.marginal.ordinary import ordinary_fits
from hdstats.marginal.tests import FeatureTests

Output = TypeVar("Output")
_CELLS_OF_AN_ORDINARY_FIT = 2**13  # makes their blocks small, since each feature takes long
_EFFORT_OF_A_PRODUCT = 0.02  # beside a fit for each feature. So little work for each cell seldom repays threads


@dataclass(frozen=True)
class Responses:
    """What a worker needs in order to fit a block. With `libraries` the features are counts."""

    fits: LinearFits
    libraries: Libraries | None = None
    trend: Trend | None = None

    def weighted(self, block: Block) -> tuple[Block, Floats | None]:
        """On the scale of the fits, with any precision weights: those of the counts that the fixed effects predict."""
        if self.libraries is None:
            return block, None
        block = self.libraries.log_cpm(block)
        if self.trend is None:
            return block, None
        return block, self.trend.precisions(self.fits.fitted_values(block) + self.libraries.log_millions)

    def variances(self, block: Block) -> Floats:
        """Three lines: the error variances, their df, and the means."""
        return np.array(self.fits.error_variances(*self.weighted(block)))

    def fit(self, block: Block, prior: Prior | None = None) -> Estimates:
        return self.fits.fit(*self.weighted(block), prior)


class Fitted(NamedTuple):
    tests: FeatureTests
    prior: Prior | None = None
    trend: Trend | None = None


def _of_cells(function: Callable[[Block], Output], cells: Floats) -> Output:
    return function(Block(cells.T, {}))


def over_blocks(
    function: Callable[[Block], Output], features: Features, cells_each: int, effort: float = 1.0
) -> list[Output]:
    parts, link = features.parts(cells_each), features.link
    if link.assay.remote is not None:
        sets = [part.columns for part in parts]
        return link.assay.remote.map_columns(partial(_of_cells, function), link.rows[features.rows], sets, cells_each)
    return map_fits(
        function, (part.read() for part in parts), len(parts), int(effort * cells_each * len(features)), "block"
    )


def fit_features(
    layout: Layout, features: Features, moderate: bool, libraries: Libraries | None, trend: Trend | None = None
) -> Fitted:
    if not layout.is_linear:
        blocks = over_blocks(partial(ordinary_fits, layout), features, _CELLS_OF_AN_ORDINARY_FIT)
        return Fitted(FeatureTests(blocks, layout.sandwich))
    fits, prior = LinearFits(layout), None
    effort = _EFFORT_OF_A_PRODUCT if fits.effects is None and layout.are_responses and libraries is None else 1

    def variances(trend: Trend | None) -> Floats:
        return np.hstack(over_blocks(Responses(fits, libraries, trend).variances, features, fits.cells_each))

    if libraries is not None and trend is None:
        unweighted, _, means = variances(None)
        trend = Trend.of(means + libraries.log_millions.mean(), unweighted)
    if moderate and fits.effects is not None:
        prior = fitted_prior(*variances(trend)[:2])
    fit = partial(Responses(fits, libraries, trend).fit, prior=prior)
    tests = FeatureTests(over_blocks(fit, features, fits.cells_each, effort), layout.sandwich)
    df = tests.gathered("df")
    if moderate and fits.effects is None and (prior := fitted_prior(tests.gathered("scales"), df)):
        total_df = float(np.nansum(df))
        tests = replace(tests, blocks=[moderated(each, prior, total_df) for each in tests.blocks])
    return Fitted(tests, prior, trend)
