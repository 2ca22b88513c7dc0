"""Plots. Each gives a Matplotlib figure, and imports Matplotlib only when it is called."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._convert import integer, require
from .._errors import ModelError
from ._data import Data, Histogram, as_dataset
from ._density import Density
from ._files import Model
from ._inference import Contour, Scan
from ._limits import UpperLimit
from ._losses import Loss, ModelChannel
from ._results import Interval
from ._toys import Pulls, ToyStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 16
MOST_BARS = 10_000
MOST_PARAMETERS = 600
SELECTED_PARAMETERS = 60


def _figure(width: float, height: float) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def _grid(count: int, width: float, height: float) -> tuple[Any, list[Any]]:
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = _figure(width * columns, height * rows)
    cells = figure.add_gridspec(rows, columns)
    return figure, [cells[place] for place in range(count)]


def _axes(given: Axes | None) -> Any:
    return _figure(6, 4.2).add_subplot() if given is None else given


def _plain(text: Any) -> None:
    """A name is not TeX, whatever it holds."""
    text.set(parse_math=False, usetex=False)


def _label(axes: Any, x: str = "", y: str = "", title: str = "") -> None:
    for text in (axes.set_xlabel(x), axes.set_ylabel(y), axes.set_title(title)):
        _plain(text)


def _legend(axes: Any, entries: list[tuple[Any, str]]) -> None:
    # Matplotlib leaves out labels that start with an underscore, so they are set afterwards.
    legend = axes.legend([artist for artist, _ in entries], ["-"] * len(entries), fontsize="small")
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)
        _plain(text)


def _draw(spectrum: Any, top: Any, bottom: Any, logarithmic: bool) -> None:
    edges, counts, scales = spectrum.edges, spectrum.counts, spectrum.scales
    centres = (edges[:-1] + edges[1:]) / 2
    shown = (counts != 0) | (spectrum.expected != 0)
    bars = (np.array([counts - spectrum.lower, spectrum.upper - counts]) * scales)[:, shown]
    points = top.errorbar(centres[shown], (counts * scales)[shown], bars, fmt="k.", lw=1)
    entries = [(points, "data")]
    for number, curve in enumerate(spectrum.curves):
        (line,) = top.plot(spectrum.positions, curve.values, "--" if number else "-")
        entries.append((line, curve.name))
    floor = 0
    for layer in spectrum.layers:
        entries.append((top.stairs(layer.values, edges, baseline=floor, fill=True), layer.name))
        floor = layer.values
    top.set(xlim=(edges[0], edges[-1]), yscale="log" if logarithmic else "linear")
    _label(top, y=spectrum.y_title, title=spectrum.title)
    _legend(top, entries)
    top.tick_params(labelbottom=False)
    pulls = np.nan_to_num(spectrum.pulls, posinf=0)
    if len(pulls) <= MOST_BARS:
        bottom.bar(centres, pulls, np.diff(edges), color="0.5")
    else:
        bottom.stairs(pulls, edges, fill=True, color="0.5")
    bottom.axhline(0, color="k", lw=0.8)
    _label(bottom, spectrum.x_title, "pull")


def _projected(channel: ModelChannel, bins: int) -> list[Any]:
    core = channel.data._core
    events, histogram = (None, core) if isinstance(channel.data, Histogram) else (core, None)
    return _core.projected_spectra(channel.name, channel.density._core, events, histogram, bins)


def _spectra(model: Density | Loss | Model, data: Data, bins: int) -> list[Any]:
    if isinstance(model, Density):
        if data is None:
            raise TypeError("plot_fit: a Density needs its data too")
        if not isinstance(data, Histogram):
            data = as_dataset(data, model.observables + model.conditions, copy=False)
        return _projected(ModelChannel("", model, data), bins)
    if data is not None:
        raise TypeError("plot_fit: a Loss or a Model has its own data")
    loss = model.loss if isinstance(model, Model) else require(model, Loss, "the model")
    channels = [channel for term in loss._terms or (loss,) for channel in term._channels]
    projections = [spectrum for channel in channels for spectrum in _projected(channel, bins)]
    return projections + _core.stacked_spectra(loss._core)


def plot_fit(
    model: Density | Loss | Model,
    data: Data = None,
    *,
    bins: int | None = None,
    logarithmic: bool = False,
) -> Figure:
    """Data, model and components at the parameters' current values, above the pull of each bin.

    Give a density with its events or Histogram, or else a loss or a model from a file. There is a
    panel for each observable of each channel; over 100 HistFactory channels share one.
    """
    spectra = _spectra(model, data, 0 if bins is None else integer(bins, "bins", 1, 10000))
    if not spectra:
        raise ModelError("plot_fit: the loss has no density with data, and no HistFactory channel")
    figure, cells = _grid(len(spectra), 6, 4.8)
    for spectrum, cell in zip(spectra, cells, strict=True):
        parts = cell.subgridspec(2, 1, height_ratios=(3.5, 1))
        top = figure.add_subplot(parts[0])
        _draw(spectrum, top, figure.add_subplot(parts[1], sharex=top), logarithmic)
    return figure


def plot_scan(scan: Scan, interval: Interval | None = None, *, ax: Axes | None = None) -> Figure:
    """A profile, and an interval on it. Points whose fit failed are hollow."""
    order = np.argsort(require(scan, Scan, "the scan").values)
    x, y, failed = scan.values[order], scan.delta_nll[order], ~scan.converged[order]
    axes = _axes(ax)
    (line,) = axes.plot(x, y, ".-")
    axes.plot(x[failed], y[failed], "o", color=line.get_color(), markerfacecolor="white")
    for level in (0.5, 2.0, 4.5):
        if (y >= level).any():
            axes.axhline(level, color="0.6", lw=0.8, ls="--")
    if interval is not None and np.isfinite([interval.lower, interval.upper]).all():
        axes.axvspan(interval.lower, interval.upper, alpha=0.15)
    _label(axes, scan.parameter, "rise of the NLL")
    return axes.figure


def plot_contour(contours: Contour | Iterable[Contour], *, ax: Axes | None = None) -> Figure:
    """The outline of one region, or of several in the same two parameters."""
    axes = _axes(ax)
    for contour in [contours] if isinstance(contours, Contour) else contours:
        axes.fill(contour.x, contour.y, facecolor=(0.12, 0.47, 0.71, 0.2), edgecolor="C0")
        _label(axes, *contour.parameters)
    return axes.figure


def plot_limit(limit: UpperLimit, *, ax: Axes | None = None) -> Figure:
    """Observed and expected CLs with their bands, from `upper_limit` with `scan_points`."""
    if not require(limit, UpperLimit, "the limit").scan:
        raise ModelError("plot_limit: the limit holds no scan; give upper_limit some scan_points")
    x = [point.value for point in limit.scan]
    band = np.array([point.expected for point in limit.scan]).T
    axes = _axes(ax)
    entries = [
        (axes.fill_between(x, band[0], band[4], color="gold"), "±2σ"),
        (axes.fill_between(x, band[1], band[3], color="limegreen"), "±1σ"),
        (axes.plot(x, band[2], "k--")[0], "expected"),
        (axes.plot(x, [point.observed for point in limit.scan], "k-")[0], "observed"),
    ]
    axes.axhline(1 - limit.confidence, color="red", lw=1)
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.05))
    _label(axes, limit.parameter, "CLs")
    _legend(axes, entries[::-1])
    return axes.figure


def _departure(pulls: Pulls) -> float:
    """From a unit Gaussian. A mean or a width that is unknown adds nothing."""
    return sum(abs(part) for part in (pulls.mean, pulls.width - 1) if not math.isnan(part))


def plot_pulls(study: ToyStudy) -> Figure:
    """Each parameter's pulls beside a unit Gaussian; for more than 16, their means and widths.

    Of more than 600 parameters, it shows the 60 that are furthest from a unit Gaussian.
    """
    pulls = {name: study.pulls(name) for name in require(study, ToyStudy, "the study").truth}
    if not pulls:
        raise ModelError("plot_pulls: the study has no free parameter")
    title = ""
    if len(pulls) > MOST_PARAMETERS:
        title = f"the {SELECTED_PARAMETERS} of {len(pulls)} furthest from a unit Gaussian"
        ranked = sorted(pulls.items(), key=lambda item: -_departure(item[1]))
        pulls = dict(ranked[:SELECTED_PARAMETERS])
    if len(pulls) > MOST_PANELS:
        axes = _figure(6, 1 + 0.2 * len(pulls)).add_subplot()
        means, widths = zip(*((each.mean, each.width) for each in pulls.values()), strict=True)
        axes.axvspan(-1, 1, color="0.9")
        axes.errorbar(means, range(len(pulls)), xerr=widths, fmt="k.")
        axes.set_yticks(range(len(pulls)), list(pulls), parse_math=False, usetex=False)
        axes.invert_yaxis()
        _label(axes, "mean and width of the pulls", title=title)
        return axes.figure
    figure, cells = _grid(len(pulls), 3.4, 2.6)
    for (name, each), cell in zip(pulls.items(), cells, strict=True):
        axes = figure.add_subplot(cell)
        spectrum = _core.pull_spectrum(each.values)
        axes.stairs(spectrum.counts, spectrum.edges, fill=True, color="0.7")
        axes.plot(spectrum.positions, spectrum.curves[0].values)
        title = f"mean {each.mean:.2f}, width {each.width:.2f}"
        if outliers := len(each.values) - int(spectrum.counts.sum()):
            title += f"\n{outliers} off the axis"
        _label(axes, f"pull of {name}", "toys", title)
    return figure
