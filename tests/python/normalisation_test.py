"""Integrals over simulated events, closed forms, separated terms and interpolated norms."""

import numpy as np
import pytest
from scipy import special, stats

import stitch
from stitch import fit
from stitch.fit import Category, Observable, Parameter

RANDOM = np.random.default_rng(5)
SIMULATED = {"x": RANDOM.beta(2, 2, 4000), "y": RANDOM.random(4000)}
WEIGHTS = 0.5 + RANDOM.random(4000)
EVENTS = {"x": RANDOM.random(50), "y": RANDOM.random(50)}


def interference(x, y, a, b, m):
    line = 1 / ((x - m) ** 2 + 0.1)
    return (1 + a * x + b * line) ** 2 + (b * y - a * line) ** 2


def modulus(x, y, a, b, m):
    if isinstance(x, stitch.Value):
        return abs(stitch.Complex(a * x + 1, b * y + m)) ** 2
    return (a * x + 1) ** 2 + (b * y + m) ** 2


SHAPES = {
    "interference": interference,
    "modulus": modulus,
    "quotient": lambda x, y, a, b, m: (2 + a * x - y / (2 + b)) / (m * (1 + x)) + x / (a * (1 + y)),
    "pieces": lambda x, y, a, b, m: np.where(x > y, a * np.sqrt(x - y) + 1, b * b * y + m),
    "switch": lambda x, y, a, b, m: np.where(a > 0, 1 + a * x, np.log(-a * y)) + b * m * y,
    "power": lambda x, y, a, b, m: 1 + (x - m) ** 4 * (a + b * y) ** 2,
    "nothing separates": lambda x, y, a, b, m: np.exp(a * x * y + b * np.sin(m * x)),
}


def derivatives_by_differences(function, at):
    steps = 1e-4 * np.eye(len(at))
    gradient = [(function(at + s) - function(at - s)) / 2e-4 for s in steps]
    hessian = [
        [
            sum(i * j * function(at + i * s + j * t) for i in (1, -1) for j in (1, -1)) / 4e-8
            for t in steps
        ]
        for s in steps
    ]
    return np.array(gradient), np.array(hessian)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("fixed", [(), (2,), (0, 2)])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("name", SHAPES)
