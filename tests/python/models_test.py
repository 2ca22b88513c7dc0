import gc
import math
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import stitch
from stitch import fit

POINTS = np.array([0.7, 1.9, 3.2])


def tail(z, alpha, n):
    return stats.crystalball.pdf(z, alpha, n) / stats.crystalball.pdf(0, alpha, n)


@pytest.mark.parametrize(
    ("kind", "arguments", "shape"),
    [
        ("gaussian", (2, 0.5), stats.norm(2, 0.5).pdf),
        ("bifurcated_gaussian", (2, 1, 2), lambda x: stats.norm.pdf((x - 2) / (1 + (x > 2)))),
        ("crystal_ball", (2, 0.5, 1, 3), lambda x: tail((x - 2) / 0.5, 1, 3)),
        (
            "double_crystal_ball",
            (2, 0.5, 1, 3, 1.5, 4),
            lambda x: tail(2 * x - 4, 1, 3) if x < 2 else tail(4 - 2 * x, 1.5, 4),
        ),
        ("exponential", (-0.5,), lambda x: math.exp(-0.5 * x)),
        ("uniform", (), lambda x: 1),
        ("polynomial", ([1, 2, 3],), lambda x: 1 + 2 * x + 3 * x * x),
        ("chebyshev", ([0.5],), lambda x: 1 + 0.5 * (x / 2 - 1)),
        ("bernstein", ([1, 3],), lambda x: 1 + x / 2),
        ("breit_wigner", (2, 1), stats.cauchy(2, 0.5).pdf),
        ("relativistic_breit_wigner", (2, 1), lambda x: 1 / ((x * x - 4) ** 2 + 4)),
        ("voigtian", (2, 1, 0.3), lambda x: special.voigt_profile(x - 2, 0.3, 0.5)),
        ("argus", (4, -2), stats.argus(2, scale=4).pdf),
        ("johnson", (2, 0.5, 0.3, 1.2), stats.johnsonsu(0.3, 1.2, 2, 0.5).pdf),
        ("log_normal", (0.2, 0.5), stats.lognorm(0.5, scale=math.exp(0.2)).pdf),
        ("gamma", (3, 0.5), stats.gamma(3, scale=0.5).pdf),
        ("student_t", (2, 0.5, 3), stats.t(3, 2, 0.5).pdf),
        ("decay", (1.5, 0.3), stats.exponnorm(5, scale=0.3).pdf),
        ("landau", (1, 0.5), stats.landau(1 + 0.5 * math.log(math.pi / 2), math.pi / 4).pdf),
    ],
)
def test_a_density_is_its_shape_normalised(kind, arguments, shape):
    density = getattr(fit, kind)(fit.Observable("x", 0, 4), *arguments)
    total = integrate.quad(shape, 0, 4, points=[1.5, 2, 2.75])[0]
    # The Landau density is a rational approximation.
    tolerance = 1e-6 if kind == "landau" else 1e-8
    assert_allclose(density.pdf(POINTS), [shape(x) / total for x in POINTS], rtol=tolerance)


def test_densities_made_of_others_and_of_data():
    x, y, u = fit.Observable("x", -9, 9), fit.Observable("y", 0, 2), fit.Observable("u", -9, 9)
    narrow, flat, norm = fit.gaussian(x, 0, 1), fit.uniform(x), stats.norm.pdf
    mixed = fit.mixture([narrow, flat], [0.25])
    assert mixed.pdf(1.0) == pytest.approx(0.25 * norm(1) + 0.75 / 18)
    counted = fit.extended(mixed, 8)
    assert counted.components == [narrow, flat] and counted.coefficients.tolist() == [2, 6]
    assert fit.extended_mixture([counted, fit.extended(flat, 2)]).expected_count == 10
    both = fit.product([narrow, fit.uniform(y)])
    assert_allclose(both.logpdf({"x": [1], "y": [1]}), np.log(norm(1) / 2))
    assert_allclose(both.projection(x, POINTS), norm(POINTS))
    assert both.probability(y, 0, 0.5) == pytest.approx(0.25)
    assert fit.joint([narrow, narrow]).pdf(1.0) == pytest.approx(norm(1, scale=0.5**0.5))
    smeared = fit.convolution(
        x, fit.gaussian(fit.Observable("t", -20, 20), 0, 1), fit.gaussian(u, 0, 1)
    )
    assert smeared.pdf(1.0) == pytest.approx(norm(1, scale=2**0.5))
    assert fit.kernel_estimate(x, [0.0], bandwidth=1).pdf(1.0) == pytest.approx(norm(1))
    assert fit.histogram_template(y, fit.Histogram(fit.Axis(y, 2), [1, 3])).pdf(1.5) == 0.75
    assert fit.poisson(fit.Observable("n", 0), 2).pdf(3) == pytest.approx(stats.poisson.pmf(3, 2))
    narrow.set_argument("mean", 1)
    assert mixed.pdf(1.0) == pytest.approx(0.25 * norm(0) + 0.75 / 18)


