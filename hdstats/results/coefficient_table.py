"""A fit's coefficients as a table for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag, check_number
from hdstats.design import INTERCEPT, suggest
from hdstats.families import Family
from hdstats.formula.codings import FactorCoding
from hdstats.formula.columns import Coded
from hdstats.likelihoods.multinomial.response import Classes
from hdstats.report import PaperTable, listing, rounding
from hdstats.report.layout import Line, Row
from hdstats.report.paper import interval_header
from hdstats.results.labels import Labels, is_treatment_coded, reference_level, source_of
from hdstats.results.predictor import Predictor

_RATIOS = {"binomial": "risk", "poisson": "rate", "negative_binomial": "rate", "cox": "hazard"}
_SELECTED = "†"


class Tabulated:
    """The table of a fit, or of its saved copy."""

    if TYPE_CHECKING:  # a subclass may have these as fields, which a real property would block

        @property
        def converged(self) -> bool: ...
        @property
        def _contents(self) -> dict[str, Any]: ...
        @property
        def _response_label(self) -> str: ...
        @property
        def params(self) -> pd.Series | pd.DataFrame: ...
        def summary_frame(self) -> pd.DataFrame: ...
        def _table_notes(self, labels: Labels) -> list[str]: ...

    def by_class(self, values: pd.Series | None = None, *, centred: bool = False) -> pd.DataFrame:
        """A multinomial model's coefficients, with a row for each column in use and a column for each class.

        Parameters
        ----------
        values : Series, optional
            Other numbers for each coefficient, such as `bse` or `pvalues`, to lay out instead.
        centred : bool
            Give the reference class a column too, and make each row sum to 0. These are glmnet's coefficients, and do
            not depend on the reference.
        """
        classes = self._contents["predictor"].outcome
        if not isinstance(classes, Classes):
            raise ValueError("Only a multinomial model has coefficients for each class.")
        if not isinstance(values, pd.Series | None):
            raise TypeError(f"values must be a Series such as bse, not {type(values).__name__}.")
        if check_flag("centred", centred) and values is not None:
            raise ValueError("centred=True is for the coefficients themselves. Leave values out.")
        return classes.table(self.summary_frame()["coef"] if values is None else values, centred)

    def _coefficient_frame(self, values: pd.Series) -> pd.DataFrame:
        """With a row for each column."""
        outcome = self._contents["predictor"].outcome
        return outcome.table(values).rename(columns=str) if isinstance(outcome, Classes) else values.to_frame()

    @property
    def _intercepts(self) -> list[str]:
        return [INTERCEPT + suffix for suffix in _suffixes(self._contents["predictor"])]

    def table(
        self,
        labels: Mapping[Any, str] | None = None,
        *,
        columns: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        ratios: bool | None = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> PaperTable:
        """The coefficients as a table for a paper, with `to_docx`, `to_latex` and other formats.

        A refit's has the tests that account for selection. A penalized fit's has estimates alone.

        Parameters
        ----------
        labels : dict, optional
            Text to show in place of a variable (``"arm"``), a level (``"B"``, or ``("arm", "B")`` for that factor's
            alone), a term (``"arm:visit"``) or a coefficient (``"arm[T.B]"``).
        columns : str or list of str, optional
            The coefficients or terms to show, in order. By default all, but for the intercept among ratios.
        alpha : float
            The intervals have level 1 - alpha.
        ratios : bool, optional
            Show odds, rate, risk or mean ratios. By default under a logit or log link.
        digits : int, optional
            The number of decimals. By default two, or as many as a row's interval needs.
        title : str, optional
            By default it names the response.
        """
        contents, alpha = self._contents, check_number("alpha", alpha, above=0, below=1)
        predictor: Predictor = contents["predictor"]
        if predictor.coefficients.ndim > 1 and predictor.outcome is None:
            raise ValueError("A mixture has coefficients for each component, and no table(). Use its summary().")
        if not isinstance(title, str | None):
            raise TypeError(f"title must be text, not {type(title).__name__}.")
        digits = None if digits is None else check_count("digits", digits, 0)
        ratios = predictor.family.link in ("logit", "log") if ratios is None else check_flag("ratios", ratios)
        quantity = ratio_name(predictor.family).capitalize() if ratios else "Coefficient"
        named = model_labels(predictor, contents["response"], labels)

        fit: Any = self  # an ordinary fit, a refit or a penalized fit; or a saved one, which is of another class
        is_tested, is_refit = hasattr(fit, "conf_int"), "adjusted" in contents
        values = pd.concat([fit.params, fit.conf_int(alpha)], axis=1) if is_tested else self.summary_frame()[["coef"]]
        fitted = list(values.index)
        suffixes = _suffixes(predictor)
        plain = {name: name.removesuffix(suffix) for name, suffix in zip(fitted, cycle(suffixes))}
        if columns is None:
            shown = [
                name for name in fitted if not (ratios and plain[name] == INTERCEPT and len(fitted) > len(suffixes))
            ]
        else:
            shown = [fitted[k] for k in wanted_rows(columns, fitted, list(map(named.term, plain.values())))]
        with np.errstate(over="ignore"):
            numbers = np.exp(values.loc[shown].to_numpy()) if ratios else values.loc[shown].to_numpy()
        if is_tested:
            header = ["Term", interval_header(quantity, alpha), "Adjusted p-value" if is_refit else "p-value"]
            tests = zip(numbers, fit.pvalues[shown], strict=True)
            cells = [[rounding.with_limits(row, digits, ratios), rounding.pvalue(p)] for row, p in tests]
        else:
            header = ["Term", quantity]
            cells = [[rounding.alone(value, digits, ratios)] for value in numbers[:, 0]]

        lines, selected = coefficient_lines(predictor, named, shown, set(fitted)), set(fit.selected)
        marked = {name for name in shown if is_refit and plain[name] in selected}
        by_name = dict(zip(shown, cells, strict=True))
        rows = [_row(line, by_name, len(header), ratios, marked) for line in lines]
        notes = [] if self.converged else ["The fit did not converge, so these estimates cannot be trusted."]
        notes += self._table_notes(named) + _effect_notes(predictor, named, ratios)
        notes += _coding_notes(named, [plain[name] for name in shown], list(plain.values()), ratios)
        notes += _selection_notes(is_tested, is_refit, bool(marked))
        if title is None:
            title = f"{quantity}s for {_outcome(named, contents['response'], self._response_label)}"
        return PaperTable(title, tuple(header), tuple(rows), tuple(notes))


def ratio_name(family: Family) -> str:
    """What the exponential of a coefficient is."""
    if family.link not in ("logit", "log"):
        raise ValueError(f"Coefficients are logs of ratios only under a logit or log link, not {family.link}.")
    return f"{'odds' if family.link == 'logit' else _RATIOS.get(family.name, 'mean')} ratio"


def model_labels(predictor: Predictor, response: str, labels: Mapping[Any, str] | None) -> Labels:
    """One dict serves a fit's table and its plots, so it may name the response and the random effects too."""
    effects = [name for each in predictor.effects for name in (each.factor, *each.names)]
    classes = list(map(str, predictor.outcome.levels)) if isinstance(predictor.outcome, Classes) else []
    return Labels(predictor.encoder, labels, [response, *effects, *classes])


