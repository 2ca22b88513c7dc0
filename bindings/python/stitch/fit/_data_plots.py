"""Plots of data against a model. Their numbers all come from the library."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .. import _core
from .._convert import integer, require
from .._errors import ModelError
from ._data import Data, Histogram, as_dataset
from ._density import Density
from ._drawing import draw_map, draw_spectrum, given_axes, new_grid
from ._files import Model
from ._fit_range import FitRange
from ._losses import Loss, ModelChannel
from ._quantities import Observable, Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Name: TypeAlias = Observable | str
Cut: TypeAlias = FitRange | Mapping[Any, Any] | None
Derived: TypeAlias = Mapping[Any, Quantity] | None
Part: TypeAlias = Literal["data", "model", "pulls"]


def _name(given: Name) -> str:
    return given.name if isinstance(given, Observable) else require(given, str, "an observable")


def _observable(given: Name) -> Observable:
    return given if isinstance(given, Observable) else Observable(_name(given))


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, str | Observable) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


class _Source:
    """The channels of what a plot was given."""

    def __init__(self, call: str, model: Density | Loss | Model, data: Data) -> None:
        self.loss: Loss | None = None
        if isinstance(model, Density):
            if data is None:
                raise TypeError(f"{call}: a Density needs its data too")
            if not isinstance(data, Histogram):
                data = as_dataset(data, model.observables + model.conditions, copy=False)
            self.channels = [ModelChannel("", model, data)]
            return
        if data is not None:
            raise TypeError(f"{call}: a Loss or a Model has its own data")
        self.loss = model.loss if isinstance(model, Model) else require(model, Loss, "the model")
        terms = self.loss._terms or (self.loss,)
        self.channels = [channel for term in terms for channel in term._channels]

    @property
    def cores(self) -> list[Any]:
        made = []
        for each in self.channels:
            core = each.data._core
            data = (None, core) if isinstance(each.data, Histogram) else (core, None)
            name = each.name if len(self.channels) > 1 else ""
            made.append(_core.PlotChannel(name, each.density._core, *data, each.fit_range._core))
        return made

    def states(self, name: str) -> dict[str, float]:
        """Empty unless that is a category."""
        for density in (each.density._core for each in self.channels):
            for x in density.observables() + density.conditions():
                if x.name() == name:
                    return {label: value for value, label in x.states()}
        return {}

    def values(self, name: str, given: Iterable[float | str]) -> list[float]:
        """Of states that are given by value or by label."""
        states = self.states(name)
        for state in given:
            if state not in (states if isinstance(state, str) else states.values()):
                raise ModelError(
                    f"{name!r} has no state {state!r}; it has {[*states.items()][:20]}"
                )
        return [states[state] if isinstance(state, str) else state for state in given]

    def cut(self, given: Cut) -> FitRange:
        if given is None or isinstance(given, FitRange):
            return given or FitRange()
        if not isinstance(given, Mapping):
            raise TypeError(f"a cut is a dict from observables to windows or states, not {given!r}")
        whole = FitRange()
        for key, part in given.items():
            name = _name(key)
            if self.states(name) or isinstance(part, str):
                whole &= FitRange.states(name, self.values(name, _listed(part)))
            else:
                ends: Any = (part, part) if isinstance(part, numbers.Real) else part
                whole &= {name: ends}
        return whole

    def options(
        self,
        observables: Name | Iterable[Name] | None,
        derived: Derived,
        cut: Cut,
        by: Name | Literal[False] | None,
        bins: int | None,
        title: str,
        states: Sequence[float] | None = None,
    ) -> Any:
        return _core.SpectrumOptions(
            0 if bins is None else integer(bins, "bins", 1, 10000),
            require(title, str, "the title"),
            [] if observables is None else [_name(x) for x in _listed(observables)],
            [
                (_observable(x)._core, require(value, Quantity, "what is derived")._core)
                for x, value in dict(derived or {}).items()
            ],
            self.cut(cut)._core,
            None if by is None or by is False else _name(by),
            by is False,
            None if states is None else tuple(map(float, states)),
        )


def _frames(call: str, count: int, pulls: bool, ax: Any) -> list[tuple[Any, Any]]:
    """For each panel, the Axes of its spectrum and that of its pulls, or None."""
    if count == 0:
        raise ModelError(f"{call}: the loss has no density with data, and no HistFactory channel")
    if ax is not None:
        if count > 1:
            raise ModelError(
                f"{call}: `ax` takes one panel, but there are {count}; choose one with "
                "`observables` and `cut`, or give one channel's density and data"
            )
        top, *rest = given_axes(ax, "a panel needs one, or a second for its pulls", [1, 2])
        return [(top, rest[0] if rest and pulls else None)]
    frames = []
    for figure, cell in new_grid(count, 6, 4.8 if pulls else 4.2):
        parts = cell.subgridspec(2, 1, height_ratios=(3.5, 1)) if pulls else [cell]
        top = figure.add_subplot(parts[0])
        frames.append((top, figure.add_subplot(parts[1], sharex=top) if pulls else None))
    return frames


def plot_fit(
    model: Density | Loss | Model,
    data: Data = None,
    *,
    observables: Name | Iterable[Name] | None = None,
    derived: Derived = None,
    cut: Cut = None,
    by: Name | Literal[False] | None = None,
    bins: int | None = None,
    logarithmic: bool = False,
    title: str = "",
    pulls: bool = True,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Data, model and components at the parameters' current values, above the pull of each bin.

    Give a density with its events or Histogram, or else a loss or a model from a file, whose fit
    range is honoured. There is a panel for each of `observables`, by default all, of each channel;
    over 100 HistFactory channels share one.

    `cut` holds windows and states, as in `{m: (5.2, 5.3), tag: "B0"}`, and cuts both data and
    model. `by` is a Category whose states get panels of their own, as those of a simultaneous
    density do unless `by` is False. `ax` takes a single panel: one Axes, or two to have its pulls.

    `derived` adds axes that are functions of the model's, as in `{"s23": dalitz.s23}`. The model is
    a histogram in them, of its simulated events or of a toy of a million.
    """
    source = _Source("plot_fit", model, data)
    options = source.options(observables, derived, cut, by, bins, title)
    spectra = _core.projected_spectra(source.cores, options)
    if source.loss is not None and observables is None:
        spectra += _core.stacked_spectra(source.loss._core, title)
    frames = _frames("plot_fit", len(spectra), pulls, ax)
    for spectrum, (top, bottom) in zip(spectra, frames, strict=True):
        draw_spectrum(spectrum, top, bottom, logarithmic)
    return frames[0][0].figure


