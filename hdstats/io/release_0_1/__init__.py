"""Reads the pickles that release 0.1.0 wrote.

Unpickling yields only inert records (`stored`), so nothing that a file names is imported or called. Today's objects
are then built from the records, through their constructors. What the old objects had cached is never built.
"""

import pickle
import pickletools
from gzip import GzipFile
from typing import IO, Any, cast

from hdstats.io.archive import RefusedFileError
from hdstats.io.expressions import Functions
from hdstats.io.release_0_1 import data, designs, formulas, regressions, results
from hdstats.io.release_0_1.stored import Builder, Unpickler, not_allowed

_BUILDERS = data.BUILDERS | formulas.BUILDERS | designs.BUILDERS | regressions.BUILDERS | results.BUILDERS
_ADMITTED = {*_BUILDERS, *data.PARTS, *formulas.PARTS, *designs.PARTS, *regressions.PARTS, *results.PARTS}


def read(file: IO[bytes] | GzipFile, functions: Functions) -> Any:
    unpickler = Unpickler(file, _ADMITTED)
    try:
        _check_whole(file)
        stored = unpickler.load()
    except RefusedFileError:
        raise
    except Exception as error:  # pickle and gzip each have several of their own
        raise RefusedFileError(f"is a truncated or damaged pickle: {str(error).rstrip('.')}.") from error
    build = Builder(_BUILDERS, functions, unpickler.foreign)
    try:
        loaded = build(stored)
    except RefusedFileError:
        raise
    except Exception as error:
        raise RefusedFileError(f"is a damaged or inconsistent pickle: {error!r}.") from error
    if unpickler.foreign:
        raise not_allowed(min(unpickler.foreign))
    if not unpickler.holds_ours:
        raise RefusedFileError("is a pickle that holds no result of hdstats.")
    return loaded


def _check_whole(file: IO[bytes] | GzipFile) -> None:
    """The unpickler would allocate whatever a damaged length, or a damaged place in its memo, claims."""
    if file.read(1) != pickle.PROTO:
        raise RefusedFileError("is not an hdstats file, nor a gzipped pickle.")
    file.seek(0)
    for count, (operation, place, _) in enumerate(pickletools.genops(cast(IO[bytes], file))):
        if operation.name.endswith("PUT") and isinstance(place, int) and place > count:
            raise ValueError("its memo is out of order")
    file.read(1)  # at its end, gzip verifies its checksum
    file.seek(0)
