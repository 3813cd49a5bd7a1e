"""`hdstats.featurewise`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_flag
from hdstats._parallel import computation
from hdstats._typing import Indices
from hdstats.design import Design, Table, quote
from hdstats.design.joined import read_data
from hdstats.design.matching import On
from hdstats.design.row_labels import read_clusters
from hdstats.design.table import repeated
from hdstats.formula import design_from_formula
from hdstats.formula.encoder import FormulaEncoder
from hdstats.formula.syntax import parse_formula
from hdstats.formula.terms import matching_columns
from hdstats.likelihoods.cox.response import SurvivalCoding
from hdstats.likelihoods.cox.risk_sets import Ties
from hdstats.likelihoods.cox.specification import cox_specification
from hdstats.likelihoods.specification import BoundModel
from hdstats.marginal.counts import libraries
from hdstats.marginal.features import Features
from hdstats.marginal.formula import FeatureFormula, read_formula
from hdstats.marginal.layout import Layout
from hdstats.marginal.passes import fit_features
from hdstats.marginal.result import FeaturewiseResult
from hdstats.marginal.setting import Setting
from hdstats.models import callers_variables, options
from hdstats.results.terms import TermHypotheses


@dataclass(frozen=True, repr=False)
class Featurewise:
    """One ordinary model for each feature. `hdstats.featurewise` makes it."""

    _setting: Setting
    _moderate: bool
    _cluster: Any

    @computation()
    def fit(self, *, cluster: Any = None) -> FeaturewiseResult:
        """Fit all features, a block at a time. `joblib.parallel_config` chooses the workers, but for a Dask array.

        Parameters
        ----------
        cluster : array_like or str, optional
            Each row's subject, or the name of its column, for tests that do not trust the model's covariance. They
            use each feature's own residuals, and so are not moderated.
        """
        setting, cluster = self._setting, self._cluster if cluster is None else cluster
        if cluster is not None:
            design, table = setting.bound.design, setting.features.table
            is_column = isinstance(cluster, str) and cluster in table
            labels = table[cluster][setting.features.rows] if is_column else _renumbered(cluster, table)
            setting = setting.clustered(read_clusters(design, labels))
        moderate = self._moderate and setting.layout.are_responses and setting.layout.clusters is None
        return FeaturewiseResult(setting, *fit_features(setting.layout, setting.features, moderate, setting.libraries))

    def __repr__(self) -> str:
        return f"<Featurewise: {len(self._setting.features):,} features on {len(self._setting.features.rows):,} rows>"


@computation()
def featurewise(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    moderate: bool = True,
    counts: bool = False,
    cluster: Any = None,
    link: str | None = None,
    covariance: str = "unstructured",
    quadrature: int | None = None,
    ties: Ties = "efron",
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    missing: str = "raise",
    features: Any = None,
    on: On | None = None,
    layer: str | None = None,
) -> Featurewise:
    """One model for each feature, which tests its marginal association. Other keywords are as in `glmm` and `cox`.

    Parameters
    ----------
    formula : str
        With the features as responses, ``"cols('gene_*') ~ arm * time + (1 | subject)"``. Or as predictors, one at a
        time: ``"y ~ age + each('gene_*')"``, also with random effects, or with ``Surv(time, event)`` for y.
    data : DataFrame or AnnData
    family : str
        That of y, if the features are predictors.
    moderate : bool
        If they are responses, shrink their error variances towards a law that is fitted to them all, as limma does.
    counts : bool
        They are RNA-seq counts: fit their log2 counts per million, with TMM normalization and precision weights.
    cluster : array_like or str, optional
        As in `Featurewise.fit`.
    missing : {"raise", "drop"}
        For rows that lack a covariate. A feature with missing cells always uses its own rows.
    features, on, layer : optional
        As in `lm`. A pattern that matches columns of an AnnData's matrix, or of `features`, takes only those.

    Examples
    --------
    >>> import hdstats as hd
    >>> trial = hd.simulate.trial(effects=(2, -2))
    >>> table = hd.featurewise("y ~ time + each('gene_*') + (1 | subject)", trial.data).fit().test()
    >>> sorted(table["p-value"].nsmallest(2).index) == trial.signals
    True
    """
    parsed, table = read_formula(formula), read_data(data, {"features": features, "on": on, "layer": layer})
    moderate, counts = check_flag("moderate", moderate), check_flag("counts", counts)
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}. A feature with gaps uses its own rows.")
    vectors = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure}
    named = {*parsed.named(), *(each for each in [*vectors.values(), cluster] if isinstance(each, str))}
    positions = _feature_positions(table, parsed, named)
    parts = parse_formula(parsed.text)
    is_cox = str(parts.response).removeprefix("survival::").startswith("Surv(")
    if any(bar.structure for bar in parts.bars):
        raise ValueError("hd.featurewise takes random effects, and no residual covariance. Pass cluster= beside them.")
    if parts.bars:
        specification = options.generalized_mixed(family, link, True, covariance, True, quadrature)
    else:
        specification = options.generalized(family, link, True)
    if parsed.are_responses and not specification.family.is_linear:
        raise ValueError("Features as responses have linear models. For RNA-seq counts, pass counts=True.")
    if counts and not parsed.are_responses:
        raise ValueError("counts=True is for features as responses. As predictors, give their log counts per million.")
    coding = SurvivalCoding() if is_cox else specification.response_coding
    vectors = {name: _renumbered(each, table) for name, each in vectors.items()}
    probed = _with_probe(table, positions, named, parsed.label)
    design = design_from_formula(
        parsed.text, probed, coding=coding, mixed=None, context=callers_variables(), missing=missing, **vectors
    )
    bound = (cox_specification(design, ties, covariance) if is_cox else specification).bind(design)
    rows = probed.index.get_indexer(design.index) if design.dropped else np.arange(len(table))
    layout, hypotheses, kept = _layout(bound, parsed, probed[parsed.label][rows])
    chosen = Features.of(table, positions, rows)
    sizes = libraries(chosen, design.index) if counts else None
    return Featurewise(Setting(parsed, bound, chosen, layout, hypotheses, kept, sizes), moderate, cluster)


def _feature_positions(table: Table, parsed: FeatureFormula, named: set[str]) -> Indices:
    """A column that the formula or an argument names is no feature, whatever the patterns match."""
    chosen = set(matching_columns([name for name in table.names if name not in named], parsed.patterns))
    positions = np.flatnonzero([name in chosen for name in table.names])
    if len(positions) > len(chosen):
        twice = quote(repeated(table.names[j] for j in positions))
        raise ValueError(f"The data have several columns named {twice}. Rename or drop all but one.")
    in_assays = positions[positions >= table.frame.shape[1]]
    return in_assays if len(in_assays) else positions


def _with_probe(table: Table, positions: Indices, named: set[str], label: str) -> Table:
    """The other columns, and in the features' place one of irregular values, which no design can imitate."""
    width = table.frame.shape[1]
    frame = table.frame.iloc[:, np.setdiff1d(np.arange(width), positions, assume_unique=True)]
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    added = {name: table[name] for name in table.names[width:] if name in named}
    probed = Table(frame.assign(**added, **{label: np.random.default_rng(0).uniform(1, 2, len(frame))}))
    probed.ids, probed.unmatched, probed.notes = table.ids, table.unmatched, table.notes
    return probed