def plot_asymmetry(
    model: Density | Loss | Model,
    data: Data = None,
    *,
    category: Name,
    states: Sequence[float | str] | None = None,
    observables: Name | Iterable[Name] | None = None,
    derived: Derived = None,
    cut: Cut = None,
    by: Name | Literal[False] | None = None,
    bins: int | None = None,
    title: str = "",
    pulls: bool = True,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """(N+ - N-) / (N+ + N-) between two states of a category, in data and model.

    `states` are the values or labels of + and -: by default the greater and the lesser of two, or
    else 1 and -1. The rest is as in `plot_fit`.
    """
    source, name = _Source("plot_asymmetry", model, data), _name(category)
    if not source.channels:
        raise ModelError("plot_asymmetry: the loss has no density with data")
    source.channels = [each for each in source.channels if _has(each, name)] or source.channels
    values = None if states is None else source.values(name, _listed(states))
    if values is not None and len(values) != 2:
        raise ModelError(f"plot_asymmetry: give two states, not {states!r}")
    options = source.options(observables, derived, cut, by, bins, title, values)
    spectra = _core.asymmetry_spectra(source.cores, options, name)
    frames = _frames("plot_asymmetry", len(spectra), pulls, ax)
    for spectrum, (top, bottom) in zip(spectra, frames, strict=True):
        draw_spectrum(spectrum, top, bottom, False)
        top.axhline(0, color="0.6", lw=0.8, zorder=1)
    return frames[0][0].figure


def _has(channel: ModelChannel, name: str) -> bool:
    core = channel.density._core
    return any(x.name() == name for x in core.observables() + core.conditions())


def plot_map(
    model: Density | Loss | Model,
    data: Data = None,
    *,
    observables: Iterable[Name] | None = None,
    show: Part | Sequence[Part] = ("data", "model", "pulls"),
    derived: Derived = None,
    cut: Cut = None,
    by: Name | Literal[False] | None = None,
    bins: int | None = None,
    logarithmic: bool = False,
    title: str = "",
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Data, model and pulls as colour maps in two observables, as in a Dalitz plot.

    Name the two unless the model has no others but categories. `ax` holds an Axes for each map:
    each of `show`, for each state. The rest is as in `plot_fit`.
    """
    parts = _listed(show)
    if not parts or any(part not in ("data", "model", "pulls") for part in parts):
        raise ValueError(f'plot_map: `show` takes "data", "model" and "pulls", not {show!r}')
    source = _Source("plot_map", model, data)
    options = source.options(observables, derived, cut, by, bins, title)
    maps = _core.spectrum_maps(source.cores, options)
    panels = [(each, part) for each in maps for part in parts]
    if not panels:
        raise ModelError("plot_map: the loss has no density with data")
    if ax is None:
        cells = new_grid(len(panels), 4.9, 4.1, len(parts) if len(parts) > 1 else 0)
        frames = [figure.add_subplot(cell) for figure, cell in cells]
    else:
        advice = f"there are {len(panels)} maps; choose fewer with `show`"
        frames = given_axes(ax, advice, [len(panels)])
    for (each, part), axes in zip(panels, frames, strict=True):
        draw_map(each, part, axes, logarithmic)
    return frames[0].figure