def coefficient_lines(predictor: Predictor, labels: Labels, shown: list[str], fitted: set[str]) -> list[Line]:
    """The rows that show some coefficients; in a multinomial model, under a heading for each class."""
    if not isinstance(classes := predictor.outcome, Classes):
        return labels.lines(shown, fitted)
    lines, reference = [], labels.level("", classes.levels[classes.reference])
    for level, suffix in zip(classes.others, classes.suffixes, strict=True):
        own, known = ([name.removesuffix(suffix) for name in each if name.endswith(suffix)] for each in (shown, fitted))
        if own:
            lines.append(Line(f"{labels.level('', level)} against {reference}", role="heading"))
        for line in labels.lines(own, set(known)):
            lines.append(line if line.coefficient is None else replace(line, coefficient=line.coefficient + suffix))
    return lines


def _suffixes(predictor: Predictor) -> tuple[str, ...]:
    return predictor.outcome.suffixes if isinstance(predictor.outcome, Classes) else ("",)


def wanted_rows(wanted: Any, names: list[str], terms: list[str]) -> list[int]:
    """The positions, among a fit's coefficients, of those that the user named or of their terms' columns."""
    rows = []
    for label in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
        found = [names.index(label)] if label in names else [k for k, term in enumerate(terms) if term == label]
        if not found:
            raise ValueError(f"{label!r} is not in this fit. {suggest(str(label), names)}")
        rows += found
    if not rows:
        raise ValueError("columns is empty, so there is nothing to show.")
    return list(dict.fromkeys(rows))


