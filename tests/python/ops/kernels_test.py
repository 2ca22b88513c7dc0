"""Kernels with a fast path, on both sides of where it ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stitch

fft = np.fft


def evaluate(formula, *arrays, threads=1, is_dynamic=False):
    graph = stitch.Graph()
    shapes = [(None,) * a.ndim if is_dynamic else a.shape for a in arrays]
    inputs = [graph.placeholder(f"x{i}", shapes[i], a.dtype) for i, a in enumerate(arrays)]
    return stitch.Session(graph, threads=threads).compile(formula(*inputs), inputs)(*arrays)


def along_rows(x):
    z = x * (1 + 2j) + x[::-1]
    return [fft.fft(z), fft.ifft(z), fft.rfft(x), fft.irfft(z, 2 * x.shape[1] - 1), fft.irfft(z, 6)]


@pytest.mark.parametrize("length", [1, 2, 3, 8, 12, 14, 29, 58, 77, 90, 2062, 4106, 5000, 8320])
def test_a_batch_of_transforms_is_numpys(length):
    x = np.random.default_rng(length).normal(size=(11, length))
    for found, expected in zip(evaluate(along_rows, x), along_rows(x), strict=True):
        assert_allclose(found, expected, rtol=0, atol=2e-14 * abs(expected).max())


def along_several_axes(x):
    z = x * (1 + 2j) + x[::-1]
    return [
        *(fft.fftn(z), fft.ifft2(z, norm="ortho"), fft.rfftn(x, norm="forward"), fft.irfftn(z)),
        *(fft.rfftn(x, (4, 11), (1, 2)), fft.irfftn(z, (7, 2, 9), (0, 1, 2))),
        *(fft.fftn(z, axes=(0, 2)), fft.rfftn(x, axes=(2, 0)), fft.irfftn(z, axes=(1, 0))),
    ]


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("shape", [(3, 5, 18), (2, 29, 2), (2, 1, 3)])
def test_transforms_along_several_axes_are_numpys(shape, is_dynamic):
    x = np.random.default_rng(1).normal(size=shape)
    all_found = evaluate(along_several_axes, x, is_dynamic=is_dynamic)
    for found, expected in zip(all_found, along_several_axes(x), strict=True):
        assert_allclose(found, expected, rtol=0, atol=2e-14 * abs(expected).max())


def test_float32_transforms_are_rounded_from_float64():
    x = np.random.default_rng(1).normal(size=(9, 20)).astype(np.float32)
    assert_array_equal(evaluate(fft.rfft, x), evaluate(fft.rfft, x.astype(float)).astype("F"))
    assert_allclose(evaluate(lambda x: fft.irfftn(fft.rfftn(x)), x), x, rtol=0, atol=1e-6)


def test_a_transform_along_several_axes_has_parsevals_gradient_under_vmap():
    def slopes(x):
        return stitch.gradient(stitch.vmap(lambda m: fft.fftn(m).norm().sum())(x).sum(), x)

    x = np.random.default_rng(1).normal(size=(2, 3, 4, 5))
    assert_allclose(evaluate(slopes, x), 2 * 60 * x, rtol=0, atol=1e-12)


def test_transforms_keep_their_bits_on_any_threads_and_beside_a_nan():
    x = np.random.default_rng(1).normal(size=(75, 600))
    assert_array_equal(evaluate(fft.rfftn, x), evaluate(fft.rfftn, x, threads=3))
    spoiled = np.concatenate([np.full((1, 600), np.nan), x])
    assert_array_equal(evaluate(fft.rfft, spoiled)[1:], evaluate(fft.rfft, x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_remainders_are_exact(dtype):
    random, info = np.random.default_rng(1), np.finfo(dtype)
    edges = np.array([0, 0.1, 1, 3, 256, info.smallest_subnormal, info.max, np.inf, np.nan], dtype)
    a, b = (each.ravel() for each in np.meshgrid(*[np.concatenate([edges, -edges])] * 2))
    # Next to a multiple of the divisor, the ratio may round up to a whole number.
    divisors = random.normal(size=3000).astype(dtype)
    multiples = divisors * np.rint(2 ** random.uniform(0, 60, 3000)).astype(dtype)
    near = [multiples, np.nextafter(multiples, dtype(0)), -np.nextafter(multiples, 2 * multiples)]
    a, b = np.concatenate([a, *near]), np.concatenate([b, divisors, divisors, divisors])
    with np.errstate(all="ignore"):
        for op in np.fmod, np.remainder:
            found, expected = evaluate(op, a, b), op(a, b)
            assert_array_equal(found, expected, strict=True)
            assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))
        # Beyond this, NumPy's own quotient is rounded.
        is_small = abs(a / b) < 0.1 / info.eps
        assert_array_equal(evaluate(np.floor_divide, a, b)[is_small], (a // b)[is_small])


def test_integers_of_any_width_divide_as_in_numpy():
    edges = np.array([0, 1, 2, 7, 256, 2**31, 2**32 - 1, 2**32, 2**62, 2**63 - 1])
    a, b = np.meshgrid(*[np.concatenate([edges, -edges, [-(2**63)]])] * 2)
    with np.errstate(all="ignore"):
        assert_array_equal(evaluate(lambda a, b: [a // b, a % b], a, b), [a // b, a % b])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [0, 1, 2, 37])
def test_many_searches_at_once_are_numpys(side, size):
    random = np.random.default_rng(size)
    tables = np.sort(random.integers(0, 20, (3, size)).astype(float))
    x = random.integers(-1, 21, (3, 21)).astype(float)
    tables[0, -1:] = x[:2, 3] = np.nan
    found = evaluate(stitch.vmap(lambda t, v: np.searchsorted(t, v, side)), tables, x)
    assert_array_equal(found, [np.searchsorted(tables[i], x[i], side) for i in range(3)])


def test_a_running_sum_of_a_vector_is_compensated():
    assert evaluate(np.cumsum, np.array([1e20, 1, -1e20, 1])).tolist() == [1e20, 1e20, 1, 2]
