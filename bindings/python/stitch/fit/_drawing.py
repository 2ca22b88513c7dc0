"""What all plots share. Matplotlib is imported only when a figure is made."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ModelError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 10_000
LEGEND_ROWS = 6
MOST_ENTRIES = 24


def new_figure(width: float, height: float) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def new_grid(count: int, width: float, height: float, columns: int = 0) -> list[tuple[Any, Any]]:
    """A new figure with each of its cells."""
    columns = columns or (3 if count == 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = new_figure(width * columns, height * rows)
    cells = figure.add_gridspec(rows, columns)
    return [(figure, cells[place]) for place in range(count)]


def axes_or_new(given: Axes | None) -> Any:
    return new_figure(6, 4.2).add_subplot() if given is None else given_axes(given, "", [1])[0]


def given_axes(given: Any, advice: str, counts: Iterable[int]) -> list[Any]:
    """The user's Axes as a list, which must have one of those lengths."""
    from matplotlib.axes import Axes

    listed = list(np.ravel(np.array(given, dtype=object)))
    if not all(isinstance(each, Axes) for each in listed):
        raise TypeError(f"`ax` takes Matplotlib's Axes, not {given!r}")
    if len(listed) not in counts:
        raise ModelError(f"`ax` holds {len(listed)} Axes, but {advice or 'the plot needs one'}")
    return listed


def plain(text: Any) -> None:
    """A name is not TeX, whatever it holds."""
    text.set(parse_math=False, usetex=False)


def _wrapped(title: str, width: int) -> str:
    """It breaks between clauses if it can."""
    clauses = title.split(", ")
    text = clauses[0]
    for clause in clauses[1:]:
        fits = len(text.rpartition("\n")[2]) + 2 + len(clause) <= width
        text += (", " if fits else ",\n") + clause
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def label(axes: Any, x: str = "", y: str = "", title: str = "") -> None:
    """What is empty leaves the user's own text as it is."""
    title = _wrapped(title, max(30, int(12 * axes.bbox.width / axes.figure.dpi)))
    for write, text in (axes.set_xlabel, x), (axes.set_ylabel, y), (axes.set_title, title):
        if text:
            plain(write(text))


def name_bins(axis: Any, edges: Any, names: list[str], upright: bool = False) -> None:
    if names:
        centres = (edges[:-1] + edges[1:]) / 2
        axis.set_ticks(centres, names, parse_math=False, usetex=False, rotation=90 * upright)


def legend(axes: Any, entries: list[tuple[Any, str]], **style: Any) -> Any:
    # Matplotlib leaves out labels that start with an underscore, so they are set afterwards.
    artists = [artist for artist, _ in entries]
    made = axes.legend(artists, ["-"] * len(entries), fontsize="small", **style)
    for text, (_, name) in zip(made.get_texts(), entries, strict=True):
        text.set_text(name)
        plain(text)
    return made


def _legend_above(axes: Any, entries: list[tuple[Any, str]], x: Any, y: Any) -> None:
    """In the upper corner with more room. The axis grows until the points pass below it."""
    if len(entries) > MOST_ENTRIES:
        rest = axes.plot([], [], " ")[0], f"and {len(entries) - MOST_ENTRIES + 1} more"
        entries = [*entries[: MOST_ENTRIES - 1], rest]
    columns = min(math.ceil(len(entries) / LEGEND_ROWS), 3)
    style = {"ncols": columns, "frameon": False}
    box = legend(axes, entries, **style, loc="upper right").get_window_extent()
    width = box.width / axes.bbox.width + 0.04
    room = max(0.94 - box.height / axes.bbox.height, 0.45)
    to_fractions = axes.transData + axes.transAxes.inverted()
    across, up = to_fractions.transform(np.column_stack([x, y])).T
    up = np.clip(np.nan_to_num(up), 0, 1)
    left, right = (up[side].max(initial=0) for side in (across < width, across > 1 - width))
    corner = "upper right" if right <= max(left, room) else "upper left"
    legend(axes, entries, **style, loc=corner).set_in_layout(False)
    if min(left, right) > room:
        axes.set_ylim(top=to_fractions.inverted().transform((0, min(left, right) / room))[1])


def _number_short_axis(axes: Any) -> None:
    """A logarithmic axis of under two decades gets plain numbers, at 1, 2 and 5."""
    from matplotlib import ticker

    lower, upper = axes.get_ylim()
    if upper < 100 * lower:
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())