def test_quantities_follow_their_parameters():
    a = fit.Parameter("a", 2, lower=0)
    total = np.float64(3) * a**2 - np.log(a) / 2 + 2**a + fit.formula("1 / a", [a]) - abs(-a)
    a.value = 1
    assert total.value == 5 and total.parameters == [a]
    with pytest.raises(fit.ModelError, match="outside the limits"):
        a.value = -1
    with pytest.raises(AttributeError):
        a.floating = False
    with pytest.raises(fit.FormulaError):
        fit.formula("a +", [a])
    with pytest.raises(TypeError, match="plain number"):
        math.exp(a)


def test_a_custom_density_runs_once_and_fits_like_the_built_in_one(peak):
    calls = []

    def bell(x, mean, width):
        calls.append(x.shape)
        return np.exp(-0.5 * ((x - mean) / width) ** 2)

    signal = fit.custom([peak.x, peak.mean, peak.width], bell)
    model = fit.extended_mixture([signal, peak.background], [peak.n_sig, peak.n_bkg])
    loss = fit.unbinned_nll(model, peak.data)
    assert_allclose(loss.hessian(), peak.loss.hessian(), rtol=1e-7, atol=1e-9)
    result, expected = fit.minimize(loss), fit.minimize(peak.loss)
    assert result.values == pytest.approx(expected.values, rel=1e-5)
    assert fit.run_toys(loss, 4).converged.all()
    assert calls == [()]


def test_a_custom_density_of_conditions_and_several_observables():
    x, width = fit.Observable("x", -20, 20), fit.Observable("width", 1, 2)

    def bell(x, width):
        return stitch.exp(-0.5 * (x / width) ** 2)

    points = {"x": [0.5, 1], "width": [1, 2]}
    given = fit.custom([x, width], bell, conditions=[width])
    assert_allclose(given.pdf(points), stats.norm.pdf([0.5, 1], scale=[1, 2]), rtol=1e-7)
    assert len(given.sample(seed=1, given=points)) == 2
    total = 1.5 * math.sqrt(2 * math.pi)
    assert_allclose(fit.custom([x, width], bell).pdf(points), math.exp(-0.125) / total, rtol=1e-7)


def test_a_custom_function_may_branch_and_use_arrays():
    x, a = fit.Observable("x", 0, 2), fit.Parameter("a", 1)

    def shape(x, a):
        return stitch.cond(x < 3, lambda: stitch.sum(a * x ** np.arange(3.0)), lambda: x)

    assert fit.custom([x, a], shape).pdf(1.0) == pytest.approx(3 / (2 + 2 + 8 / 3))


@pytest.mark.parametrize(
    ("shape", "kind", "words"),
    [
        (lambda x: x if x > 0 else -x, TypeError, "stitch.select"),
        (lambda x: None, fit.ModelError, "NoneType"),
        (lambda x: x * [1, 2], fit.ModelError, "scalar"),
        (lambda x: x * x.graph.variable("v", 1.0), fit.ModelError, "Parameter"),
        (lambda x: x * fit.Parameter("a", 1), TypeError, "among the arguments"),
        (lambda x, y: x, TypeError, "'y'"),
    ],
)
def test_a_faulty_shape_fails_where_it_is_given(shape, kind, words):
    with pytest.raises(kind, match=words):
        fit.custom([fit.Observable("x", 0, 1)], shape)


