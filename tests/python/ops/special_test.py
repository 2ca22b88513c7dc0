"""Derivatives of the incomplete gamma and beta functions in their shapes, against quadrature."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

import stitch


def score_moment(scores, curvature, third, order):
    """The derivative of a density in the listed parameters, divided by the density."""
    if len(order) == 1:
        return scores[order[0]]
    if len(order) == 2:
        return scores[order[0]] * scores[order[1]] + curvature(*order)
    i, j, k = order
    mixed = scores[i] * curvature(j, k) + scores[j] * curvature(i, k) + scores[k] * curvature(i, j)
    return scores[i] * scores[j] * scores[k] + mixed + third(i, j, k)


def over_smaller_tail(distribution, factor, x):
    """The integral of density * factor up to x, given that it is zero over the whole range."""
    low, high = distribution.support()
    is_lower = x < distribution.median()
    bounds = (low, x) if is_lower else (x, min(high, x + 100 + 40 * distribution.std()))
    total, _ = integrate.quad(
        lambda t: distribution.pdf(t) * factor(t), *bounds, epsabs=0, epsrel=1e-11, limit=200
    )
    return total if is_lower else -total


def derivative(function, nodes, order):
    for i in order:
        function = stitch.gradient(function, nodes[i])
    return function


@pytest.mark.parametrize(
    ("a", "x"), [(0.3, 2), (3, 1e-8), (3, 3.9), (3, 4.1), (5, 300), (900, 880)]
)
def test_the_incomplete_gamma_function(graph, a, x):
    node = graph.variable("a", a)
    orders = [(0,), (0, 0), (0, 0, 0)]
    fetches = [derivative(stitch.gammainc(node, x), [node], order) for order in orders]
    for found, order in zip(stitch.Session(graph).run(fetches), orders, strict=True):

        def factor(t, order=order):
            scores = [np.log(t) - special.psi(a)]
            logs = (lambda *each: -special.polygamma(len(each) - 1, a),) * 2
            return score_moment(scores, *logs, order)

        assert found == pytest.approx(over_smaller_tail(stats.gamma(a), factor, x), rel=1e-9, abs=0)


@pytest.mark.parametrize("point", [(2, 3, 0.2), (2.5, 4, 0.9), (40, 7, 0.01), (300, 500, 0.39)])
def test_the_incomplete_beta_function(graph, point):
    *shapes, x = point
    nodes = [graph.variable(name, shape) for name, shape in zip("ab", shapes, strict=True)]
    orders = [o for n in (1, 2, 3) for o in itertools.combinations_with_replacement((0, 1), n)]
    fetches = [derivative(stitch.betainc(*nodes, x), nodes, order) for order in orders]

    def of_log(*order):
        own = special.polygamma(len(order) - 1, shapes[order[0]]) if len({*order}) == 1 else 0
        return special.polygamma(len(order) - 1, sum(shapes)) - own

    for found, order in zip(stitch.Session(graph).run(fetches), orders, strict=True):

        def factor(t, order=order):
            scores = [np.log(t) + of_log(0), np.log1p(-t) + of_log(1)]
            return score_moment(scores, of_log, of_log, order)

        wanted = over_smaller_tail(stats.beta(*shapes), factor, x)
        assert found == pytest.approx(wanted, rel=1e-9, abs=0)
