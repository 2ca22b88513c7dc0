import copy
import json
import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from stitch import fit

BINS = 4100


@pytest.fixture(scope="module")
def loss():
    """A factor for each bin, whose estimate is count / 10 +- sqrt(count) / 10."""
    model = fit.HistFactory()
    region = model.channel("region", np.full(BINS, 16.0))
    region.sample("background", np.full(BINS, 10.0)).shapefactor("g")
    return model.loss()


@pytest.fixture(scope="module")
def result(loss):
    return fit.minimize(loss)


def test_a_large_fit_has_errors_but_no_covariance(loss, result):
    assert result.covariance is None and result.error_method == "hesse"
    assert_allclose([result.errors[name] for name in result], 0.4, rtol=1e-4)
    first, last = loss.parameter("g[0]"), loss.parameter(f"g[{BINS - 1}]")
    assert fit.propagate(result, 2 * last).error == pytest.approx(0.8, 1e-4)
    with pytest.raises(fit.ModelError, match='covariance="full"'):
        fit.propagate(result, first + last)
    with pytest.raises(fit.ModelError, match='covariance="full"'):
        _ = result.correlation
    assert pickle.loads(pickle.dumps(result)).errors == result.errors


def test_the_covariance_is_an_option():
    a = fit.Parameter("a", 0)
    constraint = fit.gaussian_constraint(a, 1, 2)
    assert_allclose(fit.minimize(constraint, covariance="full").covariance, [[4]])
    bare = fit.minimize(constraint, covariance="none")
    assert bare.covariance is None and bare[a].error == pytest.approx(2)
    bare.values["a"] = 5
    assert bare.values["a"] == pytest.approx(1)


def test_shared_values_cannot_be_changed_by_mistake(result):
    with pytest.raises(TypeError, match="copy"):
        result.values["g[0]"] = 0
    for own in result.values.copy(), copy.deepcopy(result.values):
        own["g[0]"] = 0
    assert json.loads(json.dumps(result.values))["g[0]"] == pytest.approx(1.6, 1e-4)


def test_messages_tables_and_plots_stay_short(loss, result):
    with pytest.raises(KeyError, match="and more") as error:
        result["h"]
    assert len(str(error.value)) < 500
    assert f"and {BINS - 1000} more" in result._repr_html_()
    assert len(fit.plot_pulls(fit.run_toys(loss, 2)).axes[0].get_yticks()) == 60
    model = fit.HistFactory()
    for k in range(101):
        model.channel(f"c{k}", [k]).sample(f"s{k}", [k + 1])
    top, _ = fit.plot_fit(model.loss()).axes
    assert_allclose(top.patches[-1].get_data().values, np.arange(101) + 1)
    pyplot.close("all")


def test_a_loss_gives_its_hessian_as_a_matrix_of_scipy(loss):
    # The second derivative of 10 g - 16 log(10 g) is 16 / g**2.
    point = np.linspace(1, 2, BINS)
    matrix = loss.sparse_hessian(point, triangles="upper", threads=1)
    assert matrix.shape == (BINS, BINS) and matrix.nnz == BINS
    assert_allclose([matrix.diagonal(), loss.g2(point)], [16 / point**2] * 2)
    a, b = fit.Parameter("a", 2), fit.Parameter("b", 3)
    assert_allclose(fit.custom_loss(a * a * b).sparse_hessian().toarray(), [[6, 4], [4, 0]])


def test_names_follow_a_replaced_argument():
    density = fit.gaussian(fit.Observable("x"), fit.Parameter("old", 0), 1)
    nll = fit.unbinned_nll(density, [0.5])
    assert nll.parameter("old").value == 0
    density.set_argument("mean", fit.Parameter("new", 1))
    assert nll.parameter("new").value == 1
    with pytest.raises(fit.ModelError, match="old"):
        nll.parameter("old")


@pytest.mark.parametrize("is_paired", [False, True])
def test_flat_directions_count_even_if_they_are_not_listed(is_paired):
    """The rows measure 2000 elements, or as many sums of two, and leave the others open."""
    u, group = fit.Parameter("u", np.zeros(BINS)), fit.Observable("group")
    curve = u[group] + u[group + 2000] if is_paired else u[group]
    rows = {"group": np.arange(6000) % 2000, "y": np.random.default_rng(1).normal(size=6000)}
    squares = fit.least_squares(curve, rows, "y")
    best = fit.minimize(squares)
    assert len(best.flat_directions) <= 40
    assert fit.goodness_of_fit(squares, best).degrees_of_freedom == 4000
    assert np.isinf(fit.propagate(best, u[4000:-1] - u[4001:]).error).all()
    assert fit.propagate(best, 2 * u[0]).error == pytest.approx(np.inf if is_paired else 2 / 3**0.5)
    u[-1].fix()
    with pytest.raises(fit.ModelError, match=r"'u\[4099\]' has been fixed"):
        fit.goodness_of_fit(squares, best)


def _sparse_counts_with_effects(effects, centres, spread, random):
    u = fit.ParameterArray("u", np.zeros(len(effects)))
    model = fit.HistFactory()
    channel = model.channel("c", random.poisson(0.3 * np.exp(effects)))
    channel.sample("b", np.full(len(effects), 0.3)).normfactor("mu").scaled_by(np.exp(u))
    loss = model.loss() + fit.gaussian_constraint(u, centres, spread)
    return fit.goodness_of_fit(loss, fit.minimize(loss))


def test_goodness_of_fit_refuses_where_random_effects_would_change_the_p_value():
    # Each sample is drawn from its model, so its p-value is uniform.
    random = np.random.default_rng(1)
    normals = random.normal(size=300)
    with pytest.raises(fit.ModelError, match="random effects") as refusal:
        _sparse_counts_with_effects(0.7 * normals, 0, 0.7, random)
    assert 0.01 < float(str(refusal.value).split("and about ")[1].split()[0]) < 0.99

    measured = _sparse_counts_with_effects(np.zeros(300), 0.7 * normals, 0.7, random)
    assert 0.01 < measured.p_value < 0.99
    slight = _sparse_counts_with_effects(0.02 * normals, 0, 0.02, random)
    assert 0.01 < slight.p_value < 0.99
