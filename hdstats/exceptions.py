"""The warnings that hdstats gives."""

import sys
import warnings


class ConvergenceWarning(UserWarning):
    """A fit did not reach its tolerance, or has no finite solution."""


def warn_not_converged(message: str) -> None:
    """Warn, pointing at the first caller outside the package."""
    frame, level = sys._getframe(), 1  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("hdstats.", "functools", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
