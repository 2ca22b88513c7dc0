import dataclasses
import json
import math

import iminuit
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import stitch
from stitch import fit

EVENTS = np.random.default_rng(1).normal(1, 2, 400)


@pytest.fixture
def normal():
    mean, width = fit.Parameter("mean", 0.5), fit.Parameter("width", 1.5, 0.1, 9)
    return fit.unbinned_nll(fit.gaussian(fit.Observable("x"), mean, width), EVENTS)


EXACT = np.array([EVENTS.mean(), EVENTS.std()])
EXACT_ERRORS = EVENTS.std() / np.sqrt([400, 800])


def assert_matches_case(result, case):
    for name, expected in case["parameters"].items():
        assert result[name].value == pytest.approx(expected["value"], abs=0.01 * expected["error"])
        assert result[name].error == pytest.approx(expected["error"], rel=0.01)
    assert result.initial_nll - result.nll == pytest.approx(case["delta_nll"], abs=1e-4)


def test_a_fit_finds_the_exact_estimates(normal, tmp_path):
    result = fit.minimize(normal, threads=1, method="newton")
    assert result.converged and result.error_method == "hesse"
    assert_allclose([list(result.values.values()), normal.values], [EXACT, EXACT], atol=1e-5)
    assert_allclose(list(result.errors.values()), EXACT_ERRORS, rtol=1e-5)
    assert_allclose(result.correlation, np.eye(2), atol=1e-4)
    mean, width = normal.parameters
    assert fit.propagate(result, mean + width).error == pytest.approx(
        math.hypot(*EXACT_ERRORS), 1e-4
    )
    assert_allclose(fit.propagate_covariance(result, [mean, width]), result.covariance)
    result.save(tmp_path / "fit.json")
    mean.value = 0
    fit.FitResult.load(tmp_path / "fit.json").apply(normal)
    assert mean.value == result[mean].value
    with pytest.raises(ValueError, match="newton, levenberg_marquardt"):
        fit.minimize(normal, method="migrad")


def test_profiles_of_the_mean(normal):
    best = fit.minimize(normal, errors="profile")
    reach = EXACT[1] * math.sqrt(math.expm1(1 / 400))
    for interval in best["mean"].interval, fit.profile_interval(normal, best, "mean"):
        ends = interval.lower, interval.upper
        assert_allclose(ends, EXACT[0] + np.array([-reach, reach]), atol=1e-4)
    scan = fit.scan(normal, best, "mean", [0.5, 1.5])
    rise = 200 * np.log1p(((scan.values - EXACT[0]) / EXACT[1]) ** 2)
    assert_allclose(scan.delta_nll, rise, atol=1e-6)
    region = fit.contour(normal, best, "mean", "width", coverage=0.9, count=8)
    rises = [normal(x, y) - best.nll for x, y in zip(region.x, region.y, strict=True)]
    assert_allclose(rises, [-math.log(0.1)] * 8, atol=1e-3)


def test_iminuit_takes_a_loss_as_it_is(normal):
    for minuit in iminuit.Minuit(normal, normal.values), iminuit.Minuit(normal, mean=0, width=1):
        minuit.migrad().hesse()
        assert minuit.valid and minuit.ngrad > 0 and minuit.ng2 > 0
        assert (minuit.parameters, minuit.limits["width"]) == (("mean", "width"), (0.1, 9))
        assert_allclose(minuit.values, EXACT, atol=2e-3)
        assert_allclose(minuit.errors, EXACT_ERRORS, rtol=2e-3)
    assert normal.values.tolist() == [0.5, 1.5]


@pytest.mark.parametrize("start", [(0, 0.3), (0, 5), (1, 8), (-6, 2), (9, 8.5)])
def test_iminuit_starts_anywhere_and_fixes_any_parameter(normal, start):
    minuit = iminuit.Minuit(normal, start).migrad().hesse()
    assert_allclose(minuit.errors, EXACT_ERRORS, rtol=2e-3)
    for fixed in 0, 1:
        minuit.fixed = [fixed == 0, fixed == 1]
        assert minuit.migrad().hesse().valid
        assert minuit.errors[1 - fixed] == pytest.approx(EXACT_ERRORS[1 - fixed], rel=2e-3)


def test_labelled_values_are_taken_by_name(normal):
    named = {"width": 2, "mean": 1}
    for values in named, pd.Series(named), pd.Series([1, 2]):
        assert normal(values) == normal(1, 2)
    with pytest.raises(fit.ModelError, match="free parameters are"):
        normal(pd.Series({"mean": 1, "sigma": 2}))


