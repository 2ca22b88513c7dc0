import numpy as np
import pytest
from scipy import optimize, special, stats

import stitch
from stitch import fit


def gaussian_p_value(mu, measured):
    def statistic(x):
        return (x - mu) ** 2 - min(x, 0) ** 2

    observed = statistic(measured)
    if mu == 0:
        return stats.norm.sf(measured) if measured > 0 else 1
    below = mu - observed**0.5 if observed <= mu**2 else (mu**2 - observed) / (2 * mu)
    return stats.norm.cdf(below - mu) + stats.norm.sf(observed**0.5)


def gaussian_interval(measured, confidence):
    def excess(mu):
        return gaussian_p_value(mu, measured) - (1 - confidence)

    best = max(measured, 0)
    lower = optimize.brentq(excess, 0, best) if excess(0) < 0 else 0
    return lower, optimize.brentq(excess, best + 1e-9, best + 10)


def poisson_region(count, background, confidence):
    """The construction of the paper: take counts by falling likelihood ratio until they suffice."""
    signals, counts = np.arange(0, 25, 0.002), np.arange(80)
    chances = stats.poisson.pmf(counts, signals[:, None] + background)
    ratios = chances / stats.poisson.pmf(counts, np.maximum(counts, background))
    before = np.sum(chances * (ratios > ratios[:, [count]] * (1 + 1e-9)), axis=1)
    return signals[(before < confidence) & (ratios[:, count] > 0)]


def bounded(measured):
    return fit.gaussian_constraint(fit.Parameter("mu", 1, 0, None), measured, 1)


def counting(count, background):
    return fit.poisson_constraint(fit.Parameter("s", 1, 0, None) + background, count)


def expect_ends(found, lower, upper, slack=0.0):
    assert found.converged
    assert found.lower == pytest.approx(lower, abs=4 * found.lower_error + slack)
    assert found.upper == pytest.approx(upper, abs=4 * found.upper_error + slack)
    assert found.lower_at_limit == (lower == 0)


# The last two numbers are from Table X of Feldman and Cousins (1998).
@pytest.mark.parametrize(
    ("measured", "confidence", "lower", "upper"),
    [(-2, 0.9, 0, 0.40), (0, 0.9, 0, 1.64), (1.5, 0.9, 0.22, 3.14), (1.5, 0.6827, 0.56, 2.50)],
)
def test_a_bounded_gaussian(measured, confidence, lower, upper):
    exact = gaussian_interval(measured, confidence)
    assert exact == pytest.approx((lower, upper), abs=0.01)
    found = fit.feldman_cousins(bounded(measured), "mu", confidence=confidence)
    expect_ends(found, *exact, slack=1e-12)
    assert max(found.lower_error, found.upper_error) < 0.05
    assert found.pieces == [(found.lower, found.upper)] and not found.warnings
    curve = found.curve
    expected = np.array([gaussian_p_value(mu, measured) for mu in curve.values])
    spread = np.sqrt((expected * (1 - expected) + 1e-3) / np.maximum(curve.toys, 1))
    assert np.all(np.abs(curve.p_values - expected) < 4.5 * spread)
    assert np.median(curve.toys) < found.toys / 4


# Likewise from Table IV.
@pytest.mark.parametrize(
    ("count", "background", "lower", "upper"),
    [(0, 0, 0, 2.44), (1, 0, 0.11, 4.36), (3, 3, 0, 4.42), (6, 3, 0.15, 8.47), (10, 3, 2.63, 13.5)],
)
def test_a_count_on_a_known_background(count, background, lower, upper):
    region = poisson_region(count, background, 0.9)
    assert (region[0], region[-1]) == pytest.approx((lower, upper), abs=0.012)
    found = fit.feldman_cousins(counting(count, background), "s")
    expect_ends(found, region[0], region[-1], slack=0.002)
    assert found.upper_error < 0.1


def test_the_errors_are_the_scatter_between_seeds():
    found = [fit.feldman_cousins(bounded(0.5), "mu", toys=500, seed=seed) for seed in range(40)]
    ends, errors = np.array([(each.upper, each.upper_error) for each in found]).T
    assert ends.std() == pytest.approx(errors.mean(), rel=0.35)
    assert ends.mean() == pytest.approx(0.5 + stats.norm.isf(0.05), abs=4 * ends.std() / 40**0.5)


