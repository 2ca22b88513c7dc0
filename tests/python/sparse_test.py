"""Sparse derivatives and products, against matrices worked out by hand and against SciPy."""

import pickle
import sys

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import stitch

POINT = np.linspace(-1.0, 1.5, 40)


def rosenbrock(x):
    return stitch.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def springs(graph):
    """The energy of springs between the pairs of points that a placeholder lists."""
    x, pairs = graph.variable("x", np.arange(30.0)), graph.placeholder("pairs", [None, 2], "int64")
    return x, pairs, stitch.sum((x[pairs[:, 0]] - x[pairs[:, 1]]) ** 2) / 2


def laplacian(pairs):
    incidence = np.eye(30)[pairs[:, 0]] - np.eye(30)[pairs[:, 1]]
    return incidence.T @ incidence


@pytest.mark.parametrize(
    ("triangles", "kept"), [("both", np.asarray), ("lower", np.tril), ("upper", np.triu)]
)
def test_a_hessian_is_a_csr_array_with_the_pattern_of_the_graph(graph, triangles, kept):
    x = graph.variable("x", POINT)
    hessian = stitch.sparse_hessian(rosenbrock(x), x, triangles)
    found = stitch.Session(graph).run(hessian)
    expected = kept(scipy.optimize.rosen_hess(POINT))
    assert type(found) is scipy.sparse.csr_array
    assert_allclose(found.toarray(), expected, rtol=1e-13)
    assert hessian.shape == (40, 40) and hessian.has_fixed_pattern
    assert hessian.rows is hessian.rows
    assert_array_equal([hessian.rows, hessian.columns], np.nonzero(expected))


def test_a_jacobian_and_its_gram_matrix_count_the_elements_of_all_parameters(graph):
    x, scale = graph.variable("x", POINT), graph.variable("scale", 3.0)
    residuals, weights = scale * stitch.sin(x), np.arange(40.0)
    expected = np.column_stack([np.diag(3 * np.cos(POINT)), np.sin(POINT)])
    jacobian, plain, weighted, both = stitch.Session(graph).run(
        [
            stitch.sparse_jacobian(residuals, [x, scale]),
            stitch.sparse_gauss_newton(residuals, [x, scale]),
            stitch.sparse_gauss_newton(residuals, [x, scale], weights),
            stitch.sparse_gauss_newton([residuals, x], [x, scale], [2, weights], "upper"),
        ]
    )
    gram = expected.T @ expected
    assert_allclose(jacobian.toarray(), expected, rtol=1e-14)
    assert_allclose(plain.toarray(), gram, rtol=1e-14)
    assert_allclose(weighted.toarray(), expected.T * weights @ expected, rtol=1e-14)
    assert_allclose(both.toarray(), np.triu(2 * gram + np.diag([*weights, 0])), rtol=1e-14)


def test_it_is_fetched_wherever_a_value_is(graph):
    x = graph.placeholder("x", [40])
    hessian = stitch.sparse_hessian(rosenbrock(x), x)
    traced = stitch.function(lambda x: {"both": (stitch.sparse_hessian(rosenbrock(x), x), x)})
    session = stitch.Session(graph)
    compiled = session.compile([x, {"hessian": hessian}], x)
    for point in POINT, POINT + 1:
        for found in (
            session.run((hessian, x), {x: point})[0],
            compiled(point)[1]["hessian"],
            pickle.loads(pickle.dumps(compiled))(point)[1]["hessian"],
            traced(point)["both"][0],
            session.run(traced(x)["both"][0], {x: point}),
        ):
            assert_allclose(found.toarray(), scipy.optimize.rosen_hess(point), rtol=1e-13)
    assert_array_equal(traced(x)["both"][0].columns, hessian.columns)
    assert traced(POINT[:7])["both"][0].shape == (7, 7)


def test_no_change_to_a_result_reaches_the_next(graph):
    x = graph.variable("x", POINT)
    call = stitch.Session(graph).compile(stitch.sparse_hessian(rosenbrock(x), x))
    first, expected = call(), scipy.optimize.rosen_hess(POINT)
    assert np.shares_memory(first.indices, call().indices)
    for array in first.indices, first.indptr, first.data:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
    assert_allclose(scipy.sparse.linalg.spsolve(first, expected @ POINT), POINT, rtol=1e-8)
    first.copy().setdiag(0)
    first.indices, first.data = first.indices[::-1], first.data * 2
    assert_allclose(call().toarray(), expected, rtol=1e-13)


