"""Times one sparse derivative in stitch. Nothing tells it the structure."""

import argparse
import sys
from pathlib import Path

from problems import CAMERA_SIZE, PROBLEMS, Derivative, Problem, problem_named, report

import stitch
from stitch import SparseValue, Value

Data = dict[str, Value]


def hier(p: Value, data: Data) -> SparseValue:
    effects = p[3:]
    eta = p[0] + p[1] * data["x"] + effects[data["group"]]
    prior = stitch.sum(0.5 * (effects * stitch.exp(-p[2])) ** 2 + p[2])
    return stitch.sparse_hessian(stitch.sum(stitch.exp(eta) - data["y"] * eta) + prior, p)


def atoms(p: Value, data: Data) -> SparseValue:
    places = p.reshape(-1, 3)
    apart = places[data["first"]] - places[data["second"]]
    sixth = (1 / stitch.sum(apart**2, 1)) ** 3
    return stitch.sparse_hessian(4 * stitch.sum(sixth * sixth - sixth), p)


def reprojection_error(camera: Value, point: Value, weight: Value, feature: Value) -> Value:
    """A camera is a rotation vector, a centre, a focal length, an offset and two distortions."""
    angle = stitch.sqrt(stitch.sum(camera[:3] ** 2))
    axis, ray, cosine = camera[:3] / angle, point - camera[3:6], stitch.cos(angle)
    across = stitch.stack([axis[i - 2] * ray[i - 1] - axis[i - 1] * ray[i - 2] for i in range(3)])
    along = axis * (stitch.sum(axis * ray) * (1 - cosine))
    turned = ray * cosine + across * stitch.sin(angle) + along
    image = turned[:2] / turned[2]
    radius2 = stitch.sum(image**2)
    zoom = camera[6] * (1 + camera[9] * radius2 + camera[10] * radius2**2)
    return weight * (image * zoom + camera[7:9] - feature)


def ba(p: Value, data: Data, cameras: int, points: int) -> SparseValue:
    first_point = cameras * CAMERA_SIZE
    first_weight = first_point + 3 * points
    errors = stitch.vmap(reprojection_error)(
        p[:first_point].reshape(cameras, CAMERA_SIZE)[data["camera"]],
        p[first_point:first_weight].reshape(points, 3)[data["point"]],
        p[first_weight:],
        data["feature"],
    )
    return stitch.sparse_jacobian(errors, p)


def rosenbrock(p: Value, _: Data) -> SparseValue:
    cost = stitch.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)
    return stitch.sparse_hessian(cost, p)


def compiled(
    name: str, problem: Problem, is_bound: bool, profile: bool
) -> tuple[stitch.Session, Derivative]:
    graph = stitch.Graph()
    session = stitch.Session(graph, threads=1, profile=profile)
    p, data = graph.placeholder("p", problem.point.shape), {}
    for key, array in problem.data.items():
        if is_bound:
            data[key] = graph.placeholder(key, array.shape, array.dtype)
            session.bind(key, array)
        else:
            data[key] = graph.constant(array)
    return session, session.compile(globals()[name](p, data, **problem.counts), p)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("form", choices=("constants", "bound"), help="what the data are")
    parser.add_argument("file", type=Path, help="where the matrix is saved, as .npz")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--profile", action="store_true", help="print the time of each step")
    options = parser.parse_args()
    problem, sessions = problem_named(options.problem, options.scale), []

    def build() -> Derivative:
        session, call = compiled(options.problem, problem, options.form == "bound", options.profile)
        sessions.append(session)
        return call

    report(build, problem.point, options.file)
    if options.profile:
        print(sessions[0].profile().table, file=sys.stderr)


if __name__ == "__main__":
    main()
