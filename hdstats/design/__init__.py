"""Checked numbers for a model, from arrays; and the rules for rows and columns that formulas share."""

from hdstats.design.arrays import design_from_arrays
from hdstats.design.cells import Cells, as_numbers, is_categorical, is_numeric, is_whole, missing_cells, observed
from hdstats.design.coefficients import INTERCEPT, Coefficients, NotInModelError
from hdstats.design.groups import Groups, find_groups
from hdstats.design.labels import MISSING, UNSEEN, refuse_variant_spellings
from hdstats.design.matrices import array_matrix, counterparts, frame_or_array, numbered, table_matrix
from hdstats.design.messages import in_formula, listing, quote, show, suggest
from hdstats.design.records import DataOptions, Design, Encoder, FormulaOptions, NewEffects, NewRows, Part, RandomDesign
from hdstats.design.response import NUMERIC, Response, ResponseCoding
from hdstats.design.table import Table, as_array, as_table, is_frame, read_vector, repeated