def test_a_pattern_follows_the_data_that_is_bound(graph):
    x, pairs, energy = springs(graph)
    hessian = stitch.sparse_hessian(energy, x)
    assert not hessian.has_fixed_pattern and hessian.shape == (30, 30)
    with pytest.raises(stitch.GraphError, match=r"only a run knows.*session\.run\(matrix\)"):
        _ = hessian.rows
    session = stitch.Session(graph)
    call = session.compile([hessian, hessian @ x])
    for count in 20, 20, 0, 45:
        listed = np.random.default_rng(session.statistics().calls_run).integers(0, 30, (count, 2))
        session.bind(pairs, listed)
        first, product = call()
        assert_allclose(first.toarray(), laplacian(listed), atol=1e-13)
        assert_allclose(product, laplacian(listed) @ session.get(x), atol=1e-11)
        assert first.nnz <= 4 * count
        session.set(x, session.get(x) + 1)
        assert count == 0 or np.shares_memory(first.indices, call()[0].indices)


def test_a_dynamic_size_gives_a_matrix_of_each_run():
    @stitch.function(signature=[stitch.ValueType([None])])
    def curvature(x):
        return stitch.sparse_hessian(rosenbrock(x), x)

    for point in POINT, POINT[:5]:
        assert_allclose(curvature(point).toarray(), scipy.optimize.rosen_hess(point), rtol=1e-13)


def test_a_matrix_of_scipy_multiplies_a_vector_and_is_its_jacobian(graph):
    given = scipy.sparse.random_array((25, 40), density=0.1, format="csc", rng=1)
    x, matrix = graph.variable("x", POINT), stitch.SparseValue.from_scipy(graph, given)
    fetches = (
        matrix @ x,
        stitch.matmul(matrix, POINT),
        matrix,
        stitch.sparse_jacobian(matrix @ x, x),
    )
    found = stitch.Session(graph).run(fetches)
    assert_allclose(found[:2], [given @ POINT] * 2, atol=1e-15)
    for each in found[2:]:
        assert_array_equal(each.toarray(), given.toarray())
    assert repr(matrix) == "<SparseValue float64[25, 40] of 100 entries>"


@pytest.mark.parametrize("is_computed", [False, True])
def test_entries_come_in_any_order_and_repeated_ones_add_up(graph, is_computed):
    values = graph.variable("values", [1.0, 2.0, 4.0])
    rows = graph.variable("rows", [1, 0, 1], "int64") if is_computed else [1, 0, 1]
    matrix = stitch.SparseValue(rows, [2, 0, 2], values, (2, 3))
    product = matrix @ [1, 10, 100]
    found = stitch.Session(graph).run([matrix, product, stitch.gradient(product.sum(), values)])
    assert found[0].toarray().tolist() == [[2, 0, 0], [0, 0, 5]]
    assert found[1].tolist() == [2, 500] and found[2].tolist() == [100, 1, 100]


def test_mistakes_are_named(graph):
    values, loose = graph.constant([1.0, 2.0]), graph.placeholder("loose", [None])
    for arguments, error, message in [
        (([0, 2], [0, 1], values, (2, 2)), stitch.ShapeError, r"\(2, 2\) has an entry in row 2"),
        (([0, 1], [0, -1], values, (2, 2)), stitch.ShapeError, "entry in column -1"),
        (([0], [0], values, (2, 2)), stitch.ShapeError, "vectors of one length"),
        (([0, 1], [0, 1], values, 2), stitch.ShapeError, r"is \(rows, columns\)"),
        (([0, 0.5], [0, 1], values, (2, 2)), stitch.DTypeError, "the rows must be int64"),
        (([0, 1], [0, 1], [1.0, 2.0], (2, 2)), TypeError, "the values must be of type Value"),
    ]:
        with pytest.raises(error, match=message):
            stitch.SparseValue(*arguments)
    with pytest.raises(stitch.ShapeError, match="3 values for 2 entries"):
        stitch.Session(graph).run(
            stitch.SparseValue([0, 1], [0, 1], loose, (2, 2)), {loose: [1] * 3}
        )
    with pytest.raises(ValueError, match="'both', 'lower' or 'upper', not 'left'"):
        stitch.sparse_hessian(values.sum(), values, "left")
    with pytest.raises(TypeError, match="2 outputs takes a list of as many weights"):
        stitch.sparse_gauss_newton([values, values], values, 2.0)


def test_without_scipy_only_the_matrix_cannot_be_fetched(graph, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    x = graph.variable("x", [3.0])
    hessian, session = stitch.sparse_hessian(stitch.sum(x**3), x), stitch.Session(graph)
    assert session.run(hessian.values).tolist() == [18]
    with pytest.raises(ImportError, match="pip install scipy"):
        session.run(hessian)


def test_a_derivative_in_the_values_refuses_an_entry_outside_the_matrix(graph):
    rows = graph.placeholder("rows", (2,), np.int64)
    values = graph.variable("values", np.ones(2))
    matrix = stitch.SparseValue(rows, graph.constant(np.array([0, 1])), values, (3, 3))
    slope = stitch.gradient(stitch.sum(matrix @ graph.constant(np.ones(3))), values)
    with pytest.raises(stitch.RunError, match="outside the matrix"):
        stitch.Session(graph).run(slope, {rows: np.array([0, 7])})
