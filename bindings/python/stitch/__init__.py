"""Static dataflow graphs with exact first and second derivatives, run as compiled loops.

The library for likelihood fits is `stitch.fit`, and that for neural networks `stitch.nn`.
"""

# isort: skip_file
# fmt: off
import importlib as _importlib
import typing as _typing

from . import _elementwise, _numpy  # noqa: F401 - importing _numpy lets NumPy take Values
from ._array_ops import (
    all, any, argmax, argmin, broadcast_to, cholesky, compress, concatenate, cumprod, cumsum,
    diagonal, einsum, expand_dims, first_occurrences, flatten, gather, interp, logdet, logsumexp,
    matmul, max, mean, min, norm, ones_like, pad, prod, random_key, random_normal, random_uniform,
    reshape, scatter_add, searchsorted, shape, size, solve, squeeze, stack, sum, transpose,
    triangular_solve, zeros_like,
)
from ._caches import (
    CodeCacheOptions, CodeCacheStatistics, cached, code_cache_options, code_cache_statistics,
    set_code_cache_options,
)
from ._complex import Complex
from ._control import (
    UserOp, after, assert_that, assign, assign_rows, checkpoint, cond, scan, vmap, while_loop,
)
from ._convert import ValueType
from ._convolution import average_pool, conv, max_pool
from ._derivatives import (
    custom_jvp, custom_vjp, gradient, gradients, hessian, hessian_diagonal,
    hessian_vector_product, jacobian, jvp, sparse_gradient, vjp,
)
from ._elementwise import *  # noqa: F403
from ._errors import (
    Cancelled, DTypeError, DeviceError, Error, FeedError, FileError, GraphError, RunError,
    ShapeError, SolverError, StitchWarning,
)
from ._ops.fourier import fft, fftn, ifft, ifftn, irfft, irfftn, rfft, rfftn
from ._function import ConcreteFunction, Function, FunctionOptions, FunctionStatistics, function
from ._graph import Graph, Value, Variable
from ._ops.linalg import (
    cross, diag, dot, eigh, eigvalsh, inv, lstsq, outer, pinv, qr, svd, svdvals, trace,
)
from ._math import assoc_legendre, bessel_jn, legendre
from ._math import (
    arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, cast, clip, polygamma,
    select,
)
from ._ops.sequences import (
    argsort, diff, dynamic_slice, dynamic_update_slice, roll, scatter_set, sort, take_along_axis,
    tile,
)
from ._session import Callable, Profile, Session, SessionOptions, SessionStatistics
from ._solvers import find_root, linear_solve, odeint
from ._sparse import SparseValue, sparse_gauss_newton, sparse_hessian, sparse_jacobian
from ._stored import (
    GraphFileSummary, LoadedGraph, PrunedGraph, inspect_graph, load_graph, prune,
    restore_variables, save_graph, save_variables, to_dot,
)
from ._core import version as __version__

__all__ = [
    "Callable", "Cancelled", "CodeCacheOptions", "CodeCacheStatistics", "Complex",
    "ConcreteFunction", "DTypeError", "DeviceError", "Error", "FeedError", "FileError", "Function",
    "FunctionOptions", "FunctionStatistics", "Graph", "GraphError", "GraphFileSummary",
    "LoadedGraph", "Profile", "PrunedGraph", "RunError", "Session", "SessionOptions",
    "SessionStatistics", "ShapeError", "SolverError", "SparseValue", "StitchWarning", "UserOp",
    "Value", "ValueType", "Variable", "__version__", "after", "all", "any", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort",
    "assert_that", "assign", "assign_rows", "assoc_legendre", "average_pool", "bessel_jn",
    "broadcast_to", "cached", "cast", "checkpoint", "cholesky", "clip", "code_cache_options",
    "code_cache_statistics", "compress", "concatenate", "cond", "conv", "cross", "cumprod",
    "cumsum", "custom_jvp", "custom_vjp", "diag", "diagonal", "diff", "dot", "dynamic_slice",
    "dynamic_update_slice", "eigh", "eigvalsh", "einsum", "expand_dims", "fft", "fftn", "find_root",
    "first_occurrences", "flatten", "function", "gather", "gradient", "gradients", "hessian",
    "hessian_diagonal", "hessian_vector_product", "ifft", "ifftn", "inspect_graph", "interp", "inv",
    "irfft", "irfftn", "jacobian", "jvp", "legendre", "linear_solve", "load_graph", "logdet",
    "logsumexp", "lstsq", "matmul", "max", "max_pool", "mean", "min", "norm", "odeint", "ones_like",
    "outer", "pad", "pinv", "polygamma", "prod", "prune", "qr", "random_key", "random_normal",
    "random_uniform", "reshape", "restore_variables", "rfft", "rfftn", "roll", "save_graph",
    "save_variables", "scan", "scatter_add", "scatter_set", "searchsorted", "select",
    "set_code_cache_options", "shape", "size", "solve", "sort", "sparse_gauss_newton",
    "sparse_gradient", "sparse_hessian", "sparse_jacobian", "squeeze", "stack", "sum", "svd",
    "svdvals", "take_along_axis", "tile", "to_dot", "trace", "transpose", "triangular_solve", "vjp",
    "vmap", "while_loop", "zeros_like",
]
__all__ += _elementwise.__all__
# fmt: on

if _typing.TYPE_CHECKING:
    from . import fit as fit
    from . import nn as nn
else:

    def __getattr__(name: str) -> object:
        # Subpackages are imported on first use, which keeps `import stitch` quick.
        if name in ("fit", "nn"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
