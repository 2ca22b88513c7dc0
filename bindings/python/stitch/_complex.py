"""Complex numbers as pairs of real Values."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from . import _array_ops, _math
from ._graph import Axes, Operand, Value, as_value, build_many, first_value

ComplexOperand: TypeAlias = "Complex | complex | Value"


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
        like = first_value("polar", (magnitude, phase))
        angle = as_value(like.graph, phase, like.dtype)
        return Complex(_math.cos(angle) * magnitude, _math.sin(angle) * magnitude)

    @staticmethod
    def select(condition: Value, if_true: ComplexOperand, if_false: ComplexOperand) -> Complex:
        """As `stitch.select`."""
        like = next((z for z in (if_true, if_false) if isinstance(z, Complex)), None)
        if like is None:
            raise TypeError("Complex.select: one of the two sides must be a Complex")
        a, b = like._promoted(if_true), like._promoted(if_false)
        return Complex(
            _math.select(condition, a.real, b.real), _math.select(condition, a.imag, b.imag)
        )

    def conj(self) -> Complex:
        """The conjugate."""
        return Complex(self.real, -self.imag)

    def norm(self) -> Value:
        """The squared magnitude. Unlike `abs`, it has derivatives at 0."""
        return self.real * self.real + self.imag * self.imag

    def arg(self) -> Value:
        """The phase, from -pi to pi."""
        return _math.atan2(self.imag, self.real)

    def exp(self) -> Complex:
        """The exponential."""
        return self._apply("complex_exp")

    def log(self) -> Complex:
        """The principal logarithm."""
        return self._apply("complex_log")

    def sqrt(self) -> Complex:
        """The principal square root."""
        return self._apply("complex_sqrt")

    def faddeeva(self) -> Complex:
        """exp(-z**2) erfc(-1j z), whose real part is the Voigt profile."""
        return self._apply("faddeeva")

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Complex:
        """As `stitch.sum`."""
        shape = _array_ops.shape(self.real + self.imag)
        real, imag = (_array_ops.broadcast_to(part, shape) for part in (self.real, self.imag))
        return Complex(real.sum(axis, keepdims=keepdims), imag.sum(axis, keepdims=keepdims))

    def _apply(self, name: str, *others: Value) -> Complex:
        nodes = (value._node for value in (self.real, self.imag, *others))
        return Complex(*build_many(self.real.graph, name, *nodes))

    def _promoted(self, other: ComplexOperand) -> Complex:
        if isinstance(other, Complex):
            return other
        real, imag = (other.real, other.imag) if isinstance(other, complex) else (other, 0.0)
        return Complex(as_value(self.real.graph, real, self.real.dtype), imag)

    def __add__(self, other: ComplexOperand) -> Complex:
        if not isinstance(other, Complex | complex):
            return Complex(self.real + other, self.imag)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: ComplexOperand) -> Complex:
        if not isinstance(other, Complex | complex):
            return Complex(self.real * other, self.imag * other)
        return Complex(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: ComplexOperand) -> Complex:
        return self + -other

    def __rsub__(self, other: ComplexOperand) -> Complex:
        return -self + other

    def __truediv__(self, other: ComplexOperand) -> Complex:
        if not isinstance(other, Complex | complex):
            return Complex(self.real / other, self.imag / other)
        divisor = self._promoted(other)
        return self._apply("complex_divide", divisor.real, divisor.imag)

    def __rtruediv__(self, other: ComplexOperand) -> Complex:
        return self._promoted(other) / self

    def __pow__(self, other: ComplexOperand) -> Complex:
        if isinstance(other, int | float):
            parts = self.real._node, self.imag._node, float(other)
            return Complex(*build_many(self.real.graph, "complex_real_power", *parts))
        exponent = self._promoted(other)
        if not isinstance(other, Complex | complex):
            return self._apply("complex_real_power", exponent.real)
        return self._apply("complex_power", exponent.real, exponent.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __abs__(self) -> Value:
        return _math.hypot(self.real, self.imag)

    def __rpow__(self, other: ComplexOperand) -> Complex:
        return self._promoted(other) ** self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return (
            call(ufunc.__name__, inputs) if method == "__call__" and not options else NotImplemented
        )

    def __repr__(self) -> str:
        return f"Complex({self.real!r}, {self.imag!r})"


_BY_NUMPY_NAME: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": abs,
    "conjugate": Complex.conj,
    "exp": Complex.exp,
    "log": Complex.log,
    "sqrt": Complex.sqrt,
    "wofz": Complex.faddeeva,
}


def call(name: str, operands: tuple[Any, ...]) -> Any:
    """Applies one of NumPy's functions, where at least one operand is a Complex."""
    if name not in _BY_NUMPY_NAME:
        return NotImplemented
    like = next(each for each in operands if isinstance(each, Complex))
    return _BY_NUMPY_NAME[name](like._promoted(operands[0]), *operands[1:])
