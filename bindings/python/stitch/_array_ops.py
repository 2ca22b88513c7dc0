"""Ops on whole arrays: reductions, shapes, searches, linear algebra and random numbers."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

from ._complex import Complex, ComplexOperand, first_complex, is_complex_operand
from ._convert import DTYPES, axes_of, axis_of, dtype_name, integer, require
from ._graph import Axes, Extent, Operand, Value, apply, as_value, extents, first_value, reduce
from ._sparse import SparseValue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

F = TypeVar("F", bound=Callable[..., Value])
P = ParamSpec("P")


class Linear(Protocol[P]):
    @overload
    def __call__(self, x: Complex, *args: P.args, **kwargs: P.kwargs) -> Complex: ...
    @overload
    def __call__(self, x: Operand, *args: P.args, **kwargs: P.kwargs) -> Value: ...


def linear(op: Callable[Concatenate[Operand, P], Value]) -> Linear[P]:
    """Lets an op that is linear in its first operand take a Complex there."""

    @functools.wraps(op)
    def either(x: Any, *args: P.args, **kwargs: P.kwargs) -> Any:
        if isinstance(x, Complex):
            return x.map_parts(lambda part: op(part, *args, **kwargs))
        return op(x, *args, **kwargs)

    return either


class Reduction(Protocol):
    def __call__(self, x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value: ...


def _described(function: F, name: str, doc: str) -> F:
    """Makes a generated op look like a function of the package, to `help` and to `pickle`."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = "stitch"
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[[Operand], Value]:
    def op(x: Operand, /) -> Value:
        return apply(name, (x,))

    return _described(op, name, doc)


def _binary(name: str, doc: str) -> Callable[[Operand, Operand], Value]:
    def op(a: Operand, b: Operand, /) -> Value:
        return apply(name, (a, b))

    return _described(op, name, doc)


