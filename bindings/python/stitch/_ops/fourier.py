"""Discrete Fourier transforms, with the arguments of numpy.fft. A length may be an int64 node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from .._complex import Complex
from .._convert import axes_of, axis_of
from .._errors import DTypeError
from .._graph import Extent, Value, apply_results, extents, first_value

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Lengths: TypeAlias = "Sequence[Extent] | None"
AxisList: TypeAlias = Sequence[int] | None


def _transform(name: str, x: Complex | Value, norm: Norm, settings: list[object]) -> list[Value]:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm cannot be {norm!r}; give 'backward', 'ortho' or 'forward'")
    if name.startswith("r"):
        if isinstance(x, Complex):
            raise DTypeError(f"{name} takes real values; for complex ones use {name[1:]}")
        return apply_results(name, (x,), settings, norm)
    z = x if isinstance(x, Complex) else Complex(first_value(name, (x,)))
    return apply_results(name, (z.real, z.imag), settings, norm)


def _along_one(n: Extent | None, axis: int) -> list[object]:
    return [axis_of(axis), *extents([] if n is None else [n])]


def _along_several(s: Lengths, axes: AxisList) -> list[object]:
    listed = axes_of(axes)
    if listed == []:
        raise ValueError("a transform needs at least one axis; give axes=None for all")
    return [len(listed or []), *(listed or []), *extents([] if s is None else s)]


def fft(x: Complex | Value, n: Extent | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    """The transform along one axis, which is first cut or padded with zeros to the length `n`."""
    return Complex(*_transform("fft", x, norm, _along_one(n, axis)))


def ifft(x: Complex | Value, n: Extent | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    """The inverse of `fft`."""
    return Complex(*_transform("ifft", x, norm, _along_one(n, axis)))


def rfft(x: Value, n: Extent | None = None, axis: int = -1, norm: Norm = None) -> Complex:
    """The first n // 2 + 1 elements of the transform of real values."""
    return Complex(*_transform("rfft", x, norm, _along_one(n, axis)))


def irfft(x: Complex | Value, n: Extent | None = None, axis: int = -1, norm: Norm = None) -> Value:
    """The inverse of `rfft`. Without `n`, the result's length is even."""
    return _transform("irfft", x, norm, _along_one(n, axis))[0]


def fftn(
    x: Complex | Value, s: Lengths = None, axes: AxisList = None, norm: Norm = None
) -> Complex:
    """`fft` along several axes, by default all, with the lengths `s`."""
    return Complex(*_transform("fftn", x, norm, _along_several(s, axes)))


def ifftn(
    x: Complex | Value, s: Lengths = None, axes: AxisList = None, norm: Norm = None
) -> Complex:
    """The inverse of `fftn`."""
    return Complex(*_transform("ifftn", x, norm, _along_several(s, axes)))


def rfftn(x: Value, s: Lengths = None, axes: AxisList = None, norm: Norm = None) -> Complex:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return Complex(*_transform("rfftn", x, norm, _along_several(s, axes)))


def irfftn(
    x: Complex | Value, s: Lengths = None, axes: AxisList = None, norm: Norm = None
) -> Value:
    """The inverse of `rfftn`."""
    return _transform("irfftn", x, norm, _along_several(s, axes))[0]
