"""Parameters that are one array in a model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._convert import DTYPES, Array, Floats, require, to_array
from .._errors import ModelError
from ._quantities import Parameter, Quantity, _canonical

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ParameterArray(Quantity):
    """Parameters that are one array in a model. `Parameter` makes one if its value is an array.

        u = Parameter("u", np.zeros(5000))
        loss = least_squares(a + u[group], data, "y") + gaussian_constraint(u, 0, 0.5)

    Its elements are ordinary Parameters, named "u[3]", or "m[1][2]" if there are two axes. Values
    and limits broadcast to its shape. The arrays that it gives are read-only copies.
    """

    __slots__ = ("_elements",)

    def __init__(
        self,
        name: str,
        value: ArrayLike,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        is_fixed: bool = False,
    ) -> None:
        start = to_array(value, DTYPES["float64"], "the values").copy()
        ends = _limits(require(name, str, "the name"), start.shape, lower, upper)
        self._core = _core.ParameterArray(name, start, *ends)
        self._recipe = ParameterArray, (name, start)
        self._elements = [
            _canonical(Parameter, core, _element, self, place)
            for place, core in enumerate(self._core.parameters())
        ]
        if is_fixed:
            self.fix()

    def _table(self, items: ArrayLike) -> Array:
        table = np.array(items).reshape(self.shape)
        table.flags.writeable = False
        return table

    @property
    def parameters(self) -> list[Parameter]:
        """Its elements, row by row."""
        return self._elements.copy()

    @property
    def value(self) -> Floats:
        """Where a fit starts, and then where it ended."""
        return self._table(self._core.values())

    @value.setter
    def value(self, value: ArrayLike) -> None:
        self._core.set_values(_fitted_to(self.name, self.shape, value, "values"))

    @property
    def limits(self) -> tuple[Floats, Floats]:
        """The lower and the upper limits, which may be infinite."""
        lower, upper = zip(*(element.limits for element in self._elements), strict=True)
        return self._table(lower), self._table(upper)

    @limits.setter
    def limits(self, limits: tuple[ArrayLike | None, ArrayLike | None]) -> None:
        self._core.set_limits(*_limits(self.name, self.shape, *limits))

    @property
    def is_fixed(self) -> Array:
        """Whether fits leave each element alone."""
        return self._table([element.is_fixed for element in self._elements])

    def fix(self, value: ArrayLike | None = None) -> None:
        """Holds all elements at `value`, or where they are."""
        if value is not None:
            self.value = value
        self._core.fix()

    def release(self) -> None:
        """Lets fits vary all elements again."""
        self._core.release()

    def __getitem__(self, index: Any) -> Any:
        """As for any array, but a single element is a Parameter."""
        items, shape = index if isinstance(index, tuple) else (index,), self.shape
        if len(items) != len(shape) or not all(map(self._is_integer, items)):
            return super().__getitem__(index)
        place = 0
        for item, size in zip(items, shape, strict=True):
            place = place * size + self._checked(item, size)
        return self._elements[place]

    def __repr__(self) -> str:
        return f"<ParameterArray {self.name!r} of shape {self.shape}>"

    def __getstate__(self) -> Any:
        return [element.__getstate__() for element in self._elements]

    def __setstate__(self, state: Any) -> None:
        for element, own in zip(self._elements, state, strict=True):
            element.__setstate__(own)


def _element(array: ParameterArray, place: int) -> Parameter:
    return array._elements[place]


def _fitted_to(name: str, shape: tuple[int, ...], given: ArrayLike, what: str) -> Floats:
    array = to_array(given, DTYPES["float64"], f"the {what}")
    try:
        return np.array(np.broadcast_to(array, shape), order="C")
    except ValueError:
        raise ModelError(
            f"the {what} of {name!r}: got shape {array.shape} for shape {shape}"
        ) from None


def _limits(
    name: str, shape: tuple[int, ...], lower: ArrayLike | None, upper: ArrayLike | None
) -> tuple[Floats, Floats]:
    return (
        _fitted_to(name, shape, -math.inf if lower is None else lower, "lower limits"),
        _fitted_to(name, shape, math.inf if upper is None else upper, "upper limits"),
    )


Parameter._array_type = ParameterArray
