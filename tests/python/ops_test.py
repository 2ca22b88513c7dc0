import cmath
import inspect
import math

import numpy as np
import pytest
import scipy.signal
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import stitch

X = np.array([0.15, 0.4, 0.85])
Y = np.array([1.5, 0.25, 2.0])
M = np.array([[4.0, 1.0, -0.5], [1.0, 3.0, 0.2], [-0.5, 0.2, 2.0]])


def computed(function, *arrays, dynamic=False):
    graph = stitch.Graph()
    inputs = [
        graph.placeholder(f"x{i}", [None] * a.ndim if dynamic else a.shape, a.dtype)
        for i, a in enumerate(arrays)
    ]
    return stitch.Session(graph).run(function(*inputs), dict(zip(inputs, arrays, strict=True)))


def assert_same(got, expected):
    assert np.shape(got) == np.shape(expected)
    assert_allclose(got, expected, rtol=1e-12, atol=1e-15)


NUMPY_UNARY = """exp exp2 expm1 log log2 log10 log1p sqrt cbrt square reciprocal abs sign sin cos
    tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh floor ceil trunc rint isnan isinf
    isfinite zeros_like ones_like sum mean max min prod cumsum cumprod argmax argmin"""
UNARY = {
    **{name: getattr(np, name) for name in NUMPY_UNARY.split()},
    **{name: getattr(sp, name) for name in "erf erfc erfcx erfinv ndtr log_ndtr ndtri".split()},
    **{f"bessel_{name}": getattr(sp, name) for name in ("i0", "i1", "i0e", "i1e")},
    **dict(sigmoid=sp.expit, tgamma=sp.gamma, lgamma=sp.gammaln, digamma=sp.digamma),
}
NUMPY_BINARY = """power floor_divide remainder fmod copysign maximum minimum fmax fmin arctan2 hypot
    logaddexp matmul"""