def test_a_loss_on_simulated_events_is_numpys(name, weights, fixed):
    shape = SHAPES[name]
    parameters = [
        Parameter(n, v, is_fixed=i in fixed)
        for i, (n, v) in enumerate(zip("abm", (0.3, 0.2, 0.5), strict=True))
    ]
    arguments = [Observable("x", 0.1, 1), Observable("y", 0, 1), *parameters]
    loss = fit.unbinned_nll(
        fit.custom(arguments, shape, integrate_over=SIMULATED, weights=weights), EVENTS
    )
    kept, seen = SIMULATED["x"] >= 0.1, EVENTS["x"] >= 0.1

    def expected(values):
        heights = shape(SIMULATED["x"], SIMULATED["y"], *values)[kept]
        mean = np.average(heights, weights=None if weights is None else weights[kept])
        return -np.log(shape(EVENTS["x"], EVENTS["y"], *values)[seen] / mean).sum()

    loss.value()
    # The terms were chosen for other values, and with other parameters free.
    at = np.array([0.7, -0.4, 0.6])
    for parameter, value in zip(parameters, at, strict=True):
        parameter.value = value
    assert loss.value() == pytest.approx(expected(at), rel=1e-11)
    for parameter in parameters:
        parameter.release()
    gradient, hessian = derivatives_by_differences(expected, at)
    np.testing.assert_allclose(loss.gradient(), gradient, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(loss.hessian(), hessian, rtol=1e-4, atol=1e-4)


def test_arrays_of_coefficients_separate_through_sums_and_products():
    x, c = Observable("x", 0, 1), Parameter("c", np.array([1.0, 0.5, -0.2]))

    def powers(x):
        return stitch.stack([x, x * x, x**3])

    for shape in (
        lambda x, c: 1 + (c * powers(x)).sum() ** 2,
        lambda x, c: 1 + (powers(x) @ c) ** 2,
    ):
        c.value = [1.0, 0.5, -0.2]
        loss = fit.unbinned_nll(fit.custom([x, c], shape, integrate_over=SIMULATED), EVENTS)
        loss.value()
        c.value = [0.2, 2.0, 0.7]

        def height(x):
            return 1 + np.polyval([0.7, 2.0, 0.2, 0], x) ** 2

        expected = -np.log(height(EVENTS["x"]) / height(SIMULATED["x"]).mean()).sum()
        assert loss.value() == pytest.approx(expected, rel=1e-12)


def sixth_power(start):
    m, mass = Observable("m", 5270, 5290), Parameter("mass", start)
    simulated = 5270 + 20 * SIMULATED["y"]
    model = fit.custom([m, mass], lambda m, mass: 1 + (m - mass) ** 6, integrate_over=simulated)
    loss = fit.unbinned_nll(model, [5275.0])
    loss.value()
    mass.value = 5281
    return loss, -np.log((1 + 6**6) / np.mean(1 + (simulated - 5281) ** 6))


@pytest.mark.parametrize("start", [5279, 0])
def test_a_power_of_a_difference_of_large_numbers_keeps_its_digits(start):
    loss, expected = sixth_power(start)
    assert loss.value() == pytest.approx(expected, rel=1e-11)


def two_waves(x, y, a, b):
    return (1 + a * np.cos(6 * x) + b * y) ** 2 + (b * np.sin(6 * y) - a * x) ** 2


def amplitude_model(**options):
    x, y = Observable("x", 0, 1), Observable("y", 0, 1)
    a, b = Parameter("a", 0.8), Parameter("b", 0.3)
    return fit.custom([x, y, a, b], two_waves, integrate_over=SIMULATED, **options), x, y


def test_toys_and_projections_follow_the_weighted_simulated_events():
    model, x, _ = amplitude_model(weights=WEIGHTS)
    shares = WEIGHTS * two_waves(SIMULATED["x"], SIMULATED["y"], 0.8, 0.3)
    share = shares[SIMULATED["x"] <= 0.4].sum() / shares.sum()
    assert model.probability(x, 0, 0.4) == pytest.approx(share, rel=1e-12)
    assert model.projection(x, np.linspace(0, 1, 2001)).mean() == pytest.approx(1, abs=2e-3)
    events = model.sample(20_000, seed=1)
    assert stats.binomtest(int(np.sum(events["x"] <= 0.4)), 20_000, share).pvalue > 1e-3
    study = fit.run_toys(fit.unbinned_nll(model, events), 200, seed=2)
    for name in "ab":
        assert abs(study.pulls(name).mean) < 0.25
        assert abs(study.pulls(name).width - 1) < 0.17


def test_observables_that_are_not_simulated_are_integrated_and_summed():
    x, t, q, a = (
        Observable("x", 0, 1),
        Observable("t", 0, np.pi),
        Category("q", [-1, 1]),
        Parameter("a", 0.5),
    )

    def shape(x, t, q, a):
        return (np.cos(t) + a * x * np.sin(t)) ** 2 + (1 + q * a * x) ** 2

    model = fit.custom([x, t, q, a], shape, integrate_over=SIMULATED)
    squares = np.mean(SIMULATED["x"] ** 2)
    total = 3 * np.pi * (1 + 0.25 * squares)
    assert model.pdf({"x": [0.3], "t": [1.0], "q": [-1]})[0] == pytest.approx(
        shape(0.3, 1.0, -1, 0.5) / total, rel=1e-10
    )
    events = model.sample(20_000, seed=1)
    share = 0.5 + np.pi * SIMULATED["x"].mean() / total
    assert stats.binomtest(int(np.sum(events["q"] == 1)), 20_000, share).pvalue > 1e-3
    found = fit.minimize(fit.unbinned_nll(model, events))["a"]
    assert abs(found.value - 0.5) < 4 * found.error


def test_sweights_of_components_on_one_simulation_add_up_to_the_yields():
    signal, x, y = amplitude_model()
    background = fit.custom([x, y], lambda x, y: 1 + 5 * y + 0 * x, integrate_over=SIMULATED)
    for parameter in signal.parameters:
        parameter.fix()
    model = fit.extended_mixture([signal, background], [Parameter("s", 3000), Parameter("n", 2000)])
    events = model.sample(seed=1)
    result = fit.minimize(fit.unbinned_nll(model, events))
    assert abs(result["s"].value - 3000) < 4 * result["s"].error
    assert np.sum(fit.sweights(model, events)[0]) == pytest.approx(result["s"].value, rel=1e-6)


def test_components_relative_to_different_events_are_refused():
    signal, x, y = amplitude_model()
    for other in (
        fit.product([fit.uniform(x), fit.uniform(y)]),
        fit.uniform(x),
        amplitude_model(weights=WEIGHTS)[0],
    ):
        with pytest.raises(fit.ModelError, match="same integrate_over"):
            fit.mixture([signal, other], [0.5])


def test_unusable_simulations_are_refused():
    x = Observable("x", 2, 3)
    with pytest.raises(fit.DataError, match="0 of the 4000 simulated"):
        fit.custom(x * x, integrate_over=SIMULATED)
    with pytest.raises(fit.DataError, match="no column 'z'"):
        fit.custom(2 * Observable("z"), integrate_over=SIMULATED)
    with pytest.raises(fit.DataError, match="negative weights"):
        amplitude_model(weights=WEIGHTS - 0.6)[0].sample(10, seed=1)


def test_a_closed_integral_is_used_and_checked():
    x, a = Observable("x", 0, 2), Parameter("a", 0)
    for integral in (lambda a: 2 + 2 * a, lambda x, a: 2 + 2 * a, 2 + 2 * a):
        a.value = 0.5
        assert fit.custom([x, a], lambda x, a: 1 + a * x, integral=integral).pdf(
            1.0
        ) == pytest.approx(0.5, rel=1e-15)
    a.value = 0
    with pytest.raises(fit.ModelError, match="times the integral of its shape"):
        fit.custom(1 + a * x, integral=2 + a).pdf(1.0)
    model = fit.custom(1 + a * x, integral=2 + 2 * a)
    assert model.pdf(1.0) == 0.5
    x.range = 0, 1
    with pytest.raises(fit.ModelError, match="is 2 times"):
        model.pdf(1.0)


def test_a_closed_integral_may_leave_a_category_and_conditions():
    t, q, rate = Observable("t", 0, None), Category("q", [-1, 1]), Observable("rate", 1, 3)

    def shape(t, q, rate):
        return np.exp(-rate * t) * (2 + q)

    model = fit.custom(
        [t, q, rate], shape, conditions=[rate], integral=lambda q, rate: (2 + q) / rate
    )
    assert model.pdf({"t": [1.0], "q": [1], "rate": [2.0]})[0] == pytest.approx(
        1.5 * np.exp(-2), rel=1e-14
    )


def test_integral_of_is_a_function_of_parameters():
    x, y, a = Observable("x", 0, 1), Observable("y", 0, 1), Parameter("a", 3)
    assert fit.integral_of(a * x * y - 1).value == pytest.approx(-0.25, rel=1e-12)
    mean = np.average(SIMULATED["x"], weights=WEIGHTS)
    assert fit.integral_of(a * x, integrate_over=SIMULATED, weights=WEIGHTS).value == pytest.approx(
        3 * mean, rel=1e-13
    )


def bell_model(mean, width):
    x, centre, scale = Observable("x", 0, 1), Observable("centre"), Observable("scale")
    arguments = [x, centre, scale, Parameter("k", 1.0)]

    def shape(x, c, s, k):
        return np.exp(-0.5 * ((x - mean(c, s)) / (k * width(c, s))) ** 2)

    return fit.custom(arguments, shape, conditions=[centre, scale]), arguments[-1]


CONDITIONS = {
    "one smooth": (lambda c, s: 0.2, lambda c, s: s),
    "two smooth": (lambda c, s: c, lambda c, s: s),
    "a kink": (lambda c, s: abs(c - 0.37), lambda c, s: 0.1),
    "a step": (lambda c, s: 0.1, lambda c, s: np.where(s < 0.2, s, 3 * s)),
    "steps at the events": (lambda c, s: np.floor(40 * c) / 40, lambda c, s: 0.05),
    "a narrow dip": (
        lambda c, s: 0.5 - 0.5 * np.exp(-(((c - 0.4321) / 1e-4) ** 2)),
        lambda c, s: 0.05,
    ),
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_norm_is_right_at_every_events_conditions(name):
    mean, width = CONDITIONS[name]
    model, k = bell_model(mean, width)
    random = np.random.default_rng(1)
    c, s, x = (
        random.random(30_000),
        random.uniform(0.05, 0.4, 30_000),
        random.uniform(0.3, 0.5, 30_000),
    )
    c[:41] = np.arange(41) / 40

    def logs(values):
        m, w = mean(c, s), values[0] * width(c, s)
        return stats.norm.logpdf(x, m, w) - np.log(special.ndtr((1 - m) / w) - special.ndtr(-m / w))

    events = {"x": x, "centre": c, "scale": s}
    np.testing.assert_allclose(model.logpdf(events), logs([1]), atol=2e-8, rtol=0)
    loss = fit.unbinned_nll(model, events)
    gradient, hessian = derivatives_by_differences(
        lambda values: -logs(values).sum(), np.array([k.value])
    )
    np.testing.assert_allclose(loss.gradient(), gradient, rtol=1e-6)
    np.testing.assert_allclose(loss.hessian(), hessian, rtol=1e-5)


def test_a_mistag_and_a_tag_asymmetry_stay_outside_the_integral():
    t, q, eta, rate = (
        Observable("t", 0, 4),
        Category("q", [-1, 1]),
        Observable("eta"),
        Observable("rate"),
    )

    def shape(t, q, eta, rate, p):
        return np.exp(-rate * t) * (1 + 0.3 * q) * (1 + q * (1 - 2 * p * eta) * np.cos(t))

    model = fit.custom([t, q, eta, rate, Parameter("p", 0.9)], shape, conditions=[eta, rate])
    random = np.random.default_rng(2)
    events = {
        "t": 4 * random.random(5000),
        "q": random.choice([-1, 1], 5000),
        "eta": 0.5 * random.random(5000),
        "rate": 0.5 + random.random(5000),
    }

    def integral(rate):
        return (1 - np.exp(-4 * rate)) / rate

    total = (
        2 * integral(events["rate"])
        + 0.6 * (1 - 1.8 * events["eta"]) * integral(events["rate"] - 1j).real
    )
    np.testing.assert_allclose(model.pdf(events), shape(*events.values(), 0.9) / total, rtol=1e-9)


def test_large_fits_reach_the_minimum_that_newtons_method_finds_alone():
    x = Observable("x", -1, 1)
    coefficients = [Parameter(f"c{k}", 0.1) for k in range(1, 13)]

    def shape(x, *c):
        return 1 + (1 + sum(v * np.cos(3 * k * x + k) for k, v in enumerate(c, 1))) ** 2

    model = fit.custom([x, *coefficients], shape)
    loss = fit.unbinned_nll(model, model.sample(80_000, seed=1))
    for parameter in coefficients:
        parameter.value = 0.085
    start = loss.value()
    result = fit.minimize(loss)
    gradient, covariance = np.array(loss.gradient()), np.linalg.inv(loss.hessian())
    assert result.evaluations <= 4
    assert gradient @ covariance @ gradient < 2e-9
    assert result.nll == pytest.approx(loss.value(), abs=1e-7)
    assert result.initial_nll == pytest.approx(start, abs=1e-7)
    np.testing.assert_allclose(
        [p.error for p in result.parameters.values()], np.sqrt(np.diag(covariance)), rtol=3e-5
    )


@pytest.mark.parametrize("along", [lambda x, y: x, lambda x, y: x + y])
def test_samples_hold_a_line_far_narrower_than_any_grid(along):
    x, y, width = Observable("x", 0, 1), Observable("y", 0, 1), 1e-7

    def line(x, y):
        return 1 + 0.004 * width / np.pi / ((along(x, y) - 0.7) ** 2 + width**2)

    events = fit.custom([x, y], line).sample(20_000, seed=1)
    offsets = (along(events["x"], events["y"]) - 0.7) / width
    area = 0.004 * (0.7 if along(0, 1) else 1)
    share = area / (1 + area) * 2 / np.pi * np.arctan(100)
    assert stats.binomtest(int(np.sum(np.abs(offsets) < 100)), 20_000, share).pvalue > 1e-3
    assert stats.kstest(offsets[np.abs(offsets) < 100], "cauchy").pvalue > 1e-3
    assert stats.kstest(events["y"][np.abs(offsets) > 100], "uniform").pvalue > 1e-3


def test_a_fit_from_far_away_ends_with_terms_that_keep_their_digits():
    simulated = 5270 + 20 * SIMULATED["y"]
    events = 5280 + 9 * np.sign(EVENTS["x"] - 0.4) * EVENTS["y"] ** 0.2
    found = []
    for start in (5279, 5180):
        m, mass = Observable("m", 5270, 5290), Parameter("mass", 5279)
        model = fit.custom(
            [m, mass], lambda m, mass: 1e4 + (m - mass) ** 6, integrate_over=simulated
        )
        loss = fit.unbinned_nll(model, events)
        mass.value = start
        loss.value()
        mass.value = 5279
        found.append(fit.minimize(loss))
    assert found[1].converged
    assert found[1].nll == pytest.approx(found[0].nll, rel=1e-11)
