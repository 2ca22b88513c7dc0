"""NumPy's indexing, as ops along one axis at a time. It works on the nodes that Values wrap."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._convert import DTYPES, DYNAMIC, describe, to_array
from ._errors import DTypeError

Node: TypeAlias = Any
END = 2**63 - 1


def _op(name: str, operands: list[Any], *settings: object) -> Node:
    return _core.apply(name, (*operands, *settings), len(operands))


def _rank(x: Node) -> int:
    return len(x.sizes())


def _extent(x: Node, axis: int) -> Any:
    size = x.sizes()[axis]
    return _op("size", [x], axis) if size == DYNAMIC else size


def index(x: Node, given: list[Any]) -> Node:
    items = [_item(x, item) for item in given]
    picks = [i for i, item in enumerate(items) if isinstance(item, int | _core.Node)]
    are_picks_apart = bool(picks) and picks[-1] - picks[0] >= len(picks)
    if sum(isinstance(item, _core.Node) and _rank(item) > 0 for item in items) > 1:
        raise IndexError("only one index can be an array; index twice, or flatten the axes first")

    axis, gathered = 0, range(0)
    for item in _without_ellipsis(x, items):
        if item is None:
            x = _op("expand_dims", [x], axis)
            axis += 1
        elif isinstance(item, slice):
            x = _slice(x, item, axis)
            axis += 1
        elif isinstance(item, int):
            size = x.sizes()[axis]
            if not (-END <= item < END if size == DYNAMIC else -size <= item < size):
                raise IndexError(f"the index {item} is beyond an axis of size {size}")
            x = _op("at", [x], item, axis)
        else:
            is_mask = item.dtype() == "bool"
            x = _masked(x, item, axis) if is_mask else _op("gather", [x, item], axis)
            count = 1 if is_mask else _rank(item)
            gathered = range(axis, axis + count) if count else gathered
            axis += count
    # NumPy's rule: if an array and an integer stand apart, the array's axes come first.
    if are_picks_apart and gathered:
        x = _op("transpose", [x], *gathered, *(a for a in range(_rank(x)) if a not in gathered))
    return x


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
        raise DTypeError(
            f"an index must be integers, a slice or an array of bools, not {describe(item)}"
        )
    return item


def _axes_taken(item: Any) -> int:
    if isinstance(item, _core.Node) and item.dtype() == "bool":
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
        raise IndexError("a slice takes plain integers; index with start + graph.arange(count)")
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
        x = _op("gather", [x, _op("subtract", [last, _op("arange", [], x.graph(), size)])], axis)
        start, stop, step = ~_bound(item.start, ~0), ~_bound(item.stop, ~END), -step
    return x if (start, stop, step) == (0, END, 1) else _op("slice", [x], start, stop, axis, step)


def _masked(x: Node, mask: Node, axis: int) -> Node:
    if _rank(mask) > 1:
        pairs = zip(x.sizes()[axis:], mask.sizes(), strict=False)
        if any(a > 0 and b > 0 and a != b for a, b in pairs):
            raise IndexError(f"the mask {describe(mask)} does not fit {describe(x)}")
        sizes, end = [_extent(x, a) for a in range(_rank(x))], axis + _rank(mask)
        mask = _op("flatten", [_op("broadcast_to", [mask], sizes[axis:end])])
        x = _op("reshape", [x], [*sizes[:axis], _extent(mask, 0), *sizes[end:]])
    return _op("compress", [mask, x], axis)
