"""Complex numbers in models."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np

from .. import _core
from .._convert import Array, require
from ._data import Data, Dataset, as_dataset
from ._handle import Handle
from ._quantities import (
    _UFUNC_SIGNS,
    COMPLEX_OPERATORS,
    Observable,
    Parameter,
    Quantity,
    QuantityLike,
    as_quantity,
    core_of,
    names_of,
    observables_from,
    parameters_from,
)

ComplexLike: TypeAlias = "ComplexQuantity | Quantity | complex"

# The extension's methods have the names of NumPy's functions.
_UFUNCS = {"add", "subtract", "multiply", "divide", "negative", "conjugate", "exp", "absolute"}
_REAL_RESULTS = {"absolute", "norm", "arg", "real", "imag"}


def _operator(
    name: str, *, reflected: bool = False
) -> Callable[[ComplexQuantity, ComplexLike], ComplexQuantity]:
    def method(self: ComplexQuantity, other: ComplexLike) -> ComplexQuantity:
        if not isinstance(other, ComplexQuantity | Quantity | numbers.Complex):
            return NotImplemented
        return _apply(name, other, self) if reflected else _apply(name, self, other)

    return method


def _apply(name: str, *operands: ComplexLike) -> Any:
    first, *others = map(complex_core_of, operands)
    kind = Quantity if name in _REAL_RESULTS else ComplexQuantity
    return kind._made(getattr(first, name)(*others), _apply, name, *operands)


class ComplexQuantity(Handle):
    """A complex number in a model, as two real quantities.

    It has + - * /, `abs`, `np.exp` and `np.conj`. Quantities and Python's numbers mix in.
    """

    __slots__ = ()

    def __init__(self, real: QuantityLike, imag: QuantityLike = 0.0) -> None:
        parts = as_quantity(real), as_quantity(imag)
        self._core = _core.ComplexQuantity(*map(core_of, parts))
        self._recipe = ComplexQuantity, parts

    @staticmethod
    def polar(magnitude: QuantityLike, phase: QuantityLike) -> ComplexQuantity:
        """magnitude * exp(1j * phase)."""
        given = as_quantity(magnitude), as_quantity(phase)
        core = _core.ComplexQuantity.polar(*map(core_of, given))
        return ComplexQuantity._made(core, ComplexQuantity.polar, *given)

    @property
    def real(self) -> Quantity:
        """The real part."""
        return _apply("real", self)

    @property
    def imag(self) -> Quantity:
        """The imaginary part."""
        return _apply("imag", self)

    @property
    def value(self) -> complex:
        """At the parameters' current values. Raises ModelError if it depends on an observable."""
        return self._core.value()

    @property
    def parameters(self) -> list[Parameter]:
        """Those that it depends on, in the order of first use."""
        return parameters_from(self._core.parameters())

    @property
    def observables(self) -> list[Observable]:
        """Those that it depends on, in the order of first use."""
        return observables_from(self._core.observables())

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)

    def __neg__(self) -> ComplexQuantity:
        return _apply("negative", self)

    def __abs__(self) -> Quantity:
        return _apply("absolute", self)

    def conj(self) -> ComplexQuantity:
        """The complex conjugate."""
        return _apply("conjugate", self)

    def exp(self) -> ComplexQuantity:
        """The exponential."""
        return _apply("exp", self)

    def norm(self) -> Quantity:
        """The squared magnitude. Unlike `abs` and `arg`, it has derivatives at 0."""
        return _apply("norm", self)

    def arg(self) -> Quantity:
        """The phase, from -pi to pi."""
        return _apply("arg", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        return _apply(ufunc.__name__, *inputs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} ({names_of([*self.observables, *self.parameters])})>"


class ComplexParameter(ComplexQuantity):
    """A complex number that a fit varies, as the Parameters NAME_re and NAME_im.

    `parameters` gives those two, to limit, fix or look up in a result.
    """

    __slots__ = ("_parts",)

    def __init__(self, name: str, value: complex, *, is_fixed: bool = False) -> None:
        self._core = _core.ComplexParameter(require(name, str, "the name"), complex(value))
        self._recipe = ComplexParameter, (name, complex(value))
        self._adopt_parts(is_fixed)

    @classmethod
    def polar(  # type: ignore[override]
        cls, name: str, magnitude: float, phase: float, *, is_fixed: bool = False
    ) -> Self:
        """Of the Parameters NAME_mag and NAME_phase, in radians.

        The phase is undetermined at a magnitude of 0, so the Cartesian form suits small couplings.
        """
        given = require(name, str, "the name"), float(magnitude), float(phase)
        made = cls._made(_core.ComplexParameter.polar(*given), cls.polar, *given)
        made._adopt_parts(is_fixed)
        return made

    def _adopt_parts(self, is_fixed: bool) -> None:
        self._parts = parameters_from(self._core.parameters(), functools.partial(_part_of, self))
        if is_fixed:
            self.fix()

    @property
    def value(self) -> complex:
        """Where a fit starts, and then where it ended."""
        return self._core.value()

    @value.setter
    def value(self, value: complex) -> None:
        self._core.set_value(complex(value))

    def fix(self, value: complex | None = None) -> None:
        """Holds both parts at `value`, or where they are."""
        if value is not None:
            self.value = value
        self._core.fix()

    def release(self) -> None:
        """Lets fits vary both again."""
        self._core.release()

    def __getstate__(self) -> Any:
        return [part.__getstate__() for part in self._parts]

    def __setstate__(self, states: Any) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.__setstate__(state)


def _part_of(whole: ComplexParameter, name: str) -> Parameter:
    return next(part for part in whole._parts if part.name == name)


def complex_core_of(given: object) -> Any:
    """The extension's form of a complex or real quantity or number."""
    if isinstance(given, ComplexQuantity):
        return given._core
    if isinstance(given, numbers.Complex):
        return _core.ComplexQuantity(core_of(given.real), core_of(given.imag))
    return _core.ComplexQuantity(core_of(given), core_of(0.0))


def values_at(quantity: Quantity | ComplexQuantity, data: Data) -> Array:
    """A real or complex quantity at each event, with the parameters' current values.

    The ranges of the observables play no part.
    """
    if isinstance(quantity, ComplexQuantity):
        observables = quantity.observables
    else:
        observables = require(quantity, Quantity, "the quantity").observables
    events = as_dataset(data, observables, copy=False) if observables else Dataset(data, copy=False)
    if isinstance(quantity, ComplexQuantity):
        return values_at(quantity.real, events) + 1j * values_at(quantity.imag, events)
    return _core.values_at(quantity._core, events._core)


COMPLEX_OPERATORS.update({sign: functools.partial(_apply, op) for op, sign in _UFUNC_SIGNS.items()})
