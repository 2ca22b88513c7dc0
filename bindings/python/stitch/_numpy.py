"""Lets the functions of NumPy and scipy.special make nodes when they are given a Value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import _array_ops, _complex, _core, _math
from ._graph import apply, numpy_functions, numpy_ufuncs

# A ufunc means the op of the same name, unless it is listed here.
_OTHER_UFUNC_NAMES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "round": "rint",
    "absolute": "abs",
    "fabs": "abs",
    "power": "pow",
    "float_power": "pow",
    "invert": "logical_not",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "expit": "sigmoid",
    "gamma": "tgamma",
    "gammaln": "lgamma",
    "psi": "digamma",
    "i0": "bessel_i0",
    "i1": "bessel_i1",
    "i0e": "bessel_i0e",
    "i1e": "bessel_i1e",
    "kv": "bessel_k",
    "kve": "bessel_ke",
}
# Only those that mean the same here as in NumPy.
_FUNCTIONS = {
    *("sum", "mean", "max", "min", "prod", "any", "all", "cumsum", "cumprod", "argmax", "argmin"),
    *("reshape", "transpose", "broadcast_to", "expand_dims", "squeeze", "stack", "concatenate"),
    *("zeros_like", "ones_like", "compress", "searchsorted", "interp", "einsum", "cholesky"),
    *("solve", "shape", "size"),
}
_OTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _math.select,
    "clip": lambda x, a_min=None, a_max=None: _math.clip(x, a_min, a_max),
    "round": lambda x: apply("rint", (x,)),
    "ravel": lambda x: x.flatten(),
    "polyval": lambda p, x: functools.reduce(lambda total, c: total * x + c, p, 0 * x),
    "ndim": lambda x: x.ndim,
    "i0": lambda x: apply("bessel_i0", (x,)),
}


def _ufunc(op: str) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        if any(isinstance(each, complex | _complex.Complex) for each in inputs):
            return _complex.call(op, inputs)
        return apply(op, inputs)

    return call


_OPS = {name: name for name, _, _ in _core.elementwise_functions()} | {"matmul": "matmul"}
numpy_ufuncs.update({name: _ufunc(op) for name, op in (_OPS | _OTHER_UFUNC_NAMES).items()})
numpy_functions.update({name: getattr(_array_ops, name) for name in _FUNCTIONS} | _OTHER_FUNCTIONS)
