import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from stitch import fit

BANDS = [(0, 4), (5.5, 9)]


def quantiles(count):
    return (np.arange(count) + 0.5) / count


MASSES = np.concatenate(
    [stats.norm.ppf(quantiles(300), 5, 1), stats.truncexpon.ppf(quantiles(1000), 2.5, scale=4)]
)


def inside(values, bands=BANDS):
    return np.any([(low <= values) & (values <= high) for low, high in bands], axis=0)


def share(distribution, bands=BANDS):
    return sum(distribution.cdf(high) - distribution.cdf(low) for low, high in bands)


def peak(mean, width=1):
    return stats.truncnorm(-mean / width, (10 - mean) / width, mean, width)


def falling(slope):
    return stats.truncexpon(-10 * slope, scale=-1 / slope)


class Spectrum:
    def __init__(self, is_numeric=False):
        self.x = x = fit.Observable("x", 0, 10)
        self.mean, self.slope = fit.Parameter("mean", 5.2, 3, 7), fit.Parameter("slope", -0.2)
        self.parts = [fit.gaussian(x, self.mean, 1), fit.exponential(x, self.slope)]
        if is_numeric:
            self.parts[0] = fit.custom(np.exp(-((x - self.mean) ** 2) / 2))
        self.s, self.b = fit.Parameter("s", 200, 0, 5000), fit.Parameter("b", 900, 0, 5000)
        self.extended = fit.extended_mixture(self.parts, [self.s, self.b])
        self.plain = fit.mixture(self.parts, [fit.Parameter("f", 0.2, 0, 1)])
        self.bands = fit.FitRange({x: BANDS})


@pytest.mark.parametrize("is_numeric", [False, True])
def test_the_loss_is_that_of_the_events_in_range(is_numeric):
    model, kept = Spectrum(is_numeric), MASSES[inside(MASSES)]
    g, e = peak(5.2), falling(-0.2)
    count = 200 * share(g) + 900 * share(e)
    rates = np.log(200 * g.pdf(kept) + 900 * e.pdf(kept))
    loss = fit.unbinned_nll(model.extended, MASSES, fit_range=model.bands)
    assert loss.event_count == len(kept)
    assert loss.value() == pytest.approx(count - rates.sum(), rel=1e-10)

    weights = 1 + np.sin(MASSES) / 2
    loss = fit.unbinned_nll(model.plain, MASSES, weights=weights, fit_range={"x": BANDS})
    logs = np.log((g.pdf(kept) + 4 * e.pdf(kept)) / (share(g) + 4 * share(e)))
    assert loss.value() == pytest.approx(-weights[inside(MASSES)] @ logs, rel=1e-10)


@pytest.mark.parametrize("is_numeric", [False, True])
def test_fits_agree_with_roofit(is_numeric):
    # ROOT 6.38: fixCoefRange("all"), createNLL(data, Range="l,r"), then MIGRAD and HESSE.
    shapes = {"mean": (4.99156, 0.1289), "slope": (-0.2492157, 0.018206)}
    expected = {
        "extended": shapes | {"s": (303.306, 52.51), "b": (1000.701, 44.54)},
        "plain": shapes | {"f": (0.232595, 0.03567)},
    }
    for kind, parameters in expected.items():
        model = Spectrum(is_numeric)
        result = fit.minimize(fit.unbinned_nll(getattr(model, kind), MASSES, fit_range=model.bands))
        for name, (value, error) in parameters.items():
            assert result[name].value == pytest.approx(value, abs=1e-3 * error)
            assert result[name].error == pytest.approx(error, rel=2e-3)


@pytest.mark.parametrize("rule", ["integral", "centre"])
def test_bins_beyond_the_range_are_left_out(rule):
    model, edges = Spectrum(), np.linspace(0, 10, 21)
    counts, centres = np.histogram(MASSES, edges)[0], (edges[1:] + edges[:-1]) / 2
    histogram, used = fit.Histogram(fit.Axis("x", edges), counts), inside(centres)
    g, e = peak(5.2), falling(-0.2)
    at = (lambda d: d.pdf(centres)) if rule == "centre" else (lambda d: np.diff(d.cdf(edges)))
    loss = fit.binned_nll(model.extended, histogram, rule=rule, fit_range=model.bands)
    logs = np.log(200 * at(g) + 900 * at(e))
    assert loss.value() == pytest.approx(
        200 * share(g) + 900 * share(e) - counts[used] @ logs[used], rel=1e-10
    )
    result = fit.minimize(loss)
    assert fit.goodness_of_fit(loss, result).degrees_of_freedom == used.sum() - 4

    model = Spectrum()
    loss = fit.binned_nll(model.plain, histogram, rule=rule, fit_range=model.bands)
    logs = np.log((at(g) + 4 * at(e)) / (share(g) + 4 * share(e)))
    assert loss.value() == pytest.approx(-counts[used] @ logs[used], rel=1e-10)
    with pytest.raises(fit.DataError, match="ends inside its bin"):
        fit.binned_nll(model.plain, histogram, rule=rule, fit_range={"x": (0, 4.2)})


