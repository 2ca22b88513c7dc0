"""The data of four sparse problems, and how either side times one. It needs NumPy and SciPy."""

import json
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

# From a point to a sparse matrix of SciPy.
Derivative = Callable[[np.ndarray], Any]

CAMERA_SIZE = 11


class Problem(NamedTuple):
    point: np.ndarray
    data: dict[str, np.ndarray]
    counts: dict[str, int]


def hier(random: np.random.Generator, scale: float) -> Problem:
    """Poisson regression: an intercept, a slope, the log of a spread, and an effect per group."""
    groups, rows = round(5000 * scale), round(100_000 * scale)
    data = {
        "x": random.normal(size=rows),
        "y": random.poisson(2, rows).astype(float),
        "group": random.integers(groups, size=rows),
    }
    return Problem(random.normal(0, 0.3, 3 + groups), data, {})


def atoms(random: np.random.Generator, scale: float) -> Problem:
    """Lennard-Jones atoms near the sites of a cubic lattice, with the pairs within 2.5 sigma."""
    side = round(10 * scale ** (1 / 3))
    sites = 1.1 * np.array(list(np.ndindex(side, side, side)))
    places = sites + random.normal(0, 0.03, sites.shape)
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    first, second = np.nonzero(np.triu(distances < 2.5, 1))
    return Problem(places.ravel(), {"first": first, "second": second}, {})


def ba(random: np.random.Generator, scale: float) -> Problem:
    """Bundle adjustment at the sizes of ADBench's smallest case, with a weight per observation."""
    cameras, points, seen = 49, round(7776 * scale), round(31_843 * scale)
    parts = (
        random.normal(0, 0.1, cameras * CAMERA_SIZE),
        random.normal([0, 0, 20], 1, (points, 3)).ravel(),
        random.uniform(size=seen),
    )
    data = {
        "camera": random.integers(cameras, size=seen),
        "point": np.sort(random.integers(points, size=seen)),
        "feature": random.normal(size=(seen, 2)),
    }
    return Problem(np.concatenate(parts), data, {"cameras": cameras, "points": points})


def rosenbrock(random: np.random.Generator, scale: float) -> Problem:
    """The chained Rosenbrock function, whose Hessian is tridiagonal."""
    return Problem(random.uniform(-1, 1, round(1_000_000 * scale)), {}, {})


PROBLEMS = {make.__name__: make for make in (hier, atoms, ba, rosenbrock)}


def problem_named(name: str, scale: float) -> Problem:
    return PROBLEMS[name](np.random.default_rng(1), scale)


def report(build: Callable[[], Derivative], point: np.ndarray, file: Path) -> None:
    """Prints the figures as JSON, and saves the matrix at `point`."""
    start = time.perf_counter()
    derivative = build()
    matrix = derivative(point)
    first = time.perf_counter() - start
    entries = matrix.nnz
    scipy.sparse.save_npz(file, matrix, compressed=False)
    del matrix

    points, times = (point * (1 + 1e-6), point), list[float]()
    while len(times) < 7 or (sum(times) < 0.5 and len(times) < 500):
        start = time.perf_counter()
        derivative(points[len(times) % 2])
        times.append(time.perf_counter() - start)
    figures = {
        "entries": entries,
        "call_ms": 1e3 * statistics.median(times),
        "first_s": first,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(figures))
