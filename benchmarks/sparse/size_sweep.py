"""Times the Hessian of fit models from 2 to 2000 parameters, to find any cliff in its cost.

Sizes rise by about 10 %. The table has each model's worst step, scaled to exactly 10 %, and then
the cost of a formula in `scaled_by` over that of a plain factor. It fails if either is above 1.5.
"""

import argparse
import functools
import itertools
import math
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse  # noqa: F401 - so that no timed call imports it

from stitch import fit

LIMIT = 1.5
STEP = 1.1
SPECTRUM_EVENTS, CHANNEL_EVENTS, CHANNEL_BINS, SYSTEMATICS_PER_SAMPLE = 2000, 200, 20, 20


def parameters(name: str, values: np.ndarray, as_array: bool) -> Any:
    if as_array:
        return fit.ParameterArray(name, values)
    return [fit.Parameter(f"{name}{i}", value) for i, value in enumerate(values)]


def added(losses: list[fit.Loss]) -> fit.Loss:
    while len(losses) > 1:  # In pairs, as each sum copies the terms of both sides.
        losses = [
            functools.reduce(operator.add, losses[i : i + 2]) for i in range(0, len(losses), 2)
        ]
    return losses[0]


def spectrum(count: int, as_arrays: bool) -> fit.Loss:
    """Overlapping Gaussians, each with a yield and a mean. The Hessian is full."""
    x, peaks = fit.Observable("x", 0, 10), count // 2
    means = parameters("mean", 10 * (np.arange(peaks) + 0.5) / peaks, as_arrays)
    yields = parameters("yield", np.full(peaks, SPECTRUM_EVENTS / peaks), as_arrays)
    if as_arrays:
        means, yields = [means], [yields]
    model = fit.extended_mixture([fit.gaussian(x, mean, 2.0) for mean in means], yields)
    return fit.unbinned_nll(model, np.random.default_rng(1).uniform(0, 10, SPECTRUM_EVENTS))


