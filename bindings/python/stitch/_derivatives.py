"""Derivatives. They are new nodes of the graph, and can be differentiated again.

A parameter is any floating-point node; one that the result does not depend on gives zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import _trees
from ._convert import require
from ._graph import Operand, Value, as_value, build, build_many, first_value, nodes_of, wrap

Tree = TypeVar("Tree")


def _flat(name: str, output: Value, parameters: Value | Iterable[Value]) -> Value:
    require(output, Value, "what is differentiated")
    is_one = isinstance(parameters, Value)
    nodes = parameters._node if is_one else nodes_of(parameters, "the parameters")  # type: ignore[union-attr]
    return build(output.graph, name, output._node, nodes)


def _seeds(given: object, like: list[Value], structure: _trees.Structure, what: str) -> list[Any]:
    pairs = zip(_trees.leaves_like(given, structure, what), like, strict=True)
    return [as_value(value.graph, seed, value.dtype)._node for seed, value in pairs]


def gradient(cost: Value, parameters: Value | Iterable[Value]) -> Value:
    """The derivative of a scalar: with the shape of one parameter, or flat for a list of them."""
    return _flat("gradient", cost, parameters)


def hessian(cost: Value, parameters: Value | Iterable[Value]) -> Value:
    """Second derivatives: with the axes of one parameter twice, or [n, n] for a list's n elements.

    If `cost` is a sum over events and the parameters are few, then it, its gradient and its Hessian
    run as one pass over the events.
    """
    return _flat("hessian", cost, parameters)


def hessian_diagonal(cost: Value, parameters: Value | Iterable[Value]) -> Value:
    """The diagonal of `hessian`: with the shape of one parameter, or flat for a list."""
    return _flat("hessian_diagonal", cost, parameters)


def jacobian(output: Value, parameters: Value | Iterable[Value]) -> Value:
    """The axes of `output`, followed by those of one parameter or by one over a list's elements."""
    return _flat("jacobian", output, parameters)


def gradients(cost: Value, parameters: Tree) -> Tree:
    """One derivative per parameter, in the same nested lists, tuples and dicts."""
    leaves, structure = _trees.flatten(parameters)
    graph, nodes = require(cost, Value, "the cost").graph, nodes_of(leaves, "the parameters")
    return _trees.unflatten(structure, build_many(graph, "gradients", cost._node, nodes))


def hessian_vector_product(cost: Value, parameters: Tree, vectors: object) -> Tree:
    """The Hessian times `vectors`, which are nested as `parameters`. It costs a few gradients."""
    leaves, structure = _trees.flatten(parameters)
    graph, nodes = require(cost, Value, "the cost").graph, nodes_of(leaves, "the parameters")
    seeds = _seeds(vectors, leaves, structure, "`vectors`")
    products = build_many(graph, "hessian_vector_product", cost._node, nodes, seeds)
    return _trees.unflatten(structure, products)


def sparse_gradient(cost: Value, table: Value) -> tuple[Value, Value]:
    """The gradient in a table that is only indexed along axis 0, as (indices, rows).

    Indices may repeat. Nothing of the table's size is computed.
    """
    nodes = nodes_of([cost, table], "the cost and the table")
    indices, rows = build_many(cost.graph, "sparse_gradient", *nodes)
    return indices, rows


def jvp(outputs: Tree, inputs: object, tangents: object) -> Tree:
    """Forward mode: the change of each output as each input moves along its tangent."""
    results, structure = _trees.flatten(outputs)
    sources, source_structure = _trees.flatten(inputs)
    nodes = nodes_of(results, "the outputs"), nodes_of(sources, "the inputs")
    seeds = _seeds(tangents, sources, source_structure, "`tangents`")
    graph = first_value("jvp", results).graph
    return _trees.unflatten(structure, build_many(graph, "jvp", *nodes, seeds))


def vjp(outputs: object, inputs: Tree, cotangents: object) -> Tree:
    """Reverse mode: for each input, the derivative of the outputs weighted by their cotangents."""
    results, result_structure = _trees.flatten(outputs)
    sources, structure = _trees.flatten(inputs)
    nodes = nodes_of(results, "the outputs"), nodes_of(sources, "the inputs")
    seeds = _seeds(cotangents, results, result_structure, "`cotangents`")
    graph = first_value("vjp", results).graph
    return _trees.unflatten(structure, build_many(graph, "vjp", *nodes, seeds))


def custom_jvp(
    value: Value, inputs: Sequence[Value], rule: Callable[[Value, list[Value]], Value]
) -> Value:
    """`value`, with a derivative of your choice that leads to `inputs` alone.

    `rule(result, tangents)` is called once, and gives the tangent of the result. It is linear in
    the tangents, may iterate, and serves both modes. A derivative that reaches `value` by a way
    that avoids `inputs` raises GraphError.
    """
    graph = require(value, Value, "the value").graph

    def traced(result: Any, tangents: list[Any]) -> Any:
        made = rule(Value(graph, result), wrap(graph, tangents))
        return require(made, Value, "what the rule gives")._node

    return build(graph, "custom_jvp", value._node, nodes_of(inputs, "the inputs"), traced)


def custom_vjp(
    value: Value, inputs: Sequence[Value], rule: Callable[[Value, Value], Sequence[Operand]]
) -> Value:
    """As `custom_jvp`, but `rule(result, cotangent)` gives one cotangent per input."""
    graph = require(value, Value, "the value").graph

    def traced(result: Any, cotangent: Any) -> list[Any]:
        return nodes_of(rule(*wrap(graph, (result, cotangent))), "what the rule gives")

    return build(graph, "custom_vjp", value._node, nodes_of(inputs, "the inputs"), traced)
