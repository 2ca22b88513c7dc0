"""The numbers that `plot_fit` draws: data and a model along one axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._convert import Array, Floats
from ._data import Axis, Dataset, Histogram
from ._density import Density
from ._histfactory import ChannelYields
from ._losses import ModelChannel
from ._quantities import Observable

CURVE_POINTS = 400
MOST_WHOLE_BINS = 200


@dataclass(eq=False)
class Spectrum:
    """Counts and curves are drawn per width of the narrowest bin, and layers as they are."""

    title: str
    x_title: str
    y_title: str
    edges: Floats
    counts: Floats
    variances: Floats | None
    expected: Floats
    scale: Floats | float = 1.0
    curves: list[tuple[str, Floats, Floats]] = field(default_factory=list)
    layers: list[tuple[str, Floats]] = field(default_factory=list)

    def error_bars(self) -> Floats:
        """Down and up. For Poisson counts, Wilson and Hilferty's form of Garwood's interval."""
        if self.variances is not None:
            return np.sqrt([self.variances, self.variances])
        n = np.maximum(self.counts, 0)
        low, high = np.maximum(n, 0.25), n + 1
        lower = low * (1 - 1 / (9 * low) - 1 / (3 * np.sqrt(low))) ** 3
        upper = high * (1 - 1 / (9 * high) + 1 / (3 * np.sqrt(high))) ** 3
        return np.array([n - np.clip(lower, 0, n), upper - n])

    def pulls(self) -> Floats:
        """The signed root of each bin's deviance; with weights, its excess over its error."""
        n, excess = self.counts, self.counts - self.expected
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.variances is not None:
                return np.where(self.variances > 0, excess / np.sqrt(self.variances), np.nan)
            deviance = 2 * (np.where(n == 0, 0, n * np.log(n / self.expected)) - excess)
            return np.copysign(np.sqrt(np.maximum(deviance, 0)), excess)


def stacked(channel: ChannelYields) -> Spectrum:
    counts, axes = channel.observed.counts.ravel(), channel.observed.axes
    is_line = len(axes) == 1
    edges = axes[0].edges if is_line else np.arange(len(counts) + 1.0)
    expected = sum(channel.samples.values(), np.zeros(len(counts)))
    x_title, layers = axes[0].name if is_line else "bin", list(channel.samples.items())
    return Spectrum(channel.name, x_title, "events", edges, counts, None, expected, layers=layers)


def project(channel: ModelChannel, bins: int | None) -> list[Spectrum]:
    """One spectrum for each observable of the channel's density."""
    model, data = channel.density, channel.data
    limiting = model.observables + model.conditions
    spectra = []
    if isinstance(data, Histogram):
        events = _bin_centres(data).within(*limiting)
        for x in model.observables:
            axis = next(axis for axis in data.axes if axis.name == x.name)
            counts = Histogram.from_events(axis, events).counts
            variances = None
            if data.variances is not None:
                squares = _bin_centres(Histogram(data.axes, data.variances)).within(*limiting)
                variances = Histogram.from_events(axis, squares).counts
            spectra.append(
                _with_model(channel, x, Histogram(axis, counts, variances=variances), events)
            )
        return spectra
    events = data.within(*limiting)
    for x in model.observables:
        edges, is_discrete = _edges(x, events[x], bins)
        histogram = Histogram.from_events(Axis(x, edges), events)
        spectra.append(_with_model(channel, x, histogram, events, is_discrete=is_discrete))
    return spectra


def _bin_centres(histogram: Histogram) -> Dataset:
    centres = [(axis.edges[:-1] + axis.edges[1:]) / 2 for axis in histogram.axes]
    grids = zip(histogram.axes, np.meshgrid(*centres, indexing="ij"), strict=True)
    return Dataset(
        {axis.name: grid.ravel() for axis, grid in grids}, weights=histogram.counts.ravel()
    )


def _edges(x: Observable, values: Floats, bins: int | None) -> tuple[Array, bool]:
    lower, upper = x.range
    if math.isinf(lower):
        lower = values.min() if values.size else min(upper - 1, 0)
    if math.isinf(upper):
        upper = values.max() if values.size else 0
    if upper <= lower:
        upper = lower + max(1, abs(lower))
    if values.size and upper - lower <= MOST_WHOLE_BINS and (values == np.floor(values)).all():
        return np.arange(math.ceil(lower) - 0.5, math.floor(upper) + 1), True
    bins = bins or 10 * round(min(max(0.15 * math.sqrt(values.size), 1), 10))
    return np.linspace(lower, upper, bins + 1), False


def _level_unresolved_bins(
    heights: Floats, edges: Floats, events: float, probability: Callable[[float, float], float]
) -> None:
    """A bin whose row of `heights` misjudges a narrow peak is drawn at its mean height instead."""

    def differ(a: float, b: float, share: float) -> bool:
        """By enough to move the pull of a bin with that share of the events."""
        return abs(events * (a - b)) > 0.2 * math.sqrt(1 + abs(events * share))

    sums, whole = heights.mean(axis=1) * np.diff(edges), probability(edges[0], edges[-1])
    if differ(sums.sum(), whole, whole / len(sums)):
        for row, (lower, upper) in enumerate(itertools.pairwise(edges)):
            share = probability(lower, upper)
            if differ(sums[row], share, share):
                heights[row] = share / (upper - lower)


def _with_model(
    channel: ModelChannel,
    x: Observable,
    data: Histogram,
    given: Dataset,
    *,
    is_discrete: bool = False,
) -> Spectrum:
    """The middles of equal parts of each bin serve both to draw the model and to integrate it."""
    model, edges = channel.density, data.axes[0].edges
    widths = np.diff(edges)
    parts = 1 if is_discrete else max(4, CURVE_POINTS // len(widths))
    places = (edges[:-1, None] + widths[:, None] * (np.arange(parts) + 0.5) / parts).ravel()
    unit, total = widths.min(), data.counts.sum()

    def curve(name: str, density: Density, events: float) -> tuple[str, Floats, Floats]:
        def probability(lower: float, upper: float) -> float:
            is_all = lower <= x.range[0] and x.range[1] <= upper
            return 1.0 if is_all else density.probability(x, lower, upper, given=given)

        heights = density.projection(x, places, given=given).reshape(-1, parts)
        if not is_discrete:
            _level_unresolved_bins(heights, edges, events, probability)
        return name, places, events * unit * heights.ravel()

    curves = [curve("model", model, model.expected_count if model.is_extended else total)]
    if len(components := model.components) > 1:
        yields = model.coefficients * (1 if model.is_extended else total)
        for component, events in zip(components, yields, strict=True):
            if x.name in (own.name for own in component.observables):
                curves.append(curve(component.name, component, events))
    expected = curves[0][2].reshape(-1, parts).mean(axis=1) * widths / unit
    titles = channel.name, x.name, f"events / {unit:.4g}"
    return Spectrum(*titles, edges, data.counts, data.variances, expected, unit / widths, curves)
