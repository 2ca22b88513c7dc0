import copy
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stitch


def test_branches_may_be_nested_alike_in_any_order(graph):
    x = graph.placeholder("x")
    chosen = stitch.cond(x > 0, lambda: {"a": x * x, "b": 1}, lambda: {"b": 2, "a": -x})
    call = stitch.Session(graph).compile([chosen, stitch.gradient(chosen["a"], x)], x)
    assert call(3.0) == [{"a": 9, "b": 1}, 6]
    assert call(-3.0) == [{"a": 3, "b": 2}, -1]
    with pytest.raises(TypeError, match="tuple of 2"):
        stitch.cond(x > 0, lambda: (x, x), lambda: x)
    with pytest.raises(ZeroDivisionError):
        stitch.cond(x > 0, lambda: x, lambda: 1 / 0)


def test_loops_and_their_derivatives(graph):
    x = graph.variable("x", 2.0)
    _, power = stitch.while_loop((0, x), lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * x))
    total, partial = stitch.scan(
        x, np.array([1.0, 2, 3]), lambda s, c: (s * x + c, s), reverse=True
    )
    doubled, nothing = stitch.scan(x, None, lambda s, _: (2 * s, None), length=3)
    run = stitch.Session(graph).run
    assert run([power, stitch.hessian(power, x), total, doubled, nothing]) == [8, 12, 33, 16, None]
    assert_array_equal(run(partial), [16, 7, 2])


def test_vmap_checkpoint_and_custom_derivatives(graph):
    rows, x = graph.constant([[1.0, 2], [3, 4]]), graph.variable("x", 3.0)
    dots = stitch.vmap(lambda a, b: a @ b)(rows, rows)
    kept = stitch.checkpoint(lambda t: t**3)(x)
    forward = stitch.custom_jvp(stitch.floor(x), [x], lambda result, tangents: 5 * tangents[0])
    backward = stitch.custom_vjp(stitch.floor(x), [x], lambda result, seed: [7 * seed])
    run = stitch.Session(graph).run
    assert_array_equal(run(dots), [5, 25])
    assert run([stitch.gradient(y, x) for y in (kept, forward, backward)]) == [27, 5, 7]


def test_a_users_op_runs_python_and_has_derivatives(graph):
    sine = stitch.UserOp("sine", np.sin, jvp=lambda x, _, seeds: [stitch.cos(x[0]) * seeds[0]])
    ranks = stitch.UserOp(
        "ranks",
        lambda x: (np.sort(x), np.argsort(x)),
        result_types=lambda x: [x, stitch.ValueType(x.shape, "int64")],
    )
    x, points = graph.placeholder("x", [None]), np.array([2.0, 1.0])
    session = stitch.Session(graph)
    assert_allclose(session.run(stitch.gradient(sine(x).sum(), x), {x: points}), np.cos(points))
    assert_array_equal(session.run(ranks(x), {x: points}), [[1, 2], [1, 0]])
    with pytest.raises(IndexError):
        session.run(stitch.UserOp("fails", lambda x: x[5])(x), {x: points})
    with pytest.raises(stitch.Error, match="middle of a run"):
        session.run(stitch.UserOp("enters", lambda _: session.run(x))(x), {x: points})


def test_a_function_traces_once_per_types_and_key(graph):
    settings, traces = {"order": 2}, []

    @stitch.function(key=lambda: settings)
    def power(x, scale=1.0):
        """Its own text."""
        traces.append(x.shape)
        return scale * x ** settings["order"]

    assert (power(3), power(x=4.0, scale=2), traces) == (9, 32, [()])
    settings["order"] = 3
    assert_array_equal(power([1, 2.0]), [1, 8])
    x = graph.variable("x", 2.0)
    assert stitch.Session(graph).run(stitch.gradient(power(x), x)) == 12
    assert traces == [(), (2,), ()]
    power.retrace()
    assert (power(2.0), power.statistics()) == (8, stitch.FunctionStatistics(1, 4, 1))
    assert power(np.ones(2, np.float32), 2).dtype == np.float32
    assert (power.__name__, power.__doc__) == ("power", "Its own text.")


def test_static_arguments_choose_the_trace_and_the_nesting_of_its_result():
    @stitch.function(static=["form"], signature=[stitch.ValueType((None,))])
    def summary(x, form):
        return {"sum": x.sum()} if form == "dict" else (x.min(), x.max())

    for size in (2, 3):
        assert summary(np.arange(size), "dict") == {"sum": size * (size - 1) / 2}
        assert summary(np.arange(size), "pair") == (0, size - 1)
    assert summary.statistics().misses == 2
    trace = summary.concrete(stitch.ValueType((None,)), "pair")
    assert stitch.Session(trace.graph).compile(trace.outputs, trace.inputs)([4, 5]) == (4, 5)