def draw_spectrum(spectrum: Any, top: Any, bottom: Any, logarithmic: bool) -> None:
    """`bottom` takes the pulls, unless it is None."""
    edges, counts, scales = spectrum.edges, spectrum.counts, spectrum.scales
    centres = (edges[:-1] + edges[1:]) / 2
    # An asymmetry of 0 has an interval below 0, and an empty bin has not.
    shown = ((counts != 0) | (spectrum.expected != 0) | (spectrum.lower < 0)) & ~np.isnan(counts)
    bars = (np.array([counts - spectrum.lower, spectrum.upper - counts]) * scales)[:, shown]
    points = top.errorbar(centres[shown], (counts * scales)[shown], bars, fmt="k.", lw=1, zorder=3)
    entries = [(points, "data")]
    for number, curve in enumerate(spectrum.curves):
        (line,) = top.plot(spectrum.positions, curve.values, "--" if number else "-")
        line.set_zorder(2 if number else 2.1)
        entries.append((line, curve.name))
    floor = 0
    for layer in spectrum.layers:
        entries.insert(1, (top.stairs(layer.values, edges, baseline=floor, fill=True), layer.name))
        floor = layer.values
    for lower, upper in spectrum.excluded:
        top.axvspan(lower, upper, color="0.5", alpha=0.12, lw=0)
    top.set_yscale("log" if logarithmic else "linear")
    top.set_xlim(edges[0], edges[-1])
    top.set_ylim(spectrum.logarithmic_limits if logarithmic else spectrum.linear_limits)
    label(top, y=spectrum.y_title, title=spectrum.title)

    x, y = centres[shown], (spectrum.upper * scales)[shown]
    if spectrum.curves:
        x, y = np.append(x, spectrum.positions), np.append(y, spectrum.curves[0].values)
    else:
        x, y = np.concatenate([x, edges[:-1], edges[1:]]), np.concatenate([y, floor, floor])
    _legend_above(top, entries, x, y)
    if logarithmic:
        _number_short_axis(top)

    upright = len(spectrum.states) * max(map(len, spectrum.states), default=0) > 50
    for axes in top, bottom or top:
        name_bins(axes.xaxis, edges, spectrum.states, upright)
    label(bottom or top, spectrum.x_title)
    if bottom is not None:
        top.tick_params(labelbottom=False)
        _draw_pulls(spectrum, bottom)


def _draw_pulls(spectrum: Any, axes: Any) -> None:
    edges, pulls = spectrum.edges, spectrum.pulls
    reach = 1.15 * np.abs(pulls[np.isfinite(pulls)]).max(initial=3)
    pulls = np.nan_to_num(pulls, posinf=reach, neginf=-reach)
    axes.fill_between(edges[[0, -1]], -2, 2, color="0.5", alpha=0.12, lw=0)
    if len(pulls) <= MOST_BARS:
        axes.bar((edges[:-1] + edges[1:]) / 2, pulls, np.diff(edges), color="0.5")
    else:
        axes.stairs(pulls, edges, fill=True, color="0.5")
    axes.axhline(0, color="k", lw=0.8)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(-reach, reach))
    label(axes, y="pull")


def draw_map(numbers: Any, part: str, axes: Any, logarithmic: bool) -> None:
    """`part` is "data", "model" or "pulls"."""
    from matplotlib.colors import LogNorm, Normalize

    x, y = numbers.x, numbers.y
    values = {"data": numbers.counts, "model": numbers.expected, "pulls": numbers.pulls}[part]
    style: dict[str, Any]
    if part == "pulls":
        style = {"norm": Normalize(*numbers.pull_limits), "cmap": "coolwarm"}
        values = np.where(np.isinf(values), np.clip(values, *numbers.pull_limits), values)
    elif logarithmic:
        style = {"norm": LogNorm(*numbers.logarithmic_limits)}
        values = np.where(values <= 0, numbers.logarithmic_limits[0], values)
    else:
        style = {"norm": Normalize(*numbers.linear_limits)}
    grid = values.reshape(len(x.edges) - 1, -1).T
    # As an image, the bins have no seams between them in a PDF.
    mesh = axes.pcolormesh(x.edges, y.edges, grid, rasterized=True, **style)
    axes.figure.colorbar(mesh, ax=axes, label="pull" if part == "pulls" else "events / bin")
    name_bins(axes.xaxis, x.edges, x.states, len("".join(x.states)) > 30)
    name_bins(axes.yaxis, y.edges, y.states)
    label(axes, x.title, y.title, f"{numbers.title}: {part}" if numbers.title else part)
