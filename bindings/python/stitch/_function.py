"""Traced functions."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, overload

from . import _core, _trees
from ._caches import key_text
from ._callbacks import Owner
from ._control import leaf_nodes
from ._convert import (
    DTYPES,
    ValueType,
    integer,
    require,
    require_each,
    to_array,
    type_tuples,
)
from ._graph import Graph, Value, as_value, first_value, graph_of, wrap
from ._session import SessionOptions

_FLOATS = DTYPES["float64"], DTYPES["float32"]


class FunctionOptions(SessionOptions, total=False):
    """The keyword options of `function`, beside those of the sessions that it runs in.

    key: called on every call; it returns all that the function reads beside its arguments, such as
        the content of mutable objects and global state. That of a method gets the instance.
    static: the names of arguments that are passed as they are, with a trace for each content.
    signature: the types of the other arguments. With None for a size, all sizes share one trace.
    capacity: the most traces that are kept; 32.
    graph: where calls on arrays build. Give it if the function uses Values of that graph.
    name: the scope of its nodes; by default the function's name.
    """

    key: Callable[..., object] | None
    static: Sequence[str]
    signature: Sequence[ValueType] | None
    capacity: int
    graph: Graph | None
    name: str


@dataclass(frozen=True, eq=False)
class ConcreteFunction:
    """A function of fixed types as plain nodes, to run in a session, save or draw."""

    graph: Graph
    inputs: list[Value]
    outputs: Any


@dataclass(frozen=True)
class FunctionStatistics:
    """Calls that found a trace, calls that ran the function, and the traces that are kept."""

    hits: int
    misses: int
    traces: int


class _Methods(dict["Function", "Function"]):
    """An instance's own traced methods. A copy or a pickle of the instance starts without."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


