import json
from pathlib import Path

import numpy as np
import pytest

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci.datasets import load_bean_root, load_two_logistics

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data are not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def read_table(shared):
    def read(name):
        table = np.loadtxt(shared / name, delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1]

    return read


@pytest.fixture(scope="session")
def r_cases(shared):
    return json.loads((shared / "r_reference.json").read_text())["cases"]


@pytest.fixture(scope="session")
def bean():
    model = LogisticSumRegressor(1, alpha=0, fit_intercept=False, random_state=0)
    return model.fit(*load_bean_root())


@pytest.fixture(scope="session")
def two():
    return LogisticSumRegressor(2, alpha=0, random_state=0).fit(*load_two_logistics())
