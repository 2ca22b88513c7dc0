"""Branches, loops, effects and users' ops.

Each function given to a branch or a loop is called once, at once, and its nodes become a body.
States and results may be nested tuples, lists and dicts. A plain number in them is a float64.
A Complex passes through a body as its two parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _core, _trees
from ._callbacks import Owner
from ._complex import Complex, is_complex_operand
from ._convert import (
    DTYPES,
    Array,
    ValueType,
    require,
    require_each,
    shape_of,
    to_array,
    type_tuples,
)
from ._errors import DTypeError
from ._graph import (
    Extent,
    Graph,
    Operand,
    Value,
    apply,
    as_value,
    build_many,
    extents,
    first_value,
    graph_of,
    wrap,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Rule: TypeAlias = Callable[[list[Value], list[Value], list[Any]], Sequence[Value | None]]


def leaf_nodes(graph: Graph, leaves: Iterable[object]) -> list[Any]:
    floats = (float(leaf) if type(leaf) is int else leaf for leaf in leaves)
    return [as_value(graph, leaf)._node for leaf in floats]


class _Nesting:
    """Takes apart and puts together values that are nested, and complex, as the first one is."""

    def __init__(self, first: object) -> None:
        leaves, self._structure = _trees.flatten(first)
        self._are_complex = [is_complex_operand(leaf) for leaf in leaves]
        self.parts = self.split(first, "")

    def split(self, tree: object, what: str) -> list[Any]:
        parts: list[Any] = []
        leaves = _trees.leaves_like(tree, self._structure, what)
        for leaf, is_complex in zip(leaves, self._are_complex, strict=True):
            if is_complex and isinstance(leaf, Value | Complex):
                parts += (leaf if isinstance(leaf, Complex) else Complex(leaf)).parts()
            elif is_complex:
                parts += np.real(leaf + 0j), np.imag(leaf + 0j)
            elif is_complex_operand(leaf):
                raise DTypeError(f"{what} is complex where the first is real; add 0j to the first")
            else:
                parts.append(leaf)
        return parts

    def join(self, values: list[Value]) -> Any:
        parts = iter(values)
        leaves = [
            Complex(next(parts), next(parts)) if c else next(parts) for c in self._are_complex
        ]
        return _trees.unflatten(self._structure, leaves)


class _Results:
    """Passes nested results out of functions that the extension calls for flat lists."""

    def __init__(self, graph: Graph, what: str) -> None:
        self._graph = graph
        self._what = what
        self._nesting: _Nesting | None = None

    def record(self, result: object) -> list[Any]:
        """The nodes of `result`, which is nested as any that came before."""
        self._nesting = self._nesting or _Nesting(result)
        return leaf_nodes(self._graph, self._nesting.split(result, self._what))

    def join(self, values: list[Value]) -> Any:
        assert self._nesting is not None
        return self._nesting.join(values)


def cond(condition: Value, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """The result of one branch, chosen by a bool scalar. The other does not run."""
    graph = require(condition, Value, "the condition").graph
    results = _Results(graph, "the result of the other branch")
    branches = lambda: results.record(if_true()), lambda: results.record(if_false())
    return results.join(build_many(graph, "cond", condition._node, *branches))


def _next_state(state: object, nesting: _Nesting, previous: list[Any]) -> list[Any]:
    nodes = []
    for leaf, like in zip(nesting.split(state, "the new state"), previous, strict=True):
        if not isinstance(leaf, Value):
            leaf = as_value(graph_of(like.graph()), leaf, DTYPES[like.dtype()])
        nodes.append(leaf._node)
    return nodes


def _refuse_function(initial: object, signature: str) -> None:
    if callable(initial):
        raise TypeError(f"the state comes first, not a function: the order is {signature}")


def while_loop(initial: Any, condition: Callable[[Any], Value], step: Callable[[Any], Any]) -> Any:
    """Replaces the state by `step(state)` while `condition(state)` holds, and gives the last.

    Each value of the state keeps its shape and type. Derivatives are those of the trips that ran.
    """
    _refuse_function(initial, "while_loop(initial, condition, step)")
    nesting = _Nesting(initial)
    graph = first_value("while_loop", nesting.parts).graph

    def goes_on(state: list[Any]) -> Any:
        return require(condition(nesting.join(wrap(graph, state))), Value, "the condition")._node

    def advance(state: list[Any]) -> list[Any]:
        return _next_state(step(nesting.join(wrap(graph, state))), nesting, state)

    last = build_many(graph, "while_loop", leaf_nodes(graph, nesting.parts), goes_on, advance)
    return nesting.join(last)


def scan(
    initial: Any,
    sequences: Any,
    step: Callable[[Any, Any], tuple[Any, Any]],
    *,
    length: Extent | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `state, output = step(state, entries)` along the leading axis of `sequences`.

    It gives the last state and the stacked outputs. Any of the three may be None; without
    sequences, give `length`. With `reverse`, outputs stay in the places of their entries.
    """
    _refuse_function(initial, "scan(initial, sequences, step)")
    nesting, entry_nesting = _Nesting(initial), _Nesting(sequences)
    leaves, columns = nesting.parts, entry_nesting.parts
    graph = first_value("scan", (*leaves, *columns)).graph
    results = _Results(graph, "the output")

    def advance(state: list[Any], entries: list[Any]) -> list[Any]:
        made = step(nesting.join(wrap(graph, state)), entry_nesting.join(wrap(graph, entries)))
        if not isinstance(made, tuple | list) or len(made) != 2:
            raise TypeError("the step of a scan must give (state, output); either may be None")
        return _next_state(made[0], nesting, state) + results.record(made[1])

    count = None if length is None else extents([length])
    nodes = leaf_nodes(graph, leaves), leaf_nodes(graph, columns)
    both = build_many(graph, "scan", *nodes, advance, count, bool(reverse))
    return nesting.join(both[: len(leaves)]), results.join(both[len(leaves) :])


