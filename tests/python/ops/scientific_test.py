"""Sequences, linear algebra, Fourier transforms and complex arrays, as NumPy's own functions."""

import pickle

import numpy as np
import pytest
from scipy import sparse, special

import stitch

random = np.random.default_rng(1)
A, C = random.normal(size=(2, 4, 3)), random.normal(size=(3, 3)) + 1j * random.normal(size=(3, 3))
la, fft = np.linalg, np.fft

FORMULAS = {
    "roll": lambda a: [np.roll(a, 5), np.roll(a, (1, -2), (0, 2)), np.roll(a, 1, (1, 2))],
    "diff": lambda a: [np.diff(a), np.diff(a, 2, 1), np.diff(a, 0)],
    "tile": lambda a: [np.tile(a, 2), np.tile(a[0], (2, 1, 3))],
    "sort": lambda a: [np.sort(a), np.sort(a, None), np.argsort(a, 1, kind="stable")],
    "take": lambda a: [np.take(a, [5, 1]), np.take_along_axis(a, np.argsort(a[0], 0)[None], 1)],
    "products": lambda a: [np.outer(a[0], [1, 2]), np.dot(a, C.real), np.cross(a, a[0, 0])],
    "diagonal": lambda a: [
        np.diagonal(a),
        np.diagonal(a, -2, 1, 2),
        la.diagonal(a, offset=1),
        np.diagonal(a, 7),
    ],
    "norm": lambda a: [la.norm(a), la.norm(a, 2, 1, True), la.norm(a[0], "fro"), la.norm(a + 1j)],
    "pad": lambda a: [
        np.pad(a, 1),
        np.pad(a[0], ((1, 0), (2, 3)), constant_values=7),
        np.pad(a * 1j, (0, 1)),
    ],
    "diagonals": lambda a: [np.diag(a[0], -1), np.diag(a[0, 0], 2), np.trace(a), la.trace(a)],
    "eigh": lambda a: [la.eigvalsh(a[:, :3], "U"), abs(la.eigh(a[:, :3]).eigenvectors)],
    "svd": lambda a: [la.svd(a, compute_uv=False), abs(la.svd(a, full_matrices=False).Vh)],
    "qr": lambda a: [abs(la.qr(a).Q), abs(la.qr(a, "r"))],
    "inverses": lambda a: [la.inv(a[:, :3]), la.pinv(a), *la.lstsq(a[0], a[1])],
    "fft": lambda a: [fft.fft(a), fft.ifft(a, 7, 1, "ortho"), fft.rfft(a, 2), fft.irfft(a * 1j)],
    "fftn": lambda a: [fft.fft2(a), fft.ifftn(a, (3, 2), (0, 2)), fft.irfftn(fft.rfftn(a))],
    "fftshift": lambda a: [fft.fftshift(fft.fft(a)), fft.ifftshift(a, -1)],
    "complex products": lambda a: [a @ C, C @ a[0, 0], (a + 1j) @ C, (a * C[0]) @ C.real],
    "complex solves": lambda a: [
        *(la.solve(C, a[0, 0]), la.solve(a[:, :3] + C, C[0]), la.solve(a[0, :3], C)),
        *(la.inv(C * a[:, :3]), np.dot(C, a[0, 0] + 2j), np.outer(a[0, 0] + 1j, C[0])),
    ],
    "complex shapes": lambda a: [
        *((z := a + 2j).T, z[1, [0, 2], [1, 1]], z.reshape(-1, 2), z.mean(1), np.sum(z, 0)),
        *(np.stack([z, a]), np.concatenate([z[0], C]), np.roll(z, 1), np.trace(z), np.cumsum(z)),
        *(np.real(z), np.imag(z), np.angle(z), np.where(a > 0, z, 0), np.transpose(z, (1, 0, 2))),
    ],
    "special": lambda a: [
        *(special.j0(a), special.j1(a), special.jv(4, a), special.eval_legendre(7, a / 3)),
        *(special.lpmv(-2, 5, a / 3), special.gammainc(2.5, a * a), special.betainc(2, a * a, 0.3)),
    ],
}


