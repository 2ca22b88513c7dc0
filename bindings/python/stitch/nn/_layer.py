"""What a layer is, and how users write their own."""

from __future__ import annotations

import contextvars
import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from .. import _core
from .._convert import ShapeLike, dtype_name, require, sizes_of
from .._errors import GraphError
from .._graph import Graph, Value, graph_of, nodes_of, wrap
from ._initializers import Initializer, for_extension
from ._settings import function_of, stack_count

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Mode: TypeAlias = Literal["eval", "train"]

_building: contextvars.ContextVar[Context | None] = contextvars.ContextVar("building", default=None)


def packed(values: Sequence[Any]) -> Any:
    """One value as itself, and any other number as a tuple."""
    return values[0] if len(values) == 1 else tuple(values)


def unpacked(values: object, what: str) -> list[Any]:
    """The nodes of a Value, or of a tuple or list of them."""
    if not isinstance(values, Value | tuple | list):
        raise TypeError(f"{what} must be a Value or a tuple of them, not {type(values).__name__}")
    return nodes_of([values] if isinstance(values, Value) else values, what)


class Layer:
    """A recipe for nodes: it takes some values off the top of a stack, and puts others there.

    It belongs to no graph. Wherever one object appears twice in a model, both places share its
    weights; `copy.deepcopy` gives a layer with its own.

    For a layer of your own, give `build` here, or override it in a subclass. A subclass need not
    call this constructor, and may set the attributes below instead, until its first use.

    Attributes:
        name: its step in the paths of weights; by default the name of the class.
        input_count, output_count: how many values it takes and gives; by default 1.
    """

    name: str = "Layer"
    input_count: int = 1
    output_count: int = 1
    _function: Callable[..., Any] | None = None

    def __init__(
        self,
        name: str | None = None,
        build: Callable[..., Any] | None = None,
        *,
        input_count: int | None = None,
        output_count: int | None = None,
    ) -> None:
        self.name = self.name if name is None else require(name, str, "the name")
        self.input_count = self.input_count if input_count is None else input_count
        self.output_count = self.output_count if output_count is None else output_count
        self._function = None if build is None else function_of(build, "build")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__

    # Type checkers let an override name its inputs only if this ends as it does.
    def build(self, context: Context, /, *inputs: Any, **unused: Any) -> Any:
        """Makes the layer's nodes from its inputs, top first. Gives a Value or a tuple of them.

        It is called whenever a network builds the layer, and not in each step.
        """
        if self._function is None:
            raise TypeError(f"the layer {self.name!r} has no `build`; override it, or give one")
        return self._function(context, *inputs)

    def __call__(self, *stack: Value) -> Any:
        """Inside the `build` of another layer, this is `context.apply(self, *stack)`."""
        context = _building.get()
        if context is None:
            raise TypeError(
                f"the layer {self.name!r} holds no weights, so only another layer can call it; "
                "use Network(graph, layer)(x), or StoredModel for arrays"
            )
        return context.apply(self, *stack)

    def named(self, name: str) -> Layer:
        """The same layer, with another name in paths."""
        return made("named", self, require(name, str, "the name"))

    @functools.cached_property
    def _core(self) -> Any:
        # The garbage collector cannot see the extension's reference, so that one is weak. Whatever
        # holds the result holds the layer too.
        return _core.layer(
            "Layer",
            (
                require(self.name, str, "the name of a layer"),
                stack_count(self.input_count, "input_count"),
                stack_count(self.output_count, "output_count"),
                functools.partial(_build, weakref.ref(self)),
            ),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_core"}

    def __repr__(self) -> str:
        return f"<Layer {self.name!r}: {self.input_count} -> {self.output_count} values>"


def _build(reference: Callable[[], Any], core: Any, nodes: list[Any]) -> list[Any]:
    layer, context = reference(), Context(core)
    outer = _building.set(context)
    try:
        outputs = layer.build(context, *wrap(context.graph, nodes))
    finally:
        context._open = None
        _building.reset(outer)
    return unpacked(outputs, f"the result of the layer {layer.name!r}")


class _LibraryLayer(Layer):
    """It keeps the arguments that made it, and is pickled as them."""

    def __init__(self, kind: str, arguments: tuple[Any, ...]) -> None:
        self._recipe = kind, arguments
        self._core = _core.layer(kind, tuple(map(_with_cores, arguments)))
        self.name, self.input_count, self.output_count = self._core.signature()

    def build(self, context: Context, /, *inputs: Any, **unused: Any) -> Any:
        return context.apply(self, *inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _LibraryLayer, self._recipe


def _with_cores(argument: object) -> object:
    if isinstance(argument, list):
        return list(map(_with_cores, argument))
    return argument._core if isinstance(argument, Layer) else argument


def made(kind: str, *arguments: object) -> Layer:
    return _LibraryLayer(kind, arguments)


def layer_of(given: object, what: str) -> Layer:
    if isinstance(given, Layer):
        return given
    way_out = ""
    if callable(given):
        way_out = "; call it, as in Relu(), or wrap a function of Values in Fn"
    elif isinstance(given, list | tuple):
        way_out = "; join layers with Serial"
    raise TypeError(f"{what} must be a Layer, not {type(given).__name__}{way_out}")


def layers_of(given: Sequence[Layer | Iterable[Layer]]) -> list[Layer]:
    """From a combinator's arguments: layers, or one list of them."""
    is_list = len(given) == 1 and isinstance(given[0], Iterable)
    listed: Any = given[0] if is_list else given
    return [layer_of(each, "each of the layers") for each in listed]


def _without_context(function: Callable[..., Any], _: Context, *inputs: Value) -> Any:
    return function(*inputs)


def Fn(
    name: str, function: Callable[..., Any], *, input_count: int = 1, output_count: int = 1
) -> Layer:
    """A layer without weights, from a function of Values that gives one, or a tuple of them."""
    build = functools.partial(_without_context, function_of(function, "the second argument"))
    return Layer(name, build, input_count=input_count, output_count=output_count)


class Context:
    """What a layer's `build` may ask for. It is valid during that call alone."""

    def __init__(self, core: Any) -> None:
        """Contexts come from a Network."""
        self._open = core
        self._graph = graph_of(core.graph())

    @property
    def _core(self) -> Any:
        if self._open is None:
            raise GraphError("this Context's `build` has ended; use the one of the current call")
        return self._open

    @property
    def graph(self) -> Graph:
        """The network's graph."""
        return self._graph

    @property
    def mode(self) -> Mode:
        """Whether the nodes are for "train" or "eval"."""
        return "train" if self._core.is_training() else "eval"

    def _variable(
        self, kind: str, name: str, shape: ShapeLike, dtype: DTypeLike, first: Initializer
    ) -> Value:
        initializer = for_extension(function_of(first, "an initializer"))
        request = require(name, str, "the name"), sizes_of(shape), dtype_name(dtype), initializer
        return Value(self._graph, self._core.variable(kind, *request))

    def weight(
        self, name: str, shape: ShapeLike, dtype: DTypeLike, initializer: Initializer
    ) -> Value:
        """This layer's weight of that name, made at the first request.

        `initializer(shape, dtype, seed)` gives its first value, as `glorot_initializer()` does.
        """
        return self._variable("weight", name, shape, dtype, initializer)

    def state(
        self, name: str, shape: ShapeLike, dtype: DTypeLike, initializer: Initializer
    ) -> Value:
        """As `weight`, for a value that changes by `update` and not by an optimiser."""
        return self._variable("state", name, shape, dtype, initializer)

    def local_state(
        self, name: str, shape: ShapeLike, dtype: DTypeLike, initializer: Initializer
    ) -> Value:
        """As `state`, but each place of a shared layer has its own, as statistics of inputs need.

        The second place's path ends with "@2", and so on.
        """
        return self._variable("local_state", name, shape, dtype, initializer)

    def update(self, name: str, value: Value) -> None:
        """Gives a state its value after a training step. Of two updates, the later wins."""
        self._core.update(require(name, str, "the name"), require(value, Value, "an update")._node)

    def random_key(self) -> Value:
        """A key for one draw, which differs for each request, place in the model and step."""
        return Value(self._graph, self._core.random_key())

    def apply(self, layer: Layer, *stack: Value) -> Any:
        """Applies a sublayer, and gives the new stack: a Value if it holds one, or else a tuple.

        A sublayer that is made anew in each `build` finds its weights again by its path.
        """
        nodes = self._core.apply(layer_of(layer, "a sublayer")._core, nodes_of(stack, "the inputs"))
        return packed(wrap(self._graph, nodes))