def _renumbered(vector: Any, table: Table) -> Any:
    """Where the table's labels repeat, the model numbers its rows, and so those of a Series with the same labels."""
    is_alike = isinstance(vector, pd.Series) and vector.index.equals(table.index)
    return vector.reset_index(drop=True) if is_alike and not table.index.is_unique else vector


def _layout(bound: BoundModel, parsed: FeatureFormula, probe: np.ndarray) -> tuple[Layout, TermHypotheses, np.ndarray]:
    """Also the tests of terms, and which coefficients are not aliased."""
    design, likelihood = bound.design, bound.likelihood
    columns, own = np.arange(len(design.names)), _holding(design, parsed)
    subspace = likelihood.span(columns)
    if likelihood.is_saturated(subspace):
        raise ValueError(
            f"The {len(columns)} coefficients leave none of the {likelihood.sample.nobs} rows, or of the subjects, to "
            "estimate a variance from. Use fewer terms."
        )
    X = likelihood.sample.gather(columns)
    X[:, own] /= probe[:, None]
    layout = Layout(likelihood, X[:, subspace.kept], own[subspace.kept], bound.specification.family.is_linear, probe)
    return layout, TermHypotheses(design, likelihood.sample, columns, ~subspace.kept), subspace.kept


def _holding(design: Design, parsed: FeatureFormula) -> np.ndarray:
    """The columns that are products with the feature."""
    encoder = design.encoder
    assert isinstance(encoder, FormulaEncoder)
    own = np.array([parsed.label in recipe for recipe in encoder.recipes], dtype=bool)
    others = [name for name, is_own in zip(design.names, own, strict=True) if not is_own]
    others += [name for random in design.random for name in (random.factor, *random.names)]
    others += map(str, [*encoder.offsets, *encoder.strata, *encoder.cluster])
    if not parsed.are_responses and (not own.any() or any(parsed.label in name for name in others)):
        raise ValueError(
            f"{parsed.label} must be a fixed term, or a factor of one such as {parsed.label}:time. It cannot be inside "
            "a function or a random effect. To transform features, do so in the data."
        )
    return own