def test_a_method_has_traces_and_a_key_for_each_instance():
    class Line:
        def __init__(self, slope):
            self.slope = slope

        @stitch.function(key=lambda self: self.slope)
        def at(self, x):
            return self.slope * x

    a = Line(2.0)
    assert (a.at(1.0), Line(3.0).at(1.0)) == (2, 3)
    b = copy.copy(a)
    a.slope = 4.0
    assert (a.at(1.0), b.at(1.0)) == (4, 2)
    watch = weakref.ref(a)
    del a
    gc.collect()
    assert watch() is None


def test_tracing_on_every_call_warns_from_the_users_line():
    total = stitch.function(lambda x: x.sum())
    with pytest.warns(stitch.StitchWarning, match="each of its last") as caught:
        for size in range(1, 10):
            total(np.ones(size))
    assert caught[0].filename == __file__


class Analysis:
    """Its key, its op and its traced method all refer back to it, and so to its graph."""

    def __init__(self):
        self.graph, self.factor = stitch.Graph(), 2.0
        self.x = self.graph.variable("x", 3.0)
        self.op = stitch.UserOp("scaled", lambda x: self.factor * x)
        self.pinned = stitch.cached(self.op(self.x), lambda: self.factor)

    @stitch.function
    def traced(self, x):
        return stitch.UserOp("scaled", lambda x: self.factor * x)(x)


def test_code_that_refers_to_its_graph_is_freed_with_it():
    analysis = Analysis()
    assert stitch.Session(analysis.graph).run(analysis.pinned) == 6
    assert analysis.traced(1.0) == 2
    watch = weakref.ref(analysis)
    del analysis
    gc.collect()
    assert watch() is None


def test_code_lasts_as_long_as_its_nodes():
    def tripled(x):
        return stitch.UserOp("tripled", lambda x: 3 * x)(x)

    x = stitch.Graph().placeholder("x")
    pruned = stitch.prune([x], [stitch.cached(tripled(x), lambda: 0)])
    function = stitch.function(tripled)
    function(x)
    del x
    gc.collect()
    assert stitch.Session(pruned.graph).run(pruned.outputs, {pruned.inputs[0]: 1.0}) == [3]
    assert function(2.0) == 6
    y = function(stitch.Graph().constant(3.0))
    del function
    gc.collect()
    assert stitch.Session(y.graph).run(y) == 9


def test_states_entries_and_results_may_be_complex(graph):
    z = graph.constant([1.0, 2.0, 3.0]) + 1j
    last, before = stitch.scan(
        {"product": 1 + 0j}, z, lambda s, v: ({"product": s["product"] * v}, s["product"])
    )
    grown = stitch.while_loop(z[0], lambda s: s.norm() < 10, lambda s: s * s)
    chosen = stitch.cond(z.real[0] < 0, lambda: z[0], lambda: 2.0)
    found = stitch.Session(graph).run(
        [last["product"], before, grown, chosen, stitch.vmap(np.conj)(z)]
    )
    expected = [10j, [1, 1 + 1j, 1 + 3j], -4, 2, [1 - 1j, 2 - 1j, 3 - 1j]]
    assert [each.tolist() for each in found] == expected


def test_mistakes_with_a_loops_state_are_explained(graph):
    x = graph.constant([1.0, 2.0])
    with pytest.raises(TypeError, match=r"scan\(initial, sequences, step\)"):
        stitch.scan(lambda s, v: (s + v, None), 0.0, x)
    with pytest.raises(TypeError, match=r"while_loop\(initial, condition, step\)"):
        stitch.while_loop(lambda s: s < 1, lambda s: s + 1, x[0])
    with pytest.raises(stitch.DTypeError, match="add 0j"):
        stitch.scan(0.0, x, lambda s, v: (s + 1j * v, None))
    with pytest.raises(stitch.DTypeError, match=r"np\.int64\(0\)"):
        stitch.scan(0, x, lambda i, _: (i + 1, x[i]))
    _, read = stitch.scan(np.int64(0), x, lambda i, _: (i + 1, x[i]))
    assert_array_equal(stitch.Session(graph).run(read), [1, 2])
