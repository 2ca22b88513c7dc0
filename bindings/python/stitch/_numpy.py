"""Lets the functions of NumPy and scipy.special make nodes when they are given a Value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _array_ops, _complex, _core
from ._graph import apply, numpy_functions, numpy_ufuncs
from ._ops import fourier, linalg, numpy_forms, sequences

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
    "j0": "bessel_j0",
    "j1": "bessel_j1",
    "kv": "bessel_k",
    "kve": "bessel_ke",
}
# Only those that mean the same here as in NumPy.
_FUNCTIONS = {
    _array_ops: (
        *("sum", "mean", "max", "min", "prod", "any", "all", "cumsum", "cumprod", "argmax"),
        *("argmin", "reshape", "transpose", "broadcast_to", "expand_dims", "squeeze", "stack"),
        *("concatenate", "zeros_like", "ones_like", "compress", "searchsorted", "interp"),
        *("einsum", "cholesky", "solve", "shape", "size"),
    ),
    sequences: ("roll", "diff", "tile", "take_along_axis"),
    linalg: ("cross", "diag", "inv", "pinv", "svdvals"),
    fourier: ("fft", "ifft", "rfft", "irfft", "fftn", "ifftn", "rfftn", "irfftn"),
}


def _ufunc(op: str) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        if any(map(_complex.is_complex_operand, inputs)):
            return _complex.call(op, inputs)
        return apply(op, inputs)

    return call


_OPS = {name: name for name, _, _ in _core.elementwise_functions()} | {"matmul": "matmul"}
numpy_ufuncs.update({name: _ufunc(op) for name, op in (_OPS | _OTHER_UFUNC_NAMES).items()})
numpy_ufuncs.update(numpy_forms.UFUNCS)
numpy_functions.update(
    {name: getattr(module, name) for module, names in _FUNCTIONS.items() for name in names}
    | numpy_forms.FUNCTIONS
)
