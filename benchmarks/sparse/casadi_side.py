"""Times one sparse derivative in CasADi, as scalar (SX) or matrix (MX) expressions.

It is called through its buffer interface, which writes into one SciPy matrix and copies nothing.
"""

import argparse
from pathlib import Path
from typing import Any

import casadi
import numpy as np
import scipy.sparse
from problems import CAMERA_SIZE, PROBLEMS, Derivative, Problem, problem_named, report

Data = dict[str, np.ndarray]


def taken(vector: Any, indices: np.ndarray) -> Any:
    return vector[indices.tolist()]


def hier(p: Any, data: Data) -> Any:
    effects = p[3:]
    eta = p[0] + p[1] * casadi.DM(data["x"]) + taken(effects, data["group"])
    prior = casadi.sum1(0.5 * (effects * casadi.exp(-p[2])) ** 2 + p[2])
    cost = casadi.sum1(casadi.exp(eta) - casadi.DM(data["y"]) * eta) + prior
    return casadi.hessian(cost, p)[0]


def atoms(p: Any, data: Data) -> Any:
    apart = [taken(p, 3 * data["first"] + k) - taken(p, 3 * data["second"] + k) for k in range(3)]
    inverse = 1 / sum(each**2 for each in apart)
    sixth = inverse * inverse * inverse
    return casadi.hessian(4 * casadi.sum1(sixth * sixth - sixth), p)[0]


def ba(p: Any, data: Data, cameras: int, points: int) -> Any:
    first_point = cameras * CAMERA_SIZE
    # The rotation is worked out once for each camera, as common subexpressions would be.
    camera = [p[k:first_point:CAMERA_SIZE] for k in range(CAMERA_SIZE)]
    angle = casadi.sqrt(sum(each**2 for each in camera[:3]))
    parts = [
        *(each / angle for each in camera[:3]),
        *camera[3:],
        casadi.cos(angle),
        casadi.sin(angle),
    ]
    *camera, cosine, sine = (taken(each, data["camera"]) for each in parts)
    axis = camera[:3]
    ray = [taken(p, first_point + 3 * data["point"] + k) - camera[3 + k] for k in range(3)]
    along = sum(a * r for a, r in zip(axis, ray, strict=True)) * (1 - cosine)
    across = [axis[i - 2] * ray[i - 1] - axis[i - 1] * ray[i - 2] for i in range(3)]
    turned = [ray[i] * cosine + across[i] * sine + axis[i] * along for i in range(3)]
    image = [turned[k] / turned[2] for k in range(2)]
    radius2 = image[0] ** 2 + image[1] ** 2
    zoom = camera[6] * (1 + camera[9] * radius2 + camera[10] * radius2**2)
    weight, feature = p[first_point + 3 * points :], casadi.DM(data["feature"])
    errors = [weight * (image[k] * zoom + camera[7 + k] - feature[:, k]) for k in range(2)]
    return casadi.jacobian(casadi.vec(casadi.horzcat(*errors).T), p)


def rosenbrock(p: Any, _: Data) -> Any:
    cost = casadi.sum1(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)
    return casadi.hessian(cost, p)[0]


def function_of(name: str, problem: Problem, form: str) -> Any:
    p = getattr(casadi, form).sym("p", len(problem.point))
    matrix = globals()[name](p, problem.data, **problem.counts)
    if form == "MX":
        return casadi.Function(name, [p], [matrix], {"cse": True})
    # With SX, that option runs out of memory on a large matrix, but not on its entries alone.
    return casadi.Function(name, [p], [casadi.SX(matrix.sparsity(), casadi.cse(matrix.nz[:]))])


def through_buffers(function: Any) -> Derivative:
    pattern = function.sparsity_out(0)
    arrays = np.zeros(pattern.nnz()), pattern.row(), pattern.colind()
    matrix = scipy.sparse.csc_array(arrays, shape=pattern.shape)
    buffers, evaluate = function.buffer()
    buffers.set_res(0, memoryview(matrix.data))

    def call(point: np.ndarray) -> Any:
        buffers.set_arg(0, point.data)
        evaluate()
        return matrix

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("form", choices=("SX", "MX"))
    parser.add_argument("file", type=Path, help="where the matrix is saved, as .npz")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--stored", type=Path, help="a file that keeps the function between runs")
    options = parser.parse_args()
    problem, functions = problem_named(options.problem, options.scale), []
    is_stored = options.stored is not None and options.stored.exists()

    def build() -> Derivative:
        if is_stored:
            functions.append(casadi.Function.load(str(options.stored)))
        else:
            functions.append(function_of(options.problem, problem, options.form))
        return through_buffers(functions[0])

    report(build, problem.point, options.file)
    if options.stored is not None and not is_stored:
        functions[0].save(str(options.stored))


if __name__ == "__main__":
    main()
