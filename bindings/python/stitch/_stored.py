"""Graphs in files, pickles and drawings."""

from __future__ import annotations

import copyreg
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core
from ._caches import as_text
from ._callbacks import Owner
from ._control import UserOp
from ._convert import DTYPES, Path, ValueType, path_of, require, require_each, shape_of
from ._graph import Graph, Value, Variable, graph_of, nodes_of, wrap
from ._session import Session


@dataclass(frozen=True, eq=False)
class LoadedGraph:
    """A graph like any other, with its placeholders and its saved outputs by name."""

    graph: Graph
    inputs: dict[str, Value]
    outputs: dict[str, Value]


@dataclass(frozen=True, eq=False)
class PrunedGraph:
    """A new graph, with a placeholder for each of the chosen inputs."""

    graph: Graph
    inputs: list[Value]
    outputs: list[Value]


@dataclass(frozen=True)
class GraphFileSummary:
    """What a file holds. `user_ops` and `key_callbacks` name what `load_graph` needs."""

    format_version: int
    inputs: dict[str, ValueType]
    variables: dict[str, ValueType]
    outputs: dict[str, ValueType]
    op_counts: dict[str, int]
    user_ops: list[str]
    key_callbacks: list[str]


def save_graph(
    path: Path, source: Graph | Session, outputs: Mapping[str, Value] | None = None
) -> None:
    """Saves `outputs`, the variables, the named nodes and all that they need.

    From a session, the variables' values become their initial values in the file.
    """
    if not isinstance(source, Session):
        require(source, Graph, "a source that is no Session")
    named = [
        (require(name, str, "the name of an output"), require(value, Value, "an output")._node)
        for name, value in (outputs or {}).items()
    ]
    _core.save_graph(path_of(path), source._core, named)


def load_graph(
    path: Path,
    *,
    ops: Iterable[UserOp] = (),
    keys: Mapping[str, Callable[[], object]] | None = None,
) -> LoadedGraph:
    """Reads a graph. `ops` and the `keys` of `cached` supply the code that it refers to by name."""
    listed, keys = require_each(ops, UserOp, "the ops"), dict(keys or {})
    code = Owner()
    for op in listed:
        code.share(op._code)
    callbacks = {name: code.callback(as_text(key)) for name, key in keys.items()}
    cores = [op._core for op in listed]
    core, inputs, outputs = _core.load_graph(path_of(path), cores, callbacks)
    graph = graph_of(core, is_users=True)
    graph._code.share(code)
    graph._ops, graph._keys = {id(op): op for op in listed}, keys
    named = ({name: Value(graph, node) for name, node in pairs} for pairs in (inputs, outputs))
    return LoadedGraph(graph, *named)


def save_variables(path: Path, session: Session) -> None:
    """Saves the values of the session's variables alone."""
    require(session, Session, "the session")._core.save_variables(path_of(path))


def restore_variables(path: Path, session: Session) -> None:
    """Sets all variables, by name, from a file of `save_variables` or `save_graph`, or none."""
    require(session, Session, "the session")._core.restore_variables(path_of(path))


def inspect_graph(path: Path) -> GraphFileSummary:
    """Describes a stored graph without loading it."""
    version, *entries, counts, ops, keys = _core.inspect_graph(path_of(path))
    inputs, variables, outputs = (
        {name: ValueType(shape_of(sizes), DTYPES[dtype]) for name, sizes, dtype in listed}
        for listed in entries
    )
    return GraphFileSummary(version, inputs, variables, outputs, counts, ops, keys)


def prune(inputs: Sequence[Value], outputs: Sequence[Value]) -> PrunedGraph:
    """A new graph that holds `outputs` as a function of `inputs`, which may be any nodes."""
    core, *nodes = _core.prune(nodes_of(inputs, "the inputs"), nodes_of(outputs, "the outputs"))
    graph, source = graph_of(core, is_users=True), outputs[0].graph
    graph._code.share(source._code)
    graph._ops, graph._keys = dict(source._ops), dict(source._keys)
    return PrunedGraph(graph, wrap(graph, nodes[0]), wrap(graph, nodes[1]))


def to_dot(source: Graph | Value | Iterable[Value]) -> str:
    """A whole graph, or some outputs and all that they need, in Graphviz's DOT language."""
    if isinstance(source, Graph):
        return source._core.to_dot()
    return _core.to_dot(nodes_of([source] if isinstance(source, Value) else source, "the outputs"))


# A graph is pickled with a stored output for each of its Values that Python still holds, since any
# of them may come later in the same pickle. A Value is then its graph and its id.


def _reduce_graph(graph: Graph) -> tuple[Any, ...]:
    import tempfile

    # The stamp keeps these names apart from the user's, and from those of an earlier pickling.
    stamp, values = os.urandom(4).hex(), list(graph._values)
    outputs = {f"{value.name}~{stamp}.{place}": value for place, value in enumerate(values)}
    with tempfile.NamedTemporaryFile() as file:
        save_graph(file.name, graph, outputs)
        with open(file.name, "rb") as saved:
            content = saved.read()
    return _unpickle_graph, (content, list(map(id, values)), list(graph._ops.values()), graph._keys)


def _unpickle_graph(
    content: bytes, ids: list[int], ops: list[UserOp], keys: dict[str, Any]
) -> Graph:
    import tempfile

    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        loaded = load_graph(file.name, ops=ops, keys=keys)
    pairs = zip(ids, loaded.outputs.values(), strict=True)
    loaded.graph._unpickled = {key: value._node for key, value in pairs}
    return loaded.graph


def _reduce_value(value: Value) -> tuple[Any, ...]:
    return _unpickle_value, (type(value), value.graph, id(value))


def _unpickle_value(kind: type[Value], graph: Graph, key: int) -> Value:
    return kind(graph, graph._unpickled[key])


copyreg.pickle(Graph, _reduce_graph)
copyreg.pickle(Value, _reduce_value)
copyreg.pickle(Variable, _reduce_value)
