"""Ops that shift, repeat, order or replace the entries along an axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._array_ops import flatten, linear, reshape, shape, with_indices
from .._convert import axes_of, axis_of, integer
from .._graph import Extent, Operand, Value, apply, as_value, first_value


@linear
def roll(
    x: Operand, shift: Extent | Sequence[Extent], axis: int | Sequence[int] | None = None
) -> Value:
    """Moves entries round the ends of one axis, of several, or of the flattened `x`.

    A shift may be an int64 node.
    """
    shifts = (
        list(shift) if isinstance(shift, Iterable) and not isinstance(shift, Value) else [shift]
    )
    whole = as_value(first_value("roll", (x, *shifts)).graph, x)
    axes = axes_of(axis)
    if axes is None:
        return reshape(roll(flatten(whole), shifts, 0), shape(whole))
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        steps = shifts[i % len(shifts)]
        steps = steps if isinstance(steps, Value) else integer(steps, "a shift")
        whole = apply("roll", (whole, steps), axes[i % len(axes)])
    return whole


@linear
def diff(x: Operand, n: int = 1, axis: int = -1) -> Value:
    """The differences of neighbours, x[i + 1] - x[i], taken `n` times."""
    return apply("diff", (x,), integer(n, "the order", 0, 1000), axis_of(axis))


@linear
def tile(x: Operand, reps: int | Sequence[int]) -> Value:
    """`x`, repeated along its last axes as often as `reps` says."""
    counts = reps if isinstance(reps, Iterable) else [reps]
    return apply("tile", (x,), [integer(count, "a number of repeats") for count in counts])


def argsort(x: Operand, axis: int | None = -1) -> Value:
    """The positions that put `x` in ascending order. It is stable, and NaN comes last."""
    return argsort(flatten(x)) if axis is None else apply("argsort", (x,), axis_of(axis))


def sort(x: Operand, axis: int | None = -1) -> Value:
    """`x` in the order of `argsort`. Each element takes its derivative with it."""
    return sort(flatten(x)) if axis is None else apply("sort", (x,), axis_of(axis))


@linear
def take_along_axis(x: Operand, indices: Operand, axis: int | None = -1) -> Value:
    """From each row along `axis`, the elements at that row's own `indices`."""
    table, places = with_indices("take_along_axis", x, indices)
    if axis is None:
        table, axis = flatten(table), 0
    return apply("take_along_axis", (table, places), axis_of(axis))


def scatter_set(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Value:
    """`x` with `updates` in place of its entries at `indices`. The last of repeated ones wins."""
    table, places = with_indices("scatter_set", x, indices, updates)
    entries = as_value(table.graph, updates, table.dtype)
    return apply("scatter_set", (table, places, entries), axis_of(axis))


@linear
def dynamic_slice(x: Operand, start: Extent, length: int, axis: int = 0) -> Value:
    """`length` entries from the int64 scalar `start` on. The run raises unless all are inside."""
    operands = with_indices("dynamic_slice", x, start)
    return apply("dynamic_slice", operands, integer(length, "the length"), axis_of(axis))


def dynamic_update_slice(x: Operand, update: Operand, start: Extent, axis: int = 0) -> Value:
    """`x` with `update` in place of the entries from `start` on, which must all be inside."""
    table, first = with_indices("dynamic_update_slice", x, start, update)
    entries = as_value(table.graph, update, table.dtype)
    return apply("dynamic_update_slice", (table, entries, first), axis_of(axis))
