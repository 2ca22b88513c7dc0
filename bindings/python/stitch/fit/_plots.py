"""Plots. Each gives a Matplotlib figure, and imports Matplotlib only when it is called."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._convert import require
from .._errors import ModelError
from ._data_plots import plot_asymmetry, plot_fit, plot_map
from ._drawing import axes_or_new, given_axes, label, legend, new_figure, new_grid
from ._inference import Contour, Scan
from ._limits import UpperLimit
from ._results import Interval
from ._toys import Pulls, ToyStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "plot_asymmetry",
    "plot_contour",
    "plot_fit",
    "plot_limit",
    "plot_map",
    "plot_pulls",
    "plot_scan",
]

MOST_PANELS = 16
MOST_PARAMETERS = 600
SELECTED_PARAMETERS = 60


def plot_scan(scan: Scan, interval: Interval | None = None, *, ax: Axes | None = None) -> Figure:
    """A profile, and an interval on it. Points whose fit failed are hollow."""
    order = np.argsort(require(scan, Scan, "the scan").values)
    x, y, failed = scan.values[order], scan.delta_nll[order], ~scan.converged[order]
    axes = axes_or_new(ax)
    (line,) = axes.plot(x, y, ".-")
    axes.plot(x[failed], y[failed], "o", color=line.get_color(), markerfacecolor="white")
    for level in (0.5, 2.0, 4.5):
        if (y >= level).any():
            axes.axhline(level, color="0.6", lw=0.8, ls="--")
    if interval is not None and np.isfinite([interval.lower, interval.upper]).all():
        axes.axvspan(interval.lower, interval.upper, alpha=0.15)
    label(axes, scan.parameter, "rise of the NLL")
    return axes.figure


def plot_contour(contours: Contour | Iterable[Contour], *, ax: Axes | None = None) -> Figure:
    """The outline of one region, or of several in the same two parameters."""
    axes = axes_or_new(ax)
    for contour in [contours] if isinstance(contours, Contour) else contours:
        axes.fill(contour.x, contour.y, facecolor=(0.12, 0.47, 0.71, 0.2), edgecolor="C0")
        label(axes, *contour.parameters)
    return axes.figure


def plot_limit(limit: UpperLimit, *, ax: Axes | None = None) -> Figure:
    """Observed and expected CLs with their bands, from `upper_limit` with `scan_points`."""
    if not require(limit, UpperLimit, "the limit").scan:
        raise ModelError("plot_limit: the limit holds no scan; give upper_limit some scan_points")
    x = [point.value for point in limit.scan]
    band = np.array([point.expected for point in limit.scan]).T
    axes = axes_or_new(ax)
    entries = [
        (axes.fill_between(x, band[0], band[4], color="gold"), "±2σ"),
        (axes.fill_between(x, band[1], band[3], color="limegreen"), "±1σ"),
        (axes.plot(x, band[2], "k--")[0], "expected"),
        (axes.plot(x, [point.observed for point in limit.scan], "k-")[0], "observed"),
    ]
    axes.axhline(1 - limit.confidence, color="red", lw=1)
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.05))
    label(axes, limit.parameter, "CLs")
    legend(axes, entries[::-1])
    return axes.figure


def _departure(pulls: Pulls) -> float:
    """From a unit Gaussian. A mean or a width that is unknown adds nothing."""
    return sum(abs(part) for part in (pulls.mean, pulls.width - 1) if not math.isnan(part))


def plot_pulls(
    study: ToyStudy,
    *,
    parameters: str | Iterable[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Each parameter's pulls beside a unit Gaussian; for more than 16, their means and widths.

    Of more than 600 parameters, it shows the 60 that are furthest from a unit Gaussian.
    `parameters` chooses some by name. `ax` holds an Axes for each, or one for all, which then shows
    their means and widths.
    """
    names: Iterable[str] = require(study, ToyStudy, "the study").truth
    if parameters is not None:
        names = [parameters] if isinstance(parameters, str) else parameters
    pulls = {name: study.pulls(name) for name in names}
    if not pulls:
        raise ModelError("plot_pulls: the study has no free parameter")
    title = ""
    if len(pulls) > MOST_PARAMETERS:
        title = f"the {SELECTED_PARAMETERS} of {len(pulls)} furthest from a unit Gaussian"
        ranked = sorted(pulls.items(), key=lambda item: -_departure(item[1]))
        pulls = dict(ranked[:SELECTED_PARAMETERS])
    advice = f"{len(pulls)} parameters need one in all, or one each"
    frames = [] if ax is None else given_axes(ax, advice, [1, len(pulls)])
    if len(pulls) > (len(frames) or MOST_PANELS):
        axes = frames[0] if frames else new_figure(6, 1 + 0.2 * len(pulls)).add_subplot()
        means, widths = zip(*((each.mean, each.width) for each in pulls.values()), strict=True)
        axes.axvspan(-1, 1, color="0.9")
        axes.errorbar(means, range(len(pulls)), xerr=widths, fmt="k.")
        axes.set_yticks(range(len(pulls)), list(pulls), parse_math=False, usetex=False)
        axes.invert_yaxis()
        label(axes, "mean and width of the pulls", title=title)
        return axes.figure
    frames = frames or [figure.add_subplot(cell) for figure, cell in new_grid(len(pulls), 3.4, 2.6)]
    for (name, each), axes in zip(pulls.items(), frames, strict=True):
        spectrum = _core.pull_spectrum(each.values)
        axes.stairs(spectrum.counts, spectrum.edges, fill=True, color="0.7")
        axes.plot(spectrum.positions, spectrum.curves[0].values)
        title = f"mean {each.mean:.2f}, width {each.width:.2f}"
        if outliers := len(each.values) - int(spectrum.counts.sum()):
            title += f"\n{outliers} off the axis"
        label(axes, f"pull of {name}", "toys", title)
    return frames[0].figure