def conditional_events():
    random = np.random.default_rng(1)
    errors = random.uniform(0.5, 1.5, 400)
    return {"x": random.normal(5, errors), "y": errors, "t": random.exponential(size=400)}


def test_each_condition_has_its_own_normalisation():
    x, y = fit.Observable("x", 0, 10), fit.Observable("y", 0.5, 1.5)
    data, mean = conditional_events(), fit.Parameter("mean", 5.1)
    used = inside(data["x"]) & (data["y"] <= 1.2)
    g = peak(5.1, data["y"][used])
    expected = -np.log(g.pdf(data["x"][used]) / share(g)).sum()
    part = {x: BANDS, y: (None, 1.2)}
    numeric = fit.custom(np.exp(-(((x - mean) / y) ** 2) / 2), conditions=[y])
    for density in fit.gaussian(x, mean, y), numeric:
        loss = fit.unbinned_nll(density, data, fit_range=part)
        assert loss.value() == pytest.approx(expected, rel=1e-8)
    with pytest.raises(fit.ModelError, match="distribution of the condition 'y'"):
        fit.unbinned_nll(fit.extended(numeric, 400), data, fit_range=part)

    whole = fit.extended(fit.product([fit.gaussian(x, mean, y), fit.uniform(y)]), 400)
    count = 400 * integrate.quad(lambda width: share(peak(5.1, width)), 0.5, 1.2)[0]
    assert fit.unbinned_nll(whole, data, fit_range=part).value() == pytest.approx(
        count - np.log(400 * g.pdf(data["x"][used])).sum(), rel=1e-9
    )


def in_mass_and_time(model):
    t, y = fit.Observable("t", 0, None), fit.Observable("y", 0.5, 1.5)
    times = fit.exponential(t, -1 / (fit.Parameter("tau", 1, 0.1, 5) * y)), fit.exponential(t, -2)
    parts = [fit.product(pair) for pair in zip(model.parts, times, strict=True)]
    return fit.extended_mixture(parts, [model.s, model.b])


def test_a_factor_that_is_not_cut_may_have_conditions():
    model, data = Spectrum(), conditional_events()
    x, y, t = (data[name][inside(data["x"])] for name in "xyt")
    g, e = peak(5.2), falling(-0.2)
    rates = 200 * g.pdf(x) * np.exp(-t / y) / y + 900 * e.pdf(x) * 2 * np.exp(-2 * t)
    loss = fit.unbinned_nll(in_mass_and_time(model), data, fit_range=model.bands)
    assert loss.value() == pytest.approx(
        200 * share(g) + 900 * share(e) - np.log(rates).sum(), rel=1e-10
    )


def test_two_observables_are_cut_at_once():
    x, t, data = fit.Observable("x", 0, 10), fit.Observable("t", 0, None), conditional_events()
    used = inside(data["x"]) & (data["t"] >= 0.3)
    logs = np.log(peak(5).pdf(data["x"][used]) / share(peak(5))) - (data["t"][used] - 0.3)
    product = fit.product([fit.gaussian(x, 5, 1), fit.exponential(t, -1)])
    for density in product, fit.custom(np.exp(-((x - 5) ** 2) / 2 - t)):
        part = fit.FitRange({x: BANDS}) & fit.FitRange.excluding(t, (None, 0.3))
        value = fit.unbinned_nll(density, data, fit_range=part).value()
        assert value == pytest.approx(-logs.sum(), rel=1e-7)
    assert fit.fraction_in(density, {x: BANDS}).value == pytest.approx(share(peak(5)), rel=1e-7)


def test_arrays_of_components_and_counts_are_cut():
    x, means = fit.Observable("x", 0, 10), fit.Parameter("means", np.array([3.0, 5.0, 8.0]))
    peaks = fit.extended_mixture([fit.gaussian(x, means, 1)], [np.array([1.0, 2.0, 5.0])])
    expected = (share(peak(3)) + 2 * share(peak(5)) + 5 * share(peak(8))) / 8
    assert fit.fraction_in(peaks, {x: BANDS}).value == pytest.approx(expected, rel=1e-12)

    k, rate = fit.Observable("k", 0, None), fit.Parameter("rate", 1.5, 0.01, 10)
    counts, data = fit.extended(fit.poisson(k, rate), 900), np.array([0.0, 1, 2, 0, 4])
    loss = fit.unbinned_nll(counts, data, fit_range={k: (1, None)})
    logs = np.log(900 * stats.poisson.pmf([1, 2, 4], 1.5))
    assert loss.value() == pytest.approx(900 * (1 - np.exp(-1.5)) - logs.sum(), rel=1e-12)
    assert abs(fit.run_toys(loss, count=100).pulls("rate").mean) < 0.4
    single = fit.fraction_in(counts, fit.FitRange.states(k, [2]))
    assert single.value == pytest.approx(stats.poisson.pmf(2, 1.5), rel=1e-12)