BINARY = {
    **{name: getattr(np, name) for name in NUMPY_BINARY.split()},
    **dict(xlogy=sp.xlogy, bessel_k=sp.kv, bessel_ke=sp.kve),
}


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_an_op_agrees_with_its_namesake_which_also_takes_values(name):
    peer, arrays = (UNARY[name], [X]) if name in UNARY else (BINARY[name], [X, Y])
    assert_same(computed(getattr(stitch, name), *arrays), peer(*arrays))
    assert_same(computed(peer, *arrays), peer(*arrays))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: (2 - x) * 3 / (x + 1) - x**2 + 2**x + -x + abs(x - 0.5),
        lambda x, m: 7 // (x + 1) + x % 0.3 + 1 % x + np.float32(2) * x + Y / x - [1, 2, 3] * x,
        lambda x, m: ((x > 0.2) & ~(x >= 0.85)) | (x == 0.15) ^ (x != x) | (x < 0) | (x <= 0),
        lambda x, m: m @ x + M @ x + (x @ m.T).flatten(),
        lambda x, m: np.where(x > 0.3, x, Y) + np.clip(x, 0.2, 0.5) + np.clip(x, None, 0.3),
        lambda x, m: m.sum(0) + m.mean(axis=-1) + m.max((0, 1)) + m.min(1, keepdims=True),
        lambda x, m: np.stack([x, Y], axis=1).reshape(-1) + np.concatenate([x, x]),
        lambda x, m: np.cumsum(m) + np.argmax(m, axis=1).astype(float).sum() + np.arccosh(x + 1)[0],
        lambda x, m: np.einsum("ij,j->i", m, x) + np.linalg.solve(m, x) + np.linalg.cholesky(m),
        lambda x, m: np.interp(x, [0, 0.5, 1], [1, 3, 2]) + np.round(x * 10),
        lambda x, m: np.searchsorted(x, Y / 2, side="right") + (x > 0.2).sum(),
        lambda x, m: np.squeeze(np.expand_dims(np.broadcast_to(x, (2, 3)), 1), 1),
        lambda x, m: np.any(m > 3, axis=0) & np.all(m > -1),
        lambda x, m: abs(np.exp(1j * x) + 2 / (x - 1j) + np.complex128(1, 2) * x - np.sqrt(x + 1j)),
        lambda x, m: np.polyval([1, 2, 3], x) + np.polyval(m[0], x),
        lambda x, m: sp.round(x * 0 + 2.5) + np.power(x, 2) + np.subtract(1, x) + np.fabs(-x),
        lambda x, m: m.sum(()) + m.reshape(-1, np.size(x)) + np.transpose(m, (1, 0)),
        lambda x, m: abs(np.sqrt(-Y - (x + 0j)) - 1j) + abs((1 - 2j) ** x - x / (1j - x) ** 3),
        lambda x, m: sum(entry * 2 for entry in x) + len(m),
    ],
)
def test_code_for_arrays_builds_the_same_function(function):
    assert_same(computed(function, X, M), function(X, M))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, m: stitch.softplus(x), np.log1p(np.exp(X))),
        (lambda x, m: stitch.round(x * 0 + 2.5), [3, 3, 3]),
        (lambda x, m: stitch.polygamma(2, x), sp.polygamma(2, X)),
        (lambda x, m: stitch.logsumexp(m, 1), sp.logsumexp(M, 1)),
        (lambda x, m: stitch.norm(x), np.linalg.norm(X)),
        (lambda x, m: stitch.logdet(m), np.linalg.slogdet(M)[1]),
        (lambda x, m: stitch.diagonal(m + x.graph.eye(3)), np.diag(M) + 1),
        (lambda x, m: stitch.triangular_solve(m, x, lower=False), np.linalg.solve(np.triu(M), X)),
        (lambda x, m: stitch.pad(x, 1, 2, fill=9), np.pad(X, (1, 2), constant_values=9)),
        (lambda x, m: stitch.gather(Y, stitch.argmax(x)), 2.0),
        (lambda x, m: stitch.scatter_add(x, [0, 0, 2], 1), X + [2, 0, 1]),
        (lambda x, m: stitch.compress(x > 0.2, m, axis=1), M[:, 1:]),
        (lambda x, m: stitch.size(m) + stitch.size(m, 0) + x.graph.arange(2), [12, 13]),
        (
            lambda x, m: stitch.max_pool(m[None, :, :, None], 2, strides=1)[0, ..., 0],
            [[4, 3], [3, 3]],
        ),
        (
            lambda x, m: stitch.average_pool(x[None, :, None], padding="same")[0, :, 0],
            [0.275, 0.85],
        ),
        (
            lambda x, m: stitch.conv(m[None, :, :, None], M[:2, 1:, None, None])[0, ..., 0],
            scipy.signal.correlate(M, M[:2, 1:], "valid"),
        ),
    ],
)
def test_other_ops(function, expected):
    assert_same(computed(function, X, M), expected)


@pytest.mark.parametrize("dynamic", [False, True])
def test_indexing_is_numpys(dynamic):
    cube = np.arange(60.0).reshape(3, 4, 5)
    s = np.s_
    indices = [
        *(s[1], s[-1, 2], s[..., 0], s[None, :, None], s[:, 1:3, ::2], s[::-1, -2:, 3:0:-2], ()),
        *(s[[2, 0]], s[:, [[0, 1], [3, 3]]], s[1, :, [0, 4]], s[:, 1, [0, 4]], s[[]]),
        *(s[:, cube[0, :, 0] > 4], s[cube[:, :, 0] > 12], s[cube % 7 == 0]),
    ]
    for index in indices:
        assert_same(computed(lambda x: x[index], cube, dynamic=dynamic), cube[index])
    ends, line = (None, -9, -5, -2, 0, 3, 5, 9), np.arange(5.0)
    slices = [slice(a, b, step) for a in ends for b in ends for step in (1, 2, -1, -3)]
    results = computed(lambda x: [x[each] for each in slices], line, dynamic=dynamic)
    for each, result in zip(slices, results, strict=True):
        assert_array_equal(result, line[each], str(each))


def test_complex_numbers():
    def formula(z, w, exp, log, sqrt):
        return exp(z * w - 1j) / (2 + w) + log(z) ** 2.0 - sqrt(1 / z) * 3 + z**w

    def build(x, y):
        z, w = stitch.Complex(x, y), stitch.Complex.polar(y, 0.3)
        total = formula(z, w, *(getattr(stitch.Complex, name) for name in ("exp", "log", "sqrt")))
        voigt = stitch.Complex.select(x > 0, z.faddeeva(), 0j).conj().sum()
        return total.real, total.imag, voigt.imag, abs(z) + z.norm() + z.arg()

    real, imag, voigt, mixed = computed(build, X, Y)
    z = X + 1j * Y
    assert_same(real + 1j * imag, formula(z, Y * cmath.exp(0.3j), np.exp, np.log, np.sqrt))
    assert_same(voigt, -sp.wofz(z).imag.sum())
    assert_same(mixed, abs(z) + abs(z) ** 2 + np.angle(z))


