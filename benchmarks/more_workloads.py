"""Further workloads for the general engine, timed beside JAX by ../shared/baselines/engine.py.

    python benchmarks/more_workloads.py compare    # or any other command of that script
    python benchmarks/more_workloads.py table

`m` is that script's front to either library.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared" / "baselines"))
engine = importlib.import_module("engine")
np = engine.np
engine.WORKLOADS.clear()


def workload(make: Any, small: tuple[int, ...], large: tuple[int, ...]) -> None:
    engine.workload(small=small, large=large)(make)


def hmm(m: Any, rng: Any, states: int, steps: int) -> Any:
    """The forward algorithm of a hidden Markov model with twelve symbols."""

    def cost(p: Any, data: Any) -> Any:
        moves, symbols = (
            m.exp(x - m.logsumexp(x, 1)[:, None])
            for x in engine.split(p, (states, states), (states, 12))
        )

        def step(belief: Any, seen: Any) -> Any:
            joint = (belief @ moves) * symbols[:, seen]
            return joint / m.sum(joint), m.log(m.sum(joint))

        return -m.sum(m.scan(m.constant(np.ones(states) / states), data["seen"], step)[1])

    p = rng.normal(size=states * (states + 12))
    return engine.Problem(p, {"seen": rng.integers(12, size=steps)}, cost, "value grad hvp")


def garch(m: Any, rng: Any, steps: int) -> Any:
    """The likelihood of a GARCH(1, 1) series whose losses weigh more than its gains."""

    def cost(p: Any, data: Any) -> Any:
        def step(variance: Any, x: Any) -> Any:
            shock = (x - p[0]) ** 2
            weight = m.where(x < p[0], p[2] + p[3], p[2])
            return p[1] + weight * shock + p[4] * variance, m.log(variance) + shock / variance

        return m.sum(m.scan(p[1] * 10, data["x"], step)[1])

    p = np.array([0.01, 0.1, 0.05, 0.04, 0.8])
    return engine.Problem(p, {"x": rng.normal(size=steps)}, cost, "value grad hess")


def nbody(m: Any, rng: Any, bodies: int, steps: int) -> Any:
    """Leapfrog steps of gravitating bodies, in their masses and first velocities."""

    def cost(p: Any, data: Any) -> Any:
        mass, velocity = engine.split(p, (bodies,), (bodies, 3))

        def step(state: Any, _: Any) -> Any:
            apart = state[0][None] - state[0][:, None]
            square = m.sum(apart * apart, 2) + 0.1
            pull = m.sum(apart * (mass / (square * m.sqrt(square)))[:, :, None], 1)
            speed = state[1] + 1e-3 * pull
            return (state[0] + 1e-3 * speed, speed), None

        return m.sum(m.scan((data["x"], velocity), None, step, length=steps)[0][0] ** 2)

    p = rng.uniform(0.1, 1, 4 * bodies)
    return engine.Problem(p, {"x": rng.normal(size=(bodies, 3))}, cost, "value grad hvp")


def burgers(m: Any, rng: Any, n: int, steps: int) -> Any:
    """Burgers' equation on a periodic square, with upwind differences."""

    def cost(p: Any, data: Any) -> Any:
        def step(u: Any, _: Any) -> Any:
            change = 0
            for axis in range(2):
                ahead, behind = m.roll(u, -1, axis) - u, u - m.roll(u, 1, axis)
                change += 0.1 * (ahead - behind) - 0.1 * u * m.where(u > 0, behind, ahead)
            return u + change, None

        last = m.scan(p.reshape((n, n)), None, step, length=steps)[0]
        return m.sum((last - data["target"]) ** 2)

    data = {"target": rng.normal(size=(n, n))}
    return engine.Problem(rng.uniform(-1, 1, n * n), data, cost, "value grad hvp")


def warping(m: Any, rng: Any, n: int) -> Any:
    """Soft dynamic time warping: a scan over the columns inside one over the rows."""

    def cost(p: Any, data: Any) -> Any:
        def row(above: Any, x: Any) -> Any:
            def cell(left: Any, entries: Any) -> Any:
                up, corner, y = entries
                total = (x - y) ** 2 - m.logsumexp(-m.stack([left, up, corner]))
                return total, total

            cells = m.scan(above[0] + 1, (above[1:], above[:-1], data["y"]), cell)[1]
            return m.concatenate([above[:1] + 1, cells]), None

        return m.scan(m.constant(np.arange(n + 1.0)), p, row)[0][-1]

    return engine.Problem(rng.normal(size=n), {"y": rng.normal(size=n)}, cost, "value grad hvp")


def ratings(m: Any, rng: Any, players: int, games: int) -> Any:
    """Elo ratings, of which each game changes two, in the first ratings and the step size."""

    def cost(p: Any, data: Any) -> Any:
        def step(rating: Any, pair: Any) -> Any:
            lead = rating[pair[0]] - rating[pair[1]]
            gain = p[0] * m.sigmoid(-lead)
            rating = m.scatter_add(m.scatter_add(rating, pair[0], gain), pair[1], -gain)
            return rating, m.softplus(-lead)

        return m.sum(m.scan(p[1:], data["pairs"], step)[1])

    data = {"pairs": rng.integers(players, size=(games, 2))}
    return engine.Problem(rng.uniform(0.1, 0.3, players + 1), data, cost, "value grad hvp")


workload(hmm, small=(3, 2000), large=(60, 20000))
workload(garch, small=(1000,), large=(200000,))
workload(nbody, small=(5, 1000), large=(120, 200))
workload(burgers, small=(24, 200), large=(700, 20))
workload(warping, small=(30,), large=(400,))
workload(ratings, small=(20, 1000), large=(20000, 50000))

if __name__ == "__main__":
    engine.main()
