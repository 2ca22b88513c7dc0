"""Sessions, which run graphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from . import _core, _trees
from ._convert import require, to_array
from ._errors import FeedError
from ._graph import Graph, Value, wrap

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Node: TypeAlias = Value | str
Feeds: TypeAlias = "Mapping[Any, ArrayLike]"


class SessionOptions(TypedDict, total=False):
    """The keyword options of whatever runs a graph.

    threads: the most that a run uses; 0, the default, is one per CPU.
    engine: "auto" compiles all but tiny and huge loops; "reference" runs one op at a time.
    device, device_index: "cpu", or "cuda" and which GPU.
    cache_bytes: intermediate arrays kept between runs, to skip unchanged work; 64 MiB.
    pinned_bytes: what is kept for `cached`; 1 GiB.
    profile: records the time of each step.
    find_nan: if a result holds a NaN, raises RunError naming the node that made it.
    check_cached: computes pinned values on every hit, and raises RunError if one is stale.
    """

    threads: int
    engine: Literal["auto", "compiled", "interpreted", "reference"]
    device: Literal["cpu", "cuda"]
    device_index: int
    cache_bytes: int
    pinned_bytes: int
    profile: bool
    find_nan: bool
    check_cached: bool


@dataclass(frozen=True)
class Profile:
    """The time of each step, as a table for people and as JSON for Perfetto."""

    table: str
    chrome_trace: str


@dataclass(frozen=True)
class SessionStatistics:
    """Counts since a session was made.

    Attributes:
        loops_compiled, loops_interpreted, loops_skipped: passes over arrays that ran as machine
            code, ran interpreted, or were skipped because their inputs had not changed.
        loops_parallel: those that were split between threads.
        scans_compiled: runs of a `scan` or `while_loop` as one piece of machine code.
        step_tasks: groups of steps that were handed to the threads to run side by side.
        calls_run, calls_skipped: ops with a kernel of their own, such as a matrix product.
        pinned_hits, pinned_misses: lookups of the results of `cached`.
        bytes_held, peak_bytes: of intermediate arrays, now and at most.
        device_launches, device_graph_launches: on a GPU, single calls and replays of recorded ones.
    """

    plans_made: int
    plans_reused: int
    loops_compiled: int
    loops_interpreted: int
    loops_skipped: int
    loops_parallel: int
    scans_compiled: int
    step_tasks: int
    calls_run: int
    calls_skipped: int
    pinned_hits: int
    pinned_misses: int
    bytes_held: int
    peak_bytes: int
    device_launches: int
    device_graph_launches: int
    bytes_to_device: int
    bytes_from_device: int


def _fitted(node: Value, given: object) -> Any:
    if isinstance(given, float):
        return given
    if isinstance(given, Value):
        raise FeedError(f"{node.name!r} takes numbers, not a Value; run that first")
    return to_array(given, node.dtype, f"the array for {node.name!r}")


class Session:
    """Runs a graph. It holds the values of variables, bound data, plans and cached values.

    Nodes are given as Values or by name. Arrays of a node's type that are C-contiguous are read in
    place, and others converted. Results are read-only arrays that no later run changes, or NumPy
    scalars; a SparseValue gives a matrix of SciPy. Threads take turns at one session; to run in
    parallel, give each its own.
    """

    def __init__(self, graph: Graph, **options: Unpack[SessionOptions]) -> None:
        self._graph = require(graph, Graph, "the graph")
        self._options = options
        self._core = _core.Session(graph._core, _core.session_options(options))

    @property
    def graph(self) -> Graph:
        """The graph that it runs."""
        return self._graph

    def _find(self, node: object) -> Value:
        if isinstance(node, str):
            return self._graph.find(node)
        return require(node, Value, "a node that is not given by name")

    def run(self, fetches: Any, feeds: Feeds | None = None, *, reuse: Feeds | None = None) -> Any:
        """Computes a node, or nested lists, tuples and dicts of them, and nests the results alike.

        `feeds` override their nodes, so derivatives do not flow through them. `reuse` says "this is
        the node's current value, do not compute it", and derivatives do.
        """
        leaves, structure = _trees.flatten_results(fetches)
        fed = [] if feeds is None else list(require(feeds, Mapping, "the feeds").items())  # type: ignore[type-abstract]
        given = [(self._find(node), array) for node, array in (*fed, *(reuse or {}).items())]
        results = self._core.run(
            [self._find(leaf)._node for leaf in leaves],
            [node._node for node, _ in given],
            [_fitted(node, array) for node, array in given],
            len(fed),
        )
        return _trees.unflatten(structure, results)

    def compile(self, fetches: Any, inputs: Node | Iterable[Node] = ()) -> Callable:
        """Plans `fetches` as a function of `inputs`, which override their nodes as feeds do."""
        listed = [inputs] if isinstance(inputs, Value | str) else inputs
        return Callable(self, fetches, [self._find(node) for node in listed])

    def set(self, variable: Node, value: ArrayLike) -> None:
        """Gives a variable a copy of `value`."""
        node = self._find(variable)
        self._core.set(node._node, _fitted(node, value))

    def get(self, variable: Node) -> Any:
        """The value of a variable."""
        return self._core.get(self._find(variable)._node)

    def bind(self, placeholder: Node, value: ArrayLike) -> None:
        """Gives a placeholder a value for all runs that do not feed it, and keeps that alive.

        It counts as unchanged until `touch`, so work that depends on it alone is done once.
        """
        node = self._find(placeholder)
        array = _fitted(node, value)
        is_borrowed = not isinstance(value, list | tuple) and np.may_share_memory(array, value)
        self._core.bind(node._node, array, bool(is_borrowed))

    def touch(self, placeholder: Node) -> None:
        """Says that the bound array has changed. Raises FeedError if `bind` had to convert it."""
        self._core.touch(self._find(placeholder)._node)

    def invalidate(self, which: Value | str | None = None) -> None:
        """Drops what `cached` has pinned: one value, those with a tag or name, or all."""
        if which is None:
            self._core.invalidate()
        else:
            self._core.invalidate(which if isinstance(which, str) else self._find(which)._node)

    def cancel(self) -> None:
        """Makes the run in progress on another thread raise Cancelled."""
        self._core.cancel()

    def statistics(self) -> SessionStatistics:
        """Counts of plans, loops, cache hits and bytes since the session was made."""
        return SessionStatistics(*self._core.statistics())

    def profile(self) -> Profile:
        """The steps that have run, if the session was made with `profile=True`."""
        return Profile(*self._core.profile())

    def __getstate__(self) -> tuple[Any, ...]:
        # By name, since the graph may already be in the pickle, without Values that are made now.
        bound = self._core.bound()
        names = [value.name for value in wrap(self._graph, (node for node, _ in bound))]
        arrays = dict(zip(names, (array for _, array in bound), strict=True))
        return self._graph, self._options, [self.get(v) for v in self._graph.variables], arrays

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        graph, options, values, bound = state
        Session.__init__(self, graph, **options)
        for variable, value in zip(graph.variables, values, strict=True):
            self.set(variable, value)
        for name, array in bound.items():
            self.bind(name, array)


class Callable:
    """A planned run, for hot loops. It reads its session's current variables and bindings."""

    def __init__(self, session: Session, fetches: Any, inputs: list[Value]) -> None:
        """Callables come from `Session.compile`."""
        leaves, self._structure = _trees.flatten_results(fetches)
        self._arguments = session, fetches, inputs
        self._inputs = inputs
        nodes = [session._find(leaf)._node for leaf in leaves]
        self._core = session._core.compile(nodes, [value._node for value in inputs])
        self._call = self._core.call

    def __call__(self, *inputs: ArrayLike) -> Any:
        """Takes one array per input, and nests the results as the fetches were."""
        results = self._call(inputs)
        if results is None:
            results = self._call(self._converted(inputs))
        return results[0] if self._structure is None else _trees.unflatten(self._structure, results)

    def _converted(self, inputs: tuple[ArrayLike, ...]) -> tuple[Any, ...]:
        if len(inputs) != len(self._inputs):
            names = [value.name for value in self._inputs]
            raise FeedError(f"the call got {len(inputs)} arrays for the inputs {names}")
        return tuple(
            to_array(given, node.dtype, f"the array for {node.name!r}")
            for node, given in zip(self._inputs, inputs, strict=True)
        )

    def plan(self) -> str:
        """The steps that a call runs, as text for people."""
        return self._core.plan()

    def __reduce__(self) -> tuple[Any, ...]:
        return Callable, self._arguments
