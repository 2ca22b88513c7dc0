"""Categories and simultaneous models, against sums that NumPy takes."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats

from stitch import fit
from stitch.fit import Category, Observable, Parameter


def tagged(t, q, a):
    return np.exp(-t) * (1 + 0.2 * q + q * a * np.cos(t))


def tagged_model():
    t, q, a = (
        Observable("t", 0, 3),
        Category("q", {"B": 1, "none": 0, "Bbar": -1}),
        Parameter("a", 0.5),
    )
    return fit.custom([t, q, a], tagged), t, q, a


TOTAL = 3 * (1 - np.exp(-3))
# The integral of exp(-t) cos(t) from 0 to 3.
COSINE = 0.5 * (1 + np.exp(-3) * (np.sin(3) - np.cos(3)))
SHARES = {q: (TOTAL / 3 * (1 + 0.2 * q) + q * 0.5 * COSINE) / TOTAL for q in (1, 0, -1)}


def test_a_density_is_summed_over_its_category():
    model, t, q, _ = tagged_model()
    points = {"t": np.array([0.1, 1.0, 2.0, 1.0]), "q": np.array([1.0, 0, -1, 0.5])}
    expected = tagged(points["t"], points["q"], 0.5) / TOTAL * [1, 1, 1, 0]
    np.testing.assert_allclose(model.pdf(points), expected, rtol=1e-12)
    np.testing.assert_allclose(model.projection(q, list(SHARES)), list(SHARES.values()), rtol=1e-10)
    np.testing.assert_allclose(model.projection(t, [1.0]), 3 * np.exp(-1) / TOTAL, rtol=1e-10)
    assert model.probability(q, 0, 1) == pytest.approx(SHARES[0] + SHARES[1], rel=1e-10)


def test_samples_take_only_the_states_and_follow_the_density():
    model, *_ = tagged_model()
    events = model.sample(60_000, seed=1)
    counts = [np.sum(events["q"] == q) for q in SHARES]
    assert sum(counts) == 60_000
    assert stats.chisquare(counts, 60_000 * np.array(list(SHARES.values()))).pvalue > 1e-3
    untagged = events["t"][events["q"] == 0]
    assert stats.kstest(untagged, stats.truncexpon(3).cdf).pvalue > 1e-3


def test_an_efficiency_is_the_share_that_passes():
    passed, efficiency = Category("passed", [0, 1]), Parameter("efficiency", 0.5, 0, 1)
    model = fit.custom([passed, efficiency], lambda p, e: np.where(p == 1, e, 1 - e))
    loss = fit.unbinned_nll(model, {"passed": np.arange(400) < 100})
    found = fit.minimize(loss)["efficiency"]
    assert found.value == pytest.approx(0.25, abs=1e-8)
    assert found.error == pytest.approx(np.sqrt(0.25 * 0.75 / 400), rel=1e-5)
    pulls = fit.run_toys(loss, 400, seed=1).pulls("efficiency")
    assert abs(pulls.mean) < 0.2
    assert abs(pulls.width - 1) < 0.15


def test_asimov_and_binned_data_have_their_minimum_at_the_truth():
    model, t, q, a = tagged_model()
    loss = fit.asimov(fit.unbinned_nll(model, model.sample(100, seed=1)))
    a.value = 0.1
    assert fit.minimize(loss)["a"].value == pytest.approx(0.5, abs=1e-7)
    edges = np.linspace(0, 3, 7)
    cosine = np.diff(0.5 * np.exp(-edges) * (np.sin(edges) - np.cos(edges)))
    counts = [-np.diff(np.exp(-edges)) * (1 + 0.2 * k) + k * 0.3 * cosine for k in (-1, 0, 1)]
    histogram = fit.Histogram([fit.Axis(q), fit.Axis(t, 6)], 1000 * np.array(counts))
    assert fit.minimize(fit.binned_nll(model, histogram))["a"].value == pytest.approx(0.3, abs=1e-7)


def test_many_states_are_summed_along_an_axis():
    k, slope = Category("k", range(100)), Parameter("slope", -0.05)
    model = fit.exponential(k, slope)
    weights = np.exp(-0.05 * np.arange(100))
    np.testing.assert_allclose(model.pdf(np.arange(100.0)), weights / weights.sum(), rtol=1e-12)


def test_a_component_without_the_category_is_even_in_it():
    model, t, *_ = tagged_model()
    both = fit.mixture([model, fit.uniform(t)], [0.75])
    expected = 0.75 * tagged(1.0, 1, 0.5) / TOTAL + 0.25 / 9
    assert both.pdf({"t": [1.0], "q": [1]})[0] == pytest.approx(expected, rel=1e-12)


def test_columns_may_hold_labels_and_other_values_are_refused():
    model, _, q, _ = tagged_model()
    by_label = fit.unbinned_nll(model, {"t": [1, 2], "q": ["Bbar", "B"]})
    assert by_label.value() == fit.unbinned_nll(model, {"t": [1, 2], "q": [-1, 1]}).value()
    with pytest.raises(fit.DataError, match="'b'.*labels"):
        fit.unbinned_nll(model, {"t": [1, 2], "q": ["b", "B"]})
    events = fit.Dataset({"t": [1, 2], "q": [1, 2]})
    with pytest.raises(fit.DataError, match="event 2 has q = 2.*within"):
        fit.unbinned_nll(model, events)
    assert len(events.within(q)) == 1


@pytest.mark.parametrize(
    "values, labels, message",
    [
        ([], (), "from 1 to"),
        ([1, 1], (), "same value"),
        ([1, np.nan], (), "finite"),
        ([1, 2], ["a"], "1 labels for 2"),
        ([1, 2], ["a", "a"], "same label"),
    ],
)
def test_bad_states_are_refused(values, labels, message):
    with pytest.raises(fit.ModelError, match=message):
        Category("q", values, labels)


def years(is_extended):
    m, year = Observable("m", -5, 5), Category("year", {"2017": 17, "2018": 18, "2019": 19})
    mean, width, count = Parameter("mean", 0), Parameter("width", 1, 0.1, 4), Parameter("n", 500)
    model = fit.gaussian(m, 2 * mean, width)
    split = [width, count] if is_extended else [width]
    return (
        fit.simultaneous(fit.extended(model, count) if is_extended else model, year, split),
        m,
        year,
    )


def events_of_years(counts):
    random = np.random.default_rng(2)
    year = random.permutation(np.repeat([17.0, 18, 19], counts))
    return {"year": year, "m": random.normal(0.2, 0.5 + 0.1 * (year - 17))}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_extended", [False, True])
def test_a_simultaneous_fit_is_that_of_the_sum_of_its_states(is_extended, is_weighted):
    model, *_ = years(is_extended)
    data = events_of_years([300, 500, 700])
    weights = 0.5 + np.abs(np.sin(np.arange(1500))) if is_weighted else None
    together = fit.minimize(fit.unbinned_nll(model, data, weights=weights))
    parts = []
    for year in (17, 18, 19):
        rows = data["year"] == year
        own = fit.model_of_state(model, f"20{year}")
        parts.append(
            fit.unbinned_nll(own, data["m"][rows], weights=weights[rows] if is_weighted else None)
        )
    apart = fit.minimize(parts[0] + parts[1] + parts[2])
    assert "width_2018" in together.parameters
    assert together.nll == pytest.approx(apart.nll, rel=1e-12)
    for name, found in together.parameters.items():
        assert found.value == pytest.approx(apart[name].value, abs=1e-4 * found.error)
        assert found.error == pytest.approx(apart[name].error, rel=1e-4)


def test_a_simultaneous_model_draws_each_state_from_its_own_density():
    model, m, year = years(True)
    for parameter in model.parameters:
        parameter.value = {"width_2019": 0.3, "n_2017": 0, "n_2019": 1500}.get(
            parameter.name, parameter.value
        )
    np.testing.assert_allclose(model.projection(year, [17, 18, 19]), [0, 0.25, 0.75])
    shapes = [stats.truncnorm(-5 / s, 5 / s, scale=s) for s in (1, 0.3)]
    expected = 0.25 * shapes[0].pdf(0.1) + 0.75 * shapes[1].pdf(0.1)
    assert model.projection(m, [0.1])[0] == pytest.approx(expected, rel=1e-10)
    events = model.sample(8000, seed=3)
    assert stats.binomtest(int(np.sum(events["year"] == 18)), 8000, 0.25).pvalue > 1e-3
    for value, shape in zip((18, 19), shapes, strict=True):
        assert stats.kstest(events["m"][events["year"] == value], shape.cdf).pvalue > 1e-3


def test_a_state_may_have_no_events():
    model, *_ = years(False)
    data = events_of_years([300, 0, 700])
    expected = -stats.truncnorm(-5, 5).logpdf(data["m"]).sum()
    assert fit.unbinned_nll(model, data).value() == pytest.approx(expected, rel=1e-12)


def test_toys_of_a_simultaneous_fit_have_unit_pulls():
    model, *_ = years(True)
    study = fit.run_toys(fit.unbinned_nll(model, events_of_years([300, 500, 700])), 300, seed=1)
    for name in ("mean", "width_2018", "n_2019"):
        assert abs(study.pulls(name).mean) < 0.25
        assert abs(study.pulls(name).width - 1) < 0.15


def test_simultaneous_refuses_what_does_not_fit():
    m, year, mean = Observable("m", 0, 1), Category("year", ["a", "b"]), Parameter("mean", 0)
    model = fit.gaussian(m, mean, 1)
    with pytest.raises(fit.ModelError, match="does not depend on 'other'"):
        fit.simultaneous(model, year, [Parameter("other", 1)])
    with pytest.raises(fit.ModelError, match="only parameters"):
        fit.simultaneous(model, year, [2 * mean])
    with pytest.raises(fit.ModelError, match="give one each"):
        fit.simultaneous({"a": model}, year)
    with pytest.raises(fit.ModelError, match="extend all"):
        fit.simultaneous({"a": model, "b": fit.extended(model, 5)}, year)
    with pytest.raises(fit.ModelError, match="differ in 'x'"):
        fit.simultaneous([model, fit.product([model, fit.uniform(Observable("x", 0, 1))])], year)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_copies_keep_states_labels_and_split_parameters(duplicate):
    model, m, _ = years(True)
    m.label, m.unit = "mass", "GeV"
    next(p for p in model.parameters if p.name == "width_2018").fix(2.5)
    other = duplicate(model)
    assert [repr(p) for p in other.parameters] == [repr(p) for p in model.parameters]
    assert (other.observables[0].label, other.observables[0].unit) == ("mass", "GeV")
    assert other.observables[1].states == {"2017": 17, "2018": 18, "2019": 19}


def test_shapes_that_need_a_range_and_model_files_refuse_a_category(tmp_path):
    q, u = Category("q", [-1, 1]), Observable("u")
    for make in (
        lambda: fit.histogram_template(q, fit.Histogram(fit.Axis(q), [1, 2])),
        lambda: fit.convolution(u, fit.uniform(q), fit.gaussian(u, 0, 1)),
        lambda: fit.write_hs3(
            tmp_path / "q.json", fit.unbinned_nll(fit.exponential(q, Parameter("k", 1)), [1])
        ),
    ):
        with pytest.raises(fit.ModelError, match="category"):
            make()


@pytest.mark.parametrize("years", [[1, 2], ["a", "b"]])
def test_simulated_events_that_differ_in_a_condition_are_refused(years):
    x, year, a = Observable("x", 0, 1), Category("year", {"a": 1, "b": 2}), Parameter("a", 0.1)
    points = np.linspace(0, 1, 100)
    simulated = {"x": points, "year": np.repeat(years, 50)}
    with pytest.raises(fit.DataError, match="differ in 'year'"):
        fit.simultaneous(fit.custom(1 + a * x, integrate_over=simulated), year, a)
    with pytest.raises(fit.DataError, match="differ in 'year'"):
        fit.custom(1 + a * x * year, conditions=[year], integrate_over=simulated)
    one_year = {"x": points, "year": np.repeat(years[1], 100)}
    model = fit.custom(1 + a * x * year, conditions=[year], integrate_over=one_year)
    assert model.pdf({"x": [1.0], "year": [2.0]}) == pytest.approx(1.2 / 1.1)


def test_a_split_parameter_has_no_value_in_the_result():
    x, year, mean = Observable("x"), Category("year", [1, 2]), Parameter("mean", 0)
    model = fit.simultaneous(fit.gaussian(x, mean, 1), year, mean)
    result = fit.minimize(fit.unbinned_nll(model, {"x": [1.0, 3.0, 7.0], "year": [1, 1, 2]}))
    with pytest.raises(fit.ModelError, match="split into parameters such as 'mean_1'"):
        fit.propagate(result, 2 * mean)
    doubled = fit.propagate(result, 2 * Parameter("mean_1", 0))
    assert (doubled.value, doubled.error) == pytest.approx((4, np.sqrt(2)))


def test_a_complex_parameter_is_split_in_both_parts():
    x, year, c = Observable("x"), Category("year", [1, 2]), fit.ComplexParameter("c", 1 + 1j)
    model = fit.simultaneous(fit.gaussian(x, c.real, c.imag), year, c)
    assert {p.name for p in model.parameters} == {"c_re_1", "c_im_1", "c_re_2", "c_im_2"}


def test_the_difference_between_states_is_blind():
    blinding = fit.Blinding("ours", scale=1)
    x, year = Observable("x"), Category("year", [1, 2])
    mean = fit.BlindParameter("mean", 0, blinding)
    model = fit.simultaneous(fit.gaussian(x, mean, 1), year, mean.blinded)
    result = fit.minimize(fit.unbinned_nll(model, {"x": [1.0, 3.0, 7.0], "year": [1, 1, 2]}))
    assert abs(result["mean_blinded_2"].value - result["mean_blinded_1"].value - 5) > 0.01
    opened = fit.unblind(fit.unblind(result, "mean_1", blinding), "mean_2", blinding)
    assert [opened["mean_1"].value, opened["mean_2"].value] == pytest.approx([2, 7])


def test_sweights_of_each_state_add_up_to_its_yields():
    m, year = Observable("m", 0, 10), Category("year", [1, 2])
    yields = [Parameter("signal", 200), Parameter("background", 500)]
    shapes = [fit.gaussian(m, 5, 0.5), fit.exponential(m, -0.1)]
    model = fit.simultaneous(fit.extended_mixture(shapes, yields), year, yields)
    data = model.sample(seed=1)
    result = fit.minimize(fit.unbinned_nll(model, data))
    weights = fit.sweights(model, data)
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-9)
    for state in (1, 2):
        own = weights[0][data["year"] == state].sum()
        assert own == pytest.approx(result[f"signal_{state}"].value, abs=0.01)


def test_the_yield_of_a_state_beyond_the_fit_range_stays():
    m, year, count = Observable("m", 0, 10), Category("year", [1, 2]), Parameter("n", 100)
    decay = fit.extended(fit.exponential(m, Parameter("slope", -0.2)), count)
    model = fit.simultaneous(decay, year, count)
    data = model.sample(seed=1)
    result = fit.minimize(fit.unbinned_nll(model, data, fit_range=fit.FitRange.states(year, [2])))
    assert result["n_1"].value == 100
    assert result["n_2"].value == pytest.approx(np.sum(data["year"] == 2), abs=0.01)
