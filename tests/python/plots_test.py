"""The numbers that plots draw, against closed forms and NumPy's histograms."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

from stitch import fit

HOSTILE = r"_<b>$\nonsense$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def read(figure, panel=0):
    """What a panel with pulls shows."""
    top, bottom = figure.axes[2 * panel : 2 * panel + 2]
    points, *curves = top.lines
    bars = np.array(top.containers[0].lines[2][0].get_segments())
    return SimpleNamespace(
        axes=top,
        x=np.asarray(points.get_xdata(), float),
        y=np.asarray(points.get_ydata(), float),
        lower=bars[:, 0, 1],
        upper=bars[:, 1, 1],
        at=curves[0].get_xdata(),
        curves=[line.get_ydata() for line in curves],
        pulls=np.array([bar.get_height() for bar in bottom.patches]),
        states=[text.get_text() for text in bottom.get_xticklabels()],
        titles=(top.get_title(), bottom.get_xlabel(), top.get_ylabel()),
    )


def grids(figure):
    """The maps, with x along the first axis."""
    meshes = [axes.collections[0] for axes in figure.axes if axes.get_label() != "<colorbar>"]
    return [mesh.get_array().filled(np.nan).T for mesh in meshes]


def counts_of(values, bins, ends, weights=None):
    return np.histogram(values, bins, ends, weights=weights)[0]


def deviance_pulls(counts, expected):
    log_terms = counts * np.log(np.where(counts > 0, counts / expected, 1))
    return np.sign(counts - expected) * np.sqrt(2 * (log_terms - counts + expected))


def bell(mean, width, lower, upper):
    return stats.truncnorm((lower - mean) / width, (upper - mean) / width, mean, width)


def falling(rate, upper):
    return stats.truncexpon(upper * rate, scale=1 / rate)


@pytest.fixture
def pair():
    """Signal and background, each a product in m and t."""
    m = fit.Observable("m", 0, 10, label="m(K pi)", unit="GeV")
    t = fit.Observable("t", 0, 5, unit="ps")
    signal = fit.product([fit.gaussian(m, 5, 0.5), fit.exponential(t, -1)]).named("signal")
    background = fit.product([fit.exponential(m, -0.2), fit.exponential(t, -3)])
    model = fit.mixture([signal, background], [0.3])
    data = model.sample(4000, seed=1)
    in_m, in_t = [bell(5, 0.5, 0, 10), falling(0.2, 10)], [falling(1, 5), falling(3, 5)]
    return SimpleNamespace(**locals())


def mixing(count, tag_is_condition=False):
    """exp(-t) (1 + q d cos(t)) over a whole period, with a dilution d for each event."""
    t, d = fit.Observable("t", 0, 2 * np.pi), fit.Observable("d", 0, 1)
    q = fit.Category("q", {"B0bar": -1, "B0": 1}, label="tag")
    conditions = [d, q] if tag_is_condition else [d]
    model = fit.custom(np.exp(-t) * (1 + q * d * np.cos(t)), conditions=conditions)
    rng = np.random.default_rng(2)
    given = {"d": rng.beta(1, 3, count), "q": rng.choice([-1, 1], count, p=[0.4, 0.6])}
    data = model.sample(given=given, seed=3)
    return SimpleNamespace(**locals())


def test_axes_have_labels_and_units(pair):
    figure = fit.plot_fit(pair.model, pair.data, bins=20, title="Run 3")
    assert read(figure).titles == ("Run 3", "m(K pi) [GeV]", "events / (0.5 GeV)")
    assert read(figure, 1).titles == ("Run 3", "t [ps]", "events / (0.25 ps)")


def test_a_window_cuts_data_model_and_components(pair):
    cut = {pair.m: [(0, 3), (4.5, 5.5)]}
    panel = read(fit.plot_fit(pair.model, pair.data, observables="t", cut=cut, bins=10))
    m, t = pair.data["m"], pair.data["t"]
    counts = counts_of(t[(m <= 3) | (abs(m - 5) <= 0.5)], 10, (0, 5))
    assert_allclose(panel.y, counts)
    yields = [
        n * (f.cdf(3) + f.cdf(5.5) - f.cdf(4.5))
        for n, f in zip([1200, 2800], pair.in_m, strict=True)
    ]
    parts = [0.5 * n * f.pdf(panel.at) for n, f in zip(yields, pair.in_t, strict=True)]
    assert_allclose(panel.curves, [sum(parts), *parts], 1e-9)
    edges = np.linspace(0, 5, 11)
    expected = sum(n * np.diff(f.cdf(edges)) for n, f in zip(yields, pair.in_t, strict=True))
    assert_allclose(panel.pulls, deviance_pulls(counts, expected), atol=5e-3)
    assert panel.titles[0] == "m(K pi) ≤ 3 or 4.5 ≤ m(K pi) ≤ 5.5 GeV"


def test_a_window_on_the_axis_zooms_it(pair):
    panel = read(fit.plot_fit(pair.model, pair.data, observables="m", cut={"m": (4, 6)}, bins=8))
    assert panel.axes.get_xlim() == (4, 6) and panel.titles[0] == ""
    assert_allclose(panel.y, counts_of(pair.data["m"], 8, (4, 6)))
    assert_allclose(panel.curves[1], 1200 * 0.25 * pair.in_m[0].pdf(panel.at), 1e-9)


@pytest.mark.parametrize("form", ["product", "custom"])
def test_a_window_in_a_correlated_observable(form):
    x, y = fit.Observable("x", -12, 12), fit.Observable("y", -8, 8)
    model = fit.product([fit.gaussian(y, 0, 1), fit.gaussian(x, y, 1)])
    if form == "custom":
        model = fit.custom(np.exp(-(y * y + (x - y) * (x - y)) / 2))
    data = model.sample(100, seed=1)
    # Given x, y is normal with the mean x / 2 and the variance 1 / 2.
    panel = read(fit.plot_fit(model, data, observables=x, cut={y: (1, None)}, bins=24))
    expected = 100 * stats.norm.pdf(panel.at, 0, 2**0.5) * stats.norm.sf(1, panel.at / 2, 0.5**0.5)
    assert_allclose(panel.curves[0], expected, atol=1e-6)
    panel = read(fit.plot_fit(model, data, observables=y, cut={x: (None, 0)}, bins=16))
    expected = 100 * stats.norm.pdf(panel.at) * stats.norm.cdf(-panel.at)
    assert_allclose(panel.curves[0], expected, atol=1e-6)


def test_a_window_in_a_count():
    x, n = fit.Observable("x", 0, 1), fit.Observable("n", 0, 1000)
    model = fit.product([fit.uniform(x), fit.poisson(n, 1 + 3 * x)])
    data = {"x": [0.1, 0.6, 0.7], "n": [0, 2, 5]}
    panel = read(fit.plot_fit(model, data, observables=x, cut={n: (2, None)}, bins=2))
    assert_allclose(panel.y, [0, 2])
    assert_allclose(panel.curves[0], 1.5 * stats.poisson.sf(1, 1 + 3 * panel.at), 1e-9)


@pytest.mark.parametrize("count, tolerance", [(500, 1e-8), (100_000, 5e-4)])
def test_slices_and_windows_of_a_model_with_conditions(count, tolerance):
    case = mixing(count)
    t, d, q = (case.data[name] for name in "tdq")
    figure = fit.plot_fit(case.model, case.data, by=case.q, cut={"d": (0.2, None)}, bins=10)
    assert len(figure.axes) == 4
    for place, (sign, label) in enumerate([(-1, "B0bar"), (1, "B0")]):
        panel, kept = read(figure, place), d[d >= 0.2]
        assert panel.titles[0] == f"{label}, d ≥ 0.2"
        assert_allclose(panel.y, counts_of(t[(d >= 0.2) & (q == sign)], 10, case.t.range))
        rates = np.exp(-panel.at) * (len(kept) + sign * kept.sum() * np.cos(panel.at))
        assert_allclose(panel.curves[0], 0.1 * np.pi * rates / -np.expm1(-2 * np.pi), tolerance)
    for state in "B0", 1, ["B0"]:
        one = fit.plot_fit(case.model, case.data, cut={"q": state, "d": (0.2, 1)}, bins=10)
        assert len(one.axes) == 2 and read(one).titles[0] == "d ≥ 0.2, tag = B0"
        assert_allclose(read(one).curves[0], panel.curves[0])


def test_a_category_is_an_axis_of_labelled_states():
    case = mixing(500)
    panel = read(fit.plot_fit(case.model, case.data), 1)
    assert panel.states == ["B0bar", "B0"] and panel.titles[1:] == ("tag", "events")
    assert_allclose(panel.y, [(case.data["q"] == sign).sum() for sign in (-1, 1)])
    # The mean of cos(t) under exp(-t) is 1/2.
    assert_allclose(panel.curves[0][::2], 250 + np.array([-1, 1]) * case.data["d"].sum() / 4)


def test_the_average_over_conditions_follows_rare_ones_and_negative_weights():
    x, s = fit.Observable("x", -60, 60), fit.Observable("s", 0, 100)
    rng = np.random.default_rng(4)
    widths = np.minimum(2 + rng.pareto(3, 30_000), 40)
    weights = np.where(widths > 2.1, rng.normal(1, 1, len(widths)), -0.2)
    data = fit.Dataset({"x": np.full_like(widths, 0.5), "s": widths}, weights=weights)
    panel = read(fit.plot_fit(fit.gaussian(x, 0, s), data, bins=60))
    norms = 2 * stats.norm.cdf(60 / widths) - 1
    exact = np.array([2 * weights @ (stats.norm.pdf(at, 0, widths) / norms) for at in panel.at])
    assert (abs(panel.curves[0] - exact) < 0.02 * np.sqrt(abs(exact) + 1)).all()


def test_a_condition_as_an_axis():
    case = mixing(500)
    d, q = case.data["d"], case.data["q"]
    panel = read(fit.plot_fit(case.model, case.data, observables="d", cut={"q": 1}, bins=4))
    assert_allclose(panel.y, counts_of(d[q == 1], 4, (0, 1)))
    assert_allclose(panel.curves[0][::2], counts_of(d, 4, (0, 1), 0.5 + d / 4))


def test_fractions_that_depend_on_a_condition():
    x, f = fit.Observable("x", 0, 1), fit.Observable("f", 0, 1)
    model = fit.mixture([fit.polynomial(x, [0, 1]), fit.uniform(x)], [f])
    data = {"x": [0.1, 0.5, 0.9], "f": [0.1, 0.2, 0.9]}
    panel = read(fit.plot_fit(fit.extended(model, 30), data, bins=1))
    assert_allclose(panel.curves[1:], [24 * panel.at, np.full(400, 18)])


def test_an_asymmetry_has_binomial_errors_and_the_models_curve():
    case = mixing(1500)
    t, d, q = (case.data[name] for name in "tdq")
    cut = {"d": (0.1, 1), "t": (0, 3)}
    panel = read(fit.plot_asymmetry(case.model, case.data, category="q", cut=cut, bins=6))
    plus, minus = (counts_of(t[(d >= 0.1) & (q == sign)], 6, (0, 3)) for sign in (1, -1))
    assert_allclose(panel.y, (plus - minus) / (plus + minus))
    tests = [stats.binomtest(a, a + b) for a, b in zip(plus, minus, strict=True)]
    ends = [test.proportion_ci(2 * stats.norm.cdf(1) - 1, "wilson") for test in tests]
    assert_allclose(np.transpose([panel.lower, panel.upper]), 2 * np.array(ends) - 1)
    dilution = d[d >= 0.1].mean()
    assert_allclose(panel.curves[0], dilution * np.cos(panel.at), atol=1e-9)
    edges = np.linspace(0, 3, 7)
    cosines = np.diff(np.exp(-edges) * (np.sin(edges) - np.cos(edges)) / 2) / np.diff(
        -np.exp(-edges)
    )
    n = plus + minus
    best, model = (stats.binom.logpmf(plus, n, p) for p in (plus / n, (1 + dilution * cosines) / 2))
    assert_allclose(abs(panel.pulls), np.sqrt(2 * (best - model)), atol=1e-3)
    assert (np.sign(panel.pulls) == np.sign(panel.y - dilution * cosines)).all()
    assert panel.titles == ("d ≥ 0.1", "t", "asymmetry, B0 vs B0bar")

    other = fit.plot_asymmetry(
        case.model, case.data, category="q", states=("B0bar", 1), cut=cut, bins=6
    )
    assert_allclose([read(other).y, read(other).pulls], [-panel.y, -panel.pulls])


def test_an_asymmetry_of_weighted_events_whose_tag_is_a_condition():
    case = mixing(1500, tag_is_condition=True)
    t, d, q = (case.data[name] for name in "tdq")
    w = np.random.default_rng(5).uniform(-0.2, 2, len(t))
    loss = fit.unbinned_nll(case.model, case.data, weights=w)
    panel = read(fit.plot_asymmetry(loss, category=case.q, cut={"t": (0, 3)}, bins=3))
    a, b, va, vb = (counts_of(t, 3, (0, 3), w**k * (q == s)) for k in (1, 2) for s in (1, -1))
    assert_allclose(panel.y, (a - b) / (a + b))
    assert_allclose(panel.upper - panel.y, 2 * np.sqrt(b * b * va + a * a * vb) / (a + b) ** 2)
    rates = (1 + q * d * np.cos(panel.at[:, None])) / (1 + q * d / 2)
    assert_allclose(panel.curves[0], rates @ (q * w) / (rates @ w), atol=1e-8)


@pytest.mark.parametrize("extended", [False, True])
def test_a_simultaneous_density_has_a_panel_for_each_state(extended):
    x, run = fit.Observable("x", 0, 10), fit.Category("run", {"early": 7, "late": 3})
    parts = [fit.mixture([fit.gaussian(x, mean, 1), fit.uniform(x)], [0.5]) for mean in (4, 6)]
    yields = [25, 50] if extended else [2, 3]
    if extended:
        parts = [fit.extended(part, n) for part, n in zip(parts, yields, strict=True)]
    model = fit.simultaneous(parts, run)
    data = {"x": [1, 4.5, 5.5, 6.5, 7], "run": [7, 7, 3, 3, 3]}
    figure = fit.plot_fit(model, data, bins=2)
    early, late = read(figure, 0), read(figure, 1)
    assert len(figure.axes) == 4 and (early.titles[0], late.titles[0]) == ("early", "late")
    assert_allclose([early.y, late.y], [[2, 0], [0, 3]])
    for panel, n, mean in zip([early, late], yields, [4, 6], strict=True):
        assert_allclose(panel.curves[1], 2.5 * n * bell(mean, 1, 0, 10).pdf(panel.at))
    whole = read(fit.plot_fit(model, data, observables=x, by=False, bins=2))
    assert_allclose(whole.curves[0], early.curves[0] + late.curves[0])
    states = read(fit.plot_fit(model, data, observables=run, cut={x: (0, 5)}))
    shares = [0.25 + bell(mean, 1, 0, 10).cdf(5) / 2 for mean in (4, 6)]
    assert_allclose(states.curves[0][::2], np.multiply(yields, shares))
    ratio = read(fit.plot_asymmetry(model, data, category=run, bins=2)).curves[0]
    assert_allclose(ratio, (early.curves[0] - late.curves[0]) / whole.curves[0])


@pytest.fixture
def simulated():
    """Two components that are normalised on weighted events in a triangle."""
    x, y = fit.Observable("x", 0, 1), fit.Observable("y", 0, 1)
    rng = np.random.default_rng(6)
    u, v, _ = rng.dirichlet([1, 1, 1], 20_000).T
    w = rng.uniform(0.5, 1.5, len(u))
    events = fit.Dataset({"x": u, "y": v}, weights=w)
    parts = [fit.custom(shape, integrate_over=events) for shape in (1 + 9 * x * y, x + 0 * y)]
    model = fit.extended_mixture(parts, [600, 400])
    data = model.sample(1000, seed=7)
    weights = [n * w * f / (w @ f) for n, f in [(600, 1 + 9 * u * v), (400, u)]]
    return SimpleNamespace(**locals())


def test_a_simulated_density_is_a_histogram_of_weighted_events(simulated):
    s = simulated
    panel = read(fit.plot_fit(s.model, s.data, observables="x", cut={"y": (0.1, 0.5)}, bins=10))
    parts = [counts_of(s.u, 10, (0, 1), w * (abs(s.v - 0.3) <= 0.2)) for w in s.weights]
    assert_allclose(panel.at, np.repeat(np.linspace(0, 1, 11), 2)[1:-1])
    assert_allclose(panel.curves, np.repeat([sum(parts), *parts], 2, axis=1))


def test_a_window_in_simulated_observables_beside_a_curve(simulated):
    s, m = simulated, fit.Observable("m", 0, 2)
    model = fit.product([s.model, fit.polynomial(m, [0, 1])])
    data = model.sample(100, seed=1)
    cut = {"x": [(0, 0.2), (0.6, 1)]}
    panel = read(fit.plot_fit(model, data, observables=m, cut=cut, bins=2))
    assert_allclose(panel.curves[0], sum(s.weights) @ (abs(s.u - 0.4) >= 0.2) * panel.at / 2)
    _, expected, _ = grids(fit.plot_map(model, data, observables=[m, "y"], bins=2))
    assert_allclose(expected, np.outer([0.25, 0.75], counts_of(s.v, 2, (0, 1), sum(s.weights))))


def test_a_simulated_density_with_a_condition():
    x, c = fit.Observable("x", 0, 1), fit.Observable("c", 0, 4)
    points = (np.arange(100_000) + 0.5) / 100_000
    model = fit.custom(1 + c * x, conditions=[c], integrate_over={"x": points})
    given = np.random.default_rng(1).uniform(0, 4, 3000)
    panel = read(fit.plot_fit(model, {"x": given / 4, "c": given}, bins=5))
    centres = np.linspace(0.1, 0.9, 5)[:, None]
    assert_allclose(panel.curves[0][::2], ((1 + given * centres) / (5 + 2.5 * given)).sum(1), 2e-3)


def test_a_derived_axis(simulated, pair):
    s, z = simulated, fit.Observable("z", 0, 1, unit="GeV")
    derived = {z: 1 - s.x - s.y}
    panel = read(fit.plot_fit(s.model, s.data, derived=derived, bins=5), 2)
    assert panel.titles[1] == "z [GeV]"
    assert_allclose(panel.y, counts_of(1 - s.data["x"] - s.data["y"], 5, (0, 1)))
    assert_allclose(panel.curves[2][::2], counts_of(1 - s.u - s.v, 5, (0, 1), s.weights[1]))
    panel = read(fit.plot_fit(s.model, s.data, derived=derived, cut={z: (0, 0.2)}, bins=5))
    assert_allclose(
        panel.curves[0][::2], counts_of(s.u, 5, (0, 1), sum(s.weights) * (s.u + s.v >= 0.8))
    )

    derived = {fit.Observable("root", 0, 2): np.sqrt(pair.t)}
    panel = read(fit.plot_fit(pair.model, pair.data, observables="root", derived=derived, bins=4))
    exact = 1200 * np.diff(pair.in_t[0].cdf(np.linspace(0, 2, 5) ** 2))
    assert_allclose(panel.curves[1][::2], exact, 0.02)  # Five errors of the toy.


def test_a_dalitz_plot_is_empty_outside_its_region(simulated):
    s, ends = simulated, [(0, 1), (0, 1)]
    figure = fit.plot_map(s.model, s.data, bins=8)
    counts = np.histogram2d(s.data["x"], s.data["y"], 8, ends)[0]
    expected = np.histogram2d(s.u, s.v, 8, ends, weights=sum(s.weights))[0]
    outside = np.add.outer(np.arange(8), np.arange(8)) > 7
    counts[outside] = expected[outside] = np.nan
    assert_allclose(grids(figure), [counts, expected, deviance_pulls(counts, expected)])
    assert len(figure.axes) == 6


def test_a_map_integrates_a_region_with_an_edge():
    x, y = fit.Observable("x", 0, 1), fit.Observable("y", 0, 1)
    model = fit.custom([x, y], lambda x, y: np.where(x + y < 1, 1.0, 0.0))
    _, expected, _ = grids(fit.plot_map(model, {"x": [0.1] * 8, "y": [0.2] * 8}, bins=4))
    diagonals = np.add.outer(np.arange(4), np.arange(4))
    assert_allclose(expected, np.select([diagonals < 3, diagonals == 3], [1, 0.5], np.nan), 1e-6)


@pytest.mark.parametrize("width", [0.05, 1e-5])
def test_a_map_resolves_a_band_however_narrow(width):
    x, y = fit.Observable("x", 0, 1), fit.Observable("y", 0, 1)
    band = np.exp(-(((x - 0.3) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    model = fit.extended(fit.custom(2 * y * (1 + band)), 2e6)
    (expected,) = grids(fit.plot_map(model, {"x": [0.5], "y": [0.5]}, show="model", bins=2))
    shares = 0.5 + np.diff(stats.norm.cdf([0, 0.5, 1], 0.3, width))
    exact = 1e6 * np.outer(shares, [0.25, 0.75])
    assert (abs(expected - exact) < 0.2 * np.sqrt(exact)).all()


def test_a_map_of_a_histogram_and_of_a_category(pair):
    axes = [fit.Axis(pair.m, 5), fit.Axis("t", [0, 1, 5])]
    counts = np.histogram2d(pair.data["m"], pair.data["t"], [axis.edges for axis in axes])[0]
    shown, expected, _ = grids(fit.plot_map(pair.model, fit.Histogram(axes, counts)))
    parts = zip([1200, 2800], pair.in_m, pair.in_t, strict=True)
    exact = [
        n * np.outer(np.diff(f.cdf(axes[0].edges)), np.diff(g.cdf([0, 1, 5]))) for n, f, g in parts
    ]
    assert_allclose([shown, expected], [counts, sum(exact)])

    case = mixing(500)
    figure = fit.plot_map(case.model, case.data, show="model", bins=1)
    assert_allclose(grids(figure)[0], [250 + np.array([-1, 1]) * case.data["d"].sum() / 4])
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == ["B0bar", "B0"]


@pytest.mark.parametrize("binned", [False, True])
def test_nothing_shows_of_a_blind_window(pair, binned):
    m, t, sides = pair.data["m"], pair.data["t"], {"m": [(0, 4), (6, 10)]}
    loss = fit.unbinned_nll(pair.model, pair.data, fit_range=sides)
    if binned:
        axes = [fit.Axis(pair.m, 10), fit.Axis(pair.t, 10)]
        counts = np.histogram2d(m, t, [axis.edges for axis in axes])[0]
        loss = fit.binned_nll(pair.model, fit.Histogram(axes, counts), fit_range=sides)
    figure = fit.plot_fit(loss, bins=10)
    mass, time, seen = read(figure, 0), read(figure, 1), abs(m - 5) >= 1
    assert_allclose(mass.x, [0.5, 1.5, 2.5, 3.5, 6.5, 7.5, 8.5, 9.5])
    assert_allclose(mass.y, np.delete(counts_of(m, 10, (0, 10)), [4, 5]))
    assert_allclose(time.y, counts_of(t[seen], 10, (0, 5)))
    assert not mass.pulls[4:6].any()
    shares = [
        f * (1 - shape.cdf(6) + shape.cdf(4))
        for f, shape in zip([0.3, 0.7], pair.in_m, strict=True)
    ]
    whole = seen.sum() / sum(shares)
    assert_allclose(mass.curves[2], 0.7 * whole * pair.in_m[1].pdf(mass.at))
    assert_allclose(time.curves[1], 0.5 * shares[0] * whole * pair.in_t[0].pdf(time.at))
    for grid in grids(fit.plot_map(loss, bins=10)):
        assert np.isnan(grid[4:6]).all() and np.isfinite(np.delete(grid, [4, 5], 0)).all()


def test_bins_end_on_the_fit_range_and_each_event_is_normalised_there():
    x, s = fit.Observable("x", -5, 5), fit.Observable("s", 0.1, 5)
    data = {"x": [-2, -0.3, 0.2, 0.95, 3], "s": [1, 0.5, 1, 2, 3]}
    window = fit.FitRange.excluding(x, (-0.3, 0.9))
    panel = read(
        fit.plot_fit(fit.unbinned_nll(fit.gaussian(x, 0, s), data, fit_range=window), bins=10)
    )
    left, right = np.linspace(-5, -0.3, 6), np.linspace(0.9, 5, 5)
    assert_allclose(panel.x, [*(left[1:] - 0.47), *(right[1:] - 0.5125)])
    assert_allclose(panel.y, [0, 0, 0, 1 / 0.94, 1 / 0.94, 1 / 1.025, 0, 1 / 1.025, 0])
    shapes = [bell(0, width, -5, 5) for width in (1, 0.5, 2, 3)]
    assert_allclose(
        panel.curves[0], sum(f.pdf(panel.at) / (f.cdf(-0.3) + f.sf(0.9)) for f in shapes)
    )


def test_a_histogram_of_a_part_of_the_range_is_normalised_there_as_in_its_loss():
    x = fit.Observable("x", 0, 10)
    panel = read(fit.plot_fit(fit.uniform(x), fit.Histogram(fit.Axis(x, [2, 3, 4]), [10, 30])))
    assert_allclose(panel.curves[0], 20)


def test_a_logarithmic_axis_ends_just_under_the_data():
    x = fit.Observable("x", -30, 30)
    model = fit.gaussian(x, 0, 1)
    lower, upper = (
        fit.plot_fit(model, model.sample(1000, seed=1), logarithmic=True).axes[0].get_ylim()
    )
    assert lower == pytest.approx(0.1) and 300 < upper < 3000
    stack = fit.HistFactory()
    channel = stack.channel("region", [5000, 400, 30])
    channel.sample("signal", [1e-200, 0, 1]).normfactor("mu")
    channel.sample("background", [5000, 400, 30])
    lower, upper = fit.plot_fit(stack.loss(), logarithmic=True).axes[0].get_ylim()
    assert 5 < lower < 24 and 5100 < upper < 1e5


def test_a_legend_covers_no_point():
    x = fit.Observable("x", 0, 1)
    model = fit.mixture([fit.uniform(x).named(f"part {k}") for k in range(4)], [0.25] * 3)
    figure = fit.plot_fit(model, model.sample(5000, seed=1), bins=20)
    figure.canvas.draw()
    panel = read(figure)
    tops = panel.axes.transData.transform(np.transpose([panel.x, panel.upper]))
    box = panel.axes.get_legend().get_window_extent()
    assert (tops[(tops[:, 0] > box.x0) & (tops[:, 0] < box.x1), 1] < box.y0).all()


def test_plots_go_on_the_users_axes(pair, peak):
    figure, axes = pyplot.subplots(3, 3)
    axes[0, 0].set_title("mine")
    one = {"observables": pair.m, "bins": 5}
    assert fit.plot_fit(pair.model, pair.data, **one, ax=axes[0, 0]) is figure
    assert (axes[0, 0].get_title(), axes[0, 0].get_xlabel()) == ("mine", "m(K pi) [GeV]")
    fit.plot_fit(pair.model, pair.data, **one, ax=axes[1:, 0])
    assert len(axes[2, 0].patches) == 5 and axes[2, 0].get_ylabel() == "pull"
    case = mixing(100)
    fit.plot_asymmetry(case.model, case.data, category="q", ax=axes[0, 1])
    assert axes[0, 1].get_ylabel().startswith("asymmetry")
    fit.plot_map(pair.model, pair.data, show="pulls", ax=axes[1, 1])
    assert axes[1, 1].get_title() == "pulls"
    study = fit.run_toys(peak.loss, 5)
    fit.plot_pulls(study, parameters="mean", ax=axes[0, 2])
    assert axes[0, 2].get_xlabel() == "pull of mean"
    fit.plot_pulls(study, ax=axes[1, 2])
    assert len(axes[1, 2].get_yticks()) == 5
    assert pyplot.get_fignums() == [figure.number]
    assert len(fit.plot_fit(pair.model, pair.data, pulls=False).axes) == 2


def test_options_apply_to_the_channels_that_know_their_names(pair, peak):
    loss = fit.unbinned_nll(pair.model, pair.data) + peak.loss
    figure = fit.plot_fit(loss, observables=["t", "x"], cut={"m": (0, 5)})
    assert [read(figure, k).titles[:2] for k in (0, 1)] == [
        ("m(K pi) ≤ 5 GeV", "t [ps]"),
        ("", "x"),
    ]
    with pytest.raises(fit.ModelError, match="'z', on which no channel"):
        fit.plot_fit(loss, cut={"z": (0, 1)})


def test_labels_stay_text():
    x = fit.Observable("x", 0, 1, label=HOSTILE, unit=HOSTILE)
    q = fit.Category("q", [HOSTILE, "b"], label=HOSTILE)
    model = fit.custom(1 + x * q)
    data = model.sample(50, seed=1)
    for figure in (
        fit.plot_fit(model, data, title=HOSTILE),
        fit.plot_asymmetry(model, data, category=q),
        fit.plot_map(model, data),
    ):
        drawing = io.StringIO()
        with pyplot.rc_context({"svg.fonttype": "none"}):
            figure.savefig(drawing, format="svg")
        assert r"_&lt;b&gt;$\nonsense$" in drawing.getvalue()


def test_an_empty_slice_is_drawn():
    case = mixing(50)
    for plot in (
        fit.plot_fit,
        fit.plot_map,
        lambda *a, **k: fit.plot_asymmetry(*a, category="q", **k),
    ):
        plot(case.model, case.data, cut={"d": (0.999, 1)}).canvas.draw()


@pytest.mark.parametrize(
    "plot, options, message",
    [
        (fit.plot_fit, {"observables": "z"}, "names 'z', but it depends only on"),
        (fit.plot_fit, {"cut": {"z": (0, 1)}}, "names 'z'"),
        (fit.plot_fit, {"cut": {"t": (20, 30)}}, "leaves nothing of 't'"),
        (fit.plot_fit, {"cut": {"t": 1}}, "leaves nothing of 't'"),
        (fit.plot_fit, {"cut": {"q": "Bs"}}, "no state 'Bs'"),
        (fit.plot_fit, {"cut": {"q": 0}}, "no state 0"),
        (fit.plot_fit, {"by": "d"}, "make it a Category"),
        (fit.plot_fit, {"derived": {"t": fit.Observable("d") * 2}}, "another name"),
        (fit.plot_fit, {"derived": {"u": fit.Observable("z") * 2}}, "names 'z'"),
        (fit.plot_asymmetry, {"category": "t"}, "make it a Category"),
        (fit.plot_asymmetry, {"category": "q", "states": (1, 1)}, "two different states"),
        (fit.plot_asymmetry, {"category": "q", "cut": {"q": 1}}, "needs both states"),
        (fit.plot_map, {"observables": ["t"]}, "two different axes"),
        (fit.plot_map, {"bins": 301}, "at most 300"),
    ],
)
def test_what_cannot_be_drawn_is_refused(plot, options, message):
    case = mixing(20)
    with pytest.raises(fit.ModelError, match=message):
        plot(case.model, case.data, **options)
    assert not pyplot.get_fignums()


def test_axes_must_suit_the_panels(pair):
    _, axes = pyplot.subplots(3)
    with pytest.raises(fit.ModelError, match="one panel, but there are 2"):
        fit.plot_fit(pair.model, pair.data, ax=axes[0])
    with pytest.raises(fit.ModelError, match="there are 3 maps"):
        fit.plot_map(pair.model, pair.data, ax=axes[0])
    with pytest.raises(TypeError, match="Matplotlib's Axes"):
        fit.plot_fit(pair.model, pair.data, observables="m", ax="left")
