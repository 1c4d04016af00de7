"""What the tests of saving share."""

import json
from functools import cache

import pandas as pd
import pytest
from models import cases
from pandas.testing import assert_frame_equal

QUICK = cases.QUICK
fit = cache(cases.fit)
every_model = pytest.mark.parametrize("name", cases.CASES)


def stored(name, suffix="json"):
    return json.loads((cases.FOLDER / f"{name}.{suffix}").read_bytes())


def stored_rows(name):
    expected = stored(name, "expected")
    return pd.DataFrame(expected["rows"], columns=expected["columns"])


def assert_same_answers(model, loaded, X):
    found = cases.answers(loaded, X)
    for method, expected in cases.answers(model, X).items():
        # A regression's predictors are rebuilt from their moments, which moves the last digits.
        exact = method != "impute" or "Regression" not in repr(getattr(model, "family", None))
        assert_frame_equal(found[method], expected, check_exact=exact, rtol=1e-11 * (not exact))
