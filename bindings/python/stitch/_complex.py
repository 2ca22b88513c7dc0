"""Complex numbers as pairs of real Values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._convert import DTYPES, axes_of
from ._graph import Axes, Operand, Value, as_value, build, build_many, first_value, to_operand

ComplexOperand: TypeAlias = "Complex | complex | Value"

# The ufuncs that take a Complex: those with an op of the same name, and the others.
_OPS = {
    **{op: op for op in "add subtract multiply divide pow negative exp log sqrt".split()},
    **{"power": "pow", "conjugate": "conj", "wofz": "faddeeva"},
}


def _operator(op: str, *, reflected: bool = False) -> Callable[[Complex, ComplexOperand], Complex]:
    def method(self: Complex, other: ComplexOperand) -> Complex:
        return self._apply(op, other, self) if reflected else self._apply(op, self, other)

    return method


class Complex:
    """Complex numbers, as two real Values whose shapes broadcast.

    Their ops are made of real ones, so they fuse and have derivatives like any other. Fetch and
    differentiate the parts. Functions have the branch cuts of the module cmath. An expression
    such as `np.exp(1j * phase)` also gives one.
    """

    def __init__(self, real: Operand, imag: Operand = 0.0) -> None:
        like = first_value("Complex", (real, imag))
        self.real = as_value(like.graph, real, like.dtype)
        self.imag = as_value(like.graph, imag, like.dtype)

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
        if not isinstance(operand, Complex | complex):
            return to_operand(operand, "Complex", [self.real])
        z = self._promoted(operand)
        return z.real._node, z.imag._node

    def _promoted(self, other: ComplexOperand) -> Complex:
        if isinstance(other, Complex):
            return other
        real, imag = (other.real, other.imag) if isinstance(other, complex) else (other, 0.0)
        return Complex(as_value(self.real.graph, real, self.real.dtype), imag)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__ = _operator("pow")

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

    def __repr__(self) -> str:
        return f"Complex({self.real!r}, {self.imag!r})"


def call(name: str, operands: Sequence[Any]) -> Any:
    """Applies one of NumPy's ufuncs to a Complex, or to a Value and a complex number."""
    if name not in _OPS:
        return NotImplemented
    like = next((each for each in operands if isinstance(each, Complex)), None)
    like = like or Complex(first_value(name, operands))
    # As in NumPy, a real first operand gets an imaginary part of +0, which decides a branch cut.
    return like._apply(_OPS[name], like._promoted(operands[0]), *operands[1:])
