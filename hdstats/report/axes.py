"""What all plots share. matplotlib is imported on first use."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any  # annotations name it without importing matplotlib

GREY, FAINT = "0.45", "0.8"
MANY_POINTS = 2000  # more are rasterized, which keeps a PDF small

_LONGEST_NAME = 32
_CONTEXT = 8  # characters shown on each side of a difference
_DASHES = ("-", "--", ":", "-.")


def prepare(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The user's axes as they are, or a new figure's."""
    if ax is not None:
        if not hasattr(ax, "plot") or not hasattr(ax, "figure"):
            raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
    ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(name: object) -> str:
    """A name that is short enough for a label, and is not read as mathematics."""
    return literals([name])[0]


def literals(names: Iterable[object]) -> list[str]:
    """Labels that differ if the names do. Long ones keep their ends, and whatever else tells them apart."""
    texts = [" ".join(str(name).split()) for name in names]
    shown = {text: set(range(len(text))) for text in texts}
    for text in shown:
        if len(text) > _LONGEST_NAME:
            shown[text] -= set(range(_LONGEST_NAME // 2 - 1, len(text) - _LONGEST_NAME // 2))
    while True:
        twins = defaultdict(list)
        for text, kept in shown.items():
            twins[_elided(text, kept)].append(text)
        if len(twins) == len(shown):
            return [_elided(text, shown[text]).replace("$", r"\$") for text in texts]
        for group in (each for each in twins.values() if len(each) > 1):
            at = next(at for at, letters in enumerate(zip_longest(*group)) if len(set(letters)) > 1)
            for text in group:
                window = set(range(at - _CONTEXT, at + _CONTEXT))
                shown[text] |= set(range(len(text))) if window <= shown[text] else window


def _elided(text: str, kept: set[int]) -> str:
    runs = groupby(range(len(text)), kept.__contains__)
    return "".join("".join(text[at] for at in run) if is_kept else "…" for is_kept, run in runs)


def style(position: int) -> dict[str, Any]:
    """Distinct colours, and then dashes."""
    return {"color": f"C{position % 10}", "linestyle": _DASHES[position // 10 % len(_DASHES)]}


def key(ax: Axes, handles: Sequence[Any], labels: Sequence[str], *, outside: bool = True, **options: Any) -> None:
    """A legend that also shows labels with a leading underscore, which matplotlib may hide."""
    if not handles:
        return
    if outside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + (len(handles) - 1) // 18}
    options |= {"frameon": not outside, "edgecolor": "none", "framealpha": 0.9, "fontsize": "small"}
    legend = ax.legend(handles, ["-"] * len(handles), **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def plain_log_ticks(axis: Any, low: float, high: float) -> None:
    """Label a log axis with ordinary numbers, and with enough of them over a short range."""
    from matplotlib import ticker

    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,), numticks=7))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
