"""Roots, linear systems and differential equations, with the derivatives of their solutions.

The function that states an equation is called once, at once, and its nodes become a body. A run in
which a solver does not converge raises SolverError.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, Literal, overload

from . import _core
from ._array_ops import stack
from ._complex import Complex, first_complex, is_complex_operand
from ._convert import integer
from ._graph import Graph, Operand, Value, as_value, first_value, wrap


def _traced(solver: str, graph: Graph, function: Callable[..., Value]) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"the equation must be a function, not a {type(function).__name__}")
    return lambda *nodes: _checked(solver, function, function(*wrap(graph, nodes)))._node


def _checked(solver: str, function: object, result: object) -> Value:
    if isinstance(result, Value):
        return result
    if isinstance(result, Complex) and solver == "odeint":
        advice = "; for a complex solution, add 0j to the initial state"
    else:
        advice = "; stitch.stack joins several" if isinstance(result, list | tuple) else ""
    name = getattr(function, "__name__", type(function).__name__)
    raise TypeError(
        f"{solver}: the result of the function {name!r} must be of type Value, "
        f"not a {type(result).__name__}{advice}"
    )


def _node_like(like: Value, given: Operand | None) -> Any:
    return None if given is None else as_value(like.graph, given, like.dtype)._node


def _tolerance(given: object, name: str) -> float | None:
    if given is None:
        return None
    if not isinstance(given, numbers.Real):
        raise TypeError(f"{name} must be a number, not a {type(given).__name__}")
    return float(given)


def _count(given: int | None, name: str) -> int | None:
    return None if given is None else integer(given, name)


def find_root(
    f: Callable[[Value], Value],
    initial: Value,
    *,
    bracket: tuple[Operand, Operand] | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    max_steps: int = 300,
    matrix_free: bool = False,
) -> Value:
    """An x with `f(x) == 0`, by Newton's method with a line search from `initial`.

    A scalar may have a `bracket`, at whose ends `f` has opposite signs. `rtol` is 1e-12 by default,
    or 1e-5 in float32. With `matrix_free`, GMRES takes the place of a dense Jacobian.
    """
    start = first_value("find_root", (initial,))
    if bracket is not None and (
        not isinstance(bracket, tuple | list) or [end is None for end in bracket] != [False, False]
    ):
        raise TypeError("the bracket must be a pair (low, high)")
    ends = (_node_like(start, end) for end in bracket or (None, None))
    tolerances = _tolerance(rtol, "rtol"), _tolerance(atol, "atol") or 0.0
    options = *tolerances, integer(max_steps, "max_steps"), bool(matrix_free)
    made = _core.find_root((_traced("find_root", start.graph, f), start._node, *ends, *options))
    return Value(start.graph, made)


def linear_solve(
    matvec: Callable[[Value], Value],
    b: Value,
    *,
    method: Literal["gmres", "cg"] = "gmres",
    initial: Operand | None = None,
    rtol: float | None = None,
    max_steps: int | None = None,
    restart: int | None = None,
) -> Value:
    """The x with `matvec(x) == b`, for a linear function of an array of any shape.

    "cg", conjugate gradients, is for a symmetric positive definite one. `rtol` bounds the true
    residual relative to `b`, and is 1e-12 by default, or 1e-6 in float32.
    """
    right = first_value("linear_solve", (b,))
    if method not in ("gmres", "cg"):
        raise ValueError(f"the method cannot be {method!r}; give 'gmres' or 'cg'")
    traced = _traced("linear_solve", right.graph, matvec)
    system = traced, right._node, method == "cg", _node_like(right, initial)
    options = _tolerance(rtol, "rtol"), _count(max_steps, "max_steps"), _count(restart, "restart")
    return Value(right.graph, _core.linear_solve((*system, *options)))


@overload
def odeint(
    f: Callable[[Value, Value], Value],
    initial: Operand,
    times: Operand,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 100_000,
) -> Value: ...
@overload
def odeint(
    f: Callable[[Complex, Value], Complex | Value],
    initial: Complex | complex,
    times: Operand,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 100_000,
) -> Complex: ...
def odeint(
    f: Callable[[Any, Value], Any],
    initial: Any,
    times: Operand,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    max_steps: int = 100_000,
) -> Any:
    """The solution of dy/dt = `f(y, t)` at each of `times`, along a new leading axis.

    It is `initial` at the first time; one of the two must be a Value. Steps are adaptive, with
    `rtol` 1e-8 and `atol` 1e-10 by default, or 1e-5 and 1e-6 in float32. If `initial` is complex,
    so is the solution.
    """
    if is_complex_operand(initial) and callable(f):

        def of_parts(y: Value, t: Value) -> Value:
            slope: Any = f(Complex(y[0], y[1]), t)
            z = slope if isinstance(slope, Complex) else Complex(_checked("odeint", f, slope))
            return stack(z.parts())

        start = first_complex("odeint", (initial, times))._promoted(initial)
        parts = odeint(
            of_parts, stack(start.parts()), times, rtol=rtol, atol=atol, max_steps=max_steps
        )
        return Complex(parts[:, 0], parts[:, 1])
    like = first_value("odeint", (initial, times))
    problem = _traced("odeint", like.graph, f), _node_like(like, initial), _node_like(like, times)
    options = _tolerance(rtol, "rtol"), _tolerance(atol, "atol"), integer(max_steps, "max_steps")
    return Value(like.graph, _core.odeint((*problem, *options)))
