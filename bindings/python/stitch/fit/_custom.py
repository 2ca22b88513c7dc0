"""Densities of your own shapes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import _core
from .._convert import require, require_each
from .._errors import ModelError
from .._graph import Operand
from ._data import Data, Dataset, Weights, _columns_of, as_dataset
from ._density import Density
from ._quantities import Category, Observable, Quantity, QuantityLike, core_of, derived
from ._shapes import _quantities


def _with_varying_columns(events: Dataset, table: Any, conditions: Iterable[str] = ()) -> Dataset:
    """Simulated `events`, with marks of how the rest of their `table` varies in conditions.

    A model refuses simulated events that differ in one of its conditions. The category of
    `simultaneous` is not known yet, so any column with few values may be one.
    """
    most_states = 1000
    marks = {}
    for name, key in (_columns_of(table) or {}).items():
        if name in events:
            continue
        try:
            column = np.asarray(table[key])
        except ValueError:  # Rows of different lengths.
            continue
        if column.shape != (len(events),) or not len(events):
            continue
        if name in conditions or len(set(map(str, column[: 2 * most_states]))) <= most_states:
            marks[name] = np.asarray(column != column[0], dtype=float)
    if not marks:
        return events
    return Dataset({**{name: events[name] for name in events}, **marks}, weights=events.weights)


def _simulated(
    data: Data, observables: list[Observable], weights: Weights, conditions: Iterable[str] = ()
) -> Dataset | None:
    if data is None:
        if weights is not None:
            raise TypeError("`weights` are those of the events in `integrate_over`; give these too")
        return None
    columns = _columns_of(data) or {}
    events = as_dataset(data, [x for x in observables if x.name in columns] or observables, weights)
    return _with_varying_columns(events, data, conditions)


def _closed_form(
    function: Callable[..., Operand], arguments: list[QuantityLike], conditions: list[Observable]
) -> Quantity:
    """Calls `function` with the longest list of the shape's arguments that it takes."""
    integrated = [x for x in arguments if isinstance(x, Observable) and x not in conditions]
    continuous = [x for x in integrated if not isinstance(x, Category)]
    for left_out in ([], continuous, integrated):
        kept = [each for each in arguments if not any(each is x for x in left_out)]
        try:
            inspect.signature(function).bind(*kept)
        except TypeError:
            continue
        return derived(kept, function) if kept else derived([0.0], lambda _: function())
    raise TypeError(
        f"custom: `integral` must take the shape's {len(arguments)} arguments, or those without "
        "the observables that it integrates over"
    )


def custom(
    arguments: Quantity | Iterable[QuantityLike],
    shape: Callable[..., Operand] | None = None,
    *,
    conditions: Iterable[Observable] = (),
    integrate_over: Data = None,
    weights: Weights = None,
    integral: QuantityLike | Callable[..., Operand] | None = None,
) -> Density:
    """Your own shape, normalised numerically over all its observables but `conditions`.

    Give a Quantity, or the arguments and the function of `derived`, which runs once:

        custom([phi, a], lambda phi, a: 1 + a * np.cos(phi))

    `integrate_over` are simulated events, which may have `weights`. For the observables that they
    have a column of, the integral is their mean, so the density holds their efficiency.

    `integral` is a closed form: a Quantity, or a function of the shape's arguments, with or without
    the observables that it integrates over. Its first use raises ModelError if it is wrong.
    """
    given = require_each(conditions, Observable, "the conditions")
    if shape is None:
        quantity = require(arguments, Quantity, "a shape that is given without a function")
        if callable(integral):
            raise TypeError("custom: the shape is a Quantity, so `integral` must be one too")
    else:
        listed: list[QuantityLike] = (
            [arguments] if isinstance(arguments, Quantity) else _quantities(arguments)
        )
        quantity = derived(listed, shape)
        if quantity.shape and not any(map(np.shape, listed)):
            raise ModelError(f"custom: the shape must be a scalar, not {quantity.shape}; reduce it")
        if callable(integral):
            integral = _closed_form(integral, listed, given)
    names = {x.name for x in given}
    own = [x for x in quantity.observables if x.name not in names]
    return _custom(quantity, given, _simulated(integrate_over, own, weights, names), integral)


def _custom(
    shape: Quantity, conditions: list[Observable], events: Dataset | None, integral: object
) -> Density:
    core = _core.custom(
        shape._core,
        [x._core for x in conditions],
        None if events is None else events._core,
        None if integral is None else core_of(integral),
    )
    return Density._made(core, _custom, shape, conditions, events, integral)


def integral_of(
    shape: Quantity, *, integrate_over: Data = None, weights: Weights = None
) -> Quantity:
    """The integral by which `custom` would divide `shape`, as a function of parameters."""
    observables = require(shape, Quantity, "the shape").observables
    events = _simulated(integrate_over, observables, weights)
    core = _core.integral_of(shape._core, None if events is None else events._core)
    return Quantity._made(core, functools.partial(integral_of, integrate_over=events), shape)
