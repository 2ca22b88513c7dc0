"""NumPy's indexing, for reading and for updates. It works on the nodes that Values wrap."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._convert import DTYPES, DYNAMIC, describe, to_array
from ._errors import DTypeError

Node: TypeAlias = Any
END = 2**63 - 1
_SMALL_PART = 8
_COUNTER_ADVICE = (
    "; convert it with astype('int64'), or if it counts in a loop's state, where a plain 0 "
    "becomes a float64, start it as np.int64(0)"
)


def _op(name: str, operands: list[Any], *settings: object) -> Node:
    return _core.apply(name, (*operands, *settings), len(operands))


def _rank(x: Node) -> int:
    return len(x.sizes())


def _extent(x: Node, axis: int) -> Any:
    size = x.sizes()[axis]
    return _op("size", [x], axis) if size == DYNAMIC else size


def _is_pick(item: Any) -> bool:
    return isinstance(item, int | _core.Node)


def _is_mask(item: Any) -> bool:
    return isinstance(item, _core.Node) and item.dtype() == "bool"


def _are_picks_apart(items: list[Any]) -> bool:
    picks = [i for i, item in enumerate(items) if _is_pick(item)]
    return bool(picks) and picks[-1] - picks[0] >= len(picks)


def index(x: Node, given: list[Any]) -> Node:
    items = [_item(x, item) for item in given]
    are_picks_apart = _are_picks_apart(items)
    if sum(isinstance(item, _core.Node) and _rank(item) > 0 for item in items) > 1:
        return _with_several_arrays(x, _without_ellipsis(x, items), are_picks_apart)

    axis, gathered = 0, range(0)
    for item in _without_ellipsis(x, items):
        if item is None:
            x = _op("expand_dims", [x], axis)
            axis += 1
        elif isinstance(item, slice):
            x = _slice(x, item, axis)
            axis += 1
        elif isinstance(item, int):
            x = _op("at", [x], _inside(x, item, axis), axis)
        else:
            is_mask = _is_mask(item)
            x = _masked(x, item, axis) if is_mask else _op("gather", [x, item], axis)
            count = 1 if is_mask else _rank(item)
            gathered = range(axis, axis + count) if count else gathered
            axis += count
    # NumPy's rule: if an array and an integer stand apart, the array's axes come first.
    if are_picks_apart and gathered:
        x = _op("transpose", [x], *gathered, *(a for a in range(_rank(x)) if a not in gathered))
    return x


def update(how: str, x: Node, given: list[Any], updates: Node) -> Node:
    """`x` after a "set" or an "add" of `updates` at the index."""
    given = [_item(x, item) for item in given]
    items = _without_ellipsis(x, given)
    picks = [i for i, item in enumerate(items) if _is_pick(item)]
    is_plain = all(_is_pick(item) or _is_whole_axis(item) for item in items)
    if is_plain and len(picks) == 1 and _is_mask(items[picks[0]]) and _rank(updates) == 0:
        # This needs no count of the elements that pass, so it fuses and works under vmap.
        mask = _fitted_mask(x, items[picks[0]], picks[0])
        for _ in range(_rank(x) - picks[0] - _rank(mask)):
            mask = _op("expand_dims", [mask], -1)
        return _op("select", [mask, updates if how == "set" else _op("add", [x, updates]), x])
    if is_plain and picks and not _are_picks_apart(given):
        indices = _index_arrays(x, [items[i] for i in picks], picks[0])
        return _op(f"scatter_{how}_nd", [x, *indices, updates], picks[0])
    if (box := _large_box(x, items)) is not None and updates.dtype() == x.dtype():
        return _update_box(how, x, box, _fill_box(x, items, box, updates))
    # Any other index picks the same elements from an array of their positions.
    sizes = [_extent(x, axis) for axis in range(_rank(x))]
    flat = _op("flatten", [x])
    positions = index(_op("reshape", [_positions(flat, 0)], sizes), given)
    return _op("reshape", [_op(f"scatter_{how}", [flat, positions, updates])], sizes)


def _large_box(x: Node, items: list[Any]) -> dict[int, range] | None:
    """The positions along each axis that plain slices and integers cut.

    None for any other index, and for a small part of `x`, which a scatter changes in place.
    """
    box, whole, part = {}, 1, 1
    for axis, item in enumerate(item for item in items if item is not None):
        size = x.sizes()[axis]
        if _is_whole_axis(item):
            continue
        if size == DYNAMIC or isinstance(item, _core.Node):
            return None
        if isinstance(item, int):
            item = slice(_inside(x, item, axis), item + 1 or None)
        _slice(x, item, axis)  # It explains bounds that are not integers.
        box[axis] = range(size)[item]
        whole, part = whole * size, part * len(box[axis])
    return box if part > 1 and part * _SMALL_PART >= whole else None


def _fill_box(x: Node, items: list[Any], box: dict[int, range], updates: Node) -> Node:
    """`updates` in the shape of the box, which keeps the axes that integers take."""
    picked = index(x, items)
    updates = _op("broadcast_to", [updates], [_extent(picked, a) for a in range(_rank(picked))])
    if all(isinstance(item, slice) for item in items):
        return updates
    sizes = [len(box[a]) if a in box else _extent(x, a) for a in range(_rank(x))]
    return _op("reshape", [updates], sizes)


def _update_box(how: str, x: Node, box: dict[int, range], updates: Node) -> Node:
    """Updates one axis at a time, so that no array of indices is longer than an axis."""
    if how == "add" and all(along.step == 1 for along in box.values()):
        for axis, along in box.items():
            updates = _op("pad", [updates], along.start, x.sizes()[axis] - along.stop, axis)
        return _op("add", [x, updates])
    (axis, along), *inner = box.items()
    if inner:
        stop = None if along.stop < 0 else along.stop
        part = _slice(x, slice(along.start, stop, along.step), axis)
        how, updates = "set", _update_box(how, part, dict(inner), updates)
    if how == "set" and along.step == 1:
        return _op("dynamic_update_slice", [x, updates, along.start], axis)
    positions = _op("constant", [], x.graph(), np.arange(along.start, along.stop, along.step))
    return _op(f"scatter_{how}", [x, positions, updates], axis)


def _is_whole_axis(item: Any) -> bool:
    return isinstance(item, slice) and item.start is item.stop is item.step is None


def _positions(x: Node, axis: int) -> Node:
    return _op("arange", [], x.graph(), _extent(x, axis))


def _inside(x: Node, item: int, axis: int) -> int:
    size = x.sizes()[axis]
    if not (-END <= item < END if size == DYNAMIC else -size <= item < size):
        raise IndexError(f"the index {item} is beyond an axis of size {size}")
    return item


def _with_several_arrays(x: Node, items: list[Any], are_picks_apart: bool) -> Node:
    axis = 0
    picked: list[int] = []
    for item in items:
        if item is None:
            x = _op("expand_dims", [x], axis)
        elif isinstance(item, slice):
            x = _slice(x, item, axis)
        else:
            picked += range(axis, axis + _axes_taken(item))
        axis += _axes_taken(item) or 1
    if are_picks_apart:
        x = _op("transpose", [x], *picked, *(a for a in range(_rank(x)) if a not in picked))
    first = 0 if are_picks_apart else picked[0]
    indices = _index_arrays(x, [item for item in items if _is_pick(item)], first)
    return _op("gather_nd", [x, *indices], first)


def _index_arrays(x: Node, picks: list[Any], first: int) -> list[Node]:
    """One int64 node for each axis that `picks` take, from `first` on."""
    indices: list[Node] = []
    for item in picks:
        axis = first + len(indices)
        if isinstance(item, int):
            indices.append(_op("constant", [], x.graph(), np.array(_inside(x, item, axis))))
        elif _is_mask(item):
            flat = _op("flatten", [_fitted_mask(x, item, axis)])
            rest = _op("compress", [flat, _positions(flat, 0)])
            digits = []
            for inner in range(axis + _rank(item) - 1, axis, -1):
                digits.append(_op("remainder", [rest, _extent(x, inner)]))
                rest = _op("floor_divide", [rest, _extent(x, inner)])
            indices += [rest, *reversed(digits)]
        else:
            indices.append(item)
    return indices


def _item(x: Node, item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    if not isinstance(item, _core.Node):
        is_empty_list = isinstance(item, list) and not item
        array = to_array(item, DTYPES["int64"] if is_empty_list else None, "an index")
        item = _op("constant", [], x.graph(), array)
    if item.dtype().startswith("float") or (item.dtype() == "bool" and _rank(item) == 0):
        advice = "" if _rank(item) or item.dtype() == "bool" else _COUNTER_ADVICE
        raise DTypeError(
            f"an index must be integers, a slice or an array of bools, not {describe(item)}{advice}"
        )
    return item


def _axes_taken(item: Any) -> int:
    if _is_mask(item):
        return _rank(item)
    return int(item is not None and item is not Ellipsis)


def _without_ellipsis(x: Node, items: list[Any]) -> list[Any]:
    left = _rank(x) - sum(map(_axes_taken, items))
    if left < 0:
        raise IndexError(f"there are too many indices for {describe(x)}")
    places = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(places) > 1:
        raise IndexError("an index can have only one ellipsis")
    if not places:
        return items
    return items[: places[0]] + [slice(None)] * left + items[places[0] + 1 :]


def _bound(given: Any, default: int) -> int:
    if hasattr(given, "_node"):
        raise IndexError(
            "a slice takes plain integers; use stitch.dynamic_slice, "
            "or index with start + graph.arange(count)"
        )
    return default if given is None else max(-END, min(operator.index(given), END - 1))


def _slice(x: Node, item: slice, axis: int) -> Node:
    step = _bound(item.step, 1)
    if step == 0:
        raise ValueError("the step of a slice cannot be zero")
    if step > 0:
        start, stop = _bound(item.start, 0), _bound(item.stop, END)
    else:
        # Position i of an axis is position ~i of the reversed axis.
        size = _extent(x, axis)
        last = size - 1 if isinstance(size, int) else _op("subtract", [size, 1])
        x = _op("gather", [x, _op("subtract", [last, _positions(x, axis)])], axis)
        start, stop, step = ~_bound(item.start, ~0), ~_bound(item.stop, ~END), -step
    return x if (start, stop, step) == (0, END, 1) else _op("slice", [x], start, stop, axis, step)


def _fitted_mask(x: Node, mask: Node, axis: int) -> Node:
    """`mask` with the sizes of the axes that it takes, which a run checks if they are dynamic."""
    pairs = zip(x.sizes()[axis:], mask.sizes(), strict=False)
    if any(DYNAMIC not in (a, b) and a != b for a, b in pairs):
        raise IndexError(f"the mask {describe(mask)} does not fit {describe(x)}")
    return _op("broadcast_to", [mask], [_extent(x, axis + a) for a in range(_rank(mask))])


def _masked(x: Node, mask: Node, axis: int) -> Node:
    if _rank(mask) > 1:
        sizes, end = [_extent(x, a) for a in range(_rank(x))], axis + _rank(mask)
        mask = _op("flatten", [_fitted_mask(x, mask, axis)])
        x = _op("reshape", [x], [*sizes[:axis], _extent(mask, 0), *sizes[end:]])
    return _op("compress", [mask, x], axis)