def test_series_in_another_order_are_not_paired_by_position():
    x = pd.Series([3.0, 1.0, 2.0])
    for data, weights in [
        (x.to_frame("x"), x.sort_values()),
        ({"x": x, "y": x.sort_values()}, None),
    ]:
        with pytest.raises(fit.DataError, match="different pandas indexes"):
            fit.Dataset(data, weights=weights)
    with pytest.raises(fit.DataError, match="different pandas indexes"):
        fit.Dataset({"x": x, "w": x[::-1]}, "x", weights="w")
    assert fit.Dataset({"x": x[1:], "y": [5, 6]}, weights=x[1:]).sum_of_weights == 3


def test_scipy_takes_a_loss_as_it_is(normal):
    start = normal.values
    results = [
        optimize.minimize(
            normal, start, jac=normal.gradient, hess=normal.hessian, method="trust-exact"
        ),
        optimize.minimize(normal.value_and_gradient, start, jac=True, bounds=normal.bounds),
    ]
    for result in results:
        assert_allclose(result.x, EXACT, atol=1e-4)
    assert_allclose(normal.hessian(EXACT), np.diag(EXACT_ERRORS**-2), atol=1e-9)


def test_a_loss_is_evaluated_beyond_limits_and_only_in_free_parameters(normal):
    normal.parameter("mean").fix(1)
    assert normal(20) == pytest.approx(-stats.norm.logpdf(EVENTS, 1, 20).sum())
    assert normal.gradient([20]) == pytest.approx([400 / 20 - ((EVENTS - 1) ** 2).sum() / 8000])
    with pytest.raises(fit.ModelError, match="2 values for 1"):
        normal(1, 2)


def test_a_numeric_integral_is_accurate_far_from_the_current_values():
    x, width = fit.Observable("x", -30, 30), fit.Parameter("width", 10)
    loss = fit.unbinned_nll(fit.custom([x, width], lambda x, w: np.exp(-0.5 * (x / w) ** 2)), [0.1])
    assert loss(0.2) == pytest.approx(-stats.norm.logpdf(0.1, scale=0.2), rel=1e-8)


def test_constraints_and_custom_losses():
    a, b = fit.Parameter("a", 2), fit.Parameter("b", 3)
    terms = [
        (fit.gaussian_constraint(a, 1, 0.5), 2),
        (fit.correlated_constraint([a, b], [1, 1], [[1, 0], [0, 4]]), 1),
        (fit.poisson_constraint(b, 2), 3 - 2 * math.log(3)),
        (fit.log_normal_constraint(a, 1, 1), math.log(2) ** 2 / 2),
        (fit.constraint(fit.gaussian(fit.Observable("m"), a, 1), 2), -stats.norm.logpdf(0)),
        (
            fit.custom_loss(fit.derived([a], lambda a: stitch.sum((a - EVENTS) ** 2))),
            ((2 - EVENTS) ** 2).sum(),
        ),
    ]
    for loss, expected in terms:
        assert loss() == pytest.approx(expected)
    assert sum(loss for loss, _ in terms)() == pytest.approx(sum(value for _, value in terms))


def test_least_squares_is_a_weighted_linear_fit():
    x, a, b = fit.Observable("x"), fit.Parameter("a", 0), fit.Parameter("b", 0)
    rows = {"x": np.arange(5.0), "y": np.array([1, 3, 4, 8, 9]), "dy": np.array([1, 1, 2, 1, 3])}
    loss = fit.least_squares(a * x + b, rows, "y", "dy")
    result = fit.minimize(loss)
    line, covariance = np.polyfit(rows["x"], rows["y"], 1, w=1 / rows["dy"], cov="unscaled")
    assert_allclose(loss.values, line)
    assert_allclose(result.covariance, covariance)
    goodness = dataclasses.astuple(fit.goodness_of_fit(loss, result))
    assert goodness == pytest.approx((2 * result.nll, 3, stats.chi2.sf(2 * result.nll, 3)))


def test_binned_asimov_and_sweights(peak):
    start = peak.loss.values
    assert_allclose(fit.asimov(peak.loss).gradient(), 0, atol=1e-6)
    histogram = fit.Histogram.from_events(fit.Axis(peak.x, 5), peak.data)
    edges = histogram.axes[0].edges
    shares = np.diff(stats.norm.cdf(edges, *start[:2]))
    expected = -(histogram.counts * np.log(shares))[:3].sum()
    peak.x.range = 0, 6
    expected += histogram.counts[:3].sum() * math.log(shares[:3].sum())
    assert fit.binned_nll(peak.signal, histogram)() == pytest.approx(expected)
    peak.x.range = 0, 10
    fit.minimize(peak.loss)
    weights = fit.sweights(peak.model, peak.data)
    assert_allclose(weights.sum(axis=1), [peak.n_sig.value, peak.n_bkg.value], rtol=1e-4)