def test_data_of_any_form_give_the_same_loss():
    x, values = fit.Observable("x"), np.array([1.0, 2, 4])
    model = fit.gaussian(x, 2, 1)
    jagged = np.array([[1], [2, 3], []], dtype=object)
    forms = [
        values,
        [1, 2, 4],
        {x: values.astype(">f4"), "jets": jagged},
        {"x": np.repeat(values, 2).astype(np.uint16)[::2]},
        {"x": np.ma.array(values)},
        pd.Series(values),
        pd.DataFrame({"label": list("abc"), "x": values}, index=[7, 8, 9]),
        pd.DataFrame({"x": pd.array([1, 2, 4], dtype="Int32")}),
        np.array([(0, 1), (0, 2), (0, 4)], dtype=[("flag", "i1"), ("x", "f8")]),
    ]
    expected = -stats.norm.logpdf(values, 2).sum()
    assert [fit.unbinned_nll(model, form)() for form in forms] == pytest.approx([expected] * 9)
    weighted = fit.unbinned_nll(model, pd.DataFrame({"x": values, "w": 2}), weights="w")
    assert (weighted(), weighted.event_count) == pytest.approx((2 * expected, 6))
    weighted.set_data({"x": [2]})
    assert weighted() == pytest.approx(-stats.norm.logpdf(0))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"y": [1.0]}, r"no column 'x'.*\[y\]"),
        ({"x": [[1.0], [2.0, 3.0]]}, "one number per event"),
        (pd.DataFrame({"x": [[1.0], [2.0, 3.0]]}), "one number per event"),
        ({"x": np.ones((2, 2))}, "one number per event"),
        ({"x": ["1", "2"]}, "real numbers"),
        ({"x": [1j]}, "real numbers"),
        ({"x": [1, None]}, "row 2"),
        ({"x": [1, math.nan]}, "row 2"),
        ({"x": np.ma.array([1, 2], mask=[0, 1])}, "row 2"),
        (pd.DataFrame({"x": pd.array([1, None], dtype="Int64")}), "row 2"),
        ("events.csv", "not str"),
    ],
)
def test_bad_data_are_explained(data, words):
    with pytest.raises(fit.DataError, match=words):
        fit.unbinned_nll(fit.gaussian(fit.Observable("x"), 0, 1), data)


def test_a_dataset_that_is_asked_to_borrow_keeps_its_columns_alive():
    values = np.arange(100.0)
    column = fit.Dataset({"x": values}, copy=False)["x"]
    assert np.shares_memory(column, values)
    assert not np.shares_memory(fit.Dataset({"x": values}, copy=True)["x"], values)
    watch = weakref.ref(values)
    del values
    gc.collect()
    assert column.sum() == 4950 and watch() is not None
    del column
    assert watch() is None


def test_histograms_are_numpys():
    random = np.random.default_rng(1)
    events, weights = {"a": random.random(50), "b": random.random(50)}, random.random(50)
    axes = [fit.Axis("a", [0, 0.3, 1]), fit.Axis(fit.Observable("b", 0, 1), 3)]
    histogram, edges = (
        fit.Histogram.from_events(axes, events, weights=weights),
        [a.edges for a in axes],
    )
    for got, each in (histogram.counts, weights), (histogram.variances, weights**2):
        assert_allclose(got, np.histogram2d(*events.values(), edges, weights=each)[0])
    with pytest.raises(fit.DataError, match=r"\(3, 2\)"):
        fit.Histogram(axes, histogram.counts.T)


def test_reading_a_table(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("pt;w\n1;2\n3;4\n50;1\n2;-1\n")
    x = fit.Observable("x", 0, 10)
    data = fit.read_dataset(path, x, columns={"x": "2 * pt"}, weight="w", selection="w > 0")
    assert_array_equal([data[x], data.weights], [[2, 6], [2, 4]])
    assert data.rows == fit.RowCounts(4, 0, 1, {"x": 1}, 2)
    with pytest.raises(TypeError, match="no option 'weights'"):
        fit.read_dataset(path, x, weights="w")
