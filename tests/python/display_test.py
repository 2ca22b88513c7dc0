import inspect
import io

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import stitch
from stitch import fit

HOSTILE = r"_<b>$\nonsense$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def counting():
    model = fit.HistFactory()
    region = model.channel(HOSTILE, [60, 55])
    region.sample(HOSTILE, [12, 11]).normfactor(HOSTILE)
    region.sample("background", [50, 52])
    return model.loss()


def test_tables_escape_names(counting):
    best = fit.minimize(counting, errors="profile")
    tables = [
        counting,
        best,
        fit.scan(counting, best, HOSTILE, [1]),
        fit.run_toys(counting, 3),
        fit.upper_limit(counting, HOSTILE),
        fit.Dataset({HOSTILE: [1.5]}),
    ]
    for table in tables:
        assert "&lt;b&gt;" in table._repr_html_() and "<b>" not in table._repr_html_()
    assert f"<td>{best[HOSTILE].value:.6g}</td>" in best._repr_html_()


def test_plots_draw_names_as_plain_text(counting):
    best = fit.minimize(counting)
    figures = [
        fit.plot_fit(counting, logarithmic=True),
        fit.plot_scan(
            fit.scan(counting, best, HOSTILE, [0, 1, 2]), fit.Interval(0.2, 1, False, False)
        ),
        fit.plot_limit(fit.upper_limit(counting, HOSTILE, scan_points=5)),
        fit.plot_pulls(fit.run_toys(counting, 20)),
    ]
    for figure in figures:
        drawing = io.StringIO()
        with pyplot.rc_context({"svg.fonttype": "none"}):
            figure.savefig(drawing, format="svg")
        assert r"_&lt;b&gt;$\nonsense$</text>" in drawing.getvalue()


def test_a_plot_of_a_fit_holds_the_counts_and_the_curves(peak):
    counts = np.histogram(peak.data["x"], 20, (0, 10))[0]
    binned = fit.binned_nll(peak.model, fit.Histogram(fit.Axis(peak.x, 20), counts))
    for figure in fit.plot_fit(peak.model, peak.data["x"], bins=20), fit.plot_fit(binned):
        points, total, signal, _ = figure.axes[0].lines
        assert_allclose(np.asarray(points.get_ydata(), float), counts)
        assert_allclose(
            [20 * line.get_ydata().mean() for line in (total, signal)], [1000, 300], 1e-4
        )
        assert 0.4 < np.std([bar.get_height() for bar in figure.axes[1].patches]) < 1.6


def test_a_plot_of_a_contour(peak):
    region = fit.contour(peak.loss, fit.minimize(peak.loss), "mean", "width", count=8)
    (axes,) = fit.plot_contour(region).axes
    assert_allclose(axes.patches[0].get_xy()[:8].T, [region.x, region.y])


@pytest.mark.parametrize("module", [stitch, fit, stitch.nn])
def test_all_that_is_public_has_a_docstring(module):
    for name in module.__all__:
        thing = getattr(module, name)
        members = vars(thing).items() if inspect.isclass(thing) else ()
        for label, each in [(name, thing), *members]:
            if not label.startswith("_") and (callable(each) or isinstance(each, property)):
                assert each.__doc__, f"{name}: {label}"


@pytest.mark.parametrize("mean", [0.5, 0.5025])
def test_a_peak_far_narrower_than_a_bin_is_drawn_at_the_bins_mean(mean):
    x = fit.Observable("x", 0, 2)
    model = fit.extended_mixture([fit.gaussian(x, mean, 1e-4), fit.uniform(x)], [1000, 200])
    figure = fit.plot_fit(model, fit.Histogram(fit.Axis(x, 2), [1100, 100]))
    curve = next(line for line in figure.axes[0].lines if len(line.get_xdata()) > 2)
    assert_allclose(curve.get_ydata(), np.where(curve.get_xdata() < 1, 1100, 100))


def test_a_plot_shows_every_component_and_sample_however_many():
    x = fit.Observable("x", 0, 1)
    parts = [fit.uniform(x).named(f"part {number}") for number in range(12)]
    figure = fit.plot_fit(fit.extended_mixture(parts, [1] * 12), np.array([0.5]), bins=1001)
    assert len(figure.axes[0].get_legend().get_texts()) == 2 + 12
    assert len(figure.axes[1].patches) == 1001

    model = fit.HistFactory()
    for name in "ab":
        channel = model.channel(name, [5, 0])
        for number in range(12):
            channel.sample(f"sample {number}", [1, 2]).normfactor("mu")
    first, _, second, _ = fit.plot_fit(model.loss()).axes
    assert (first.get_title(), second.get_title()) == ("a", "b")
    assert len(first.patches) == 12
    assert_allclose(first.patches[-1].get_data().values, [12, 24])