def _row(line: Line, cells: Mapping[str, list[str]], width: int, ratios: bool, marked: set[str]) -> Row:
    values = [line.remark(ratios), *[""] * (width - 2)] if line.coefficient is None else cells[line.coefficient]
    label = f"{line.label} {_SELECTED}" if line.coefficient in marked else line.label
    return Row((label, *values), line.role == "heading", line.is_indented)


def _outcome(labels: Labels, response: str, described: str) -> str:
    """The response's label, followed by what its description adds to its name, such as the event."""
    return labels.expression(response) + described.removeprefix(response)


def _effect_notes(predictor: Predictor, labels: Labels, ratios: bool) -> list[str]:
    notes = []
    for effects in predictor.effects:
        if effects.structure is not None:  # a residual covariance, which the model's own note names
            continue
        pairs = zip(effects.names, np.sqrt(np.diag(effects.covariance)), strict=True)
        sds = ", ".join(f"{labels.coefficient(name)} {rounding.alone(sd)}" for name, sd in pairs)
        scale = "" if predictor.family.is_linear else f", on the {predictor.family.link} scale"
        notes.append(f"Standard deviations of the random effects of {labels.expression(effects.factor)}{scale}: {sds}.")
    if predictor.effects and not predictor.family.is_linear:
        notes.append(f"{'Ratios' if ratios else 'Coefficients'} are conditional on the random effects.")
    return notes


def _coding_notes(labels: Labels, shown: list[str], fitted: list[str], ratios: bool) -> list[str]:
    """What a reader must know in order to tell what each row compares."""
    recipes = list(map(labels.recipe, shown))
    factors = {
        part[:2]: part
        for recipe in recipes
        for part in recipe
        if isinstance(part, Coded) and isinstance(part.coding, FactorCoding)
    }
    alone = {recipe[0][:2] for recipe in recipes if len(recipe) == 1 and isinstance(recipe[0], Coded)}
    references, contrasted, absolute = [], [], []
    for key, part in factors.items():
        assert isinstance(part.coding, FactorCoding)
        source, reference = part.coding.source, reference_level(part)
        if not is_treatment_coded(part):
            contrasted.append(labels.variable(source))
        elif reference is not None and key not in alone:
            references.append(f"{labels.variable(source)}, {labels.level(source, part.coding.levels[reference])}")
        elif reference is None and key in alone and ratios:
            absolute.append(labels.variable(source))
    notes = []
    if references:
        notes.append(f"Reference level{'s' if len(references) > 1 else ''}: {'; '.join(references)}.")
    if contrasted:
        notes.append(f"The rows of {listing(contrasted)} are contrasts, not comparisons with a reference level.")
    if absolute or (ratios and INTERCEPT in shown):
        notes.append(f"The values for {listing(absolute) or 'the intercept'} are odds or means, not ratios.")

    products = {frozenset(str(source_of(part)) for part in recipe) for recipe in map(labels.recipe, fitted)}
    interactions = [product for product in products if len(product) > 1]
    terms = {frozenset(str(source_of(part)) for part in recipe) for recipe in recipes if recipe}
    # Only a term whose variables all occur in some interaction can be a part of one.
    interacting = frozenset().union(*interactions)
    if any(term < product for term in terms if term <= interacting for product in interactions):
        where = "coded as 0" if contrasted else "at their reference levels, or at 0"
        notes.append(f"A term that is part of an interaction is estimated with the other variables {where}.")
    if ratios and any(term - {name} in products for term in terms if len(term) > 1 for name in term):
        notes.append("An interaction is a ratio of ratios.")
    return notes


def _selection_notes(is_tested: bool, is_refit: bool, has_marks: bool) -> list[str]:
    if not is_tested:
        return ["The fit is penalized, so it has no intervals or p-values. Candidates estimated as 0 are left out."]
    if not is_refit:
        return []
    notes = [
        "Intervals and p-values are adjusted for the selection of variables. Each row comes from a test of its own, "
        "which may control for candidates that are not listed."
    ]
    if has_marks:
        notes.append(
            f"{_SELECTED} Selected among candidates; the interval and the p-value are family-wise. "
            "Any other terms were unpenalized, and are tested one at a time."
        )
    return notes
