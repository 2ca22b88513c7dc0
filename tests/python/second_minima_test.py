"""Large HistFactory models whose one-sided systematics give them many minima."""

import numpy as np
import pytest
import scipy.optimize

from stitch.fit import HistFactory, Loss, minimize

BINS = 50
SYSTEMATICS = 12


def one_sided_model(seed: int) -> Loss:
    """It has 213 parameters, which is enough for steps by gradients."""
    random = np.random.default_rng(seed)
    model = HistFactory()
    pulls = [np.random.default_rng(seed + k).uniform(0, 1.5) for k in range(SYSTEMATICS)]
    for c in range(4):
        nominal = 20 * random.uniform(5, 60, BINS)
        signal = 0.3 * random.uniform(0, 1, BINS) * np.sqrt(nominal)
        mean = nominal.copy()
        variations = []
        for k, pull in enumerate(pulls):
            phases = np.arange(BINS) * random.uniform(0, 0.3) + random.uniform(0, 6)
            even = 0.06 * nominal * np.sin(phases)
            odd = 0.015 * nominal * random.normal(size=BINS) * (k % 3 == 0)
            if k == 1:
                even, odd = 0.3 * even, signal
            low = nominal + even * random.uniform(-0.2, 1) - odd
            variations.append((low, nominal + even + odd))
            mean += pull * even
        channel = model.channel(f"c{c}", random.poisson(mean))
        channel.sample("signal", signal).normfactor("mu")
        background = channel.sample("background", nominal).staterror(f"stat{c}", 0.02 * nominal)
        for k, (low, high) in enumerate(variations):
            background.histosys(f"shape{k}", low, high)
    return model.loss()


def lowest_over_sides(loss: Loss) -> float:
    """SciPy descends with each systematic kept on one side of 0, and sides change while it pays.

    The search begins on the sides that the data were drawn from.
    """
    names = [p.name for p in loss.free_parameters]
    shapes = [names.index(f"shape{k}") for k in range(SYSTEMATICS)]
    scales = np.array([0.02 if name.startswith("stat") else 0.2 for name in names])
    limits = np.array([p.limits for p in loss.free_parameters])
    start = loss.values.copy()

    def descend(negative: frozenset[int]) -> float:
        for i in shapes:
            start[i], limits[i] = (-1, (-5, 0)) if i in negative else (1, (0, 5))
        end = scipy.optimize.minimize(
            lambda z: (loss.value(z * scales), loss.gradient(z * scales) * scales),
            start / scales,
            jac=True,
            method="L-BFGS-B",
            bounds=limits / scales[:, None],
        )
        return float(end.fun)

    negative: frozenset[int] = frozenset()
    lowest = descend(negative)
    while True:
        value, i = min((descend(negative ^ {i}), i) for i in shapes)
        if value >= lowest:
            return lowest
        lowest, negative = value, negative ^ {i}


@pytest.mark.parametrize("seed", [13, 15, 29, 31, 35, 205, 257])
def test_a_fit_finds_the_lowest_minimum_of_a_search_over_sides(seed: int) -> None:
    loss = one_sided_model(seed)
    lowest = lowest_over_sides(loss)
    result = minimize(loss)
    assert result.converged
    assert result.nll == pytest.approx(lowest, abs=1e-3)
