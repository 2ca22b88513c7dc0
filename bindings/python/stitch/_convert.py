"""Turns what users give into the few forms that the extension takes."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from ._errors import DTypeError, ShapeError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

T = TypeVar("T")
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Shape: TypeAlias = tuple[int | None, ...]
ShapeLike: TypeAlias = int | Sequence[int | None]

DYNAMIC = -1
MAX_RANK = 8
# In the order of the constants of stitch/c.h, by which `cast` takes them.
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name) for name in ("float64", "float32", "int64", "bool")
}


class ValueType(NamedTuple):
    """All that is known of a Value before a run. A size of None is dynamic."""

    shape: Shape = ()
    dtype: DTypeLike = "float64"


def require(given: object, kind: type[T], what: str) -> T:
    if not isinstance(given, kind):
        raise TypeError(f"{what} must be of type {kind.__name__}, not {type(given).__name__}")
    if kind is str:
        _require_unicode(str(given), what)
    return given


def _require_unicode(text: str, what: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(
            f"{what} must be valid Unicode, but {text!a} has a lone surrogate; "
            "decode its bytes with the encoding that they are in"
        ) from None


def require_each(given: Iterable[object], kind: type[T], what: str) -> list[T]:
    if isinstance(given, kind | str) or not isinstance(given, Iterable):
        raise TypeError(f"{what} must be a list of {kind.__name__}, not {type(given).__name__}")
    return [require(item, kind, f"each of {what}") for item in given]


def path_of(given: Path) -> bytes:
    path = os.fsencode(given)
    if b"\0" in path:
        raise ValueError("a path holds a null character")
    return path


def integer(given: SupportsIndex, what: str, low: int = -(2**63), high: int = 2**63 - 1) -> int:
    if not hasattr(given, "__index__"):
        raise TypeError(f"{what} must be an integer, not {type(given).__name__}")
    number = operator.index(given)
    if not low <= number <= high:
        raise ValueError(f"{what} must be between {low} and {high}, not {number}")
    return number


def axis_of(given: SupportsIndex) -> int:
    return integer(given, "an axis", -(2**31), 2**31 - 1)


def axes_of(given: int | Sequence[int] | None) -> list[int] | None:
    if given is None:
        return None
    return list(map(axis_of, given)) if isinstance(given, Iterable) else [axis_of(given)]


def dtype_name(dtype: DTypeLike) -> str:
    name = np.dtype(dtype).name
    if name not in DTYPES:
        raise DTypeError(f"graphs hold no {name}; use one of {', '.join(DTYPES)}")
    return name


def sizes_of(shape: ShapeLike) -> list[int]:
    if shape is None:
        raise ShapeError("a shape lists each axis: (None,) is a vector of any size, () a scalar")
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return [DYNAMIC if size is None else integer(size, "a size") for size in sizes]


def shape_of(sizes: Iterable[int]) -> Shape:
    return tuple(None if size == DYNAMIC else size for size in sizes)


def describe(node: Any) -> str:
    """The name and type of a node of the extension, such as "'x': float64[?, 3]"."""
    sizes = ", ".join("?" if size == DYNAMIC else str(size) for size in node.sizes())
    return f"{node.name()!r}: {node.dtype()}[{sizes}]"


def type_tuples(types: Iterable[ValueType]) -> list[tuple[list[int], str]]:
    listed = require_each(types, ValueType, "the types")
    return [(sizes_of(shape), dtype_name(dtype)) for shape, dtype in listed]


def to_array(given: object, dtype: np.dtype[Any] | None, what: str) -> Array:
    """A C-contiguous array of `dtype`, or of the nearest type that graphs hold.

    It is on the memory of `given` if it can be. Nothing is lost but the precision of floats.
    """
    if isinstance(given, np.ndarray) and type(given) is not np.ndarray and np.ma.is_masked(given):
        raise DTypeError(f"{what} has masked elements; fill or remove them first")
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ShapeError(f"{what} is not a rectangular array") from error
    kind = array.dtype.kind
    if kind not in "biuf":
        held = type(given).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise DTypeError(f"{what} must be real numbers or bools, not {held}")
    if array.ndim > MAX_RANK:
        raise ShapeError(f"{what} has {array.ndim} axes, but the limit is {MAX_RANK}")
    if dtype is None:
        floating = "float32" if array.itemsize <= 4 else "float64"
        dtype = DTYPES[{"b": "bool", "f": floating}.get(kind, "int64")]
    if dtype.kind != "f" and not np.can_cast(array.dtype, dtype):
        # Lists and single numbers have no type of their own, so their values decide.
        is_typed = kind != "u" and isinstance(given, np.ndarray) and array.ndim > 0
        with np.errstate(invalid="ignore"):
            if is_typed or not np.array_equal(array.astype(dtype), array):
                raise DTypeError(f"{what} must be {dtype}, not {array.dtype}; convert it first")
    converted = np.asarray(array, dtype, order="C")
    return converted if converted.flags.aligned else converted.copy()


def to_vector(given: object, what: str) -> Floats:
    array = to_array(given, DTYPES["float64"], what)
    if array.ndim != 1:
        raise ShapeError(f"{what} must have one axis, but has the shape {array.shape}")
    return array
