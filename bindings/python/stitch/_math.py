"""The element-wise ops that have settings or keywords, and NumPy's names for some of the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._convert import DTYPES, integer
from ._elementwise import acos, acosh, asin, asinh, atan, atan2, atanh, maximum, minimum
from ._graph import Operand, Value, apply, as_value, first_value

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh


def polygamma(order: int, x: Operand) -> Value:
    """A derivative of `digamma`, of an order from 0 to 100."""
    return apply("polygamma", (x,), integer(order, "the order", 0, 100))


def bessel_jn(order: int, x: Operand) -> Value:
    """The Bessel function of the first kind, of a whole order from -10000 to 10000."""
    return apply("bessel_jn", (x,), integer(order, "the order", -10000, 10000))


def legendre(degree: int, x: Operand) -> Value:
    """The Legendre polynomial of a degree from 0 to 10000."""
    return apply("legendre", (x,), integer(degree, "the degree", 0, 10000))


def assoc_legendre(degree: int, order: int, x: Operand) -> Value:
    """The associated Legendre function, which is scipy.special.lpmv(order, degree, x)."""
    settings = integer(degree, "the degree", 0, 10000), integer(order, "the order")
    return apply("assoc_legendre", (x,), *settings)


def clip(x: Operand, low: Operand | None = None, high: Operand | None = None) -> Value:
    """`x`, kept between the bounds that are given."""
    if low is not None and high is not None:
        return apply("clip", (x, low, high))
    if low is not None:
        return maximum(x, low)
    return first_value("clip", (x,)) if high is None else minimum(x, high)


def cast(x: Operand, dtype: DTypeLike) -> Value:
    """To int64 it rounds towards zero, saturates, and turns NaN into 0."""
    return first_value("cast", (x,)).astype(dtype)


def select(condition: Operand, if_true: Operand, if_false: Operand) -> Value:
    """Element by element, `if_true` where `condition` holds and `if_false` elsewhere.

    The side not taken adds exactly zero to derivatives of every order, even where it is NaN.
    """
    graph = first_value("select", (condition, if_true, if_false)).graph
    return apply("select", (as_value(graph, condition, DTYPES["bool"]), if_true, if_false))
