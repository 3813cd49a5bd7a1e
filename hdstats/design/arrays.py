"""A design from a response and a matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from hdstats._checks import check_flag
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.design.array_encoder import ArrayEncoder, Outcomes, build_design, row_table
from hdstats.design.coefficients import INTERCEPT, Coefficients, refuse_repeated_names
from hdstats.design.matrices import array_matrix, counterparts, frame_or_array, numbered, table_matrix
from hdstats.design.randomization import with_randomization
from hdstats.design.records import DataOptions, Design
from hdstats.design.response import NUMERIC, ResponseCoding
from hdstats.design.table import Table
from hdstats.design.vectors import OFFSETS, WEIGHTS, RowVectors
from hdstats.storage import Storage, as_storage


@computation()
def design_from_arrays(
    y: Any,
    X: Any,
    *,
    coding: ResponseCoding = NUMERIC,
    intercept: bool = True,
    groups: Any = None,
    exog_re: Any = None,
    strata: Any = None,
    **options: Unpack[DataOptions],
) -> Design:
    """Check a response and a matrix of predictors, and gather them in a design.

    pandas objects are aligned by index; everything else is taken by position. Where ``X`` is a data
    frame, ``groups`` and the weights and offsets may name its columns, which then are not predictors.

    `coding` reads the response. The models document the other arguments.

    Examples
    --------
    >>> design = design_from_arrays([1.0, 2.0, 4.0], [[1, 0], [2, 1], [3, 0]], unpenalized=[1])
    >>> design.names, design.penalty_weights
    (('Intercept', 'x0', 'x1'), array([0., 1., 0.]))
    """
    if groups is None and exog_re is not None:
        raise ValueError("exog_re needs groups=, the subject of each row.")
    arguments = {name: options.get(name) for name in WEIGHTS + OFFSETS}
    matrix: Floats | Storage
    stored = as_storage(X)
    if stored is not None:
        groups, exog_re, strata = map(stored.aligned, (groups, exog_re, strata))
        if isinstance(y, Outcomes):
            y = replace(y, columns={name: stored.aligned(each) for name, each in y.columns.items()})
        else:
            y = stored.aligned(y)
        arguments = {name: stored.aligned(values) for name, values in arguments.items()}
    source = frame_or_array("X", X) if stored is None else stored
    outcomes = y.columns.values() if isinstance(y, Outcomes) else [y]
    table = row_table(source, X, [*outcomes, groups, exog_re, strata, *arguments.values()])
    if isinstance(source, Table):
        roles = {value for value in (*outcomes, groups, strata, *arguments.values()) if isinstance(value, str)}
        columns: Sequence[str] = [name for name in source.names if name not in roles]
        matrix = table_matrix(source, columns)
    elif isinstance(source, Storage):
        columns, matrix = source.names or numbered("x", source.shape[1]), source
    else:
        source = source[:, None] if source.ndim == 1 else source
        columns = numbered("x", source.shape[1])
        matrix = array_matrix(source, columns)
    intercept = check_flag("intercept", intercept) and not coding.kind.absorbs_intercept
    names = (INTERCEPT, *columns) if intercept else tuple(columns)
    if isinstance(source, Table) or (stored is not None and stored.names):
        refuse_repeated_names(names)

    encoder = ArrayEncoder(
        names=names,
        intercept=intercept,
        by_name=isinstance(source, Table) or (stored is not None and stored.names is not None),
        positions=np.arange(len(columns)),
        width=len(columns),
        penalty_weights=np.ones(len(names)),
        response_coding=coding,
        missing=options.get("missing", "raise"),
    )
    design = build_design(encoder, y, matrix, table, RowVectors.read(table, arguments), groups, exog_re, strata)

    def sum_of_names(fragment: str) -> list[int]:
        return [coefficients.position(name.strip().strip("`")) for name in fragment.split("+")]

    coefficients = Coefficients(names, names, intercept, sum_of_names, by_position=True)
    random_columns = [column for random in design.random for column in random.Z.T]
    slopes = [j + intercept for column in random_columns for j in counterparts(design.X, column, intercept)]
    slopes += range(intercept, intercept + (0 if stored is None else stored.n_covariates))
    # The design and its encoder share this array.
    design.penalty_weights[:] = coefficients.penalty_weights(options, slopes)
    if options.get("randomized") is not None or options.get("baseline") is not None:
        variables = [frozenset(part.name for part in parts) - {INTERCEPT} for parts in encoder.parts()]
        design = with_randomization(design, variables, coefficients, options)
    return replace(design, independent_rows=check_flag("independent_rows", options.get("independent_rows", False)))
