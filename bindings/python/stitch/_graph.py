"""Graphs and their nodes, and the one path by which ops reach the extension."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias

import numpy as np

from . import _core, _indexing
from ._callbacks import Owner
from ._convert import (
    DTYPES,
    Array,
    Shape,
    ShapeLike,
    axes_of,
    describe,
    dtype_name,
    integer,
    require,
    require_each,
    shape_of,
    sizes_of,
    to_array,
)
from ._errors import DTypeError, GraphError, ShapeError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Operand: TypeAlias = "Value | float | np.number[Any] | np.bool_ | Array | Sequence[Any]"
Extent: TypeAlias = "int | Value"
Axes: TypeAlias = int | Sequence[int] | None

# Each graph has one Python object at a time, so that the Values in one pickle share theirs.
_graphs: dict[int, weakref.ref[Graph]] = {}

# What NumPy's ufuncs and other functions do with Values, by name. _numpy.py registers them.
numpy_ufuncs: dict[str, Callable[..., Any]] = {}
numpy_functions: dict[str, Callable[..., Any]] = {}


class Graph:
    """An append-only dataflow graph, which is freed with its last Value and Session.

    It holds no state of a run, so sessions on many threads can share it.
    """

    def __init__(self) -> None:
        self._adopt(_core.Graph(), is_users=True)

    def _adopt(self, core: Any, *, is_users: bool) -> None:
        self._core = core
        self._code = Owner(is_lasting=is_users)
        self._values: weakref.WeakSet[Value] = weakref.WeakSet()
        self._ops: dict[int, Any] = {}  # The UserOps that a pickle must take along.
        self._keys: dict[str, Callable[[], object]] = {}
        self._unpickled: dict[int, Any] = {}
        key, graphs = id(self), _graphs
        graphs[key] = weakref.ref(self, lambda _: graphs.pop(key, None))

    def placeholder(self, name: str, shape: ShapeLike = (), dtype: DTypeLike = "float64") -> Value:
        """An input that every run which needs it must feed or bind. A size of None is dynamic."""
        name = require(name, str, "the name")
        return build(self, "placeholder", self._core, name, sizes_of(shape), dtype_name(dtype))

    def variable(self, name: str, initial: ArrayLike, dtype: DTypeLike | None = None) -> Variable:
        """State that each session keeps, starting from `initial`.

        Without `dtype`, Python's numbers and lists of them give float64.
        """
        name = require(name, str, "the name")
        array = _typed(initial, dtype, f"the variable {name!r}")
        if dtype is None and array.dtype.kind == "i" and not hasattr(initial, "dtype"):
            array = array.astype(np.float64)
        return Variable(self, _core.apply("variable", (self._core, name, array), 0))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A node that holds a copy of `value`, by default with the type that NumPy gives it."""
        return build(self, "constant", self._core, _typed(value, dtype, "a constant"))

    def arange(self, count: Extent) -> Value:
        """The int64 vector 0, 1, ..., count - 1."""
        return build(self, "arange", self._core, extents([count]))

    def eye(self, size: Extent, dtype: DTypeLike = "float64") -> Value:
        """The identity matrix."""
        return build(self, "eye", self._core, extents([size]), dtype_name(dtype))

    def find(self, name: str) -> Value:
        """The node of that full name. Raises GraphError if there is none, or more than one."""
        return build(self, "find", self._core, require(name, str, "the name"))

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """In this `with` block, the names of the nodes that this thread makes start with name/."""
        scope = _core.Scope()
        scope.open(self._core, require(name, str, "the name"))
        try:
            yield
        finally:
            scope.close()

    @property
    def variables(self) -> list[Variable]:
        """In the order of their making."""
        return [Variable(self, node) for node in self._core.variables()]

    @property
    def node_count(self) -> int:
        """How many nodes have been made."""
        return self._core.node_count()

    def __repr__(self) -> str:
        return f"<stitch.Graph of {self.node_count} nodes>"


def graph_of(core: Any, *, is_users: bool = False) -> Graph:
    """The Graph of `core`. That of a user lasts as long as its nodes can be reached."""
    for reference in reversed(_graphs.copy().values()):
        if (graph := reference()) is not None and graph._core.is_same(core):
            return graph
    graph = Graph.__new__(Graph)
    graph._adopt(core, is_users=is_users)
    return graph


def _typed(given: object, dtype: DTypeLike | None, what: str) -> Array:
    return to_array(given, None if dtype is None else DTYPES[dtype_name(dtype)], what)


def is_complex_data(given: object) -> bool:
    """Whether it is a complex number of Python or NumPy, or an array of them."""
    return isinstance(given, complex) or (
        isinstance(given, np.ndarray | np.generic) and given.dtype.kind == "c"
    )


