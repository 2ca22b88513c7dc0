"""Reading and updating with any of NumPy's indices."""

import numpy as np
import pytest

import stitch

# Sums of these are exact in any order.
X = np.random.default_rng(1).permutation(60).reshape(3, 4, 5) / 4 - 7
K, J = np.array([[2], [-1]]), np.array([3, 0, 3])
ROWS, CELLS = np.array([True, False, True]), np.arange(12).reshape(3, 4) % 5 == 1
s = np.s_
# fmt: off
INDICES = [
    s[1], s[-1, 2], s[1, 2, 3], s[:, 1], s[..., -1], s[1:], s[::-1, 1:3], s[None, 1], s[...], (),
    s[K], s[:, J], s[K, J], s[:, K, J], s[K, :, J], s[K, 1, J], s[K, J, ::2], s[1, :, J],
    s[K, None, J], s[None, K, J], s[K, ..., J], s[:, K, ..., J], s[K, J, J], s[[0, 1], [1, 2]],
    s[ROWS], s[CELLS], s[:, :, X[0, 0] > 0], s[X > 0], s[ROWS, [1, 2]], s[ROWS, :, [1, 2]],
    s[CELLS, [0, 4, 1]], s[CELLS, 1], s[CELLS, 1:], s[[], []], s[1:1],
    s[1:, 1:-1], s[:-1, 1:, 2:4], s[::2, 1:], s[:, 1:, ::2], s[-1, :-1], s[None, 1:, -1, None],
    s[2:0:-1, ::-2], s[-9:2, 1:99],
]
# fmt: on


@pytest.mark.parametrize("shape", [X.shape, (None, None, None)])
@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_an_index_reads_sets_and_adds_as_in_numpy(graph, index, shape):
    x = graph.placeholder("x", shape)
    updates = np.arange(X[index].size, dtype=float).reshape(X[index].shape)
    fetches, wanted = [x[index]], [X[index]]
    for values in updates, 7.0:
        fetches += [x.at[index].set(values), x.at[index].add(values)]
        wanted += [X.copy(), X.copy()]
        wanted[-2][index] = values
        np.add.at(wanted[-1], index, values)
    for found, expected in zip(stitch.Session(graph).run(fetches, {x: X}), wanted, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("how", ["set", "add"])
def test_a_large_window_needs_no_scatter_and_a_small_one_no_copy(graph, how):
    x, v = graph.placeholder("x", (None, 40, 40)), graph.placeholder("v", ())
    session = stitch.Session(graph)
    large, small = (getattr(x.at[index], how)(v) for index in (s[:, 1:-1, 1:-1], s[:, :2, :2]))
    assert "scatter" not in session.compile(large, [x, v]).plan()
    assert "scatter" in session.compile(small, [x, v]).plan()


def test_what_a_window_overwrites_is_dead(graph):
    x, v = graph.variable("x", [[4.0, -1, -1], [1, -1, -1]]), graph.variable("v", [2.0, 3.0])
    cost = (np.sqrt(x).at[:, 1:].set(v) ** 4).sum()
    in_x, in_v = stitch.Session(graph).run(stitch.gradients(cost, [x, v]))
    assert (in_x.tolist(), in_v.tolist()) == ([[8, 0, 0], [2, 0, 0]], [64, 216])


@pytest.mark.parametrize("start", [0, 1, 3, -2, -5])
def test_a_window_may_have_a_plain_start(graph, start):
    x, expected = graph.constant(np.arange(5.0)), np.arange(5.0)
    expected[start % 5 :][:2] = 7, 8
    session, update = stitch.Session(graph), graph.constant([7.0, 8.0])
    np.testing.assert_array_equal(
        session.run(stitch.dynamic_update_slice(x, update, start)), expected
    )
    with pytest.raises(stitch.RunError, match="index 5 is outside an axis of size 5"):
        session.run(stitch.dynamic_update_slice(x, update, 4))


@pytest.mark.parametrize("use", [lambda row, i: row[i], lambda row, i: row.at[i].add(1.0)])
@pytest.mark.parametrize("bad", [4, -5])
def test_under_vmap_a_bad_index_is_reported_as_given(graph, use, bad):
    batch = stitch.vmap(use)(graph.constant(X[:, :, 0]), graph.constant([bad, 0, -1]))
    with pytest.raises(stitch.RunError, match=f"index {bad} is outside an axis of size 4"):
        stitch.Session(graph).run(batch)


def test_a_complex_array_has_at(graph):
    z = (graph.constant([1.0, 2.0, 3.0]) + 1j).at[0].set(2j).at[1:].add(1 - 3j).at[2].set(5)
    assert stitch.Session(graph).run(z).tolist() == [2j, 3 - 2j, 5]


def test_a_computed_mask_takes_a_scalar_under_vmap(graph):
    x = graph.constant(X)
    clipped = stitch.vmap(lambda row: row.at[row < 0].set(0.0))(x)
    np.testing.assert_array_equal(stitch.Session(graph).run(clipped), np.maximum(X, 0))


def test_a_loop_fills_an_array_and_has_its_derivatives(graph):
    rate = graph.variable("rate", 2.0)

    def step(powers, i):
        return powers.at[i + 1].set(powers[i] * rate), None

    powers, _ = stitch.scan(graph.constant(np.ones(4)), graph.arange(3), step)
    total = powers.sum()
    fetches = [total, stitch.gradient(total, rate), stitch.hessian(total, rate)]
    assert stitch.Session(graph).run(fetches) == [15, 17, 14]


def test_windows_move_with_their_start(graph):
    x, start = graph.constant(np.arange(5.0)), graph.placeholder("start", (), "int64")
    window = stitch.dynamic_slice(x, start, 2)
    doubled = stitch.dynamic_update_slice(x, 2 * window, start)
    session = stitch.Session(graph)
    assert session.run(doubled, {start: 3}).tolist() == [0, 1, 2, 6, 8]
    with pytest.raises(stitch.RunError, match="index 5 is outside an axis of size 5"):
        session.run(window, {start: 4})


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda x: x.at[3].set(0), IndexError, "beyond an axis of size 3"),
        (lambda x: x.at[np.ones(1, bool)].set(0), IndexError, "does not fit"),
        (lambda x: x.at[0].set(np.ones(3)), stitch.ShapeError, "broadcast"),
        (lambda x: x[[0, 1], [0, 1, 2]], stitch.ShapeError, "do not broadcast"),
    ],
)
def test_misuse_is_explained(graph, misuse, kind, words):
    with pytest.raises(kind, match=words):
        misuse(graph.constant(X))


def test_a_derivative_rule_may_set_elements(graph):
    x = graph.variable("x", [1.0, 2.0])

    def rule(_, tangents):
        return (2 * x * tangents[0]).at[0].set(tangents[0][1])

    cost = (stitch.custom_jvp((x * x).at[0].set(x[1]), [x], rule) ** 2).sum()
    slope, curvature = stitch.Session(graph).run(
        [stitch.gradient(cost, x), stitch.hessian(cost, x)]
    )
    assert (slope.tolist(), curvature.tolist()) == ([0, 36], [[0, 0], [0, 50]])
