"""Hypatia, splines, and smoothed, shifted and morphed templates."""

import pickle

import numpy as np
import pytest
from scipy import integrate, interpolate, special, stats

from stitch import fit

KNOTS = [0.3, 0.8, 1.5, 3.0, 7.0, 15.0]
COEFFICIENTS = [0.25, 0.45, 0.7, 0.9, 1.0, 1.0, 0.95, 0.9]
SCIPY_SPLINE = interpolate.BSpline([0.3] * 3 + KNOTS + [15.0] * 3, COEFFICIENTS, 3)

# RooHypatia2 of ROOT 6.38 at 0.5, 3.2, 4.4, 6.1 and 9 over its value at 5. The keys are lambda,
# zeta and beta.
ROOFIT_HYPATIA = {
    (-2.5, 0, 0.1): [4.546326255518e-4, 8.21665533891e-3, 0.3124926467833, 0.07197361912232,
                     2.831352036587e-4],
    (-2.5, 0.8, 0.1): [7.98003731233e-3, 0.08388824176809, 0.6420544381801, 0.3577837559193,
                       6.590704320949e-3],
    (1.3, 2.0, -0.2): [0.02047255086542, 0.1634233028948, 0.7836987554873, 0.2789272777404,
                       3.335884824858e-3],
}  # fmt: skip

# RooHistPdf of ROOT 6.38, before it is normalised, by order.
BINS = fit.Histogram(fit.Axis("x", [0, 1, 2, 3.5, 4, 6, 8, 10]), [2, 5, 20, 9, 3, 0, 4])
POINTS = [0.1, 0.7, 1.9, 2.6, 3.9, 5.5, 6.8, 7.4, 9.3, 10]
ROOFIT_TEMPLATE = [
    [2, 2, 5, 13.33333333333, 18, 1.5, 0, 0, 2, 2],
    [2, 2.6, 7.666666666667, 12.33333333333, 16.02, 1.125, 0.15, 0.4, 2, 2],
    [1.64, 2.36, 7.112592592593, 12.06444444444, 17.33022222222, 0, 0, 0.12, 2.1275, 2.25],
    [1.64, 2.352341880342, 7.481458689459, 12.33295726496, 16.80465892408, 0, 0, 0.296, 2.1275,
     2.25],
    [1.645045349422, 2.356035796883, 7.312629059829, 12.25656118653, 17.31636995475, 0, 0,
     0.7015703524062, 2.189662890625, 2.37890625],
]  # fmt: skip


@pytest.mark.parametrize("shape", ROOFIT_HYPATIA)
@pytest.mark.parametrize("kind", ["numbers", "parameters", "conditions"])
def test_hypatia_is_roofits(shape, kind):
    x = fit.Observable("x", 0, 10)
    points = {"x": [5, 0.5, 3.2, 4.4, 6.1, 9], "zeta": [shape[1]] * 6}
    zeta = {
        "numbers": shape[1],
        "parameters": fit.Parameter("zeta", shape[1]),
        "conditions": fit.Observable("zeta"),
    }[kind]
    values = fit.hypatia(x, 5, 0.9, shape[0], zeta, shape[2], 1.5, 2.5, 2, 4).pdf(points)
    assert values[1:] / values[0] == pytest.approx(ROOFIT_HYPATIA[shape], rel=1e-10)


@pytest.mark.parametrize(("lambda_", "zeta"), [(-2.5, 0.005), (0.4, 0.01), (3.0, 40.0)])
def test_hypatia_without_tails_is_generalised_hyperbolic(lambda_, zeta):
    x = fit.Observable("x")
    delta = 2 * np.sqrt(zeta * special.kv(lambda_, zeta) / special.kv(lambda_ + 1, zeta))
    exact = stats.genhyperbolic(lambda_, zeta, 0, 1, delta)
    assert exact.std() == pytest.approx(2)
    points = np.array([-30, 1, 1.001, 2.5, 14])
    density = fit.hypatia(x, 1, 2, lambda_, zeta, 0, np.inf, 1, np.inf, 1)
    assert density.logpdf(points) == pytest.approx(exact.logpdf(points), abs=1e-7)