def _transformed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        nesting = _Nesting(arguments)
        graph = first_value(name, nesting.parts).graph
        results = _Results(graph, "the result")

        def traced(nodes: list[Any]) -> list[Any]:
            return results.record(function(*nesting.join(wrap(graph, nodes))))

        return results.join(build_many(graph, name, leaf_nodes(graph, nesting.parts), traced))

    return call


def vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turns a function of one example into one of batches, along each argument's leading axis.

    Older Values that it uses are the same for all examples.
    """
    return _transformed("vmap", function)


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, whose intermediate values derivatives compute again instead of keeping."""
    return _transformed("checkpoint", function)


def assign(variable: Value, value: Operand) -> Value:
    """Gives `value`, and stores it in `variable` after a run that needs this node has succeeded."""
    return apply("assign", (require(variable, Value, "the variable"), value))


def assign_rows(variable: Value, indices: Operand, rows: Operand) -> Value:
    """Gives `rows`, and stores them in `variable` at the int64 vector `indices`, as `assign` would.

    The other rows stay. Of rows with the same index the last wins. It cannot be used inside a
    branch or a loop.
    """
    graph = require(variable, Value, "the variable").graph
    places, new = as_value(graph, indices, DTYPES["int64"]), as_value(graph, rows, variable.dtype)
    return apply("assign_rows", (variable, places, new))


def assert_that(condition: Value, message: str) -> Value:
    """Makes a run that needs this node raise RunError, unless all of `condition` holds."""
    return apply("assert_that", (condition,), require(message, str, "the message"))


def after(value: Value, effects: Iterable[Value]) -> Value:
    """Gives `value`. A run that needs it also runs `effects`."""
    listed = require_each(effects, Value, "the effects")
    return apply("after", (first_value("after", (value,)), *listed))


def _traced_rule(rule: Rule | None) -> Any:
    if rule is None:
        return None

    def traced(inputs: list[Any], results: list[Any], seeds: list[Any]) -> list[Any]:
        graph = graph_of(inputs[0].graph())
        given = [None if seed.is_empty() else Value(graph, seed) for seed in seeds]
        made = rule(wrap(graph, inputs), wrap(graph, results), given)
        if not isinstance(made, tuple | list):
            raise TypeError("the rule of a UserOp must give a list, of Values or None for zero")
        zero = _core.Node()  # The library takes an empty node for it.
        return [
            zero if each is None else require(each, Value, "a derivative")._node for each in made
        ]

    return traced


class UserOp:
    """An op that runs your Python code, on NumPy arrays, in each run.

    `compute(*arrays)` gives an array or a tuple of them. By default there is one result, like the
    first input; `result_types(*input_types)` gives a list of ValueType for any others.

    `jvp(inputs, results, seeds)` or `vjp` builds derivatives from ops. It gets one seed per input
    or per result, and gives one Value per result or per input, or None for zero. Either serves both
    modes. Unless the op `is_pure`, no call is skipped or merged.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[..., ArrayLike | tuple[ArrayLike, ...]],
        *,
        result_types: Callable[..., Sequence[ValueType]] | None = None,
        jvp: Rule | None = None,
        vjp: Rule | None = None,
        is_pure: bool = True,
    ) -> None:
        def run(inputs: list[Array]) -> list[Array]:
            made = compute(*inputs)
            results = made if isinstance(made, tuple) else (made,)
            return [to_array(result, None, f"a result of {name!r}") for result in results]

        def infer(types: list[tuple[list[int], str]]) -> Any:
            assert result_types is not None
            given = (ValueType(shape_of(sizes), DTYPES[dtype]) for sizes, dtype in types)
            return type_tuples(result_types(*given))

        self.name = require(name, str, "the name")
        self._definition = dict(
            name=name, compute=compute, result_types=result_types, jvp=jvp, vjp=vjp, is_pure=is_pure
        )
        self._code = Owner()
        functions = run, result_types and infer, _traced_rule(jvp), _traced_rule(vjp)
        callbacks = [None if each is None else self._code.callback(each) for each in functions]
        self._core = _core.user_op(name, *callbacks, bool(is_pure))

    def __call__(self, *inputs: Operand) -> Any:
        """Adds the op to the graph of `inputs`. It gives a Value, or a tuple of several."""
        graph = first_value(self.name, inputs).graph
        graph._ops[id(self)] = self
        graph._code.share(self._code)
        results = build_many(graph, "user_op", leaf_nodes(graph, inputs), self._core)
        return results[0] if len(results) == 1 else tuple(results)

    def __getstate__(self) -> dict[str, Any]:
        return self._definition

    def __setstate__(self, definition: dict[str, Any]) -> None:
        UserOp.__init__(self, **definition)
