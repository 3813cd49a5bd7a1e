"""One line that says how far a long computation has come.

A thread redraws it, so that its clock also runs through steps that count nothing.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_BEFORE_PROGRESS, _SECONDS_BETWEEN = 3.0, 0.5

_caller = threading.local()


@dataclass(eq=False)
class _Loop:
    unit: str
    total: int | None
    done: int = 0

    def __str__(self) -> str:
        if self.total is None or self.done >= self.total:
            return f"{self.unit} {self.done + 1:,}"
        return f"{self.unit} {self.done + 1:,} of {self.total:,}"


class _Line(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.loops: list[_Loop] = []
        self.tallies: Counter[str] = Counter()
        self.ended, self.began = threading.Event(), time.monotonic()

    def run(self) -> None:
        if self.ended.wait(_SECONDS_BEFORE_PROGRESS):
            return
        from tqdm import tqdm

        with tqdm(bar_format="{desc}", leave=False) as line:
            while not self.ended.is_set():
                parts = [f"hdstats {tqdm.format_interval(time.monotonic() - self.began)}", *map(str, self.loops[:])]
                parts += [f"{unit} {count:,}" for unit, count in self.tallies.copy().items()]
                line.set_description_str(", ".join(parts))
                self.ended.wait(_SECONDS_BETWEEN)


def _is_watched() -> bool:
    """Whether the line would reach a terminal or a notebook, and not a log."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _line() -> _Line | None:
    return getattr(_caller, "line", None)


@contextmanager
def progress_line() -> Iterator[None]:
    """The main thread's outermost call owns the line."""
    if _line() is not None or threading.current_thread() is not threading.main_thread() or not _is_watched():
        yield
        return
    line = _Line()
    try:
        line.start()
        _caller.line = line
        yield
    finally:
        _caller.line = None
        line.ended.set()
        if line.is_alive():
            line.join()


def counted(items: Iterable[Item], unit: str, total: int | None = None) -> Iterable[Item]:
    """The same items, whose count the line shows while they last."""
    return items if (line := _line()) is None else _counting(items, _Loop(unit, total), line.loops)


def _counting(items: Iterable[Item], loop: _Loop, loops: list[_Loop]) -> Iterator[Item]:
    loops.append(loop)
    try:
        for item in items:
            yield item
            loop.done += 1
    finally:
        loops.remove(loop)


def tally(unit: str) -> None:
    """Count a slow step that belongs to no one loop."""
    if (line := _line()) is not None:
        line.tallies[unit] += 1