def test_a_spline_is_scipys_and_level_beyond_its_knots():
    for x in [-1, 0.3, 0.5, 1.5, 6.9, 15, 20]:
        spline = fit.Spline(fit.Parameter("x", x), KNOTS, np.array(COEFFICIENTS))
        assert spline.value == pytest.approx(SCIPY_SPLINE(np.clip(x, 0.3, 15)), rel=1e-14)


def test_a_splines_coefficients_may_differ_from_event_to_event():
    t, group = fit.Observable("t", 0.3, 15), fit.Observable("group")
    first = fit.Parameter("first", np.array([0.1, 0.25]))
    density = fit.spline_density(t, KNOTS, [first[group], *COEFFICIENTS[1:]])
    points = np.array([0.4, 1.0, 8.0])
    expected = SCIPY_SPLINE(points) / SCIPY_SPLINE.integrate(0.3, 15)
    assert density.pdf({"t": points, "group": np.ones(3)}) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("order", range(5))
def test_a_template_has_roofits_shape_and_an_area_of_one(order):
    density = fit.interpolated_template(fit.Observable("x", 0, 10), BINS, order=order)
    values, expected = density.pdf(POINTS), np.array(ROOFIT_TEMPLATE[order])
    assert values / values[0] == pytest.approx(expected / expected[0], rel=1e-11, abs=1e-14)
    middles = (np.arange(40000) + 0.5) / 4000
    assert density.pdf(middles).mean() * 10 == pytest.approx(1, rel=1e-7)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (1, [2, 2.8128, 2.584111111111, 1.333333333333]),
        (2, [1.94052345679, 2.509623308642, 3.33129816317, 1.134205246914]),
    ],
)
def test_so_has_one_of_two_axes(order, expected):
    x, y = fit.Observable("x", 0.5, 10), fit.Observable("y", 0, 4)
    axes = [fit.Axis("x", [0, 2, 5, 10]), fit.Axis("y", [0, 1, 2.5, 4])]
    bins = fit.Histogram(axes, [[4, 6, 5], [9, 20, 11], [7, 14, 10]])
    density = fit.interpolated_template([y, x], bins, order=order)
    values = density.pdf({"x": [0.5, 2.2, 4.4, 9], "y": [0.2, 1.1, 2.9, 3.8]})
    assert values / values[0] == pytest.approx(np.array(expected) / expected[0], rel=1e-11)
    xs, ys = np.meshgrid(np.linspace(0.5, 10, 381), np.linspace(0, 4, 321))
    heights = density.pdf({"x": xs.ravel(), "y": ys.ravel()}).reshape(xs.shape)
    area = integrate.simpson(integrate.simpson(heights, x=xs[0]), x=ys[:, 0])
    assert area == pytest.approx(1, rel=1e-9)


def test_morphing_is_roofits():
    x = fit.Observable("x", -10, 20)
    first = fit.Histogram(fit.Axis("x", [-10, 0, 1, 2, 3, 4, 5, 20]), [0, 0, 3, 8, 2, 0, 0])
    second = fit.Histogram(fit.Axis("x", [-10, 3, 5, 7, 9, 11, 13, 20]), [0, 0, 1, 4, 6, 0, 0])
    density = fit.morphed_template(x, 0.3, [0, 1], [first, second])
    # RooMomentMorph of ROOT 6.38, whose numeric integrals for the moments cost it digits.
    expected = [0.08380405, 0.24727761, 0.42908848, 0.22019704, 0.03824830]
    values = density.pdf([2.5, 3.5, 4.5, 5.5, 6.5])
    assert values == pytest.approx(expected, rel=2e-4)
    # The same formula in NumPy, with moments from three million points.
    expected = [0.08380006, 0.24727214, 0.42910080, 0.22020107, 0.03825189]
    assert values == pytest.approx(expected, abs=1e-8)


def bell(mean, width):
    edges = np.linspace(-20, 20, 401)
    return fit.Histogram(fit.Axis("m", edges), np.diff(stats.norm(mean, width).cdf(edges)))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("kind", ["shifted", "binned", "numeric", "two axes", "moved", "widened"])