def test_complex_numbers_take_real_operands_on_either_side():
    def formula(z, x):
        return (x - z) * Y + (2 - z) / x - x / z + (z - x) ** x + 2**z + np.float32(3) * -z

    def build(x, y):
        total = formula(stitch.Complex(x, y), x)
        column = stitch.Complex(x[:, None], y).sum(1, keepdims=True)
        return total.real, total.imag, column.real

    real, imag, column = computed(build, X, Y)
    assert_same(real + 1j * imag, formula(X + 1j * Y, X))
    assert_same(column, 3 * X[:, None])


def test_types_are_kept_or_chosen(graph):
    x, seed = graph.placeholder("x", 2, "float32"), graph.constant(1)
    made = x * 1j, stitch.Complex.polar(2, x), np.array([1.0, 2.0]) / stitch.Complex(x, 1)
    others = stitch.random_normal(seed, 2, "float32"), graph.eye(seed, "float32")
    assert {each.dtype.name for each in (*(z.imag for z in made), *others)} == {"float32"}
    for dtype in "float64", "float32", "int64", "bool":
        assert stitch.cast(x, dtype).dtype == dtype


def test_random_numbers_follow_their_key(graph):
    seed = graph.placeholder("seed", dtype=np.int64)
    draws = [
        stitch.random_normal(seed, 10000),
        stitch.random_uniform(stitch.random_key(seed, 1), 9),
    ]
    session = stitch.Session(graph)
    normal, uniform = session.run(draws, {seed: 3})
    assert abs(normal.mean()) < 0.05 and abs(normal.std() - 1) < 0.05
    assert ((uniform > 0) & (uniform < 1)).all()
    assert_array_equal(session.run(draws[0], {seed: 3}), normal)
    assert (session.run(draws[0], {seed: 4}) != normal).all()


def test_errors_point_at_the_python_lines(graph):
    line = inspect.currentframe().f_lineno
    a = np.exp(graph.placeholder("a", 2))
    b = graph.placeholder("b", 3)
    with pytest.raises(stitch.ShapeError) as error:
        a + b
    assert f"(at {__file__}:{line + 4})" in str(error.value)
    with pytest.raises(stitch.GraphError, match=f"made at .*ops_test.py:{line + 1}"):
        stitch.Session(stitch.Graph()).run(a)
    assert isinstance(error.value, stitch.Error) and isinstance(error.value, ValueError)


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda x: 1 if x[0] > 0 else 2, TypeError, "stitch.select"),
        (lambda x: math.exp(x[0]), TypeError, "module math"),
        (lambda x: np.array([x[0], x[1]]), TypeError, "stitch.stack"),
        (lambda x: np.median(x), TypeError, "no op for numpy.median"),
        (lambda x: x ^ 2, stitch.DTypeError, r"\*\*"),
        (lambda x: x[3], IndexError, "beyond an axis of size 3"),
        (lambda x: x[0, 0], IndexError, "too many"),
        (lambda x: x[0.5], stitch.DTypeError, "index"),
        (lambda x: stitch.maximum(x, np.array([1j, 0, 0])), stitch.DTypeError, "complex"),
        (lambda x: x.astype("int32"), stitch.DTypeError, "int32"),
        (lambda x: stitch.exp(1.0), stitch.GraphError, "graph.constant"),
        (lambda x: x + stitch.Graph().constant(1.0), stitch.GraphError, "two graphs"),
        (lambda x: x.reshape(None), stitch.ShapeError, "stitch.size"),
        (lambda x: x.graph.placeholder("p", [1] * 9), stitch.ShapeError, "8"),
    ],
)
def test_misuse_is_explained(graph, misuse, kind, words):
    with pytest.raises(kind, match=words):
        misuse(graph.placeholder("x", 3))
