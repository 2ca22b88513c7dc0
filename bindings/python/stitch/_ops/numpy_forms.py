"""The functions of NumPy and scipy.special whose arguments differ from those of stitch's ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _array_ops, _math
from .._complex import Complex, is_complex_operand
from .._convert import axes_of
from .._graph import Value, apply
from . import fourier, linalg, sequences


def _whole(order: Any, name: str) -> int:
    if isinstance(order, Value) or getattr(order, "ndim", 0) > 0 or order != int(order):
        raise TypeError(f"{name}: with a Value, an order or a degree must be one whole number")
    return int(order)


def _stable(op: Callable[..., Value]) -> Callable[..., Value]:
    """A stable sort is a right answer for each kind."""
    return lambda a, axis=-1, kind=None, *, stable=None: op(a, axis)


def _with_last(a: Any, axis1: int, axis2: int) -> Any:
    pair = [range(a.ndim)[axis] for axis in (axis1, axis2)]
    others = [axis for axis in range(a.ndim) if axis not in pair]
    return _array_ops.transpose(a, others + pair)


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return linalg.trace(_with_last(a, axis1, axis2), offset)


def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    matrices = _with_last(a, axis1, axis2)[..., max(-offset, 0) :, max(offset, 0) :]
    rows, columns = _array_ops.shape(matrices)[-2:]
    is_static = isinstance(rows, int) and isinstance(columns, int)
    count = min(rows, columns) if is_static else apply("minimum", (rows, columns))
    places = (a.real if isinstance(a, Complex) else a).graph.arange(count)
    return matrices[..., places, places]


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    count = x.ndim if axis is None else len(axes_of(axis) or [])
    if ord is not None and (ord, count) not in ((2, 1), ("fro", 2)):
        raise TypeError(
            f"numpy.linalg.norm: stitch.norm is the Euclidean or Frobenius norm; for ord={ord!r}, "
            "write it with abs, sum, max or svdvals"
        )
    return _array_ops.norm(abs(x) if isinstance(x, Complex) else x, axis, keepdims=keepdims)


def _pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    fill = options.pop("constant_values", False)
    if mode != "constant" or options or np.ndim(fill) > 0:
        raise TypeError(
            "numpy.pad: stitch.pad fills with one constant; for anything else, concatenate slices"
        )
    if isinstance(array, Complex):
        parts = zip(array.parts(), (np.real(fill), np.imag(fill)), strict=True)
        return Complex(*(_pad(part, pad_width, constant_values=each) for part, each in parts))
    for axis, (before, after) in enumerate(np.broadcast_to(pad_width, (array.ndim, 2))):
        array = _array_ops.pad(array, before, after, axis, fill=fill)
    return array


def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    return _array_ops.gather(a.flatten() if axis is None else a, indices, axis or 0)


def _dot(a: Any, b: Any) -> Any:
    if not (is_complex_operand(a) or is_complex_operand(b)):
        return linalg.dot(a, b)
    if not (getattr(a, "ndim", 0) > 0 and getattr(b, "ndim", 0) in (1, 2)):
        raise TypeError("dot: complex operands must be vectors or matrices; use * or @")
    return a @ b


def _outer(a: Any, b: Any) -> Any:
    if is_complex_operand(a) or is_complex_operand(b):
        return a.reshape(-1, 1) * b.reshape(-1)
    return linalg.outer(a, b)


def _where(condition: Any, x: Any, y: Any) -> Any:
    is_complex = isinstance(x, Complex) or isinstance(y, Complex)
    return Complex.select(condition, x, y) if is_complex else _math.select(condition, x, y)


def _lower(a: Value, triangle: str) -> Value:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO cannot be {triangle!r}; give 'L' or 'U'")
    if triangle.upper() == "L":
        return a
    return _array_ops.transpose(a, [*range(a.ndim - 2), -1, -2])


def _svd(a: Value, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return linalg.svdvals(a)
    factors = linalg.svd(a)
    if full_matrices and (a.shape[-1] is None or a.shape[-1] != a.shape[-2]):
        raise TypeError("svd: stitch has only the thin form; give full_matrices=False")
    return factors


def _qr(a: Value, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "r"):
        raise TypeError("qr: stitch has only the thin form; give mode='reduced' or 'r'")
    return linalg.qr(a) if mode == "reduced" else linalg.qr(a).R


def _lstsq(a: Any, b: Any, rcond: None = None) -> tuple[Value, ...]:
    """As in NumPy, but the squared residuals are there for any rank and shape."""
    if rcond is not None:
        raise TypeError("lstsq: stitch has only the default cutoff; give rcond=None")
    x = linalg.lstsq(a, b)
    a = a if isinstance(a, Value) else x.graph.constant(a, x.dtype)
    if a.ndim != 2:
        raise TypeError("numpy.linalg.lstsq takes one matrix; for a batch use stitch.lstsq")
    rank = apply("rint", ((linalg.pinv(a) * a.T).sum(),)).astype("int64")
    return x, ((a @ x - b) ** 2).sum(0), rank, linalg.svdvals(a)


def _shifted(x: Any, axes: Any = None, *, sign: int) -> Any:
    listed = list(range(x.ndim)) if axes is None else axes_of(axes) or []
    sizes = _array_ops.shape(x)
    return sequences.roll(x, [sign * (sizes[axis] // 2) for axis in listed], listed)


def _on_last_two(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, s=None, axes=(-2, -1), norm=None: op(a, s, axes, norm)


# A name with its submodule comes before the bare name.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": lambda x, a_min=None, a_max=None: _math.clip(x, a_min, a_max),
    "round": lambda x: apply("rint", (x,)),
    "ravel": lambda x: x.flatten(),
    "polyval": lambda p, x: functools.reduce(lambda total, c: total * x + c, p, 0 * x),
    "ndim": lambda x: x.ndim,
    "i0": lambda x: apply("bessel_i0", (x,)),
    "real": lambda z: z.parts()[0] if isinstance(z, Complex) else z,
    "imag": lambda z: z.parts()[1] if isinstance(z, Complex) else _array_ops.zeros_like(z),
    "angle": lambda z: (z if isinstance(z, Complex) else Complex(z)).arg(),
    "sort": _stable(sequences.sort),
    "argsort": _stable(sequences.argsort),
    "take": _take,
    "dot": _dot,
    "outer": _outer,
    "trace": _trace,
    "linalg.trace": linalg.trace,
    "diagonal": _diagonal,
    "linalg.diagonal": lambda x, *, offset=0: _diagonal(x, offset, -2, -1),
    "linalg.norm": _norm,
    "pad": _pad,
    "eigh": lambda a, UPLO="L": linalg.eigh(_lower(a, UPLO)),
    "eigvalsh": lambda a, UPLO="L": linalg.eigvalsh(_lower(a, UPLO)),
    "svd": _svd,
    "qr": _qr,
    "lstsq": _lstsq,
    "fftshift": functools.partial(_shifted, sign=1),
    "ifftshift": functools.partial(_shifted, sign=-1),
    **{
        f"{name}2": _on_last_two(getattr(fourier, f"{name}n"))
        for name in ("fft", "ifft", "rfft", "irfft")
    },
}

UFUNCS: dict[str, Callable[..., Any]] = {
    "jv": lambda n, x: _math.bessel_jn(_whole(n, "jv"), x),
    "eval_legendre": lambda n, x: _math.legendre(_whole(n, "eval_legendre"), x),
    "lpmv": lambda m, n, x: _math.assoc_legendre(_whole(n, "lpmv"), _whole(m, "lpmv"), x),
}
