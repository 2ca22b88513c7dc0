"""Python's functions reach the integrator through vmap, which rearranges their axes."""

import numpy as np
import pytest

from stitch import fit


def normal(x, mean, width):
    return np.exp(-0.5 * ((x - mean) / width) ** 2) / (width * np.sqrt(2 * np.pi))


def test_an_edge_across_three_observables():
    axes = [fit.Observable(name, 0, 1) for name in "xyz"]
    model = fit.custom(
        [*axes, fit.Parameter("c", 0.9)], lambda x, y, z, c: np.where(x + y + z < c, 1.0, 0.0)
    )
    # The volume is c^3 / 6.
    loss = fit.unbinned_nll(model, {name: np.array([0.1]) for name in "xyz"})
    assert loss.value() == pytest.approx(np.log(0.9**3 / 6), abs=1e-7)
    assert loss.gradient()[0] == pytest.approx(3 / 0.9, rel=1e-7)
    assert loss.hessian()[0, 0] == pytest.approx(-3 / 0.81, rel=1e-6)


def test_an_array_of_lines_that_move_with_a_condition():
    x, y = fit.Observable("x", 1, 10), fit.Observable("y", 0, 3)
    model = fit.custom(
        [x, y], lambda x, y: 1 + normal(x, y + np.array([2.0, 4, 6]), 1e-5).sum(), conditions=[y]
    )
    given = np.linspace(0.5, 2, 50)
    np.testing.assert_allclose(model.pdf({"x": np.ones(50), "y": given}), 1 / 12, rtol=1e-7)


def test_a_built_in_shape_of_a_function():
    x, y = fit.Observable("x", 1, 10), fit.Observable("y", 0, 3)
    model = fit.gaussian(fit.derived([x], np.log), y, 1e-4)
    given = np.linspace(0.5, 2, 50)
    right = normal(0, 0, 1e-4) / np.exp(given + 0.5e-8)
    np.testing.assert_allclose(model.pdf({"x": np.exp(given), "y": given}), right, rtol=1e-7)
