"""Properties that hold for any data, tried on a fixed sample of random cases."""

import numpy as np
import pytest
from cases import ESTIMATORS, METHODS, limits_by, s_curve, width
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_nlci._models.network import Network
from sklearn_nlci._solver.marquardt import solve
from sklearn_nlci._solver.normal_equations import factorise
from sklearn_nlci._solver.problem import Problem

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**31)
datasets = st.builds(s_curve, st.integers(25, 60), st.floats(0.02, 0.2), seeds)
names, methods = st.sampled_from(list(ESTIMATORS)), st.sampled_from(METHODS)
QUERY = np.linspace(-3, 3, 5)[:, None]


@quick
@given(datasets, names, methods, st.floats(0.1, 0.9))
def test_limits_are_ordered_and_nested(data, name, method, level):
    model = ESTIMATORS[name]().fit(*data)
    inner, outer = (limits_by(model, QUERY, method, confidence_level=c) for c in (level, 0.95))
    assert (np.diff([outer[:, 0], inner[:, 0], inner[:, 1], outer[:, 1]], axis=0) >= 0).all()


@quick
@given(datasets, st.sampled_from(["default", "textbook"]), methods, *[st.floats(-6, 6)] * 4)
def test_limits_follow_the_units(data, name, method, x_power, y_power, x_shift, y_shift):
    (X, y), x_scale, y_scale = data, 10**x_power, 10**y_power
    expected = limits_by(ESTIMATORS[name]().fit(X, y), QUERY, method)
    model = ESTIMATORS[name]().fit(x_scale * (X + x_shift), y_scale * (y + y_shift))
    found = limits_by(model, x_scale * (QUERY + x_shift), method) / y_scale - y_shift
    assert_allclose(found, expected, atol=1e-3 * width(expected).min())


@quick
@given(datasets, names, methods, st.integers(1, 4))
def test_limits_do_not_depend_on_how_the_rows_are_split(data, name, method, cut):
    model = ESTIMATORS[name]().fit(*data)
    parts = [limits_by(model, rows, method) for rows in np.split(QUERY, [cut])]
    assert_allclose(np.vstack(parts), limits_by(model, QUERY, method), atol=1e-7)


@quick
@given(
    st.lists(st.integers(1, 3), min_size=3, max_size=5),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1, 2, 70]),
    st.booleans(),
)
def test_analytic_jacobians_match_numerical_ones(sizes, logistic, intercept, batch, shared_inputs):
    network, rng = Network(tuple(sizes), logistic, intercept), np.random.default_rng(0)
    theta = rng.normal(size=(batch, network.n_params))
    inputs = rng.normal(size=(1 if shared_inputs else batch, sizes[0], 6))
    numerical = [
        (
            network.evaluate(theta + step, inputs).values()
            - network.evaluate(theta - step, inputs).values()
        )
        / 2e-6
        for step in 1e-6 * np.eye(network.n_params)
    ]
    assert_allclose(
        network.evaluate(theta, inputs).jacobian(), np.stack(numerical, axis=1), atol=1e-7
    )


@quick
@given(seeds, st.sampled_from([0, 0.1]), st.booleans())
def test_a_problem_has_the_same_solution_alone_and_in_a_batch(seed, decay, weighted):
    rng, x = np.random.default_rng(seed), np.linspace(-2, 2, 30)
    weights = rng.uniform(0.5, 2, (100, 1, 30)) if weighted else None
    targets = rng.normal(np.tanh(x), 0.1, (100, 1, 30))
    problem = Problem(
        Network((1, 1, 1), True, True),
        x[None, None],
        targets,
        weights,
        np.full((1, 4), float(decay)),
    )
    start, options = np.array([[0.1, 1.2, 0, 1]]), {"tol": 1e-12, "max_iter": 100}
    together, alone = (
        solve(problem, start, **options),
        solve(problem.select(slice(7, 8)), start, **options),
    )
    assert together.converged.all()
    assert_allclose(together.theta[7], alone.theta[0], atol=1e-6)


@pytest.mark.parametrize(
    ("batch", "n_rows"), [(100, 9), (3, 9), (3, 4)], ids=["interleaved", "one by one", "dual"]
)
def test_each_factorisation_agrees_with_the_inverse(batch, n_rows):
    rng = np.random.default_rng(0)
    rows, columns, ridge = (
        rng.normal(size=(batch, 6, n_rows)),
        rng.normal(size=(batch, 6, 2)),
        rng.uniform(0.1, 1, (batch, 6)),
    )
    inverse = np.linalg.inv(rows @ rows.mT + ridge[:, None] * np.eye(6))
    factor = factorise(rows if n_rows < 6 else rows @ rows.mT, ridge)
    assert_allclose(factor.solve(columns[..., 0]), (inverse @ columns)[..., 0], atol=1e-6)
    assert_allclose(
        factor.quadratic(columns), np.sum(columns * (inverse @ columns), axis=1), rtol=1e-6
    )
    assert_allclose(factor.inverse_diagonal(), np.diagonal(inverse, axis1=1, axis2=2), rtol=1e-6)
