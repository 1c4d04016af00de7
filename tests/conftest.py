import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import latentia as lt

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parent / "data"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def reference():
    """A published case, its whole table, and the columns that it models."""
    cases = json.loads((DATA / "expected.json").read_text())

    def load(name):
        table = pd.read_csv(DATA / cases[name]["data"])
        return cases[name], table, table[cases[name]["columns"]]

    return load


@pytest.fixture
def iris(reference):
    return reference("iris_VVV")[2].to_numpy().copy()


@pytest.fixture
def penguins():
    return pd.read_csv(DATA.parents[1] / "examples/data/penguins.csv")


@pytest.fixture
def species():
    return np.repeat([0, 1, 2], 50)


@pytest.fixture
def path(tmp_path):
    """Where a test saves its model."""
    return tmp_path / "model.json"


@pytest.fixture
def reloaded(path):
    def round_trip(model, **options):
        lt.save(model, path)
        return lt.load(path, **options)

    return round_trip