def _reduction(name: str, doc: str) -> Reduction:
    def op(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return reduce(name, x, axis, keepdims)

    return _described(op, name, f"{doc}\n\nIt reduces one axis, several or, by default, all.")


sum = linear(
    _reduction("sum", "The sum, with the same bits on any number of threads. Bools are counted.")
)
mean = linear(_reduction("mean", "The mean."))
max = _reduction("max", "The largest element, or NaN if there is one. Ties share the derivative.")
min = _reduction("min", "The smallest element, or NaN if there is one. Ties share the derivative.")
prod = _reduction("prod", "The product.")
logsumexp = _reduction("logsumexp", "log(sum(exp(x))), without overflow or underflow.")
norm = _reduction("norm", "The Euclidean length. Its derivatives at the zero vector are NaN.")
any = _reduction("any", "Whether one of the bools holds.")
all = _reduction("all", "Whether all of the bools hold.")

flatten = linear(_unary("flatten", "All elements as a vector."))
zeros_like = linear(_unary("zeros_like", "Zeros of the shape and type of x."))
ones_like = _unary("ones_like", "Ones of the shape and type of x.")

cholesky = _unary("cholesky", "The lower Cholesky factor. All NaN unless x is positive definite.")
logdet = _unary("logdet", "The logarithm of the determinant. NaN unless that is positive.")
diagonal = linear(_unary("diagonal", "The diagonals of the square matrices in the last two axes."))

random_key = _binary("random_key", "A new key from the int64 key a, for each int64 index b.")


def _along(name: str, x: Operand, axis: int | None) -> Value:
    """As in NumPy, no axis means the flattened array."""
    if axis is None:
        x, axis = flatten(x), 0
    return apply(name, (x,), axis_of(axis))


def _joined(name: str, values: Iterable[Operand], setting: object) -> Value:
    listed = list(values)
    like = first_value(name, listed)
    return apply(name, [as_value(like.graph, value, like.dtype) for value in listed], setting)


def _joined_either(name: str, values: Iterable[Any], axis: int) -> Value | Complex:
    listed = list(values)
    if not builtins.any(map(is_complex_operand, listed)):
        return _joined(name, listed, axis_of(axis))
    like = first_complex(name, listed)
    parts = zip(*(like._promoted(each).parts() for each in listed), strict=True)
    return Complex(*(_joined(name, part, axis_of(axis)) for part in parts))


def with_indices(name: str, x: Operand, indices: Operand, *others: Operand) -> tuple[Value, Value]:
    graph = first_value(name, (x, indices, *others)).graph
    return as_value(graph, x), as_value(graph, indices, DTYPES["int64"])


@linear
def cumsum(x: Operand, axis: int | None = None) -> Value:
    """Compensated running sums along `axis`, or of the flattened `x`."""
    return _along("cumsum", x, axis)


def cumprod(x: Operand, axis: int | None = None) -> Value:
    """Running products along `axis`, or of the flattened `x`."""
    return _along("cumprod", x, axis)


def argmax(x: Operand, axis: int | None = None) -> Value:
    """The position of the first largest element or NaN, along `axis` or in the flattened `x`."""
    return _along("argmax", x, axis)


def argmin(x: Operand, axis: int | None = None) -> Value:
    """The position of the first smallest element or NaN, along `axis` or in the flattened `x`."""
    return _along("argmin", x, axis)


def size(x: Operand, axis: int | None = None) -> Value:
    """The size of an axis, or the number of elements, as an int64 node. `x` is not computed."""
    return apply("size", (x,), None if axis is None else axis_of(axis))


def shape(x: Value | Complex) -> tuple[Extent, ...]:
    """The sizes of `x`, with a node for each dynamic one, to make other values of its shape."""
    x = x.parts()[0] if isinstance(x, Complex) else x
    sizes = require(x, Value, "x").shape
    return tuple(size(x, axis) if fixed is None else fixed for axis, fixed in enumerate(sizes))


@linear
def broadcast_to(x: Operand, shape: Extent | Sequence[Extent]) -> Value:
    """`x`, repeated to fill `shape`."""
    return apply("broadcast_to", (x,), extents(shape))


@linear
def reshape(x: Operand, shape: Extent | Sequence[Extent]) -> Value:
    """The same elements in another shape. One size may be -1, for whatever is left."""
    return apply("reshape", (x,), extents(shape))


@linear
def expand_dims(x: Operand, axis: int) -> Value:
    """With a new axis of size 1."""
    return apply("expand_dims", (x,), axis_of(axis))


@linear
def squeeze(x: Operand, axis: int) -> Value:
    """Without an axis of size 1."""
    return apply("squeeze", (x,), axis_of(axis))


@linear
def transpose(x: Operand, axes: Sequence[int] | None = None) -> Value:
    """Axis i of the result is axis `axes[i]` of `x`. By default the axes are reversed."""
    return apply("transpose", (x,), axes_of(axes))


# The type of a NumPy array does not say whether it is complex, so these overloads overlap.
@overload
def stack(values: Iterable[Operand], axis: int = 0) -> Value: ...  # type: ignore[overload-overlap]
@overload
def stack(values: Iterable[ComplexOperand], axis: int = 0) -> Complex: ...
def stack(values: Iterable[Any], axis: int = 0) -> Any:
    """Joins values of one shape along a new axis."""
    return _joined_either("stack", values, axis)


@overload
def concatenate(values: Iterable[Operand], axis: int = 0) -> Value: ...  # type: ignore[overload-overlap]
@overload
def concatenate(values: Iterable[ComplexOperand], axis: int = 0) -> Complex: ...
def concatenate(values: Iterable[Any], axis: int = 0) -> Any:
    """Joins values along an axis that they have."""
    return _joined_either("concatenate", values, axis)


def pad(x: Operand, before: int, after: int, axis: int = 0, *, fill: Operand = False) -> Value:
    """`x` with more entries along `axis`, which hold the scalar `fill`: by default zero."""
    counts = integer(before, "before"), integer(after, "after")
    return apply("pad", (x, fill), *counts, axis_of(axis))


@linear
def gather(x: Operand, indices: Operand, axis: int = 0) -> Value:
    """The entries along `axis` at int64 `indices`. One out of range makes the run raise."""
    return apply("gather", with_indices("gather", x, indices), axis_of(axis))


def scatter_add(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Value:
    """`x` with `updates` added at `indices` along `axis`. Repeated indices add up."""
    table, places = with_indices("scatter_add", x, indices, updates)
    added = as_value(table.graph, updates, table.dtype)
    return apply("scatter_add", (table, places, added), axis_of(axis))


def compress(condition: Operand, x: Operand, axis: int | None = None) -> Value:
    """The entries along `axis`, or of the flattened `x`, where a vector of bools holds."""
    graph = first_value("compress", (condition, x)).graph
    keep, table = as_value(graph, condition, DTYPES["bool"]), as_value(graph, x)
    if axis is None:
        table, axis = flatten(table), 0
    return apply("compress", (keep, table), axis_of(axis))


def searchsorted(sorted: Operand, x: Operand, side: Literal["left", "right"] = "left") -> Value:
    """For each element of `x`, how many of `sorted` are less ("left"), or less or equal."""
    if side not in ("left", "right"):
        raise ValueError(f"side cannot be {side!r}; give 'left' or 'right'")
    return apply("searchsorted", (sorted, x), int(side == "right"))


def first_occurrences(indices: Value) -> Value:
    """For each element of an int64 vector, the position of the first that equals it."""
    return apply("first_occurrences", (indices,))


def interp(x: Operand, knots: Operand, heights: Operand) -> Value:
    """The polyline through (`knots`, `heights`) at `x`, and the nearest height outside them."""
    return apply("interp", (x, knots, heights))


def _on_matrices(name: str, a: Any, b: Any) -> Value | Complex:
    if is_complex_operand(a) or is_complex_operand(b):
        return first_complex(name, (a, b))._apply(name, a, b)
    return apply(name, (a, b))


@overload
def matmul(a: Operand | SparseValue, b: Operand, /) -> Value: ...  # type: ignore[overload-overlap]
@overload
def matmul(a: ComplexOperand | SparseValue, b: ComplexOperand, /) -> Complex: ...
def matmul(a: Any, b: Any, /) -> Any:
    """a @ b, as in NumPy. `a` may be sparse, and either may be complex."""
    return a @ b if isinstance(a, SparseValue) else _on_matrices("matmul", a, b)


@overload
def solve(a: Operand, b: Operand, /) -> Value: ...  # type: ignore[overload-overlap]
@overload
def solve(a: ComplexOperand, b: ComplexOperand, /) -> Complex: ...
def solve(a: Any, b: Any, /) -> Any:
    """The x with a @ x = b, where either may be complex. All NaN if a is singular."""
    return _on_matrices("solve", a, b)


def einsum(subscripts: str, *operands: Operand) -> Value:
    """Sums of products in NumPy's notation, such as "ij,jk->ik"."""
    return _joined("einsum", operands, require(subscripts, str, "the subscripts"))


def triangular_solve(a: Operand, b: Operand, *, lower: bool = True) -> Value:
    """As `solve`, for an `a` that is taken to be zero outside its lower or upper triangle."""
    return apply("triangular_solve", (a, b), int(not lower))


def _draw(name: str, key: Value, shape: Any, dtype: DTypeLike) -> Value:
    return apply(name, (key,), extents(shape), dtype_name(dtype))


def random_uniform(
    key: Value, shape: Extent | Sequence[Extent] = (), dtype: DTypeLike = "float64"
) -> Value:
    """Numbers between 0 and 1 that depend on the int64 scalar `key` and their position alone."""
    return _draw("random_uniform", key, shape, dtype)


def random_normal(
    key: Value, shape: Extent | Sequence[Extent] = (), dtype: DTypeLike = "float64"
) -> Value:
    """Standard normal numbers that depend on the int64 scalar `key` and their position alone."""
    return _draw("random_normal", key, shape, dtype)
