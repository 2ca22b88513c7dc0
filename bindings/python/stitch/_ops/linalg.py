"""Products of vectors, diagonals, and decompositions of matrices."""

from __future__ import annotations

from typing import Any, NamedTuple, overload

from .._array_ops import linear
from .._complex import Complex
from .._convert import integer
from .._graph import Operand, Value, apply, apply_results


class Eigensystem(NamedTuple):
    """What `eigh` gives: ascending eigenvalues, and the eigenvectors as columns."""

    eigenvalues: Value
    eigenvectors: Value


class SingularSystem(NamedTuple):
    """What `svd` gives: a = U @ diag(S) @ Vh, where S descends."""

    U: Value
    S: Value
    Vh: Value


class QrFactors(NamedTuple):
    """What `qr` gives: a = Q @ R."""

    Q: Value
    R: Value


def outer(a: Operand, b: Operand) -> Value:
    """The matrix a[i] * b[j] of the flattened operands."""
    return apply("outer", (a, b))


def dot(a: Operand, b: Operand) -> Value:
    """Sums products over the last axis of `a` and the second to last of `b`, or its only one."""
    return apply("dot", (a, b))


def cross(a: Operand, b: Operand) -> Value:
    """The cross product of vectors of 3 elements along the last axis."""
    return apply("cross", (a, b))


@linear
def diag(x: Operand, k: int = 0) -> Value:
    """For a vector, the matrix with it on the k-th diagonal; for a matrix, that diagonal."""
    return apply("diag", (x,), integer(k, "k"))


@linear
def trace(x: Operand, offset: int = 0) -> Value:
    """The sum of a diagonal of the last two axes, as in numpy.linalg."""
    return apply("trace", (x,), integer(offset, "the offset"))


def eigh(a: Operand) -> Eigensystem:
    """The eigenvalues and eigenvectors of a symmetric matrix, whose lower triangle is read.

    In each vector, the first element with at least 0.9 of the largest magnitude is positive. Where
    eigenvalues repeat, their second derivatives and all derivatives of their vectors are NaN.
    """
    return Eigensystem(*apply_results("eigh", (a,)))


def eigvalsh(a: Operand) -> Value:
    """The eigenvalues of `eigh` alone, which takes less time."""
    return apply("eigvalsh", (a,))


def svd(a: Operand) -> SingularSystem:
    """The thin singular value decomposition, which NumPy gives with full_matrices=False.

    The columns of U have the signs of `eigh`, and repeated values are treated as they are there.
    """
    return SingularSystem(*apply_results("svd", (a,)))


def svdvals(a: Operand) -> Value:
    """The singular values alone, which takes less time."""
    return apply("svdvals", (a,))


def qr(a: Operand) -> QrFactors:
    """The thin QR decomposition. Unlike in NumPy, no element on R's diagonal is negative."""
    return QrFactors(*apply_results("qr", (a,)))


@overload
def inv(a: Complex) -> Complex: ...
@overload
def inv(a: Operand) -> Value: ...
def inv(a: Any) -> Any:
    """The inverse. All NaN if `a` is singular. To apply it, `solve` is better."""
    return a._apply("inv", a) if isinstance(a, Complex) else apply("inv", (a,))


def pinv(a: Operand) -> Value:
    """The pseudoinverse. Its derivatives are those for changes that keep the rank."""
    return apply("pinv", (a,))


def lstsq(a: Operand, b: Operand) -> Value:
    """The shortest x among those that minimise the length of a @ x - b, for any shape and rank."""
    return apply("lstsq", (a, b))
