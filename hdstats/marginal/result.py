"""The fits of all features, with their tests and plots."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.covariance.random_effects import RandomEffects
from hdstats.design import as_numbers, is_numeric, suggest
from hdstats.inference.wald import qvalues
from hdstats.marginal.counts import Trend
from hdstats.marginal.doubts import contradicted
from hdstats.marginal.moderation import Prior
from hdstats.marginal.setting import Setting
from hdstats.marginal.tests import FeatureTests
from hdstats.report import Axes, Summary, Table, feature_plots, listing, number

_INESTIMABLE = "Its own rows cannot test this."


@dataclass(frozen=True, eq=False, repr=False)
class FeaturewiseResult:
    """One ordinary fit for each feature. It prints as its summary.

    Attributes
    ----------
    prior : (variance, df) or None
        The law towards which the error variances were moderated.
    """

    _setting: Setting
    _tests: FeatureTests
    prior: Prior | None
    _trend: Trend | None

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self._setting.features.names, name="feature")

    @property
    def params(self) -> pd.DataFrame:
        """Features by coefficients. NaN where a feature's rows cannot estimate one."""
        return self._by_coefficient("estimates")

    @property
    def bse(self) -> pd.DataFrame:
        """Their standard errors."""
        return self._by_coefficient("standard_errors")

    @property
    def features(self) -> pd.DataFrame:
        """By feature: its rows, its mean, its model's variances, and the reason why it has no fit, if any."""
        gathered, setting = self._tests.gathered, self._setting
        columns: dict[str, Any] = {"rows": gathered("nobs").astype(int), "mean": gathered("means")}
        if isinstance(effects := setting.layout.likelihood.sample.covariance, RandomEffects):
            unit = gathered("error_variances")[:, None] if setting.layout.is_linear else 1
            for random, grouping, theta in zip(
                setting.bound.design.random, effects.groupings, self._thetas, strict=True
            ):
                roots = np.column_stack([theta, np.zeros(len(theta))])[:, grouping.pattern]
                sds = np.sqrt(np.sum((grouping.transform @ roots) ** 2, axis=2) * unit)
                columns |= {f"{random.factor}: SD({name})": sd for name, sd in zip(random.names, sds.T, strict=True)}
        if setting.layout.is_linear:
            columns["Residual: SD"] = np.sqrt(gathered("error_variances"))
        return pd.DataFrame(columns | {"reason": self._reasons(np.zeros(len(self._index), dtype=bool))}, self._index)

    @property
    def libraries(self) -> pd.DataFrame:
        """With ``counts=True``, each row's total count and its TMM factor."""
        if (found := self._setting.libraries) is None:
            raise AttributeError("Only a model with counts=True has libraries.")
        return pd.DataFrame({"total": found.totals, "TMM factor": found.factors}, self._setting.bound.design.index)

    @computation()
    def test(self, hypothesis: Any = None, *, term: str | None = None) -> pd.DataFrame:
        """A row for each feature, in the data's order, with Benjamini and Hochberg's q-values.

        Parameters
        ----------
        hypothesis : str, dict, array_like or list, optional
            A coefficient, a term such as ``"arm:time"``, a contrast such as ``"arm[T.C] - arm[T.B]"``, or a list of
            contrasts to test together. A term's test is type III. By default the only term, or the only one with
            ``each(...)``, for which ``each`` is short.
        term : str, optional
            In place of a hypothesis: a term, even if a coefficient has its name. In ``arm * time``, the coefficient
            `time` is the slope in the reference arm, and the term is the arms' average slope.

        Returns
        -------
        DataFrame
            One contrast has `estimate`, `std err`, `df` and `t`. Several have `F`, `df` and `df denominator`; a term
            always has `F`. Then come `p-value`, `q-value`, and the `reason` why a feature has no test.
        """
        if term is None:
            return self._table(*self._setting.hypothesis(hypothesis)[1:])
        if hypothesis is not None:
            raise ValueError("Give a hypothesis or term=, not both.")
        return self._table(*self._setting.term_hypothesis(term)[1:])

    def _table(self, contrasts: Floats, is_term: bool) -> pd.DataFrame:
        if len(contrasts) == 1:
            wald = self._tests.single(contrasts[0])
            columns = {"estimate": wald.estimates, "std err": wald.standard_errors, "df": wald.df, "t": wald.statistics}
            columns |= {"F": wald.statistics**2} if is_term else {}
            pvalues = wald.pvalues
        else:
            statistics, df, pvalues = self._tests.joint(contrasts)
            columns = {"F": statistics, "df": np.full(len(df), len(contrasts)), "df denominator": df}
        untested, adjusted = np.isnan(pvalues), pvalues.copy()
        if not untested.all():
            adjusted[~untested] = qvalues(pvalues[~untested])
        return pd.DataFrame(
            columns | {"p-value": pvalues, "q-value": adjusted, "reason": self._reasons(untested)}, self._index
        )

    @computation()
    def summary(self, q: float = 0.1) -> Summary:
        """For each term, how many features have a q-value of at most q, and which lead."""
        setting, q, rows = self._setting, check_number("q", q, above=0, below=1), []
        averaged, confounded = [], []
        for term in setting.terms:
            contrasts = setting.hypotheses.of(term)[:, setting.kept]
            if setting.confounders(contrasts):
                confounded.append(term)
            elif contrasts.size:
                table = self._table(contrasts, True)
                found = table[table["q-value"] <= q].sort_values("p-value", kind="stable")
                leading = listing(found.index[:3].tolist()) if len(found) else "-"
                rows.append([term, str(len(contrasts)), f"{table['p-value'].count():,}", f"{len(found):,}", leading])
                if term in setting.names and np.sum(np.abs(contrasts) > 1e-9) > 1:
                    averaged.append(term)
        notes = self._notes.copy()
        if averaged:
            notes.append(
                f"The test of {listing(averaged)} is averaged over the factors that it interacts with, as in "
                f"test(term={averaged[0]!r}). test({averaged[0]!r}) is of the coefficient, at their reference levels."
            )
        if confounded:
            notes.append(f"Confounded with another term, and so not tested: {listing(confounded)}.")
        tests = Table("Tests of each term", ["", "df", "features tested", f"q ≤ {q:g}", "leading"], rows, (4,))
        return Summary(f"One model for each feature: {self._title}", self._facts, [tests], notes)

    def plot_volcano(self, hypothesis: Any = None, *, q: float = 0.1, labels: int = 10, ax: Axes | None = None) -> Axes:
        """Draw the p-values against the estimates, and return the matplotlib axes.

        Features with a q-value of at most q are coloured, and the first `labels` of them are named.
        """
        label, contrasts, _ = self._setting.hypothesis(hypothesis)
        if len(contrasts) > 1:
            raise ValueError(
                f"A volcano plot needs one estimate, but {label!r} has {len(contrasts)}. Name a coefficient."
            )
        q, labels = check_number("q", q, above=0, below=1), check_count("labels", labels, 0)
        return feature_plots.volcano(self._table(contrasts, False).dropna(subset="p-value"), label, q, labels, ax)

    def plot_pvalues(self, hypothesis: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw the p-values' histogram, and return the matplotlib axes. It should be flat, but for any peak at 0."""
        label, contrasts, _ = self._setting.hypothesis(hypothesis)
        return feature_plots.pvalues(self._table(contrasts, False)["p-value"].dropna().to_numpy(), label, ax)

    def plot_feature(self, feature: str, x: str, by: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw one feature against a column of the data, in a colour for each level of `by`, and return the axes.

        Counts are drawn as log2 counts per million. Lines join the means, if x has few values.
        """
        setting, features = self._setting, self._setting.features
        if feature not in self._index:
            raise ValueError(f"{feature!r} is not one of the features. {suggest(str(feature), features.names)}")
        block = features.some([self._index.get_loc(feature)]).read()
        if block.reasons or not np.isfinite(block.values).any():
            raise ValueError(f"{feature!r} cannot be drawn. {self.features.loc[feature, 'reason']}")
        values = (block if setting.libraries is None else setting.libraries.log_cpm(block)).values[0]
        along = features.table[x][features.rows]
        rows = pd.DataFrame({"y": values, "x": as_numbers(x, along) if is_numeric(along) else along})
        rows["by"] = "" if by is None else features.table[by][features.rows]
        label = feature if setting.libraries is None else f"{feature} (log2 CPM)"
        return feature_plots.one_feature(rows.dropna(), x, label, by, ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def _thetas(self) -> list[Floats]:
        effects = self._setting.layout.likelihood.sample.covariance
        assert isinstance(effects, RandomEffects)
        return np.hsplit(
            self._tests.gathered("theta"), np.cumsum([each.n_parameters for each in effects.groupings])[:-1]
        )

    def _by_coefficient(self, part: str) -> pd.DataFrame:
        kept = self._setting.kept
        values = np.full((len(self._index), len(kept)), np.nan)
        values[:, kept] = np.transpose([getattr(self._tests.single(each), part) for each in np.eye(kept.sum())])
        return pd.DataFrame(values, self._index, self._setting.names)

    def _reasons(self, untested: np.ndarray) -> pd.Categorical:
        """Empty for a feature that has none."""
        reasons = self._tests.reasons
        levels = {text: code for code, text in enumerate(dict.fromkeys(["", _INESTIMABLE, *reasons.values()]))}
        codes = untested.astype(np.intp)
        codes[list(reasons)] = [levels[text] for text in reasons.values()]
        return pd.Categorical.from_codes(codes, list(levels)).remove_unused_categories()

    @property
    def _title(self) -> str:
        setting = self._setting
        family, mixed = setting.bound.specification.family, " mixed" if setting.bound.design.random else ""
        kind = (
            "linear" if family.is_linear else "Cox" if family.name == "cox" else f"{family.name}, {family.link} link,"
        )
        return f"{kind}{mixed} models"

    @property
    def _facts(self) -> list[tuple[str, str]]:
        setting, design = self._setting, self._setting.bound.design
        role = "Responses" if setting.layout.are_responses else "Predictors"
        facts = [] if setting.layout.are_responses else [("Response", design.response.label)]
        facts += [(role, setting.formula.label), ("Features", f"{len(self._index):,}")]
        facts += [
            ("Without a fit", f"{len(self._tests.reasons):,}"),
            ("Rows used", str(setting.layout.likelihood.sample.nobs)),
        ]
        facts += [(f"Rows dropped ({reason})", str(count)) for reason, count in design.dropped.items()]
        facts += [(f"Levels ({each.factor})", str(len(each.levels))) for each in design.random]
        if self.prior is not None:
            facts += [("Prior df", number(self.prior.df)), ("Prior error SD", number(self.prior.variance**0.5))]
        return facts

    @cached_property
    def _notes(self) -> list[str]:
        setting, clusters = self._setting, self._setting.layout.clusters
        notes = [
            "These are marginal associations: each feature is tested without the others, so one that only goes with a "
            "real one is found too. To ask which features matter beside all others, use a penalized model's fdr()."
        ]
        if setting.libraries is not None:
            notes.append("Counts became log2 counts per million, with TMM normalization and precision weights.")
        if self.prior is not None:
            notes.append("Error variances are moderated: each is shrunk towards the prior, which all features inform.")
        if clusters is not None:
            notes.append(f"Tests are robust to dependence within {clusters.max() + 1} clusters.")
        elif setting.layout.is_linear and setting.bound.design.random:
            notes.append("Fits are by REML, and degrees of freedom are Satterthwaite's.")
        names, column = contradicted(setting, self._trend)
        if names:
            advice = "The errors' variance is probably unequal; cluster= with a label for each row gives robust tests."
            if column is not None:
                advice = f"Rows with the same {column} are alike: add (1 | {column}), or pass cluster={column!r}."
            elif setting.bound.design.random:
                factor = setting.bound.design.random[setting.bound.design.subject_position].factor
                advice = f"A random slope may be missing, or variances unequal; cluster={factor!r} gives robust tests."
            notes.append(
                "The data contradict the model's covariance: in many features, standard errors are too small for "
                f"{listing(names)}. {advice}"
            )
        if aliased := [name for name, kept in zip(setting.names, setting.kept, strict=True) if not kept]:
            notes.append(f"Constant, or a combination of earlier columns, and so left out: {listing(aliased)}.")
        for reason, count in Counter(self._tests.reasons.values()).most_common(5):
            notes.append(f"No fit for {count:,} of the features. {reason}")
        return [*notes, *setting.bound.design.notes]
