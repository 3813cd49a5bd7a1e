import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def trial():
    """12 subjects with 4 visits each."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(12), 4)
    return pd.DataFrame(
        {
            "y": rng.normal(size=48),
            "subject": subject,
            "time": np.tile([0, 1, 2, 3], 12),
            "arm": np.array(["drug", "placebo"])[subject % 2],
            "site": np.array(["north", "south", "west"])[subject % 3],
            "age": rng.uniform(20, 80, 48),
            "gene_1": rng.normal(size=48),
            "gene_2": rng.normal(size=48),
        }
    )
