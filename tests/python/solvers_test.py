import numpy as np
import pytest
from numpy.testing import assert_allclose

import stitch


@pytest.mark.parametrize("bracket", [None, (0, 2 * np.pi)])
def test_keplers_equation_for_many_anomalies(graph, bracket):
    e, means = graph.variable("e", 0.9), np.linspace(0.1, 6, 50)

    def anomaly(mean):
        return stitch.find_root(lambda x: x - e * stitch.sin(x) - mean, mean, bracket=bracket)

    roots = stitch.vmap(anomaly)(graph.constant(means))
    x, slopes = stitch.Session(graph).run([roots, stitch.jacobian(roots, e)])
    assert_allclose(x - 0.9 * np.sin(x), means, rtol=1e-14)
    assert_allclose(slopes, np.sin(x) / (1 - 0.9 * np.cos(x)), rtol=1e-12)


@pytest.mark.parametrize("method", ["gmres", "cg"])
def test_a_matrix_equation_agrees_with_numpy(graph, method):
    rng = np.random.default_rng(1)
    m, b = rng.normal(size=(5, 5)), rng.normal(size=(5, 3))
    m = m @ m.T + np.eye(5) if method == "cg" else m
    a = graph.variable("a", m)
    x = stitch.linear_solve(lambda x: a @ x, graph.constant(b), method=method, initial=b)
    found, slope = stitch.Session(graph).run([x, stitch.gradient(stitch.sum(x), a)])
    assert_allclose(found, np.linalg.solve(m, b), rtol=1e-9)
    assert_allclose(slope, -np.linalg.solve(m.T, np.ones((5, 3))) @ found.T, rtol=1e-9)


def test_a_decay_and_its_hessian(graph):
    k, times = graph.variable("k", 0.7), np.array([0, 0.5, 4])
    path = stitch.odeint(lambda y, t: -k * y, graph.constant(1.0), times, rtol=1e-10, atol=1e-12)
    y, curvature = stitch.Session(graph).run([path, stitch.hessian(stitch.sum(path), k)])
    assert_allclose(y, np.exp(-0.7 * times), rtol=1e-9)
    assert_allclose(curvature, np.sum(times**2 * np.exp(-0.7 * times)), rtol=1e-9)


def test_failures_name_the_cause_and_the_line(graph):
    one = graph.constant(1.0)
    with pytest.raises(stitch.SolverError, match=r"opposite signs.*solvers_test\.py"):
        stitch.Session(graph).run(stitch.find_root(stitch.exp, one, bracket=(0, 1)))
    with pytest.raises(TypeError, match="a pair"):
        stitch.find_root(stitch.exp, one, bracket=(0, None))
    with pytest.raises(TypeError, match="must be of type Value"):
        stitch.find_root(lambda x: 0.0, one)
    with pytest.raises(ValueError, match="'gmres' or 'cg'"):
        stitch.linear_solve(lambda x: x, one, method="lu")
    with pytest.raises(stitch.GraphError, match="max_steps is 0"):
        stitch.odeint(lambda y, t: y, one, [0, 1], max_steps=0)
    with pytest.raises(ZeroDivisionError):
        stitch.odeint(lambda y, t: 1 / 0, one, [0, 1])


def test_a_differential_equation_may_be_complex(graph):
    rate, times = graph.variable("rate", 2.0), np.linspace(0, 1, 4)
    path = stitch.odeint(lambda y, _: 1j * rate * y, np.array([1, 2j]), graph.constant(times))
    found, slope = stitch.Session(graph).run([path, stitch.gradient(path.imag[-1, 0], rate)])
    assert_allclose(found, np.outer(np.exp(2j * times), [1, 2j]), atol=1e-7)
    assert_allclose(slope, np.cos(2), atol=1e-7)


def test_a_function_that_gives_a_list_is_named(graph):
    def swing(y, _):
        return [y[1], -y[0]]

    with pytest.raises(TypeError, match=r"odeint: .* 'swing' .* not a list; stitch\.stack"):
        stitch.odeint(swing, graph.constant([1.0, 0.0]), [0.0, 1.0])
