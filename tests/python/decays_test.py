"""Decays with mixing, against RooFit and against sums over the true flavour."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from stitch import fit

ROWS = {"t": [-2.5, -0.3, 0.4, 3, 8], "q": [1, -1, 1, -1, 1], "m": [1, 1, -1, -1, 1]}
# ROOT 6.38 at those rows. Its fast Faddeeva function leaves them nine digits.
ROOFIT = {
    "RooBDecay": [1.233187016638e-3, 0.04579130183677, 0.1574598459659, 0.04650062272366,
                  4.938883811494e-3],
    "two-sided RooBDecay": [0.02765895056262, 0.07192743381149, 0.1238908812998, 0.02829653427109,
                            3.001416327337e-3],
    "RooBCPGenDecay": [0.04263996009113, 0.1499393546764, 0.1346212073422, 0.02812759207787,
                       8.423095722905e-4],
    "RooBMixDecay": [0.0201258780975, 0.08768811273279, 0.03891451706055, 8.986757194276e-3,
                     3.304911465283e-4],
}  # fmt: skip


def like_roofits(kind):
    t, q, m = fit.Observable("t", -4, 9), fit.Category("q", [-1, 1]), fit.Category("m", [-1, 1])
    resolution = fit.Resolution([0.3, 1.1], [0.7], [0.05, -0.2])
    common = {"delta_m": 2.1, "resolution": resolution, "two_sided": kind != "RooBDecay"}
    tagger = fit.Tagger(q, 0.2, 0.04)
    if kind == "RooBCPGenDecay":
        return fit.cp_decay(t, 1.5, tagger, s=0.6, c=0.3, production_asymmetry=0.1, **common)
    if kind == "RooBMixDecay":
        return fit.mixing_decay(t, 1.5, tagger, flavour=q * m, **common)
    terms = {"sinh": 0.5, "cos": 0.3 * q, "sin": 0.1 - 0.4 * q}
    return fit.oscillating_decay(t, 1.5, delta_gamma=0.4, **terms, **common)


@pytest.mark.parametrize("kind", ROOFIT)
def test_they_are_roofits(kind, tmp_path):
    density = like_roofits(kind)
    for each in (density, pickle.loads(pickle.dumps(density)), copy.deepcopy(density)):
        assert each.pdf(ROWS) == pytest.approx(ROOFIT[kind], rel=1e-9)
    with pytest.raises(fit.ModelError, match=f"'{density.name}'|'q'"):
        fit.write_hs3(tmp_path / "model.json", fit.unbinned_nll(density, ROWS))


def two_tag_rate(t, first, second):
    total = 0
    for f in (-1, 1):
        chance = 1 + 0.1 * f
        for tag, wrong, efficiency in [(-first, 0.3 + 0.02 * f, 0.4), (second, 0.1, 0.7)]:
            chance *= {0: 1 - efficiency, f: efficiency * (1 - wrong), -f: efficiency * wrong}[tag]
        mixing = f * (0.6 * np.sin(2 * t) - 0.3 * np.cos(2 * t))
        total += chance * np.exp(-t / 1.5) * (np.cosh(0.1 * t) - 0.5 * np.sinh(0.1 * t) + mixing)
    return total


@pytest.mark.parametrize("is_given", [False, True])
def test_taggers_multiply(is_given):
    t, a, b = fit.Observable("t", 0, 6), *(fit.Category(name, [-1, 0, 1]) for name in "ab")
    taggers = [fit.Tagger(-a, 0.3, 0.04, 0.4), fit.Tagger(b, 0.1, 0, None if is_given else 0.7)]
    density = fit.cp_decay(
        t, 1.5, taggers, s=0.6, c=0.3, a_delta_gamma=-0.5, delta_m=2, delta_gamma=0.2,
        production_asymmetry=0.1, conditions=[b] if is_given else [],
    )  # fmt: skip
    tags = list(itertools.product([-1, 0, 1], repeat=2))
    areas = np.array([integrate.quad(two_tag_rate, 0, 6, each)[0] for each in tags]).reshape(3, 3)
    total = areas.sum(0 if is_given else None)
    rates = np.array([two_tag_rate(1.2, *each) for each in tags]).reshape(3, 3) / total
    rows = dict(zip("ab", np.transpose(tags), strict=True), t=np.full(9, 1.2))
    assert density.pdf(rows) == pytest.approx(rates.ravel(), rel=1e-10)
    if not is_given:
        assert density.projection(t, [1.2]) == pytest.approx([rates.sum()], rel=1e-10)
        assert density.projection(a, [-1, 0, 1]) == pytest.approx(areas.sum(1) / total, rel=1e-10)


def test_bins_and_samples_follow_the_tags():
    t, q = fit.Observable("t", 0, 6), fit.Category("q", [-1, 1])
    density = fit.mixing_decay(t, 1.5, fit.Tagger(q, 0.2), delta_m=2)

    def rate(time, tag):
        return np.exp(-time / 1.5) * (1 + 0.6 * tag * np.cos(2 * time)) / (3 - 3 * np.exp(-4))

    expected = 20000 * np.array(
        [[integrate.quad(rate, i / 2, i / 2 + 0.5, tag)[0] for tag in (-1, 1)] for i in range(12)]
    )
    events = density.sample(20000, seed=1)
    counts = np.histogram2d(events["t"], events["q"], [12, 2], [(0, 6), (-2, 2)])[0]
    assert stats.chisquare(counts.ravel(), expected.ravel()).pvalue > 1e-3
    bins = fit.Histogram([fit.Axis(t, 12), fit.Axis("q", [-2, 0, 2])], counts)
    loss = fit.binned_nll(fit.extended(density, 20000), bins)
    assert loss.value() == pytest.approx((expected - counts * np.log(expected)).sum(), rel=1e-12)


def test_a_vector_of_lifetimes_makes_components():
    t = fit.Observable("t", 0, np.inf)
    density = fit.mixture([fit.oscillating_decay(t, np.array([1.0, 2.0]))], [0.3])
    assert density.pdf(1) == pytest.approx(0.3 * np.exp(-1) + 0.35 * np.exp(-0.5), rel=1e-14)


def test_bad_input_is_named():
    t, x = fit.Observable("t", 0, 6), fit.Observable("x")
    q, three = fit.Category("q", [-1, 1]), fit.Category("three", [-1, 0, 1])

    def cp(*taggers, delta_m=1):
        return lambda: fit.cp_decay(t, 1, taggers, delta_m=delta_m)

    def plain(lifetime=1, **options):
        return lambda: fit.oscillating_decay(t, lifetime, **options).pdf(1)

    for make, text in [
        (cp(), "no tagger"),
        (cp(fit.Tagger(q), delta_m=0), "give delta_m"),
        (cp(fit.Tagger(x)), "must be a Category"),
        (cp(fit.Tagger(2 * q)), "can be -2"),
        (cp(fit.Tagger(three)), "give its efficiency"),
        (cp(fit.Tagger(q, efficiency=0.5)), "would cancel"),
        (cp(fit.Tagger(q), fit.Tagger(-q)), "two taggers use 'q'"),
        (lambda: fit.mixing_decay(t, 1, fit.Tagger(q), delta_m=1, flavour=three), "can be 0"),
        (lambda: fit.oscillating_decay(q, 1), "continuous"),
        (plain(cos=t), "'cos' must not depend on the time"),
        (plain(resolution=fit.Resolution([1, 2])), "takes 1 fractions, not 0"),
        (plain(resolution=fit.Resolution(1, biases=[0, 0])), "2 biases"),
        (plain(acceptance=fit.Spline(x, [0, 1], [1] * 4)), "a spline of 't'"),
        (plain(conditions=[q]), "'q' cannot be a condition"),
        (plain(resolution=-1), "undefined"),
        (plain(lifetime=-1), "undefined"),
        (plain(delta_gamma=2.5), "undefined"),
    ]:
        with pytest.raises(fit.ModelError, match=text):
            make()