def test_a_nuisance_parameter_is_profiled():
    # Only x - y measures mu, with an error of 5.
    mu, offset = fit.Parameter("mu", 1, 0, None), fit.Parameter("offset", 0)
    loss = fit.gaussian_constraint(mu + offset, 2, 3) + fit.gaussian_constraint(offset, 7, 4)
    expect_ends(fit.feldman_cousins(loss, mu), *5 * np.array(gaussian_interval(-1, 0.9)))
    assert (mu.value, offset.value) == (1, 0)


def test_events_with_the_shape_of_their_background_are_a_count():
    x, signal = fit.Observable("x", 0, 2), fit.Parameter("s", 1, 0, 50)
    model = fit.extended_mixture([fit.uniform(x), fit.uniform(x)], [2 * signal, 6])
    loss = fit.unbinned_nll(model, [0.1, 0.5, 0.6, 1.5], fit_range={x: (0, 1)})
    region = poisson_region(3, 3, 0.9)
    expect_ends(fit.feldman_cousins(loss, signal, toys=1000), 0, region[-1], slack=0.002)


def test_an_upper_limit_bounds_it_too():
    found = fit.feldman_cousins(fit.gaussian_constraint(fit.Parameter("a", -1, None, 0), 2, 1), "a")
    assert (found.upper, found.upper_at_limit, found.best) == (0, True, 0)
    assert -found.lower == pytest.approx(gaussian_interval(-2, 0.9)[1], abs=4 * found.lower_error)


def test_two_solutions_give_two_pieces():
    loss = fit.gaussian_constraint(fit.Parameter("a", 1) ** 2, 25, 1)
    found = fit.feldman_cousins(loss, "a", toys=1000)
    near, far = np.sqrt(25 + special.ndtri([0.05, 0.95]))
    np.testing.assert_allclose(found.pieces, [(-far, -near), (near, far)], atol=0.025)
    assert found.converged and "not one interval" in found.warnings[0]


def test_a_gap_in_the_region_of_a_count_is_found():
    region = poisson_region(0, 2.5, 0.9)
    (last,) = np.flatnonzero(np.diff(region) > 0.01)
    found = fit.feldman_cousins(counting(0, 2.5), "s", toys=10000)
    expected = [(0, region[last]), (region[last + 1], region[-1])]
    np.testing.assert_allclose(found.pieces, expected, atol=0.05)


def test_threads_change_nothing():
    one, two = (fit.feldman_cousins(counting(4, 1), "s", toys=300, threads=n) for n in (1, 2))
    assert (one.lower, one.upper) == (two.lower, two.upper)
    np.testing.assert_array_equal(one.curve.p_values, two.curve.p_values)


def test_progress_counts_all_toys_and_cancels():
    seen = []
    found = fit.feldman_cousins(bounded(0), "mu", toys=200, progress=lambda *at: seen.append(at))
    assert [done for done, _ in seen] == list(range(1, found.curve.toys.sum() + 1))
    assert all(done <= total for done, total in seen)
    with pytest.raises(stitch.Cancelled):
        fit.feldman_cousins(bounded(0), "mu", progress=lambda done, _: done < 100)


def test_failed_toys_widen_it_and_say_so():
    # A measurement below 0 leaves the fit no minimum, as log(a) is undefined beyond its edge.
    a = fit.Parameter("a", 1)
    loss = fit.gaussian_constraint(np.exp(np.log(a)), 2, 1)
    found = fit.feldman_cousins(loss, a, toys=100)
    assert not found.converged and found.curve.failed_toys.sum() > 0
    assert any("count as extreme" in warning for warning in found.warnings)


def test_bad_requests_are_refused():
    a, x = fit.Parameter("a", 1), fit.Observable("x")
    weighted = fit.unbinned_nll(fit.gaussian(x, a, 1), [0.0, 1], weights=[1.0, 2])
    for loss, options, complaint in [
        (weighted, {}, "event weights"),
        (fit.custom_loss(a**2), {}, "no data to simulate"),
        (fit.gaussian_constraint(np.tanh(a), 0.5, 1), {}, "do not bound 'a'"),
        (fit.gaussian_constraint(a, 0, 1), {"confidence": 1}, "confidence level"),
        (fit.gaussian_constraint(a, 0, 1), {"toys": 50}, "take 100 or more"),
        (bounded(0), {}, "does not depend on 'a'"),
    ]:
        with pytest.raises(fit.ModelError, match=complaint):
            fit.feldman_cousins(loss, a, **options)
