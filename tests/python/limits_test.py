import math

import numpy as np
import pytest
from scipy import optimize, stats

from stitch import fit


def counting(observed, signal, background, errors=None):
    model = fit.HistFactory()
    region = model.channel("region", observed)
    region.sample("signal", signal).normfactor("mu")
    sample = region.sample("background", background)
    if errors:
        sample.shapesys("stat", errors)
    return model.loss()


def test_few_events_get_the_poisson_limit_with_its_error():
    def exact_cls(signal):
        return stats.poisson.cdf(2, 3 + signal) / stats.poisson.cdf(2, 3)

    limit = fit.upper_limit(counting([2], [1], [3]), "mu")
    assert limit.converged and limit.toys == 2000 and "too few events" in limit.warnings[0]
    assert 0 < limit.observed_error < 0.1 and len(limit.expected_errors) == 5
    exact = optimize.brentq(lambda signal: exact_cls(signal) - 0.05, 0, 10)
    assert limit.observed == pytest.approx(exact, abs=4 * limit.observed_error)
    assert "±" in limit._repr_html_()


def test_the_asymptotic_option_gives_the_formulas():
    result = fit.cls(counting([0], [1], [0.1]), "mu", 2, asymptotic=True)
    asimov = 2 * (2 - 0.1 * math.log(21))
    assert result.expected[2] == pytest.approx(2 * stats.norm.sf(math.sqrt(asimov)))
    assert (result.toys, result.observed_error, result.warnings) == (0, 0, [])


def test_a_fit_does_not_change_the_expected_significance():
    loss = counting([75, 72], [12, 11], [50, 52], [3, 7])
    before = fit.significance(loss, "mu")
    best = fit.minimize(loss)["mu"].value
    after = fit.significance(loss, "mu")
    assert (after.expected, after.expected_signal) == pytest.approx((before.expected, 1))
    assert fit.significance(loss, "mu", expected_signal=best).expected > 1.5 * before.expected


def test_the_statistic_q_agrees_with_a_constrained_fit():
    counts, signal, background = np.array([0, 5]), np.array([10, 1]), np.array([5, 20])
    auxiliary = (background / np.array([1, 2])) ** 2

    def yields(x):
        return x[0] * signal + x[1:] * background

    def nll(x):
        constraints = np.sum(auxiliary * (x[1:] - np.log(x[1:])))
        return yields(x).sum() - counts[1] * np.log(yields(x)[1]) + constraints

    def lowest(limits):
        return optimize.minimize(
            nll,
            [0.5, 1, 1],
            bounds=[limits, (0.5, 2), (0.5, 2)],
            constraints={"type": "ineq", "fun": yields},
            tol=1e-12,
        ).fun

    loss = counting(counts, signal, background, [1, 2])
    result = fit.cls(loss, "mu", 0.5, statistic="q", asymptotic=True)
    assert result.test_statistic == pytest.approx(2 * (lowest((0.5, 0.5)) - lowest((-2, 2))))
