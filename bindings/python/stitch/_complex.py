"""Complex numbers as pairs of real Values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _trees
from ._convert import DTYPES, Array, Shape, axes_of, require
from ._errors import DTypeError
from ._graph import (
    Axes,
    Extent,
    Graph,
    Operand,
    Value,
    as_value,
    build,
    build_many,
    first_value,
    is_complex_data,
    numpy_function,
    to_operand,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

ComplexOperand: TypeAlias = "Complex | complex | Value | Array"

# The ufuncs that take a Complex: those with an op of the same name, and the others.
_OPS = {
    **{op: op for op in "add subtract multiply divide pow negative exp log sqrt".split()},
    **{"power": "pow", "conjugate": "conj", "wofz": "faddeeva", "matmul": "matmul"},
}


def _operator(op: str, *, reflected: bool = False) -> Callable[[Complex, ComplexOperand], Complex]:
    def method(self: Complex, other: ComplexOperand) -> Complex:
        return self._apply(op, other, self) if reflected else self._apply(op, self, other)

    return method


class Complex(_trees.Composite):
    """Complex numbers, as two real Values whose shapes broadcast.

    Their ops are made of real ones, so they fuse and have derivatives like any other.
    Differentiate the parts; a run gives a complex array. Functions have the branch cuts of the
    module cmath. An expression such as `np.exp(1j * phase)` also gives one.
    """

    def __init__(self, real: Operand, imag: Operand = 0.0) -> None:
        like = first_value("Complex", (real, imag))
        self.real = as_value(like.graph, real, like.dtype)
        self.imag = as_value(like.graph, imag, like.dtype)

    @staticmethod
    def constant(graph: Graph, value: ArrayLike, dtype: DTypeLike | None = None) -> Complex:
        """Two constants that hold a copy of a complex array. `dtype` is that of the parts."""
        array = np.asarray(value)
        array = array if array.dtype.kind == "c" else array + 0j
        constant = require(graph, Graph, "the graph").constant
        return Complex(constant(array.real, dtype), constant(array.imag, dtype))

    @staticmethod
    def polar(magnitude: Operand, phase: Operand) -> Complex:
        """magnitude * exp(1j * phase)."""
        operands = magnitude, phase
        graph = first_value("polar", operands).graph
        given = (to_operand(operand, "polar", operands) for operand in operands)
        return Complex(*build_many(graph, "complex_polar", *given))

    @staticmethod
    def select(condition: Value, if_true: ComplexOperand, if_false: ComplexOperand) -> Complex:
        """As `stitch.select`."""
        like = next((z for z in (if_true, if_false) if isinstance(z, Complex)), None)
        if like is None:
            raise TypeError("Complex.select: one of the two sides must be a Complex")
        chooser = as_value(like.real.graph, condition, DTYPES["bool"])
        return like._apply("select", chooser, like._promoted(if_true), like._promoted(if_false))

    def parts(self) -> tuple[Value, Value]:
        """`real` and `imag`, in their common shape."""
        if self.real.shape == self.imag.shape:
            return self.real, self.imag
        whole = self._apply("broadcast_parts", self)
        return whole.real, whole.imag

    def map_parts(self, function: Callable[[Value], Value]) -> Complex:
        """Applies an op that is linear, and has real coefficients, to both parts."""
        return Complex(*map(function, self.parts()))

    @property
    def shape(self) -> Shape:
        """The shape to which the parts broadcast."""
        return self.parts()[0].shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return max(self.real.ndim, self.imag.ndim)

    @property
    def T(self) -> Complex:
        """With its axes reversed."""
        return self.map_parts(lambda x: x.T)

    @property
    def H(self) -> Complex:
        """The conjugate, with the last two axes swapped."""
        return self._apply("conj_transpose", self)

    @property
    def at(self) -> ComplexIndexer:
        """As `Value.at`."""
        return ComplexIndexer(self)

    def reshape(self, *shape: Extent | Sequence[Extent]) -> Complex:
        """As `stitch.reshape`."""
        return self.map_parts(lambda x: x.reshape(*shape))

    def flatten(self) -> Complex:
        """As `stitch.flatten`."""
        return self.map_parts(Value.flatten)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Complex:
        """As `stitch.mean`."""
        return self.map_parts(lambda x: x.mean(axis, keepdims=keepdims))

    def conj(self) -> Complex:
        """The conjugate."""
        return self._apply("conj", self)

    def norm(self) -> Value:
        """The squared magnitude. Unlike `abs`, it has derivatives at 0."""
        return build(self.real.graph, "complex_norm", self._argument(self))

    def arg(self) -> Value:
        """The phase, from -pi to pi."""
        return build(self.real.graph, "complex_arg", self._argument(self))

    def exp(self) -> Complex:
        """The exponential."""
        return self._apply("exp", self)

    def log(self) -> Complex:
        """The principal logarithm."""
        return self._apply("log", self)

    def sqrt(self) -> Complex:
        """The principal square root."""
        return self._apply("sqrt", self)

    def faddeeva(self) -> Complex:
        """exp(-z**2) erfc(-1j z), whose real part is the Voigt profile."""
        return self._apply("faddeeva", self)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Complex:
        """As `stitch.sum`."""
        arguments = self._argument(self), axes_of(axis), bool(keepdims)
        return Complex(*build_many(self.real.graph, "complex_sum", *arguments))

    def _apply(self, op: str, *operands: ComplexOperand) -> Complex:
        arguments = map(self._argument, operands)
        return Complex(*build_many(self.real.graph, f"complex_{op}", *arguments))

    def _argument(self, operand: ComplexOperand) -> Any:
        """As the extension takes it: a real operand, or a tuple of two nodes."""
        if not is_complex_operand(operand):
            return to_operand(operand, "Complex", [self.real])
        z = self._promoted(operand)
        return z.real._node, z.imag._node

    def _promoted(self, other: ComplexOperand) -> Complex:
        if isinstance(other, Complex):
            return other
        if is_complex_data(other):
            return Complex.constant(self.real.graph, np.asarray(other), self.real.dtype)
        return Complex(as_value(self.real.graph, other, self.real.dtype))

    def _split(self) -> tuple[Callable[[list[Any]], Any], Sequence[Any]]:
        return _joined_parts, self.parts()

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __pow__ = _operator("pow")

    def __getitem__(self, index: Any) -> Complex:
        return self.map_parts(lambda x: x[index])

    def __iter__(self) -> Iterator[Complex]:
        return (Complex(*pair) for pair in zip(*self.parts(), strict=True))

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        raise DTypeError(f"{self!r} has no numbers until a session runs it, and is no real operand")

    def __rpow__(self, other: ComplexOperand) -> Complex:
        return self._promoted(other) ** self

    def __neg__(self) -> Complex:
        return self._apply("negative", self)

    def __abs__(self) -> Value:
        return build(self.real.graph, "complex_abs", self._argument(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return abs(self) if ufunc is np.absolute else call(ufunc.__name__, inputs)

    def __array_function__(
        self, function: Any, types: object, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        return numpy_function(function)(*args, **options)

    def __repr__(self) -> str:
        return f"Complex({self.real!r}, {self.imag!r})"


class ComplexIndexer:
    """What `Complex.at` gives. Index it as you would the Complex."""

    def __init__(self, whole: Complex) -> None:
        self._whole = whole

    def __getitem__(self, index: Any) -> ComplexSelection:
        return ComplexSelection(self._whole, index)


class ComplexSelection:
    """Some elements of a Complex. The Complex itself never changes."""

    def __init__(self, whole: Complex, index: Any) -> None:
        self._whole = whole
        self._real, self._imag = (part.at[index] for part in whole.parts())

    def set(self, values: ComplexOperand) -> Complex:
        """The Complex with these elements replaced. Of repeated indices, the last wins."""
        z = self._whole._promoted(values)
        return Complex(self._real.set(z.real), self._imag.set(z.imag))

    def add(self, values: ComplexOperand) -> Complex:
        """The Complex with `values` added to these elements. Repeated indices add up."""
        z = self._whole._promoted(values)
        return Complex(self._real.add(z.real), self._imag.add(z.imag))


def _joined_parts(parts: list[Any]) -> Any:
    real, imag = parts
    if isinstance(real, Value):
        return Complex(real, imag)
    # real + 1j * imag would turn an infinite part into NaN.
    joined = np.empty(np.shape(real), np.result_type(real, np.complex64))
    joined.real, joined.imag = real, imag
    return joined[()]


def is_complex_operand(given: object) -> bool:
    return isinstance(given, Complex) or is_complex_data(given)


def first_complex(name: str, operands: Sequence[Any]) -> Complex:
    """One that has the graph and the type of the operands."""
    like = next((each for each in operands if isinstance(each, Complex)), None)
    return like or Complex(first_value(name, operands))


def call(name: str, operands: Sequence[Any]) -> Any:
    """Applies one of NumPy's ufuncs to a Complex, or to a Value and complex numbers."""
    if name not in _OPS:
        return NotImplemented
    like = first_complex(name, operands)
    if name == "matmul":
        return like._apply(name, *operands)
    # As in NumPy, a real first operand gets an imaginary part of +0, which decides a branch cut.
    return like._apply(_OPS[name], like._promoted(operands[0]), *operands[1:])