def test_a_moving_template_measures_a_gaussian(kind, order):
    m, y = fit.Observable("m", -8, 8), fit.Observable("y", 0, 1)
    mean, width = fit.Parameter("mean", 0, -2, 2), fit.Parameter("width", 1, 0.6, 2)
    events = np.random.default_rng(1).normal(0.4, 1.3, 20000)
    events = 0.4 + (events - events.mean()) * (1.3 / events.std())
    data = {"m": events, "y": np.full(events.size, 0.5)}
    x = (m - mean) / width
    if kind == "numeric":
        x = fit.formula("(m - mean) / width", [m, mean, width])
    density = fit.interpolated_template(x, bell(0, 1), order=order)
    if kind == "two axes":
        line = bell(0, 1)
        bins = fit.Histogram([*line.axes, fit.Axis(y, 2)], np.outer(line.counts, [1, 1]))
        density = fit.interpolated_template([x, y], bins, order=order)
    if kind == "moved":
        bells = [bell(each, 1.3) for each in (-2, 0, 2)]
        density = fit.morphed_template(m, mean, [-2, 0, 2], bells, order=order)
    if kind == "widened":
        bells = [bell(0.4, each) for each in (1, 2)]
        density = fit.morphed_template(m, width, [1, 2], bells, order=order)
    loss = fit.unbinned_nll(density, data)
    if kind == "binned":
        counts = np.histogram(events, 100, (-8, 8))[0]
        loss = fit.binned_nll(density, fit.Histogram(fit.Axis(m, 100), counts))
    result = fit.minimize(loss)
    assert result.converged
    for name, fitted in result.parameters.items():
        value, error = {"mean": (0.4, 1.3), "width": (1.3, 1.3 / np.sqrt(2))}[name]
        # Bins and straight lines widen the template by 0.13 %.
        assert fitted.value == pytest.approx(value, abs=0.003)
        assert fitted.error == pytest.approx(error / np.sqrt(events.size), rel=0.03)


def test_all_are_pickled_and_none_is_written(tmp_path):
    x, a = fit.Observable("x", 0, 10), fit.Parameter("a", 0.3)
    for name, density in {
        "spline_density": fit.spline_density(x, [0, 10], [1, a, 2, 1]),
        "spline": fit.custom(fit.Spline(x, [0, 10], [1, a, 2, 1])),
        "interpolated_template": fit.interpolated_template(x + a, BINS, order=3),
        "morphed_template": fit.morphed_template(x, a, [0, 1], [BINS, bell(4, 2)], order=2),
        "hypatia": fit.hypatia(x, 5, 1, -2, a, 0, 2, 2, 2, 2),
    }.items():
        assert pickle.loads(pickle.dumps(density)).pdf(3) == density.pdf(3)
        with pytest.raises(fit.ModelError, match=f"'{name}'"):
            fit.write_hs3(tmp_path / "model.json", fit.unbinned_nll(density, {"x": [3.0]}))


def test_bad_input_is_named():
    x, a = fit.Observable("x", 0, 10), fit.Parameter("a", 0.3)
    empty = fit.Histogram(fit.Axis(x, 2), [0, 0])
    for make, text in [
        (lambda: fit.Spline(x, [0, 0, 1], [1] * 5), "give each end once"),
        (lambda: fit.spline_density(x, [0, 1], [1, 2]), "2 knots take 4 coefficients, not 2"),
        (lambda: fit.spline_density(fit.Observable("y"), [0, 1], [1] * 4).pdf(0), "finite range"),
        (lambda: fit.interpolated_template([x, x], BINS), "1 axes, but x has 2"),
        (lambda: fit.interpolated_template(x, BINS, order=10), "from 0 to 9"),
        (lambda: fit.interpolated_template(x, empty, order=4), "needs 3 bins"),
        (lambda: fit.interpolated_template(x, empty), "no positive count"),
        (lambda: fit.interpolated_template(a, BINS), "no observable"),
        (lambda: fit.interpolated_template(x + 50, BINS).pdf(1), "undefined"),
        (lambda: fit.morphed_template(x, a, [1, 0], [BINS, BINS]), "rising"),
        (lambda: fit.morphed_template(x, a, [0, 1], [BINS]), "one for each"),
        (lambda: fit.morphed_template(x, x, [0, 1], [BINS, BINS]), "must not depend"),
        (lambda: fit.hypatia(x, 5, 1, -2, -0.1, 0, 2, 2, 2, 2).pdf(5), "undefined|accura"),
    ]:
        with pytest.raises(fit.ModelError, match=text):
            make()