def test_toys_merge_report_progress_and_stop(normal):
    seen = []
    whole = fit.run_toys(normal, 200, seed=3, progress=lambda *counts: seen.append(counts))
    assert seen == [(done, 200) for done in range(1, 201)]
    assert abs(whole.pulls("mean").mean) < 0.3 and abs(whole.pulls("mean").width - 1) < 0.2
    parts = sum(fit.run_toys(normal, 100, seed=3, first=first, threads=1) for first in (100, 0))
    assert_array_equal(parts.values["width"], whole.values["width"])
    assert len(fit.run_toys(normal, 10**9, progress=lambda done, _: done < 5)) < 1000
    with pytest.raises(ZeroDivisionError):
        fit.run_toys(normal, 10**9, progress=lambda done, _: 1 / (done - 5))


def two_bins():
    model = fit.HistFactory()
    region = model.channel("region", [51, 48])
    region.sample("signal", [12, 11]).normfactor("mu")
    region.sample("background", [50, 52]).shapesys("stat", [3, 7])
    return model


def test_limits_agree_with_pyhfs_first_example():
    loss = two_bins().loss()
    result = fit.cls(loss, "mu", 1)
    assert (result.observed, result.expected[2]) == pytest.approx((0.05251497, 0.06445321), 1e-4)
    limit = fit.upper_limit(loss, "mu", confidence=0.9, scan_points=5)
    assert fit.cls(loss, "mu", limit.observed).observed == pytest.approx(0.1, 1e-3)
    assert fit.significance(loss, "mu").p_value == pytest.approx(0.5)
    with pytest.raises(stitch.Cancelled):
        fit.cls(loss, "mu", 1, toys=1000, progress=lambda *_: False)


def test_each_modifier_acts_on_the_yields():
    model = fit.HistFactory()
    sample = model.channel("c", [5, 5]).sample("s", [10, 20]).scaled_by(2).lumi(0.1)
    sample.normsys("n", 0.5, 1.5, interpolation="linear").histosys("h", [9, 18], [12, 24])
    sample.shapefactor("f").staterror("e", [1, 1])
    for name, value in {"n": 0.5, "h": 1, "f[1]": 3, "e[0]": 1.5}.items():
        model.parameter(name).value = value
    (channel,) = fit.channel_yields(model.loss())
    assert_allclose(channel.samples["s"], [12 * 2 * 1.25 * 1.5, 24 * 2 * 1.25 * 3])


@pytest.mark.parametrize("name", ["z_peak", "binned", "simultaneous"])
def test_model_files_agree_with_roofit(shared, name, tmp_path):
    folder = shared / "cases" / name
    case = json.loads((folder / "case.json").read_text())
    model = fit.read_model(folder / case["model"], data=case["data"] and folder / case["data"])
    fit.write_hs3(tmp_path / "again.json", model.loss)
    assert_matches_case(fit.minimize(model.loss), case)
    assert_matches_case(fit.minimize(fit.read_model(tmp_path / "again.json").loss), case)


def test_a_lost_condition_is_refused_until_it_is_restored(shared):
    folder = shared / "cases" / "punzi"
    case = json.loads((folder / "case.json").read_text())
    path = folder / case["model"]
    with pytest.raises(stitch.FileError, match="conditional"):
        fit.read_model(path)
    assert "Taken as written" in fit.read_model(path, as_written=True).notes[0]
    for conditional in "gx", ["e"]:
        assert_matches_case(fit.minimize(fit.read_model(path, conditional=conditional).loss), case)


def test_the_sample_fits_the_z_peak(shared, run_script, request):
    folder = shared / "cases" / "z_peak"
    case = json.loads((folder / "case.json").read_text())
    sample = (request.config.rootpath / "samples" / "z_peak.py").read_text()
    text = run_script(sample, folder / case["data"], "--json")
    assert_matches_case(fit.FitResult.from_json(text), case)


def test_many_starts_find_the_lower_well():
    loss = fit.custom_loss(fit.derived([fit.Parameter("a", 1)], lambda a: 5 * (a * a - 1) ** 2 + a))
    lowest, _, nearest = np.sort(np.roots([20, 0, -20, 1]))
    assert fit.minimize(loss)["a"].value == pytest.approx(nearest)
    assert fit.minimize(loss, starts=12, start_seed=1)["a"].value == pytest.approx(lowest)
