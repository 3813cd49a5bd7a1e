"""Labels, such as folds or clusters, given for the rows of a model that is already built."""

from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Indices
from hdstats.design.cells import missing_cells, observed
from hdstats.design.labels import level_codes
from hdstats.design.messages import show
from hdstats.design.records import Design
from hdstats.design.subjects import Labels, subject_labels
from hdstats.design.table import read_vector


def row_codes(name: str, labels: Any, index: pd.Index) -> Indices:
    """Each row's position among the sorted labels, which are checked as a mixed model's subjects are."""
    if isinstance(labels, pd.Series) and not labels.index.equals(index):
        if not labels.index.is_unique:
            raise ValueError(f"{name} cannot be aligned with the data, because its index has duplicates.")
        labels = labels.reindex(index)
    if np.shape(labels) != (len(index),):
        raise ValueError(
            f"{name} must have one label for each of the {len(index)} rows in use, not shape "
            f"{np.shape(labels)}. A Series is aligned by index."
        )
    cells = read_vector(name, labels, index)
    if (missing := missing_cells(cells)).any():
        raise ValueError(f"{name} has no label for row {show(index[int(missing.argmax())])}.")
    values = observed(cells, np.arange(len(index)))
    return level_codes(name, subject_labels(Labels(name, values), in_a_formula=False), values)


def read_clusters(design: Design, cluster: Any, name: str = "cluster") -> Indices | None:
    """Read ``cluster=``: a label for each row, or the name of a mixed model's grouping factor."""
    if not isinstance(cluster, str):
        return None if cluster is None else row_codes(name, cluster, design.index)
    for random in design.random:
        if random.factor == cluster:
            return random.codes
    raise ValueError(f"{name} names no grouping factor of this model. Pass the column itself, as data[{cluster!r}].")