def tagged(model):
    """Each tag has the weight 1 + a tag, and moves the peak."""
    tag, a = fit.Category("tag", {"minus": -1, "none": 0, "plus": 1}), fit.Parameter("a", 0.2)
    parts = [fit.custom(1 + a * tag), fit.gaussian(model.x, model.mean + tag, 1)]
    part = model.bands & fit.FitRange.states(tag, ["minus", "plus"])
    return fit.extended(fit.product(parts), model.b), part


def test_some_states_of_a_category_are_fitted():
    density, part = tagged(Spectrum())
    data = {"x": MASSES, "tag": np.arange(len(MASSES)) % 3 - 1}
    used = inside(MASSES) & (data["tag"] != 0)
    x, tag = MASSES[used], data["tag"][used]
    count = 300 * (0.8 * share(peak(4.2)) + 1.2 * share(peak(6.2)))
    logs = np.log(300 * (1 + 0.2 * tag) * peak(5.2 + tag).pdf(x))
    loss = fit.unbinned_nll(density, data, fit_range=part)
    assert loss.value() == pytest.approx(count - logs.sum(), rel=1e-10)

    edges = np.linspace(0, 10, 21), np.array([-1.5, -0.5, 0.5, 1.5])
    counts = np.histogram2d(MASSES, data["tag"], edges)[0]
    histogram = fit.Histogram([fit.Axis("x", edges[0]), fit.Axis("tag", edges[1])], counts)
    centres, tags = edges[0][:-1, None] + 0.25, np.array([-1, 1])
    kept, g = inside(centres[:, 0]), peak(5.2 + tags)
    shares = {"integral": g.cdf(centres + 0.25) - g.cdf(centres - 0.25), "centre": g.pdf(centres)}
    for rule, shape in shares.items():
        logs = counts[:, ::2] * np.log(300 * (1 + 0.2 * tags) * shape)
        loss = fit.binned_nll(density, histogram, rule=rule, fit_range=part)
        assert loss.value() == pytest.approx(count - logs[kept].sum(), rel=1e-8)
    with pytest.raises(fit.ModelError, match="no value of that category"):
        fit.unbinned_nll(density, data, fit_range=fit.FitRange.states("tag", [1, 2]))


def on_simulation(model):
    simulated = {"x": 10 * quantiles(2000) ** 2}
    return fit.custom(np.exp(model.slope * model.x), integrate_over=simulated), simulated["x"]


def test_simulated_events_are_cut_too():
    model = Spectrum()
    density, simulated = on_simulation(model)
    total = np.mean(np.exp(-0.2 * simulated) * inside(simulated))
    loss = fit.unbinned_nll(density, MASSES, fit_range=model.bands)
    assert loss.value() == pytest.approx(np.sum(0.2 * MASSES[inside(MASSES)] + np.log(total)))


def several_losses():
    model = Spectrum()
    yield fit.unbinned_nll(model.extended, MASSES, fit_range=model.bands)
    yield fit.unbinned_nll(model.plain, MASSES, fit_range=model.bands)
    histogram = fit.Histogram(fit.Axis(model.x, 20), np.histogram(MASSES, 20, (0, 10))[0])
    yield fit.binned_nll(model.extended, histogram, fit_range=model.bands)
    yield fit.unbinned_nll(in_mass_and_time(model), conditional_events(), fit_range=model.bands)
    y, scale = fit.Observable("y", 0.5, 1.5), fit.Parameter("scale", 1, 0.2, 3)
    given = fit.gaussian(model.x, model.mean, scale * y)
    yield fit.unbinned_nll(given, conditional_events(), fit_range=model.bands)
    whole = fit.extended(fit.product([given, fit.exponential(y, model.slope)]), model.b)
    yield fit.unbinned_nll(whole, conditional_events(), fit_range=model.bands)
    density, part = tagged(model)
    yield fit.unbinned_nll(density, {"x": [1.0], "tag": [1]}, fit_range=part)
    yield fit.unbinned_nll(on_simulation(model)[0], MASSES, fit_range=model.bands)


