"""Prints arrays.txt: inputs for each op, and what NumPy or SciPy gives for them.

Each line is the name of a case in tests/ops, its inputs and its result. An array is its type, its
rank, its sizes and its elements.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, special

rng = np.random.default_rng(1)


def r(*shape: int, low: float = -2.0, high: float = 2.0) -> np.ndarray:
    """Distinct numbers, which stay clear of the kinks at multiples of 0.5."""
    grid = np.arange(low + 0.013, high, 0.02)
    return rng.choice(grid, shape, replace=False).round(3)


def p(*shape: int) -> np.ndarray:
    return r(*shape, low=0.4, high=3.0)


def unit(*shape: int) -> np.ndarray:
    return r(*shape, low=-0.8, high=0.8)


def definite(*shape: int) -> np.ndarray:
    a = unit(*shape)
    return (a @ np.swapaxes(a, -1, -2) + np.eye(shape[-1])).round(3)


def regular(*shape: int) -> np.ndarray:
    """Needs pivoting, and has a positive determinant for three rows."""
    return (unit(*shape) + 3 * np.roll(np.eye(shape[-1]), 1, axis=0)).round(3)


def text(array: Any) -> str:
    array = np.asarray(array)
    kind = {"f": "float64", "i": "int64", "b": "bool"}[array.dtype.kind]
    numbers = (array + 0).ravel().tolist()
    return " ".join(map(str, [kind, array.ndim, *array.shape, *numbers]))


def case(name: str, function: Callable[..., Any], *input_sets: Sequence[Any]) -> None:
    for inputs in input_sets:
        inputs = [np.asarray(x) for x in (inputs if isinstance(inputs, tuple) else [inputs])]
        print(name, *map(text, inputs), text(function(*inputs)))


def unary(source: Any, names: str, *input_sets: Sequence[Any]) -> None:
    for name in names.split():
        name, _, theirs = name.partition("=")
        case(name, getattr(source, theirs or name), *input_sets)


def elementwise() -> None:
    unary(
        np,
        "negative square reciprocal abs sign exp exp2 expm1 cbrt sin cos sinh cosh tanh "
        "atan=arctan asinh=arcsinh floor ceil trunc",
        np.array([-1.7, -0.3, 0.6, 1.9]),
    )
    unary(np, "log log2 log10 log1p sqrt", p(3))
    unary(np, "tan asin=arcsin acos=arccos atanh=arctanh", np.array([-0.7, 0.2, 0.8]))
    unary(np, "rint", np.array([-1.7, 0.3, 2.6]))
    unary(np, "round", np.array([-1.7, 0.3, 2.6]))
    unary(np, "negative abs sign square", np.array([-3, 0, 7]))
    unary(np, "nonlinear_cotangent=positive", np.array([-1.7, 0.3, 2.6]))
    unary(np, "isnan isinf isfinite", np.array([1, np.nan, np.inf, -np.inf]), np.array([3, 0]))
    case("acosh", np.arccosh, r(3, low=1.2, high=3))
    unary(
        special,
        "erf erfc erfcx ndtr log_ndtr sigmoid=expit bessel_i0=i0 bessel_i1=i1 "
        "bessel_i0e=i0e bessel_i1e=i1e",
        np.array([-1.2, -0.3, 0.6, 1.9]),
    )
    unary(special, "lgamma=gammaln tgamma=gamma digamma", np.array([-1.5, 0.7, 2.9]))
    case("softplus", lambda x: np.logaddexp(0, x), r(3))
    case("erfinv", special.erfinv, unit(3))
    case("ndtri", special.ndtri, r(3, low=0.2, high=0.8))
    case("polygamma", lambda x: special.polygamma(2, x), np.array([1.1, 2.9]))

    pair = (np.array([[1.7], [-1.1]]), np.array([0.7, -1.3, 0.45]))
    whole = (np.array([7, -7, 7, -7, 0]), np.array([2, 2, -2, -2, 3]))
    unary(
        np,
        "add subtract multiply maximum minimum floor_divide remainder less less_equal greater "
        "greater_equal equal not_equal",
        pair,
        whole,
    )
    unary(np, "add multiply", (r(), r(2, 2)), (r(0, 2), r(2)))
    unary(np, "less less_equal equal not_equal", (np.array([1, 2, 3]), np.array([2, 2, 2])))
    unary(np, "divide atan2=arctan2 hypot fmod copysign logaddexp fmax fmin", pair)
    case("pow", np.power, (p(2, 1), r(2)))
    case("xlogy", special.xlogy, (r(2, 1), p(2)))
    unary(
        special,
        "bessel_k=kv bessel_ke=kve",
        (np.array([[-1.3], [0.0], [2.0]]), np.array([1.1, 2.9])),
    )
    case("clip", np.clip, (np.array([-1.5, 0.2, 1.7]), -1.0, 1.0))
    flags = (np.array([[True], [False]]), np.array([True, False, False]))
    unary(np, "logical_and logical_or equal", flags)
    case("logical_not", np.logical_not, flags[1])
    case("select", np.where, (flags[1], r(2, 1), r(3)), (flags[1], np.array([1, 2, 3]), 7))
    case("cast_to_int64", lambda x: x.astype(int), np.array([-1.7, 0.3, 2.6]), flags[1])
    case("cast_to_bool", lambda x: x != 0, np.array([-2, 0, 3]))
    case("cast_to_float64", lambda x: x.astype(float), np.array([-2, 0, 3]), flags[1])


def complex_numbers() -> None:
    def complex_case(name: str, function: Callable[..., Any], count: int = 2) -> None:
        def parts(x: np.ndarray, y: np.ndarray, *rest: np.ndarray) -> Any:
            z = function(x + 1j * y, *([rest[0] + 1j * rest[1]] if len(rest) == 2 else rest))
            return np.stack([z.real, z.imag]) if np.iscomplexobj(z) else z

        inputs = [np.array([0.7, -1.1, -0.6]), np.array([0.9, 0.4, -0.8]), p(3), unit(3)]
        case("complex_" + name, parts, tuple(inputs[:count]))

    for name in "exp log sqrt conj abs negative sum".split():
        complex_case(name, getattr(np, name))
    complex_case("arg", np.angle)
    complex_case("norm", lambda z: abs(z) ** 2)
    complex_case("faddeeva", special.wofz)
    complex_case("polar", lambda z: z.real * np.exp(1j * z.imag))
    complex_case("select", lambda z, w: np.where(z.real > 0, z, w), 4)
    complex_case("arithmetic", lambda z, w: (z + w) * (z - w) / w, 4)
    complex_case("pow", np.power, 4)
    complex_case("real_pow", np.power, 3)
    complex_case("with_reals", lambda z, x: (x + z) * 2 - x + (x - z) / x + x * (z + 1) + x / z, 3)


def arrays() -> None:
    def added_at(x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        x = x.copy()
        np.add.at(x, (slice(None), indices), updates)
        return x

    matrices = (r(2, 3), r(3, 4), r(0, 3))
    case("broadcast_to", lambda x: np.broadcast_to(x, (2, len(x), 3)), r(2, 1), r(2, 3), r(0, 1))
    case("reshape", lambda x: x.reshape(-1, 2), r(2, 3), r(0, 3))
    case("flatten", np.ravel, r(), *matrices)
    case("expand_dims", lambda x: x[:, None], r(2, 3))
    case("squeeze", lambda x: x[:, 0], r(2, 1, 2))
    case("transpose", np.transpose, *matrices)
    case("permute", lambda x: x.transpose(1, 2, 0), r(2, 3, 2))
    unary(np, "zeros_like ones_like size", r(2, 3), r(0, 3))
    case("arange", lambda x: np.arange(len(x)), r(3), r(0))
    case("slice", lambda x: x[:, 1::2], r(2, 4), r(2, 1), r(0, 3))
    case("slice_from_end", lambda x: x[-3:-1], r(5), r(2), r(0))
    case("at", lambda x: x[:, -1], *matrices)
    case("stack", lambda a, b: np.stack([a, b, a], 1), (r(2), r(2)), (r(0), r(0)))
    case(
        "concatenate",
        lambda a, b: np.concatenate([a, b, a], -1),
        (r(2), r(3)),
        (r(2, 1), r(2, 2)),
        (r(0), r(2)),
        (np.array([1]), np.array([2, 3])),
    )
    case(
        "pad",
        lambda x, fill: np.pad(x, ((0, 0), (2, 1)), constant_values=fill),
        (r(2, 2), r()),
        (r(2, 0), r()),
    )
    indices = np.array([[2, -1], [0, 1]])
    case(
        "gather",
        lambda x, i: np.take(x, i, 0),
        (r(3), indices),
        (r(3, 2), indices[1]),
        (r(3), indices[:0, 0]),
    )
    case("gather_columns", lambda x, i: np.take(x, i, 1), (r(2, 3), indices))
    case(
        "scatter_add",
        added_at,
        (r(2, 3), np.array([2, -1, 0]), r(2, 3)),
        (r(2, 3), indices, r()),
        (r(2, 3), indices[:0, 0], r()),
    )
    case("after", lambda x: x, p(2))
    case("assign", lambda x: x, r(2))
    case("cached", np.sin, np.array([0.3, -1.2]))

    for name in "sum mean max min prod norm logsumexp".split():
        function = {
            "norm": lambda x, **k: np.sqrt(np.sum(x * x, **k)),
            "logsumexp": special.logsumexp,
        }.get(name) or getattr(np, name)
        case(name, function, r(5), r(2, 2))
        case(name + "_rows", lambda x: function(x, axis=-1), r(2, 3), r(0, 3))
        case(name + "_kept", lambda x: function(x, axis=(0, 2), keepdims=True), r(2, 3, 2))
    unary(np, "sum prod", r(0), r(), np.array([3, -2, 5]))
    unary(np, "max min argmax argmin", np.array([3, -2, 5, 5, -2]))
    unary(
        np,
        "prod cumprod",
        np.array([1.5, 0, -2]),
        np.array([0, 1.5, 0, 0.5]),
        np.array([0.0, 0, 0]),
    )
    flags = np.array([[True, False], [True, True], [False, False]])
    case("any", lambda x: x.any(1), flags, flags[:, :0])
    case("all", lambda x: x.all(1), flags, flags[:, :0])
    for name in ("cumsum", "cumprod"):
        case(name, lambda x: getattr(np, name)(x, 0), r(4), r(3, 2), r(0, 2), np.array([3, -2, 5]))
        case(name + "_rows", lambda x: getattr(np, name)(x, -1), r(2, 3), r(2, 0))
    for name in ("argmax", "argmin"):
        case(name, getattr(np, name), r(2, 3), np.array([1, np.nan, 3, np.nan]))
        case(name + "_rows", lambda x: getattr(np, name)(x, -1), r(3, 4), r(0, 2))

    knots = np.array([-1.0, 0.0, 0.0, 0.5, 1.5])
    tables = (
        (knots, np.array([[-2, -1, 0], [0.7, 1.5, np.nan]])),
        (r(0), r(2)),
        (knots, r(0)),
        (np.array([2, 2]), np.array([1, 2, 3])),
    )
    case("searchsorted", np.searchsorted, *tables)
    case("searchsorted_right", lambda a, x: np.searchsorted(a, x, "right"), *tables)
    case(
        "interp",
        np.interp,
        (np.array([-1.4, -0.3, 0.8, 1.9]), knots[[0, 1, 4]], r(3)),
        (r(2), r(1), r(1)),
        (r(0), knots[:2], r(2)),
    )
    case(
        "compress",
        lambda x: x[:, x[0] > 0],
        np.array([[0.3, -1.1, 0.7], [1.0, 2.0, 3.0]]),
        -p(2, 2),
        r(2, 0),
    )


def linear_algebra() -> None:
    shapes = [
        ((2, 3), (3, 2)),
        ((3,), (3, 2)),
        ((2, 3), (3,)),
        ((3,), (3,)),
        ((2, 2, 3), (3, 2)),
        ((2, 3), (2, 3, 1)),
        ((3,), (2, 3, 2)),
        ((2, 1, 1, 2), (3, 2, 2)),
        ((2, 0), (0, 3)),
        ((0, 2), (2, 3)),
    ]
    case("matmul", np.matmul, *[(r(*a), r(*b)) for a, b in shapes])
    case("matmul_transposed", lambda a, b: a.T @ b.T, (r(3, 2), r(2, 3)))
    for name, subscripts, *operands in [
        ("product", "ij,jk->ik", (2, 3), (3, 2)),
        ("implied", "kj, ji", (2, 3), (3, 2)),
        ("trace", "ii", (3, 3)),
        ("diagonal", "iji->ij", (2, 3, 2)),
        ("outer", "i,j->ji", (2,), (3,)),
        ("chain", "i,ij,j->", (2,), (2, 3), (3,)),
        ("ellipsis", "...ij,...j->...i", (2, 1, 2, 2), (3, 2)),
        ("pairs", "bijk,bkjl->bl", (2, 1, 2, 2), (2, 2, 2, 2)),
    ]:
        case(
            "einsum_" + name,
            lambda *x: np.einsum(subscripts, *x),
            tuple(r(*shape) for shape in operands),
        )
    case(
        "einsum_product",
        np.matmul,
        (r(2, 0), r(0, 2)),
        (np.array([[1, 2], [3, 4]]), np.array([[5], [6]])),
    )
    case(
        "cholesky",
        np.linalg.cholesky,
        definite(3, 3),
        definite(2, 2, 2),
        np.tril(definite(2, 2)),
        r(0, 0),
    )
    case("logdet", lambda a: np.linalg.slogdet(a)[1], regular(3, 3), definite(2, 2, 2), r(0, 0))
    case(
        "solve",
        np.linalg.solve,
        (regular(3, 3), r(3)),
        (regular(2, 2), r(2, 3)),
        (regular(2, 2, 2), r(2, 1)),
        (regular(2, 2), r(3, 2, 2)),
        (regular(2, 1, 2, 2), r(3, 2, 1)),
        (regular(2, 2), r(2, 0)),
    )
    systems = ((definite(3, 3), r(3)), (definite(2, 2), r(2, 3)))
    case("lower_solve", lambda a, b: linalg.solve_triangular(a, b, lower=True), *systems)
    case("upper_solve", linalg.solve_triangular, *systems)
    case("eye", lambda x: np.eye(len(x)), r(3), r(0))
    case("diagonal", lambda a: np.diagonal(a, 0, -2, -1), r(3, 3), r(2, 2, 2), r(0, 0))


def philox(key: int, counter: int, stream: int) -> Any:
    """Philox2x64-10, from Salmon et al. (2011)."""
    words = 2**64
    key, counter = int(key) % words, int(counter) % words
    for _ in range(10):
        high, low = divmod(counter * 0xD2B74407B1CE6E93, words)
        counter, stream, key = high ^ key ^ stream, low, (key + 0x9E3779B97F4A7C15) % words
    return counter


def random_numbers() -> None:
    def uniform(keys: np.ndarray) -> np.ndarray:
        return np.array(
            [((philox(keys[0], i, 0) >> 12) + 0.5) / 2**52 for i in range(2 * len(keys))]
        ).reshape(-1, 2)

    # The first of the known answers that come with Random123.
    assert philox(0, 0, 0) == 0xCA00A0459843D731
    keys = np.array([0, 42, -7])
    case("random_uniform", uniform, keys)
    case("random_normal", lambda keys: special.ndtri(uniform(keys)), keys)
    case("random_key", lambda keys: np.array([philox(keys[0], i, 1) % 1024 for i in keys]), keys)


def images() -> None:
    windows = np.lib.stride_tricks.sliding_window_view

    def conv(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
        return np.einsum("nhwcij,ijco->nhwo", windows(x, (2, 2), (1, 2)), filters)

    def conv_1d(x: np.ndarray, filters: np.ndarray) -> np.ndarray:
        padded = np.pad(x, ((0, 0), (0, 1), (0, 0)))
        return np.einsum("nwci,ico->nwo", windows(padded, 3, 1)[:, ::2, :, ::2], filters)

    def overlapping(x: np.ndarray) -> np.ndarray:
        padded = np.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=np.nan)
        return windows(padded, (2, 3), (1, 2))[:, :, ::2]

    case("conv", conv, (r(2, 3, 3, 1), r(2, 2, 1, 2)), (r(0, 3, 3, 1), r(2, 2, 1, 2)))
    case("conv_1d", conv_1d, (r(2, 4, 2), r(2, 2, 1)))
    case("max_pool", lambda x: np.nanmax(overlapping(x), (4, 5)), r(2, 2, 4, 1))
    case("max_pool_1d", lambda x: windows(x, 2, 1)[:, ::2].max(3), r(2, 5, 2), r(0, 5, 2))
    case("average_pool", lambda x: np.nanmean(overlapping(x), (4, 5)), r(2, 2, 4, 1))
    case("average_pool_1d", lambda x: windows(x, 2, 1)[:, ::2].mean(3), r(2, 5, 2), r(0, 5, 2))


def rows() -> None:
    def first_occurrences(x: np.ndarray) -> np.ndarray:
        _, firsts, kinds = np.unique(x, return_index=True, return_inverse=True)
        return firsts[kinds]

    case("assign_rows", lambda x, _: x, (r(2), np.array([2, 0])))
    case("first_occurrences", first_occurrences, np.array([5, -1, 5, 3, -1, 5]))


def grams() -> None:
    def symmetric(w: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        both = np.column_stack([a, b])
        return (both.T * w) @ both

    def two_sided(w: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a * w) @ np.moveaxis(b, 1, 0).reshape(b.shape[1], -1)

    case("gram", symmetric, (r(3), r(3), r(3, 2)), (r(), r(2), r(2, 1)), (r(0), r(0), r(0, 2)))
    case("gram_two_sided", two_sided, (r(3), r(2, 3), r(2, 3, 2)), (r(2), r(0, 2), r(1, 2, 2)))


def indexing() -> None:
    def set_at(x: np.ndarray, i: np.ndarray, updates: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[:, i] = updates
        return x

    case(
        "scatter_set",
        set_at,
        (r(2, 3), np.array([2, -1, 0]), r(2, 3)),
        (r(1, 4, 2), np.array([[2, -1], [3, 0]]), r(2, 2, 2)),
        (r(2, 3), np.array(1), r()),
        (r(2, 3), np.array([], int), r()),
        (np.array([[True, False]]), np.array([1]), np.array(True)),
    )

    def updated(how: Any, x: np.ndarray, i: np.ndarray, j: np.ndarray, updates: Any) -> np.ndarray:
        x = x.copy()
        how(x, np.s_[:, i, j], updates)
        return x

    table, i, j = r(1, 2, 3), np.array([[1], [-1]]), np.array([2, 0])
    case("gather_nd", lambda x, i, j: x[:, i, j], (table, i, j), (r(2, 2, 1, 2), j[1], j[1:]))
    case("scatter_set_nd", lambda *x: updated(np.ndarray.__setitem__, *x), (table, i, j, r(2, 2)))
    case("scatter_add_nd", lambda *x: updated(np.add.at, *x), (table, i, j, r(2)))
    picks = np.array([[2, -1], [0, 1]])
    case("take_along_axis", lambda x, i: np.take_along_axis(x, i, 1), (r(2, 3), picks))
    starts = np.array([1, -2, 0]), np.array([-3, 2])
    case("dynamic_slice", lambda x, i: x[:, i[0] :][:, :2], *((r(2, 4), i) for i in starts))
    case(
        "dynamic_update_slice",
        lambda x, update, i: set_at(x, i[0] + np.arange(2), update),
        *((r(2, 4), r(2, 2), i) for i in starts),
    )
    case("roll", lambda x: np.roll(x, -4, 1), r(2, 3), r(1, 2), r(2, 0))
    case("roll_computed", lambda x, i: np.roll(x, i[0], 0), (r(3, 2), np.array([7, -1, 0])))
    case("diff", lambda x: np.diff(x, 2), r(2, 4), r(1), np.array([True, False, False, True]))
    case("tile", lambda x: np.tile(x, (2, 1, 2)), r(2), r(2, 1, 1, 2), r(0))
    case("sort", lambda x: np.sort(x, 0), r(5), r(3, 2), r(0, 2))
    case("argsort", lambda x: np.argsort(x, stable=True), r(2, 4), np.array([3, -2, 3, -2]))


def decompositions() -> None:
    def joined(*results: np.ndarray) -> np.ndarray:
        return np.concatenate([result.ravel() for result in results])

    def signs(vectors: np.ndarray) -> np.ndarray:
        is_large = abs(vectors) >= 0.9 * abs(vectors).max(-2, keepdims=True)
        return np.sign(np.take_along_axis(vectors, is_large.argmax(-2, keepdims=True), -2))

    def eigh(a: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(a)
        return joined(values, vectors * signs(vectors))

    def svd(a: np.ndarray) -> np.ndarray:
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return joined(u * signs(u), s, vt * signs(u).mT)

    def qr(a: np.ndarray) -> np.ndarray:
        q, triangle = np.linalg.qr(a)
        flips = np.sign(np.linalg.diagonal(triangle))[..., None, :]
        return joined(q * flips, triangle * flips.mT)

    def spread(*shape: int) -> np.ndarray:
        """Its singular values are far apart, and far from zero."""
        return (unit(*shape) / 2 + np.eye(*shape[-2:]) * (1.5 + 2 * np.arange(shape[-1]))).round(4)

    whole = np.array([[1, -2, 3], [4, 0, 2]])
    case("outer", np.outer, (r(2, 1), r(3)), (whole, whole[0]))
    case("dot", np.dot, (r(3), r(3)), (r(2, 2), r(2, 2, 1)), (r(), r(2)), (whole, whole.T))
    case("cross", np.cross, (r(3), r(2, 3)), (whole[0], whole[1]))
    for name, k in ("diag", 0), ("diag_above", 1), ("diag_below", -2):
        case(name, lambda x: np.diag(x, k), r(2), r(3, 2), r(1, 3), whole[0] > 0)
    case("trace", lambda x: np.linalg.trace(x, offset=1), r(2, 2, 3), r(2, 1), whole)
    case("inv", np.linalg.inv, regular(3, 3), spread(2, 2, 2))
    squares = spread(3, 3), spread(2, 2, 2), spread(1, 1)
    rectangles = spread(3, 2), spread(2, 3), spread(2, 2, 2), spread(2, 1)
    case("eigvalsh", np.linalg.eigvalsh, *squares, r(0, 0), r(0, 2, 2))
    case("eigh", eigh, *squares)
    case("svdvals", np.linalg.svdvals, *rectangles, r(0, 2))
    case("svd", svd, *rectangles)
    case("qr", qr, *rectangles)
    case("pinv", np.linalg.pinv, *rectangles)
    case(
        "lstsq",
        lambda a, b: np.linalg.pinv(a) @ b,
        *((spread(3, 2), r(3)), (spread(2, 3), r(2, 2)), (spread(2, 2, 1), r(2))),
        *((spread(2, 1), r(2, 2, 2)), (spread(1, 2, 1), r(2, 2, 1)), (r(0, 2), r(0))),
    )


def complex_arrays() -> None:
    def on_parts(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*x: np.ndarray) -> np.ndarray:
            result = function(*(a + 1j * b for a, b in zip(x[::2], x[1::2], strict=True)))
            return np.stack([result.real, result.imag]) if np.iscomplexobj(result) else result

        return call

    def shapes(z: np.ndarray) -> np.ndarray:
        tall = z.conj().T
        return np.concatenate([[tall[0], tall.mean(0)], tall[1:]]).ravel()

    def pair(*shape: int) -> tuple[np.ndarray, np.ndarray]:
        return r(*shape), r(*shape)

    matrix = definite(2, 2), unit(2, 2)
    case("complex_matmul", on_parts(np.matmul), (*matrix, *pair(2)), (r(2, 2), r(), *pair(2, 1)))
    sides = pair(2), pair(2, 2, 1)
    case("complex_solve", on_parts(np.linalg.solve), *((*matrix, *b) for b in sides))
    case("complex_inv", on_parts(np.linalg.inv), matrix)
    case("complex_shapes", on_parts(shapes), (r(2, 3), r(3)))
    case("fft", on_parts(np.fft.fft), pair(2, 3), pair(1), pair(0, 2))
    case("ifft", on_parts(lambda z: np.fft.ifft(z, 4, 0)), pair(3, 2), pair(5))
    case("irfft", on_parts(np.fft.irfft), pair(2, 2), pair(4))
    case("irfft_odd", on_parts(lambda z: np.fft.irfft(z, 5)), pair(3), pair(2))
    case("fftn", on_parts(lambda z: np.fft.fftn(z, norm="forward")), pair(2, 3))
    real_forms = (
        ("rfft", lambda x: np.fft.rfft(x, norm="ortho"), (r(6), r(2, 3), r(2), r(1))),
        ("rfftn", lambda x: np.fft.rfftn(x, axes=(1, 0)), (r(4, 2),)),
    )
    for name, function, inputs in real_forms:
        case(name, lambda x: np.stack([function(x).real, function(x).imag]), *inputs)


def special_functions() -> None:
    unary(special, "bessel_j0=j0 bessel_j1=j1", np.array([-1.2, 0, 0.6, 7.9]))
    case("bessel_jn", lambda x: special.jv(-3, x), np.array([-1.2, 0, 7.9]))
    # Both sides of the point where the expansions change, and a whole shape, where one ends.
    unary(special, "gammainc gammaincc", (np.array([[0.7], [2.0]]), np.array([0.5, 2.4, 4.1])))
    case("betainc", special.betainc, (np.array([[0.8], [2.0]]), 3.0, np.array([0.2, 0.7])))
    x = np.array([-0.7, 0, 0.4])
    case("legendre", lambda x: special.eval_legendre(5, x), x)
    case("legendre_high", lambda x: special.eval_legendre(20, x / 8), x)
    case("assoc_legendre", lambda x: special.lpmv(1, 3, x), x)
    case("assoc_legendre_negative", lambda x: special.lpmv(-2, 18, x / 8), x)


def tables() -> None:
    def polynomials(table: np.ndarray, halves: np.ndarray) -> np.ndarray:
        cell, within = np.divmod(halves / 2, 1)
        rows = table.reshape(-1, 8)[cell.astype(int)]
        return (rows * (within[..., None] - 0.5) ** np.arange(8)).sum(-1)

    def position(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.interp(x, knots, 4.0 * np.arange(len(knots)))

    case("locate", lambda k, x: position(k, x) < 5, (np.array([-1.5, 0.0, 1.25]), r(2, 4)))
    case("piecewise", polynomials, (r(24), np.array([[0, 3, 2], [1, 3, 0]])))


for group in (elementwise, complex_numbers, arrays, linear_algebra, random_numbers, images, rows):
    group()
grams()
for group in (indexing, decompositions, complex_arrays, special_functions, tables):
    group()
