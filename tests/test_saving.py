"""Saved estimators load, whole, in every later release."""

import io
import pickle

import joblib
import numpy as np
import pytest
from cases import METHODS, limits_by
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER, QUERY, answers, fitted_models, queries
from sklearn.base import clone

from sklearn_nlci._saving import saved as saving
from sklearn_nlci.timeseries import Forecaster


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_files_from_every_format_give_their_old_answers(path):
    model, expected = pickle.loads(path.read_bytes())
    answered = answers(model)
    if path.stem in ("format1-default", "format1-network"):
        # Format 1 had another rule for the doubt beyond the data, where the last query is.
        assert_allclose(answered["predict"][0], expected["predict"][0], atol=1e-9)
        assert_allclose(answered["predict"][1, :-1], expected["predict"][1, :-1], atol=1e-5)
        for method in ("delta", "profile"):
            assert_allclose(answered[method][:-1], expected[method][:-1], atol=1e-5)
        answered = {}
    for name, found in answered.items():
        assert_allclose(found, expected[name], rtol=1e-5 if name == "profile" else 1e-7)
    assert repr(clone(model)) == repr(model)
    if isinstance(model, Forecaster):
        assert np.isfinite(model.predict_interval(3)).all()
    else:
        assert all(np.isfinite(limits_by(model, queries(model), m)).all() for m in METHODS)


def test_the_present_format_has_its_files(models):
    assert all((FOLDER / f"format{saving.FORMAT}-{name}.pickle").exists() for name in models)


def test_pickles_name_no_private_module(models):
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(models))).load()
    assert {module for module in modules if "sklearn" in module} == {"sklearn_nlci.saving"}


@pytest.mark.parametrize("method", METHODS)
def test_a_memory_mapped_round_trip_changes_nothing(models, tmp_path, method):
    joblib.dump(models["default"], tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(
        limits_by(loaded, QUERY, method), limits_by(models["default"], QUERY, method)
    )


def test_a_newer_format_is_refused(models, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT", saving.FORMAT + 1)
        data = pickle.dumps(models["curve"])
    with pytest.raises(ValueError, match="Upgrade sklearn-nlci"):
        pickle.loads(data)


def test_weights_that_were_too_large_to_be_repeats_load_as_precisions():
    loaded, (X, y, weights) = pickle.loads((FOLDER / "amperes.format1").read_bytes())
    refitted = clone(loaded).fit(X, y, weights)
    assert loaded.dof_ == pytest.approx(refitted.dof_)
    for method in ("delta", "bootstrap"):
        assert_allclose(limits_by(loaded, X, method), limits_by(refitted, X, method), rtol=1e-5)