class Function:
    """A Python function that builds nodes, and runs once per argument types and key.

    Called with a Value, it adds a copy of its trace to that graph. Called with arrays and numbers
    alone, it computes. It may return nested tuples, lists and dicts.
    """

    def __init__(self, factory: Callable[..., Any], **options: Unpack[FunctionOptions]) -> None:
        functools.update_wrapper(self, factory, updated=())
        self._factory, self._options = factory, options
        self._parameters = inspect.signature(factory)
        self._instance: object = None
        self._attribute = ""
        self._structures: list[_trees.Structure] = []
        self._code = Owner()

        left: dict[str, Any] = dict(options)
        self._key = left.pop("key", None)
        if self._key is not None and not callable(self._key):
            raise TypeError("a key must be a function, which is asked again on each call")
        self._static = require_each(left.pop("static", ()), str, "the static names")
        if unknown := set(self._static) - self._parameters.parameters.keys():
            raise ValueError(f"the static names {sorted(unknown)} are not the function's arguments")
        signature = left.pop("signature", None)
        self._types = None if signature is None else type_tuples(signature)
        self._graph: Graph | None = left.pop("graph", None)
        self._core = _core.function(
            require(left.pop("name", getattr(factory, "__name__", "")), str, "the name"),
            self._types,
            integer(left.pop("capacity", 32), "the capacity", 1),
            None if self._graph is None else require(self._graph, Graph, "the graph")._core,
            _core.session_options(left),
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Adds nodes if an argument is a Value, and otherwise computes the results."""
        operands, trace, key = self._prepare(args, kwargs)
        declared = [DTYPES[dtype] for _, dtype in self._types or ()]
        dtypes = declared if len(declared) == len(operands) else [None] * len(operands)
        # Unless the signature says otherwise, a plain number has the type of the floats beside it.
        floats = [x.dtype for x in operands if hasattr(x, "dtype") and x.dtype in _FLOATS]
        plain = floats[0] if floats else _FLOATS[0]
        typed = [
            (operand, plain if dtype is None and type(operand) in (int, float) else dtype)
            for operand, dtype in zip(operands, dtypes, strict=True)
        ]
        if any(isinstance(operand, Value) for operand in operands):
            graph = first_value("a function", operands).graph
            nodes = [as_value(graph, *pair)._node for pair in typed]
            results = self._core.apply(trace, key, nodes)
            graph._code.share(self._code)
            return self._nested(wrap(graph, results))
        arrays = [to_array(*pair, "an argument that is not static") for pair in typed]
        return self._nested(self._core.run(trace, key, arrays))

    def concrete(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for the present key, given a ValueType for each argument that is not static."""
        types, trace, key = self._prepare(args, kwargs)
        core, inputs, outputs = self._core.concrete(trace, key, type_tuples(types))
        graph = graph_of(core, is_users=True)
        graph._code.share(self._code)
        return ConcreteFunction(graph, wrap(graph, inputs), self._nested(wrap(graph, outputs)))

    def retrace(self) -> None:
        """Forgets all traces. The nodes of earlier calls stay as they are."""
        self._core.retrace()

    def statistics(self) -> FunctionStatistics:
        """How often it has traced."""
        return FunctionStatistics(*self._core.statistics())

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], Callable[[list[Any]], list[Any]], str]:
        """The arguments that become nodes, what the extension calls to trace, and the key."""
        bound = self._parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        traced = {name: value for name, value in given.items() if name not in self._static}
        operands, structure = _trees.flatten(traced, is_leaf=_is_operand)
        static = [given[name] for name in self._static]
        key = key_text((repr(structure), static, None if self._key is None else self._key()))

        def trace(nodes: list[Any]) -> list[Any]:
            graph = graph_of(nodes[0].graph()) if nodes else self._graph
            given.update(_trees.unflatten(structure, wrap(graph, nodes) if graph else []))
            # A trace may outlive the Graph that it is made in, and be copied into others.
            with (graph._code if graph else Owner()).passing_to(self._code):
                made = self._factory(*bound.args, **bound.kwargs)
            results, result_structure = _trees.flatten_results(made)
            if graph is None:
                graph = first_value("the function's result", results).graph
                self._code.share(graph._code)
            if result_structure not in self._structures:
                self._structures.append(result_structure)
            # The extension keeps the traces, so each carries the number of its result's nesting.
            number = graph.constant([[]] * self._structures.index(result_structure))
            return leaf_nodes(graph, [*results, number])

        return operands, trace, key

    def _nested(self, results: list[Any]) -> Any:
        return _trees.unflatten(self._structures[len(results[-1])], results[:-1])

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        if instance is None:
            return self
        methods = vars(instance).get("_stitch_methods")
        if methods is None or any(bound._instance is not instance for bound in methods.values()):
            methods = vars(instance)["_stitch_methods"] = _Methods()
        if self not in methods:
            options = self._options.copy()
            if self._key is not None and inspect.signature(self._key).parameters:
                options["key"] = functools.partial(self._key, instance)
            bound = Function(self._factory.__get__(instance, owner), **options)
            bound._instance, bound._attribute = instance, self._attribute
            methods[self] = bound
        return methods[self]

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._instance is not None:
            return getattr, (self._instance, self._attribute)
        name: str = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        return functools.partial(Function, **self._options), (self._factory,)


def _is_operand(item: object) -> bool:
    """A list of plain numbers is an array. Any other container holds several arguments."""
    if isinstance(item, list):
        rows = (each for each in item if not isinstance(each, int | float))
        return all(isinstance(row, list) and _is_operand(row) for row in rows)
    return isinstance(item, ValueType)


@overload
def function(factory: Callable[..., Any], /, **options: Unpack[FunctionOptions]) -> Function: ...
@overload
def function(**options: Unpack[FunctionOptions]) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    factory: Callable[..., Any] | None = None, /, **options: Unpack[FunctionOptions]
) -> Any:
    """Makes a Function, as `@stitch.function` or `@stitch.function(key=...)`.

    FunctionOptions describes the options.
    """
    if factory is None:
        return functools.partial(Function, **options)
    return Function(factory, **options)
