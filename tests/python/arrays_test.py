"""Parameters, quantities and constraints that are arrays, against NumPy and against scalars."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stitch import ShapeError, fit


def test_a_parameter_with_an_array_of_values_has_ordinary_elements():
    u = fit.Parameter("u", [[1, 2, 3], [4, 5, 6]], lower=0, upper=[7, 8, 9])
    assert isinstance(u, fit.ParameterArray) and (u.shape, len(u)) == ((2, 3), 2)
    assert u[1, -1] is u.parameters[5] is fit.custom_loss(u.sum()).parameter("u[1][2]")
    u[0, 1].fix(2.5)
    assert_array_equal(u.value, [[1, 2.5, 3], [4, 5, 6]])
    assert_array_equal(u.is_fixed, [[False, True, False], [False] * 3])
    assert_array_equal(u.limits, [np.zeros((2, 3)), [[7, 8, 9]] * 2])
    with pytest.raises(fit.ModelError, match=r"'u\[1\]\[0\]'.*outside the limits"):
        u.value = [[0, 0, 0], [8, 0, 0]]
    with pytest.raises(fit.ModelError, match=r"values of 'u': got shape \(2,\)"):
        u.value = [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        u.value[0, 0] = 3
    assert u[0, 0].value == 1
    u.fix(1)
    assert u.is_fixed.all() and (u.value == 1).all()
    u.release()
    assert not u.is_fixed.any()


MATRIX = np.arange(8.0).reshape(2, 4)
EXPRESSIONS = [
    lambda u, m, a: a * u + np.array([1, 2, 3, 4]) / (1 + a),
    lambda u, m, a: [1, 2, 3, 4] - np.exp(-u) ** a,
    lambda u, m, a: np.hypot(m, u) - m[1],
    lambda u, m, a: u[1:] - u[:-1] + u[::-1][0],
    lambda u, m, a: u[np.array([[3, 0], [-1, 1]])] + u[[True, False, True, False]],
    lambda u, m, a: m[:, [0, 2]] * m[0, 1:3] + m[..., 1, None],
    lambda u, m, a: MATRIX @ u + m @ u + (u @ MATRIX.T),
    lambda u, m, a: m.sum(0) * np.sum(u) + (m * 2)[1, 2],
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_array_quantities_follow_numpy(expression):
    numbers = np.array([0.5, 1, 2, 4]), MATRIX / 3, 1.5
    quantity = expression(*map(fit.Parameter, "uma", numbers))
    assert quantity.shape == expression(*numbers).shape
    assert_allclose(quantity.value, expression(*numbers), rtol=1e-14)
    assert_allclose(pickle.loads(pickle.dumps(quantity)).value, quantity.value, rtol=0)


def test_functions_get_arrays_and_may_return_them():
    u, a = fit.Parameter("u", [1.0, 2, 3]), fit.Parameter("a", 2)
    assert_allclose(fit.derived([u, a], lambda u, a: a * np.cumsum(u)).value, [2, 6, 12])
    assert_allclose(fit.derived([a], lambda a: a * [1, 2]).value, [2, 4])
    assert_allclose(fit.formula("a * u^2", [a, u]).value, [2, 8, 18])
    assert_allclose(fit.array_of([1, a, a * u[2]]).value, [1, 2, 6])
    assert_allclose((u * [a, 1, 0]).value, [2, 2, 0])


def test_arrays_are_refused_where_they_do_not_fit():
    u, x, group = fit.Parameter("u", np.ones(3)), fit.Observable("x", 0, 1), fit.Observable("group")
    rows = {"x": [0.5], "group": [3]}
    for make, kind, words in [
        (lambda: u + np.ones(4), ShapeError, "'u'"),
        (lambda: u[3], IndexError, "size 3"),
        (lambda: u[0][0], TypeError, "scalar"),
        (lambda: u[u[0]], fit.ModelError, "cannot depend on the parameter"),
        (lambda: fit.Parameter("none", []), fit.ModelError, "an element"),
        (lambda: fit.custom_loss(u), fit.ModelError, r"'u' has shape \[3\]; take its sum"),
        (lambda: fit.least_squares(2 * u, rows, "x"), fit.ModelError, "a function of 'u'"),
        (lambda: fit.least_squares(u[group], rows, "x"), fit.DataError, "group = 3.*0 to 2"),
        (lambda: fit.least_squares(u[x - 0.25], rows, x), fit.DataError, "entry 0.25 of 'u'"),
        (lambda: fit.gaussian(x, u[group], 1).pdf(rows), fit.DataError, "group = 3"),
        (lambda: fit.unbinned_nll(fit.gaussian(x, u[group], 1), rows), fit.DataError, "group = 3"),
        (lambda: fit.custom(x * u[group]), fit.ModelError, "make it a condition"),
        (lambda: fit.unbinned_nll(fit.gaussian(x, u, 1), rows), fit.ModelError, "3 densities"),
        (lambda: fit.gaussian(x, u, 1).pdf(0.5), fit.ModelError, "3 densities"),
        (lambda: fit.gaussian(x, u, np.ones(2)), fit.ModelError, "3 elements, but"),
        (lambda: fit.gaussian(x, u[:, None], 1), fit.ModelError, "'mean' must be a scalar"),
        (lambda: fit.extended(fit.gaussian(x, u, 1), 5), fit.ModelError, "need 3 yields"),
        (lambda: fit.extended(fit.uniform(x), u), fit.ModelError, "yields, not 3"),
        (lambda: fit.gaussian_constraint(u, [0, 0], 1), fit.ModelError, r"shape \[2\]"),
        (lambda: fit.gaussian_constraint(u, 0, [1, 0, 1]), fit.ModelError, "positive"),
        (lambda: fit.poisson_constraint(u, [1, -1, 1]), fit.ModelError, "negative"),
    ]:
        with pytest.raises(kind, match=words):
            make()


def random_effects(groups=12, rows=100):
    random = np.random.default_rng(1)
    group = random.integers(0, groups, rows)
    data = {
        "group": group,
        "y": 2 + random.normal(0, 0.5, groups)[group] + random.normal(size=rows),
    }
    a, u = fit.Parameter("a", 0), fit.Parameter("u", np.zeros(groups))
    curve = a + u[fit.Observable("group")]
    return a, u, data, fit.least_squares(curve, data, "y") + fit.gaussian_constraint(u, 0, 0.5)


def test_random_effects_solve_the_mixed_model_equations():
    a, u, data, loss = random_effects()
    design = np.column_stack([np.ones(100), np.eye(12)[data["group"]]])
    covariance = np.linalg.inv(design.T @ design + np.diag([0] + [4] * 12))
    best = covariance @ design.T @ data["y"]
    result = fit.minimize(loss)
    assert_allclose([a.value, *result[u].value], best, atol=1e-7)
    assert_allclose(result[u].error, np.sqrt(np.diag(covariance))[1:], rtol=1e-9)

    levels = np.column_stack([np.ones(12), np.eye(12)])
    estimate = fit.propagate(result, a + u)
    assert_allclose(estimate.value, levels @ best, atol=1e-7)
    assert_allclose(estimate.error**2, np.diag(levels @ covariance @ levels.T), rtol=1e-9)
    assert_allclose(fit.propagate_covariance(result, [a, u]), covariance, atol=1e-11)
    # An element that is used both in its array and alone is one parameter.
    assert fit.propagate(result, u.sum() - u[1:].sum() - u[0]).error == pytest.approx(0, abs=1e-8)
    interval = fit.profile_interval(loss, result, u[3])
    assert interval.upper - best[4] == pytest.approx(covariance[4, 4] ** 0.5, rel=1e-3)
    assert fit.goodness_of_fit(loss, result).degrees_of_freedom == 99

    u[0].fix(0.25)
    fitted = fit.minimize(loss)[u]
    assert (fitted.value[0], fitted.error[0]) == (0.25, 0)


@pytest.mark.parametrize("size", [3, 20])
def test_a_correlated_constraint_has_the_inverse_covariance_as_hessian(size):
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    loss = fit.correlated_constraint(fit.Parameter("u", np.ones(size)), np.zeros(size), covariance)
    assert_allclose(loss.hessian(), np.linalg.inv(covariance), atol=1e-13)
    assert loss.value() == pytest.approx(np.linalg.inv(covariance).sum() / 2, rel=1e-13)


def test_a_pickle_keeps_elements_with_their_array():
    _, u, _, loss = random_effects()
    u.value = np.linspace(-1, 1, 12)
    u[2].fix()
    for element, array, twin in (
        pickle.loads(pickle.dumps((u[5], u, loss))),
        copy.deepcopy((u[5], u, loss)),
    ):
        assert element is array[5] is twin.parameter("u[5]") and element is not u[5]
        assert array[2].is_fixed and twin.value() == loss.value()


def test_an_array_is_freed_with_its_elements():
    reference = weakref.ref(fit.Parameter("u", np.zeros(3))[1])
    gc.collect()
    assert reference() is None


def assert_same_loss(arrays, scalars):
    assert arrays.value() == pytest.approx(scalars.value(), rel=1e-10)
    names = [parameter.name for parameter in scalars.free_parameters]
    order = [names.index(parameter.name) for parameter in arrays.free_parameters]
    assert_allclose(arrays.gradient(), scalars.gradient()[order], rtol=1e-7, atol=1e-7)
    assert_allclose(arrays.hessian(), scalars.hessian()[np.ix_(order, order)], rtol=1e-6, atol=1e-6)


X, Y = fit.Observable("x", 0, 10), fit.Observable("y", 0, 10)
PEAKS = {
    "closed": lambda mean, width: fit.crystal_ball(X, mean, width, 1.5, 3),
    "numeric": lambda mean, width: fit.voigtian(X, mean, 0.1, width),
    "doublet": lambda mean, width: fit.mixture(
        [fit.gaussian(X, mean, width), fit.gaussian(X, mean, 3 * width)], [0.7]
    ),
    "product": lambda mean, width: fit.product(
        [fit.gaussian(X, mean, width), fit.gaussian(Y, 10 - mean, 1)]
    ),
}


def spectra(kind):
    means, widths = fit.Parameter("m", [2.0, 5, 7]), fit.Parameter("w", [0.3, 0.01, 0.5], 0)
    yields, rest = fit.Parameter("n", [30.0, 20, 0]), fit.Parameter("b", 40)
    peak, background = PEAKS[kind], fit.exponential(X, -0.1)
    return (
        fit.extended_mixture([peak(means, widths), background], [yields, rest]),
        fit.extended_mixture([*map(peak, means, widths), background], [*yields, rest]),
    )


@pytest.mark.parametrize("kind", PEAKS)
def test_a_mixture_of_arrays_equals_that_of_their_elements(kind):
    arrays, scalars = spectra(kind)
    events = arrays.sample(300, seed=1)
    assert_allclose(arrays.pdf(events), scalars.pdf(events), rtol=1e-8)
    assert_allclose(arrays.coefficients, [30, 20, 0, 40])
    assert_allclose(arrays.components[1].pdf(events), scalars.components[1].pdf(events), rtol=1e-9)
    probability = scalars.probability(X, 4.95, 5.05)
    assert arrays.probability(X, 4.95, 5.05) == pytest.approx(probability, rel=1e-7)
    inside = np.mean(np.abs(events["x"] - 5) < 0.05)
    assert abs(inside - probability) < 4 * np.sqrt(probability / 300)
    assert_same_loss(fit.unbinned_nll(arrays, events), fit.unbinned_nll(scalars, events))


def test_a_mixture_of_arrays_is_integrated_numerically_over_bins():
    histogram = fit.Histogram([fit.Axis(X, 4)], [20, 30, 25, 10])
    arrays, scalars = (fit.binned_nll(model, histogram).value() for model in spectra("numeric"))
    assert arrays == pytest.approx(scalars, rel=1e-9)


def test_a_mixture_of_arrays_has_bins_asimov_data_and_a_file(tmp_path):
    arrays, scalars = spectra("closed")
    histogram = fit.Histogram.from_events([fit.Axis(X, 25)], arrays.sample(300, seed=1))
    loss = fit.binned_nll(arrays, histogram)
    assert_same_loss(loss, fit.binned_nll(scalars, histogram))
    unbinned = fit.unbinned_nll(arrays, arrays.sample(seed=2))
    assert_allclose(fit.asimov(unbinned).gradient(), 0, atol=1e-5)
    fit.write_hs3(tmp_path / "model.json", loss)
    assert fit.read_model(tmp_path / "model.json").loss.value() == pytest.approx(loss.value())


def test_a_mixture_of_arrays_has_the_fits_toys_and_limits_of_its_elements():
    means, yields = fit.Parameter("m", [2.0, 7]), fit.Parameter("n", [100.0, 5], 0)
    means[1].fix()
    found = []
    for peaks in [fit.gaussian(X, means, 0.3)], [fit.gaussian(X, mean, 0.3) for mean in means]:
        means.value, yields.value = [2, 7], [100, 5]
        model = fit.extended_mixture([*peaks, fit.uniform(X)], [yields, 100])
        events = model.sample(seed=1)
        loss = fit.unbinned_nll(model, events)
        pulls = fit.run_toys(loss, 5, seed=2).pulls("m[0]").values
        errors = fit.minimize(loss)[yields].error
        limit = fit.upper_limit(loss, yields[1]).observed
        found.append([*pulls, *errors, limit, *fit.sweights(model, events)[:, 0]])
    assert_allclose(*found, rtol=1e-4)


def test_a_lone_peak_without_events_has_the_slope_of_its_yield():
    peaks, yields = fit.gaussian(X, np.array([1.0, 9]), 0.01), fit.Parameter("n", [5.0, 0])
    loss = fit.unbinned_nll(fit.extended_mixture([peaks, fit.uniform(X)], [yields, 10]), [9.0])
    assert_allclose(loss.gradient(), [1, 1 - 100 / np.sqrt(2 * np.pi)], rtol=1e-13)


def test_fractions_and_coefficients_may_be_arrays():
    means, f = fit.Parameter("m", [2.0, 5, 7]), fit.Parameter("f", [0.2, 0.3, 0.1])
    singles, points = [fit.gaussian(X, mean, 1) for mean in means], np.linspace(0, 10, 7)
    peaks, flat = fit.gaussian(X, means, 1), fit.uniform(X)
    for arrays, scalars in [
        (fit.mixture([peaks], f[:2]), fit.mixture(singles, [f[0], f[1]])),
        (fit.mixture([flat, peaks], f), fit.mixture([flat, *singles], list(f))),
        (fit.mixture([*singles, flat], f), fit.mixture([peaks, flat], list(f))),
        (
            fit.mixture([flat, fit.gaussian(X, means[:1], 1)], [0.25]),
            fit.mixture([flat, singles[0]], [0.25]),
        ),
        (fit.extended(peaks, f), fit.extended_mixture(singles, f)),
        (fit.polynomial(X, [1, f]), fit.polynomial(X, [1, *f])),
        (fit.chebyshev(X, f / 2), fit.chebyshev(X, [0.1, 0.15, 0.05])),
    ]:
        assert_allclose(arrays.pdf(points), scalars.pdf(points), rtol=1e-13)


def test_a_custom_shape_finds_its_narrow_peaks():
    means, heights = fit.Parameter("m", [2.0, 5, 7]), fit.Parameter("h", [1.0, 2, 3])
    area = 6 * 1e-4 * np.sqrt(2 * np.pi)
    for shape in (
        fit.derived([X, means, heights], lambda x, m, h: h @ np.exp(-0.5e8 * (x - m) ** 2)),
        (heights * np.exp(-0.5e8 * (X - means) ** 2)).sum(),
    ):
        assert fit.custom(shape).pdf(5.0) == pytest.approx(2 / area, rel=1e-8)


def test_a_step_for_each_bin_is_normalised():
    steps = fit.Parameter("s", [1.0, 2, 3, 4, 5])
    density = fit.custom(steps[np.floor(X / 2)])
    assert_allclose(density.pdf([1.0, 9.0]), [1 / 30, 5 / 30], rtol=1e-9)
    assert_allclose(fit.unbinned_nll(density, [1.0]).gradient(), 1 / 15 - np.eye(5)[0], atol=1e-8)


def test_a_sample_takes_a_factor_for_each_bin():
    def loss_with(modify):
        model = fit.HistFactory()
        modify(model.channel("region", [12, 30, 7]).sample("all", [10, 20, 5]))
        return model.loss()

    g = fit.Parameter("g", np.ones(3), 0, 10)
    assert_same_loss(loss_with(lambda s: s.scaled_by(g)), loss_with(lambda s: s.shapefactor("g")))
    assert fit.minimize(loss_with(lambda s: s.scaled_by(g * g))).converged
    assert_allclose(g.value**2, [1.2, 1.5, 1.4], rtol=1e-4)
    with pytest.raises(fit.ModelError, match="3 bins, but its factor"):
        loss_with(lambda s: s.scaled_by(g[1:]))


def test_a_file_holds_elements_but_no_operation_on_an_array(tmp_path):
    u, path = fit.Parameter("u", [4.0, 1]), tmp_path / "model.json"
    loss = fit.unbinned_nll(fit.gaussian(X, u[0], u[1]), [3.0, 5])
    constrained = loss + fit.gaussian_constraint(u, [4.5, 2], [1, 0.5])
    fit.write_hs3(path, constrained)
    assert_allclose(fit.read_model(path).loss.gradient(), constrained.gradient(), atol=1e-12)
    with pytest.raises(fit.ModelError, match="operation on 'u', which is an array"):
        fit.write_hs3(path, loss + fit.gaussian_constraint(u.sum(), 5, 1))


def test_the_transpose_lets_an_observable_select_a_column():
    m, group = fit.Parameter("m", np.arange(6.0).reshape(2, 3)), fit.Observable("group")
    with pytest.raises(IndexError, match=r"m\.T\[group\]"):
        m[:, group]
    loss = fit.least_squares(m.T[group].mean(), {"group": [0, 2], "y": [0, 0]}, "y")
    assert pickle.loads(pickle.dumps(loss)).value() == pytest.approx((1.5**2 + 3.5**2) / 2)
    for function in np.mean, lambda a: a.mean(0), lambda a: a.T.reshape(-1, 3):
        assert_allclose(function(m).value, function(m.value))
    assert m.reshape((3, 2)).shape == (3, 2)


@pytest.mark.parametrize("kind", ["events", "components", "curve"])
@pytest.mark.parametrize(
    "view", [lambda p: p * 1.0, lambda p: p[::-1][::-1], lambda p: p.reshape(2, 2).reshape(4)]
)
def test_a_peak_is_found_through_a_function_of_an_array(kind, view):
    rng = np.random.default_rng(0)
    events = np.concatenate([rng.normal(7, 0.1, 300), rng.uniform(0, 10, 1000)])
    x = fit.Observable("x", 0, 10)
    p = fit.Parameter("p", [3, 0.1, 100, 1000], [0, 0.02, 0, 0], [10, 1, 1e4, 1e4])
    q = view(p)
    if kind == "curve":
        grid = np.linspace(0, 10, 200)
        rows = {"x": grid, "y": 300 * np.exp(-50 * (grid - 7) ** 2) + rng.normal(1000, 10, 200)}
        curve = q[2] * np.exp(-0.5 * ((x - q[0]) / q[1]) ** 2) + q[3]
        loss = fit.least_squares(curve, rows, "y", 10.0)
    else:
        mean, width, signal = (q[i : i + 1] if kind == "components" else q[i] for i in range(3))
        model = fit.extended_mixture([fit.gaussian(x, mean, width), fit.uniform(x)], [signal, q[3]])
        loss = fit.unbinned_nll(model, events)
    assert fit.minimize(loss).converged
    assert_allclose(p.value, [7, 0.1, 300, 1000], rtol=0.15)
