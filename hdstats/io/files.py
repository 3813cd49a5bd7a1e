"""Saving and loading."""

import gzip
from collections.abc import Callable, Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import hdstats
from hdstats._checks import check_flag
from hdstats.beyond.graphs.report import EdgeReport
from hdstats.genetics.scan import Scan
from hdstats.io import fits, reports
from hdstats.io.archive import RefusedFileError, file_type, read_document, to_bytes, write_atomically
from hdstats.io.expressions import Functions
from hdstats.io.record import Fields, Record
from hdstats.io.saved import Saved, SavedOutliers, SavedTables, SavedValidation
from hdstats.io.saved_fits import SavedMixture, SavedOrdinary, SavedRefit, SavedResult
from hdstats.io.subjects import Privacy
from hdstats.io.values import UnsavableError
from hdstats.mixtures.result import MixtureResult
from hdstats.planning import Plan
from hdstats.results import Diagnosis, FDRReport, OutlierReport, Result, SetReport, Validation
from hdstats.results.protocol import BaseResult

Loaded: TypeAlias = (
    SavedResult
    | SavedOrdinary
    | SavedRefit
    | SavedMixture
    | SavedTables
    | SavedOutliers
    | OutlierReport
    | FDRReport
    | EdgeReport
    | Diagnosis
    | Scan
    | Plan
    | Validation
    | SavedValidation
)

_WRITERS: dict[str, tuple[tuple[type, ...], Callable[[Any, Fields, Privacy], Fields]]] = {  # the first that fits
    "regression": ((Result, SavedResult), fits.write_regression),
    "mixture": ((MixtureResult, SavedMixture), fits.write_mixture),
    "sets": ((SetReport,), reports.write_sets),
    "fdr": ((FDRReport,), reports.write_fdr),
    "edges": ((EdgeReport,), reports.write_edges),
    "outliers": ((OutlierReport, SavedOutliers), reports.write_outliers),
    "diagnosis": ((Diagnosis,), reports.write_diagnosis),
    "scan": ((Scan,), reports.write_scan),
    "plan": ((Plan,), reports.write_plan),
    "validation": ((Validation, SavedValidation), reports.write_validation),
    "tables": ((BaseResult, SavedTables), reports.write_tables),
}
_REPORT_READERS: dict[str, Callable[[Record], Loaded]] = {
    "sets": reports.read_sets,
    "fdr": reports.read_fdr,
    "edges": reports.read_edges,
    "outliers": reports.read_outliers,
    "diagnosis": reports.read_diagnosis,
    "scan": reports.read_scan,
    "plan": reports.read_plan,
    "validation": reports.read_validation,
    "tables": reports.read_tables,
}


def save(result: object, contents: Fields, path: str | PathLike[str], include_subjects: bool) -> None:
    """`contents` has what the result's public members do not give."""
    path, identifiers = Path(path), list(contents.get("identifiers", ()))
    privacy = Privacy(check_flag("include_subjects", include_subjects), identifiers)
    kind = next((kind for kind, (classes, _) in _WRITERS.items() if isinstance(result, classes)), None)
    try:
        if kind is None:
            raise UnsavableError("only results and reports can be saved")
        if include_subjects and isinstance(result, Saved) and result.withheld:
            raise UnsavableError(f"include_subjects=True asks for the {result.withheld[0]}, which its file left out")
        fields = _WRITERS[kind][1](result, contents, privacy)
        header = {"written_by": hdstats.__version__, "kind": kind, "withheld": privacy.withheld}
        content = to_bytes(header | {"identifiers": identifiers} | fields)
        _read(BytesIO(content), Functions(None))  # a file that would not load must fail now, and not in years to come
    except UnsavableError as error:
        raise ValueError(f"Cannot save this {type(result).__name__}: {error}.") from None
    except RefusedFileError as error:
        raise ValueError(f"Cannot save this {type(result).__name__}, as its file would not load: it {error}") from error
    write_atomically(path, content)


def load(path: str | PathLike[str], *, functions: Mapping[str, Callable[..., Any]] | None = None) -> Loaded | Any:
    """Read a result or a report that `save` wrote. No code from the file is run, now or when it predicts.

    It also opens a pickle that hdstats 0.1.0 wrote, gzipped or not. Its results come back whole, in whatever lists,
    tuples and dicts held them.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        Your own functions that the terms in use call, by their names in the formula, such as ``"dose_of"`` or
        ``"special.erf"``. For a pickle, those of all terms, and the class or the functions of your own penalty or loss.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind or of a newer format, or needs a function that was not passed.
    """
    path, passed = Path(path), Functions(functions)
    with path.open("rb") as file:
        try:
            loaded = _read(file, passed)
            passed.check()
        except RefusedFileError as error:
            raise ValueError(f"The file {str(path)!r} {error}") from None
    return loaded


def _read(file: IO[bytes], functions: Functions) -> Loaded:
    match file_type(file):
        case "empty":
            raise RefusedFileError("is empty: it was truncated, or never written.")
        case "pickle" | "gzip" as kind:
            from hdstats.io import release_0_1  # rarely needed, and it would slow `import hdstats`

            return release_0_1.read(gzip.open(file) if kind == "gzip" else file, functions)
        case "other":
            raise RefusedFileError("is not an hdstats file, or its start is damaged.")
    try:
        document = read_document(file)
    except RefusedFileError:
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each have several of their own
        raise RefusedFileError(f"is truncated or damaged: {error}.") from error
    try:
        return _build(Record(document), functions)
    except RefusedFileError:
        raise
    except Exception as error:
        raise RefusedFileError(f"is damaged or inconsistent: {str(error).rstrip('.')}.") from error


def _build(record: Record, functions: Functions) -> Loaded:
    kind = record.get("kind", str)
    if kind == "regression":
        return fits.read_regression(record, functions)
    if kind == "mixture":
        return fits.read_mixture(record, functions)
    if kind not in _REPORT_READERS:
        raise RefusedFileError(f"holds a result of the unknown kind {kind!r}. It may be from a newer hdstats.")
    report = _REPORT_READERS[kind](record)
    report.summary()  # which reads every table
    return report