def _operator(name: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Any:
        operands = (other, self) if reflected else (self, other)
        if not isinstance(other, Value) and is_complex_data(other):
            return numpy_ufuncs[name](*operands)
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        return apply(name, operands)

    return method


class Value:
    """One node of a graph. It has NumPy's operators and indexing, but no numbers until a run.

    `==` makes a node, as `<` does; `is_same` tells whether two Values are one node.
    """

    __slots__ = ("__weakref__", "_graph", "_node")

    def __init__(self, graph: Graph, node: Any) -> None:
        """Values come from a Graph and from ops."""
        self._graph = graph
        self._node = node
        graph._values.add(self)

    @property
    def graph(self) -> Graph:
        """The graph that holds it."""
        return self._graph

    @property
    def name(self) -> str:
        """The given name with its scopes, or else the op and a number."""
        return self._node.name()

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64, float32, int64 or bool."""
        return DTYPES[self._node.dtype()]

    @property
    def shape(self) -> Shape:
        """The sizes, with None for a dynamic one. `stitch.size` gives any size as a node."""
        return shape_of(self._node.sizes())

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._node.sizes())

    @property
    def T(self) -> Value:
        """With its axes reversed."""
        return apply("transpose", (self,))

    @property
    def at(self) -> Indexer:
        """`x.at[index].set(v)` and `.add(v)` give a new Value with `x[index]` changed."""
        return Indexer(self)

    def named(self, name: str) -> Self:
        """Names this node, so that it can be fed, fetched and found by name. Returns it."""
        _core.apply("named", (self._node, require(name, str, "the name")), 1)
        return self

    def is_same(self, other: Value) -> bool:
        """Whether both are one node."""
        return self._node.is_same(require(other, Value, "the other")._node)

    def astype(self, dtype: DTypeLike) -> Value:
        """As `stitch.cast`."""
        return apply("cast", (self,), list(DTYPES).index(dtype_name(dtype)))

    def reshape(self, *shape: Extent | Sequence[Extent]) -> Value:
        """As `stitch.reshape`."""
        sizes: Any = shape[0] if len(shape) == 1 else shape
        return apply("reshape", (self,), extents(sizes))

    def flatten(self) -> Value:
        """As `stitch.flatten`."""
        return apply("flatten", (self,))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """As `stitch.sum`."""
        return reduce("sum", self, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """As `stitch.mean`."""
        return reduce("mean", self, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """As `stitch.max`."""
        return reduce("max", self, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """As `stitch.min`."""
        return reduce("min", self, axis, keepdims)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __xor__(self, other: Operand) -> Value:
        if self.dtype.kind != "b":
            raise DTypeError(f"^ takes bools, but {self!r} holds none; a power is written **")
        return apply("not_equal", (self, other))

    __rxor__ = __xor__

    def __neg__(self) -> Value:
        return apply("negative", (self,))

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return apply("abs", (self,))

    def __invert__(self) -> Value:
        return apply("logical_not", (self,))

    def __getitem__(self, index: Any) -> Value:
        node = _indexing.index(self._node, _index_items(index))
        return self if node is self._node else Value(self._graph, node)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self!r} has no fixed length; use stitch.size, scan or vmap")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no truth value until a session runs it; "
            "use stitch.select or stitch.cond for `if`, and & | ~ for `and`, `or` and `not`"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no number until a session runs it; "
            "use the functions of stitch or NumPy, not those of the module math"
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            f"{self!r} has no numbers until a session runs it; stitch.stack joins a list of Values"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if "out" in options:
            raise TypeError(f"{name}: an array cannot hold a Value; write a = a + x, not a += x")
        if method != "__call__" or options:
            raise TypeError(f"{name} takes Values only in a plain call, without options")
        if name not in numpy_ufuncs:
            raise TypeError(f"stitch has no op for {name}; write it with other ops, or as a UserOp")
        return numpy_ufuncs[name](*inputs)

    def __array_function__(
        self, function: Any, types: object, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        return numpy_function(function)(*args, **options)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {describe(self._node)}>"

    def __copy__(self) -> Self:
        return self


class Variable(Value):
    """A node whose value lives in each session, and lasts from run to run."""

    __slots__ = ()


class Indexer:
    """What `Value.at` gives. Index it as you would the Value."""

    def __init__(self, whole: Value) -> None:
        self._whole = whole

    def __getitem__(self, index: Any) -> Selection:
        return Selection(self._whole, _index_items(index))


class Selection:
    """Some elements of a Value. The Value itself never changes."""

    def __init__(self, whole: Value, items: list[Any]) -> None:
        self._whole, self._items = whole, items

    def set(self, values: Operand) -> Value:
        """The Value with these elements replaced. Of repeated indices, the last wins."""
        return self._updated("set", values)

    def add(self, values: Operand) -> Value:
        """The Value with `values` added to these elements. Repeated indices add up."""
        return self._updated("add", values)

    def _updated(self, how: str, values: Operand) -> Value:
        whole = self._whole
        updates = as_value(whole.graph, values, whole.dtype)._node
        return Value(whole.graph, _indexing.update(how, whole._node, self._items, updates))


_OPERAND_TYPES = Value, float, int, np.generic, np.ndarray, list, tuple


def _index_items(index: Any) -> list[Any]:
    items = index if isinstance(index, tuple) else (index,)
    return [item._node if isinstance(item, Value) else item for item in items]


def numpy_function(function: Any) -> Callable[..., Any]:
    """What takes the place of one of NumPy's functions."""
    module, name = function.__module__, function.__name__
    found = numpy_functions.get(
        f"{module.removeprefix('numpy.')}.{name}", numpy_functions.get(name)
    )
    if found is None or module not in ("numpy", "numpy.linalg", "numpy.fft"):
        raise TypeError(f"stitch has no op for {module}.{name}; use other ops")
    return found


def build(graph: Graph, name: str, /, *arguments: object) -> Value:
    """Applies an op to arguments that the extension takes as they are."""
    return Value(graph, _core.apply(name, arguments, 0))


def build_many(graph: Graph, name: str, /, *arguments: object) -> list[Value]:
    return wrap(graph, _core.apply_many(name, arguments))


def wrap(graph: Graph, nodes: Iterable[Any]) -> list[Value]:
    return [Value(graph, node) for node in nodes]


def nodes_of(values: Iterable[object], what: str) -> list[Any]:
    return [value._node for value in require_each(values, Value, what)]


def first_value(name: str, operands: Iterable[object]) -> Value:
    for operand in operands:
        if isinstance(operand, Value):
            return operand
    given = ", ".join(type(operand).__name__ for operand in operands) or "nothing"
    if "Complex" in given.split(", "):
        raise DTypeError(f"{name}: takes real Values, but got {given}; use the parts of a Complex")
    raise GraphError(
        f"{name}: needs a Value, to know the graph, but got {given}; use graph.constant() for "
        "an array, or stitch.fit.derived for a function of a Parameter"
    )


def as_value(graph: Graph, given: object, dtype: np.dtype[Any] | None = None) -> Value:
    """`given`, or a constant of `graph` that holds it."""
    if isinstance(given, Value):
        return given
    return build(graph, "constant", graph._core, to_array(given, dtype, "an operand"))


def to_operand(given: object, name: str, operands: Sequence[object]) -> Any:
    """A node or a plain number. An array takes the element type of the last Value of `operands`."""
    if isinstance(given, Value):
        return given._node
    if isinstance(given, np.generic) and given.dtype.kind in "biuf":
        given = float(given.item()) if given.dtype.kind == "f" else given.item()
    if isinstance(given, float | int):
        return given if abs(given) < 2**63 else float(given)
    like = first_value(name, operands[::-1])
    return as_value(like.graph, given, None if like.dtype.kind == "b" else like.dtype)._node


def apply(name: str, operands: Sequence[object], *settings: object) -> Value:
    """Applies an op. Numbers and arrays take the element type of the last Value beside them."""
    graph = first_value(name, operands)._graph
    given = []
    for x in operands:  # A comprehension would cost a call in Python 3.11.
        given.append(x._node if isinstance(x, Value) else to_operand(x, name, operands))
    return Value(graph, _core.apply(name, (*given, *settings), len(given)))


def apply_results(name: str, operands: Sequence[object], *settings: object) -> list[Value]:
    """As `apply`, for an op that may have several results."""
    graph = first_value(name, operands)._graph
    given = [to_operand(x, name, operands) for x in operands]
    return wrap(graph, _core.apply_results(name, (*given, *settings), len(given)))


def reduce(name: str, x: Operand, axis: Axes, keepdims: bool) -> Value:
    if name in ("sum", "mean") and isinstance(x, Value) and x.dtype.kind == "b":
        x = x.astype("int64" if name == "sum" else "float64")
    return apply(name, (x,), axes_of(axis), "keepdims" if keepdims else None)


def extents(shape: Extent | Iterable[Extent]) -> list[Any]:
    sizes = [shape] if isinstance(shape, Value) or not isinstance(shape, Iterable) else list(shape)
    if any(size is None for size in sizes):
        raise ShapeError("a size cannot be None here; give stitch.size(x, axis) or stitch.shape(x)")
    return [size._node if isinstance(size, Value) else integer(size, "a size") for size in sizes]
