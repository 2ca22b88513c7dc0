import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stitch
from stitch import fit


@pytest.fixture(params=["pickle", "deepcopy"])
def clone(request):
    return copy.deepcopy if request.param == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))


@stitch.function
def twice(x):
    return 2 * x


def bump(x, height):
    return 1 + height * np.sin(x)


def test_values_sessions_and_callables_keep_their_graph(graph, clone):
    x, scale = graph.placeholder("x", [None]), graph.variable("scale", 1.0)
    y = stitch.UserOp("negate", np.negative)(x).sum() * stitch.cached(scale, int, name="key")
    session = stitch.Session(graph, threads=1)
    session.set(scale, 3)
    session.bind(x, [1, 2])
    session, y, scale, call = clone(clone((session, y, scale, session.compile(y, x))))
    assert y.graph is session.graph is not graph and isinstance(scale, stitch.Variable)
    assert (session.run(y), call([5])) == (-9, -15)
    assert session.run(stitch.gradient(y, scale)) == -3


def test_functions_ops_and_errors(clone):
    assert clone(twice) is twice and clone(stitch.exp) is stitch.exp
    assert clone(stitch.function(bump, capacity=2))(0.0, 1.0) == 1
    assert type(clone(fit.DataError("text"))) is fit.DataError


def test_a_model_keeps_its_changes_and_what_it_shares(peak, clone):
    height = fit.Parameter("height", 0.1, -1, 1)
    wavy = fit.custom([peak.x, height], bump).named("wavy")
    side = fit.binned_nll(wavy, fit.Histogram(fit.Axis(peak.x, 2), [3, 4]))
    total = (
        peak.loss + side + fit.gaussian_constraint(np.exp(height) * 2, 2, 0.1) + fit.asimov(side)
    )
    peak.signal.set_argument("width", peak.width * 2)
    peak.slope.fix(-0.2)
    height.value = 0.3
    (peak.loss + side).set_data({"x": [4.0, 5.0]}, weights=[1, 2])

    mean, copied, part, density = clone((peak.mean, total, peak.loss, wavy))
    assert (copied(), part(), density.name) == (total(), peak.loss(), "wavy")
    assert_array_equal(copied.gradient(), total.gradient())
    mean.value = 4
    assert copied.parameter("mean") is mean and peak.mean.value == 5


def test_results(peak, clone):
    result, study = fit.minimize(peak.loss), fit.run_toys(peak.loss, 3)
    assert clone(result).parameters == result.parameters
    assert_array_equal(clone(result).covariance, result.covariance)
    assert_array_equal(clone(study).errors["mean"], study.errors["mean"])
    test = fit.significance(peak.loss, peak.n_sig)
    assert clone(test) == test


def test_a_histfactory_model(clone):
    model = fit.HistFactory()
    region = model.channel("region", [51, 48])
    region.sample("signal", [12, 11]).normfactor("mu")
    region.sample("other", [50, 52]).scaled_by(model.parameter("mu") + 1).shapesys("s", [3, 7])
    loss = model.loss()
    loss.parameter("s[1]").fix(1.2)
    model.parameter("mu").value = 0.5
    mu, copied = clone((model.parameter("mu"), loss))
    assert copied() == loss() and copied.free_parameters[0] is mu and len(copied.values) == 2
    region.sample("late", [1, 1])
    with pytest.raises(pickle.PicklingError, match="grown"):
        clone(loss)


def test_a_model_from_a_file_needs_the_file_no_more(peak, tmp_path):
    path = tmp_path / "model.json"
    fit.write_hs3(path, peak.loss, parameter_of_interest=peak.n_sig)
    model = fit.read_model(path)
    model.parameter("mean").fix(4.9)
    model.channels[0].density.observables[0].range = 1, 9
    model.channels[0].density.components[0].set_argument("width", 0.4)
    model.loss.set_data({"x": [4.0, 5.0]})
    stored = pickle.dumps((model.parameter_of_interest, model.loss))
    path.unlink()
    signal, loss = copy.deepcopy(pickle.loads(stored))
    assert loss() == model.loss() and loss.parameter("n_sig") is signal
    with pytest.raises(pickle.PicklingError, match="changed or gone"):
        pickle.dumps(model)


def test_a_model_keeps_its_stated_signal_and_its_default_limits_soft(clone):
    model = fit.HistFactory()
    channel = model.channel("c", [130.0])
    channel.sample("signal", [1.0]).normfactor("mu")
    channel.sample("background", [100.0])
    loss = model.loss()
    assert fit.minimize(clone(loss))["mu"].value == pytest.approx(30)
    fit.minimize(loss)
    expected = np.sqrt(2 * (101 * np.log(1.01) - 1))
    assert fit.significance(clone(loss), "mu").expected == pytest.approx(expected)