@pytest.mark.parametrize("case", range(8))
def test_simulations_follow_the_model_in_range(case):
    loss = list(several_losses())[case]
    truth = {parameter.name: parameter.value for parameter in loss.free_parameters}
    study = fit.run_toys(loss, count=150, seed=case)
    for name in truth:
        pulls = study.pulls(name)
        assert abs(pulls.mean) < 4 * pulls.mean_error
        assert abs(pulls.width - 1) < 4 * pulls.width_error
    expected = fit.minimize(fit.asimov(loss))
    for name, value in truth.items():
        assert expected[name].value == pytest.approx(value, abs=1e-3 * expected[name].error)


def test_a_limit_is_that_of_the_same_model_on_side_bands():
    model = Spectrum()
    model.mean.fix(5)
    model.slope.fix()
    limit = fit.upper_limit(fit.unbinned_nll(model.extended, MASSES, fit_range=model.bands), "s")
    model.x.ranges = BANDS
    within = fit.upper_limit(fit.unbinned_nll(model.extended, MASSES), "s")
    assert limit.observed * share(peak(5)) == pytest.approx(within.observed, rel=1e-4)
    assert limit.expected[2] * share(peak(5)) == pytest.approx(within.expected[2], rel=1e-4)


def test_sweights_add_up_to_the_yields_in_range():
    model = Spectrum()
    result = fit.minimize(fit.unbinned_nll(model.extended, MASSES, fit_range=model.bands))
    weights = fit.sweights(model.extended, MASSES, fit_range=model.bands)
    np.testing.assert_allclose(weights.sum(axis=0), inside(MASSES), atol=1e-8)
    expected = result["s"].value * share(peak(result["mean"].value))
    assert weights[0].sum() == pytest.approx(expected, rel=1e-5)


def test_the_background_in_a_window_has_an_error():
    x, n = fit.Observable("x", 0, 10), fit.Parameter("n", 50)
    flat = fit.extended(fit.uniform(x), n)
    sides = fit.FitRange.excluding(x, (4, 6))
    result = fit.minimize(fit.unbinned_nll(flat, 10 * quantiles(500), fit_range=sides))
    window = fit.propagate(result, n * fit.fraction_in(flat, {x: (4, 6)}))
    assert (window.value, window.error) == pytest.approx((100, 5), rel=1e-5)


def test_events_in_the_window_reach_nothing():
    def outputs(hidden):
        model, data = Spectrum(), np.concatenate([MASSES, hidden])
        loss = fit.unbinned_nll(model.extended, data, fit_range=model.bands)
        first = pickle.dumps(loss)
        loss.set_data(data[::-1])
        copy = pickle.loads(pickle.dumps(loss))
        assert copy.value() == loss.value()
        return first, pickle.dumps(loss), fit.minimize(loss).to_json()

    assert outputs([]) == outputs([4.5, 5.0, 5.25])


def test_a_file_takes_a_range_but_holds_none(tmp_path):
    model, path = Spectrum(), tmp_path / "model.json"
    fit.write_hs3(path, fit.unbinned_nll(model.extended, MASSES))
    read = pickle.loads(pickle.dumps(fit.read_model(path, fit_range={"x": BANDS})))
    loss = fit.unbinned_nll(model.extended, MASSES, fit_range=model.bands)
    assert read.loss.value() == pytest.approx(loss.value(), rel=1e-12)
    assert read.channels[0].fit_range == model.bands
    assert inside(read.channels[0].data["x"]).all()
    with pytest.raises(fit.ModelError, match="a loss with a fit range"):
        fit.write_hs3(path, loss)
    with pytest.raises(fit.ModelError, match="names 'm'"):
        fit.read_model(path, fit_range={"m": BANDS})


def test_the_loss_follows_a_new_range_of_its_observable():
    x = fit.Observable("x", 0, 10)
    loss = fit.unbinned_nll(fit.extended(fit.uniform(x), 20), [1.0, 5, 7], fit_range={x: BANDS})
    assert loss.value() == pytest.approx(15 - 2 * np.log(2))
    x.range = 0, 5
    assert loss.value() == pytest.approx(16 - np.log(4))


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        ({"m": (0, 1)}, "names 'm', which is none of its observables"),
        ({"x": (10, 12)}, "leaves nothing of 'x'"),
        ({"x": []}, "leaves nothing of 'x'"),
        ({"x": (4, 2)}, "empty interval"),
        ({"x": (np.nan, 2)}, "empty interval"),
        ({"x": [1, 2, 3]}, "must be"),
    ],
)
def test_bad_ranges_are_refused(part, complaint):
    with pytest.raises(fit.ModelError, match=complaint):
        fit.unbinned_nll(Spectrum().plain, MASSES, fit_range=part)