@pytest.mark.parametrize("shape", [A.shape, (None, None, None)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", FORMULAS)
def test_numpys_functions_make_nodes_that_survive_a_file(graph, name, dtype, shape):
    a = graph.placeholder("a", shape, dtype)
    a, results = pickle.loads(pickle.dumps((a, FORMULAS[name](a))))
    tolerance = 1e-12 if dtype == "float64" else 2e-5
    found = stitch.Session(a.graph).run(results, {a: A})
    for own, wanted in zip(found, FORMULAS[name](A), strict=True):
        assert np.shape(own) == np.shape(wanted)
        assert own.dtype.kind == "i" or own.real.dtype == dtype
        np.testing.assert_allclose(own, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("shape", [(150, 150), (300, 70), (70, 300)])
def test_matrices_beyond_lapacks_blocks_are_decomposed(graph, shape):
    matrix = np.random.default_rng(2).normal(size=shape)
    a, square = graph.constant(matrix), matrix.T @ matrix
    # The product has rank 20.
    low, b = matrix[:, :20] @ matrix[:20], matrix[:, -1]
    fetches = stitch.svd(a), stitch.qr(a), stitch.eigh(a.T @ a), stitch.lstsq(low, a[:, -1])
    (u, s, vh), (q, r), (w, v), x = stitch.Session(graph).run(fetches)
    for found, wanted in [
        *((u * s @ vh, matrix), (q @ r, matrix), (v * w @ v.T, square)),
        *((each.T @ each, np.eye(each.shape[1])) for each in (u, vh.T, q, v)),
        *((r, np.triu(r)), (np.diag(r), abs(np.diag(r))), (x, la.lstsq(low, b)[0])),
    ]:
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-12 * abs(wanted).max())


def test_a_tall_float32_matrix_keeps_its_rank(graph):
    t = np.linspace(0, 1, 100_000)
    a = graph.constant(np.vander(t, 5), "float32")
    found = stitch.Session(graph).run(stitch.lstsq(a, np.polyval([5, 4, 3, 2, 1], t)))
    np.testing.assert_allclose(found, [5, 4, 3, 2, 1], rtol=1e-4)


def test_the_hessian_of_a_batch_of_decompositions_has_a_block_for_each(graph):
    matrices = np.random.default_rng(3).normal(size=(40, 2, 2)) + 3 * np.eye(2)
    a = graph.variable("a", matrices)
    through_svd = stitch.sparse_hessian(np.log(stitch.svdvals(a)).sum(), a)
    found, wanted = stitch.Session(graph).run(
        [through_svd, stitch.hessian(stitch.logdet(a).sum(), a)]
    )
    assert found.nnz == 40 * 16
    np.testing.assert_allclose(found.toarray(), wanted.reshape(160, 160), atol=1e-11)


def test_transforms_of_every_short_length_and_of_long_ones(graph):
    x = graph.placeholder("x", (None,))
    spectrum = stitch.rfft(x)
    call = stitch.Session(graph).compile(
        [stitch.fft(x * (1 + 2j)), spectrum, stitch.irfft(spectrum, stitch.size(x))], [x]
    )
    for length in [*range(1, 130), 192, 448, 4096, 100_003, 7 * 3**9, 2**18]:
        signal = np.sin(np.arange(length) ** 2.0 + 1)
        wanted = fft.fft(signal * (1 + 2j)), fft.rfft(signal), signal
        for found, expected in zip(call(signal), wanted, strict=True):
            np.testing.assert_allclose(found, expected, rtol=0, atol=2e-14 * abs(expected).max())


def test_a_traced_function_gives_complex_arrays():
    adjoint = stitch.function(lambda x: (x * stitch.Complex.constant(x.graph, C)).H)
    np.testing.assert_array_equal(adjoint(2.0), 2 * C.conj().T)


def test_a_sparse_matrix_multiplies_dense_ones_with_derivatives(graph):
    pattern = sparse.coo_array(np.array([[1.0, 0, 2, 0], [0, 0, 3, 4]]))
    values, a = graph.variable("values", pattern.data), graph.variable("a", A)
    matrix = stitch.SparseValue(pattern.row, pattern.col, values, pattern.shape)
    dense = graph.constant(np.zeros((2, 4))).at[pattern.row, pattern.col].set(values)

    def everything(m):
        cost = np.sin(m @ a).sum()
        batched = stitch.vmap(lambda each: m @ each)(a)
        return [m @ a, m @ (a[0] + 1j), batched, stitch.hessian(cost, [values, a])]

    found, wanted = stitch.Session(graph).run([everything(matrix), everything(dense)])
    np.testing.assert_allclose(found[0], pattern.toarray() @ A, atol=1e-14)
    for own, expected in zip(found, wanted, strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-13)


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda a: la.svd(a), TypeError, "full_matrices=False"),
        (lambda a: la.lstsq(a[0], a[1], 0.1), TypeError, "rcond=None"),
        (lambda a: stitch.rfft(a * 1j), stitch.DTypeError, "use fft"),
        (lambda a: stitch.fft(a, norm="unit"), ValueError, "ortho"),
        (lambda a: stitch.fftn(a, (2, 2), (0,)), stitch.ShapeError, "2 lengths for 1 axes"),
        (lambda a: stitch.eigh(a[0, :3] + C), stitch.DTypeError, "real Values"),
        (lambda a: special.jv(0.5, a), TypeError, "whole number"),
    ],
)
def test_misuse_is_explained(graph, misuse, kind, words):
    with pytest.raises(kind, match=words):
        misuse(graph.constant(A))


def test_forms_of_numpy_without_an_op_name_the_nearest(graph):
    a = graph.constant(A[0])
    with pytest.raises(TypeError, match=r"stitch\.norm is the Euclidean"):
        la.norm(a, 2)
    with pytest.raises(TypeError, match=r"stitch\.pad fills with one constant"):
        np.pad(a, 1, "edge")