def channels(count: int, as_arrays: bool) -> fit.Loss:
    """A peak on a slope in each channel. They share the peak's mean and width."""
    x, size = fit.Observable("x", 0, 10), max(1, count // 2 - 1)
    shared = (fit.Parameter("mean", 5), fit.Parameter("width", 0.5)) if count > 2 else (5.0, 0.5)
    fractions = parameters("fraction", np.full(size, 0.3), as_arrays)
    slopes = parameters("slope", np.full(size, -0.2), as_arrays)
    events = np.random.default_rng(1).uniform(0, 10, (size, CHANNEL_EVENTS))

    def model(channel: int | fit.Observable) -> fit.Density:
        parts = fit.gaussian(x, *shared), fit.exponential(x, slopes[channel])
        return fit.mixture(parts, [fractions[channel]])

    if not as_arrays:
        return added([fit.unbinned_nll(model(i), events[i]) for i in range(size)])
    data = {"x": events.ravel(), "channel": np.arange(size).repeat(CHANNEL_EVENTS)}
    return fit.unbinned_nll(model(fit.Observable("channel")), data)


def binned(count: int, as_arrays: bool, *, has_formula: bool = False) -> fit.Loss:
    """A signal strength, systematics that make up a quarter, and a factor for each bin.

    The factors are a staterror's parameters, or one array with a constraint of its own.
    """
    random, model = np.random.default_rng(1), fit.HistFactory()
    systematics = count // 4
    bins = count - 1 - systematics
    names = itertools.cycle(f"alpha{i}" for i in range(systematics))
    strength, factors = fit.Parameter("mu", 1), parameters("gamma", np.ones(bins), as_arrays)
    for start in range(0, bins, CHANNEL_BINS):
        size = min(CHANNEL_BINS, bins - start)
        yields = random.uniform(50, 300, size)
        channel = model.channel(f"channel{start}", random.poisson(1.1 * yields))
        signal = channel.sample("signal", 0.1 * yields)
        background = channel.sample("background", yields)
        signal.scaled_by(strength * strength) if has_formula else signal.normfactor("mu")
        if as_arrays:
            background.scaled_by(factors[start : start + size])
        else:
            background.staterror(f"gamma{start}", 0.05 * yields)
        for sample, nominal in (signal, 0.1 * yields), (background, yields):
            for name in itertools.islice(names, min(systematics, SYSTEMATICS_PER_SAMPLE)):
                shift = random.normal(0, 0.02, size) * nominal
                sample.normsys(name, 0.97, 1.02).histosys(name, nominal - shift, nominal + shift)
    return model.loss() + fit.gaussian_constraint(factors, 1, 0.05) if as_arrays else model.loss()


MODELS: dict[str, Callable[[int, bool], fit.Loss]] = {
    make.__name__: make for make in (spectrum, channels, binned)
}


class Timed:
    """A loss, and the least time that its Hessian has taken, as a dense or as a sparse matrix.

    Making a matrix of SciPy would hide the steps between small sizes, and filling a dense one those
    between large sizes.
    """

    def __init__(self, loss: fit.Loss) -> None:
        start = loss.values
        self._turns = itertools.cycle([(loss.hessian, start + 1e-3), (loss.sparse_hessian, start)])
        self.count, self.seconds = len(start), math.inf
        self.first_seconds = self._call()
        self.measure(0.02)

    def _call(self) -> float:
        hessian, point = next(self._turns)
        start = time.perf_counter()
        hessian(point, threads=1)
        return time.perf_counter() - start

    def measure(self, duration: float) -> None:
        times = [self._call(), self._call()]
        while sum(times) < duration:
            times.append(self._call())
        self.seconds = min(self.seconds, *times)


def step_ratio(smaller: Timed, larger: Timed) -> float:
    """Scaled to 10 %. One that is near the limit is timed again, since noise only adds time."""
    exponent = math.log(STEP) / math.log(larger.count / smaller.count)
    for _ in range(3):
        if (larger.seconds / smaller.seconds) ** exponent < 0.9 * LIMIT:
            break
        smaller.measure(0.05)
        larger.measure(0.05)
    return (larger.seconds / smaller.seconds) ** exponent


def sizes(first: int, last: int) -> list[int]:
    """Even numbers, counted down so that the largest is `last`."""
    found = [last - last % 2]
    while found[-1] - 2 >= first:
        found.append(min(found[-1] - 2, 2 * round(found[-1] / STEP / 2)))
    return found[::-1]


def sweep(name: str, form: str, options: argparse.Namespace) -> float:
    """Prints one row, and gives its worst step."""
    steps, times, previous = [], [], None
    for count in sizes(options.first, options.last):
        timed = Timed(MODELS[name](count, form == "arrays"))
        if previous is not None:
            steps.append((step_ratio(previous, timed), previous.count, timed.count))
        times.append((timed.seconds, timed.first_seconds))
        if options.verbose:
            print(f"{timed.count} {1e3 * timed.seconds:.4g} ms, first {timed.first_seconds:.2f} s")
        previous = timed
    worst, smaller, larger = max(steps)
    print(
        f"| {name} | {form} | {1e3 * times[0][0]:.3g} | {1e3 * times[-1][0]:.4g} | {worst:.2f} "
        f"| {smaller} to {larger} | {max(first for _, first in times):.2f} |",
        flush=True,
    )
    return worst


def formula_cost(count: int) -> float:
    plain, formula = (Timed(binned(count, False, has_formula=each)) for each in (False, True))
    for timed in (plain, formula) * 3:
        timed.measure(0.05)
    cost = formula.seconds / plain.seconds
    print(f"| {count} | {1e3 * plain.seconds:.3g} | {1e3 * formula.seconds:.3g} | {cost:.2f} |")
    return cost


def main() -> None:
    rows, forms = [*MODELS, "formula"], ["scalars", "arrays"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--forms", nargs="+", choices=forms, default=forms)
    parser.add_argument("--first", type=int, default=2, help="the fewest parameters")
    parser.add_argument("--last", type=int, default=2000, help="the most parameters")
    parser.add_argument("--verbose", action="store_true", help="print the time at each size")
    options = parser.parse_args()
    if options.first < 2 or options.last < options.first + 3:
        parser.error("--first must be at least 2, and --last at least 3 more")
    ratios = []
    if names := [name for name in options.only if name in MODELS]:
        print(
            "| model | as | smallest, ms | largest, ms | worst step | at | slowest first call, s |"
        )
        print("|---|---|---|---|---|---|---|")
        ratios += [sweep(name, form, options) for name in names for form in options.forms]
    if "formula" in options.only:
        print("\n| parameters | mu, ms | mu * mu, ms | ratio |\n|---|---|---|---|")
        # The published ATLAS models have 58 and 110 parameters.
        ratios += [formula_cost(count) for count in (110, options.last)]
    if max(ratios) > LIMIT:
        raise SystemExit(f"a ratio is above {LIMIT}")


if __name__ == "__main__":
    main()
