import numpy as np
import pytest


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(12, 3))


@pytest.fixture
def y():
    return np.random.default_rng(1).normal(size=12)


@pytest.fixture
def groups():
    return np.arange(12) % 4
