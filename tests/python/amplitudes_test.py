"""Amplitude analyses, against four-vectors, NumPy and SciPy."""

import copy
import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

from stitch import fit

PARENT, MASSES = 1.9, (0.5, 0.14, 0.3)


@pytest.fixture
def dalitz():
    return fit.Dalitz(PARENT, MASSES)


def momentum(mass, a, b):
    return np.sqrt(np.abs((mass**2 - (a + b) ** 2) * (mass**2 - (a - b) ** 2))) / (2 * mass)


def mass_of(p):
    return np.sqrt(p[0] ** 2 - (p[1:] ** 2).sum(0))


def boosted(p, frame):
    """The four-vector p in the rest frame of another."""
    energy = (p[0] * frame[0] - (p[1:] * frame[1:]).sum(0)) / mass_of(frame)
    return np.array([energy, *(p[1:] - frame[1:] * (p[0] + energy) / (frame[0] + mass_of(frame)))])


def decays(count):
    """The daughters' four-vectors in the parent's rest frame, and their Dalitz coordinates."""
    random = np.random.default_rng(1)
    m1, m2, m3 = MASSES
    m12, angle = random.uniform(m1 + m2, PARENT - m3, count), random.uniform(0.01, 3.13, count)
    q, p, zero = momentum(m12, m1, m2), momentum(PARENT, m12, m3), np.zeros(count)
    along = q * np.array([np.sin(angle), zero, np.cos(angle)])
    backwards = np.array([np.hypot(p, m12), zero, zero, p])
    first = boosted(np.array([np.hypot(q, m1), *along]), backwards)
    second = boosted(np.array([np.hypot(q, m2), *-along]), backwards)
    third = np.array([np.hypot(p, m3), zero, zero, p])
    events = {"s12": mass_of(first + second) ** 2, "s13": mass_of(first + third) ** 2}
    return {1: first, 2: second, 3: third}, events


@pytest.mark.parametrize(("a", "b", "c"), list(itertools.permutations([1, 2, 3])))
def test_a_pair_has_the_kinematics_of_four_vectors(dalitz, a, b, c):
    vectors, events = decays(50)
    pair, both = dalitz.pair(a, b, radius=1.5, parent_radius=4), vectors[a] + vectors[b]
    own, spectator = boosted(vectors[a], both)[1:], boosted(vectors[c], both)[1:]
    q, p, m = np.linalg.norm(own, axis=0), np.linalg.norm(spectator, axis=0), mass_of(both)
    cosine = (own * spectator).sum(0) / (p * q)
    ma, mb, mc = (MASSES[i - 1] for i in (a, b, c))

    def check(quantity, expected):
        np.testing.assert_allclose(fit.values_at(quantity, events), expected, 1e-8, 1e-12)

    assert dalitz.contains(**events).all()
    check(pair.s, m**2)
    check(pair.momentum, q)
    check(pair.spectator_momentum, p)
    check(pair.momentum_in_parent, np.linalg.norm(vectors[c][1:], axis=0))
    check(pair.cos_helicity, cosine)
    check(pair.theta_prime, np.arccos(cosine) / np.pi)
    check(pair.m_prime, np.arccos(2 * (m - ma - mb) / (PARENT - sum(MASSES)) - 1) / np.pi)
    for spin in 0, 1, 2, 5:
        scale = math.factorial(spin) / math.prod(range(1, 2 * spin, 2))
        check(pair.zemach(spin), scale * (-2 * p * q) ** spin * special.eval_legendre(spin, cosine))

    # The masses are below, within and above the range.
    for mass in 0.4, 1.1, 1.8:
        q0, p0 = momentum(mass, ma, mb), momentum(PARENT, mass, mc) * PARENT / mass
        barrier = (1 + (1.5 * q0) ** 2) / (1 + (1.5 * q) ** 2)
        factor = -2 * p * q * cosine * np.sqrt(barrier * (1 + 16 * p0**2) / (1 + 16 * p**2))
        width = 0.1 * (q / q0) ** 3 * mass / m * barrier
        check(pair.breit_wigner(1, mass, 0.1), factor / (mass**2 - m**2 - 1j * mass * width))


def height(s12):
    """The length of the allowed interval of s13."""
    m = np.sqrt(s12)
    return 4 * momentum(m, *MASSES[:2]) * momentum(PARENT, m, MASSES[2]) * PARENT / m


def test_phase_space_is_uniform_over_the_region(dalitz):
    area = integrate.quad(height, *dalitz.s12.range, epsabs=1e-12)[0]
    assert fit.integral_of(dalitz.inside()).value == pytest.approx(area, rel=1e-8)
    events = dalitz.phase_space(20000, seed=1)
    assert np.array_equal(events["s13"], dalitz.phase_space(20000, seed=1)["s13"])
    edges = np.linspace(*dalitz.s12.range, 11)
    shares = np.array([integrate.quad(height, *ends)[0] for ends in itertools.pairwise(edges)])
    counts = np.histogram(events["s12"], edges)[0]
    assert stats.chisquare(counts, 20000 * shares / shares.sum()).pvalue > 1e-3
    cosines = fit.values_at(dalitz.pair(2, 3).cos_helicity, events)
    assert stats.kstest(cosines, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_the_square_jacobian_is_that_of_its_coordinates(dalitz):
    pair, events, step = dalitz.pair(2, 3), dict(dalitz.phase_space(20, seed=2)), 1e-7

    def slope(quantity, name):
        up, down = (events | {name: events[name] + side} for side in (step, -step))
        return (fit.values_at(quantity, up) - fit.values_at(quantity, down)) / (2 * step)

    matrix = [[slope(q, name) for name in events] for q in (pair.m_prime, pair.theta_prime)]
    expected = 1 / np.abs(np.linalg.det(np.transpose(matrix)))
    np.testing.assert_allclose(fit.values_at(pair.square_jacobian, events), expected, 1e-6)


@pytest.mark.parametrize("masses", [MASSES, (0.5, 0, 0), (0, 0.3, 0)])
def test_all_is_finite_in_the_corners_beyond_the_region(masses):
    dalitz = fit.Dalitz(PARENT, masses)
    x, y = np.meshgrid(*(np.linspace(*s.range, 30)[1:] for s in (dalitz.s12, dalitz.s13)))
    grid = {"s12": x.ravel(), "s13": y.ravel()}
    assert np.array_equal(fit.values_at(dalitz.inside(), grid), dalitz.contains(x, y).ravel())
    for a, b in (1, 2), (3, 1), (2, 3):
        pair = dalitz.pair(a, b, 1.5, 5)
        angles = pair.m_prime + pair.theta_prime + pair.square_jacobian + pair.spectator_momentum
        assert np.isfinite(fit.values_at(angles + pair.breit_wigner(2, 1.2, 0.1), grid)).all()


def test_complex_quantities_mix_with_numbers_and_real_quantities():
    x, y = 0.3 - 1.2j, 2 * np.exp(2.5j)
    a, b = fit.ComplexParameter("a", x), fit.ComplexParameter.polar("b", 2, 2.5)
    r = fit.Parameter("r", 0.7)
    found = (1j - a) * np.conj(b) / (r + a) + np.complex128(2j) * np.exp(-a) - 3 / (r * b.conj())
    wanted = (1j - x) * np.conj(y) / (0.7 + x) + 2j * np.exp(-x) - 3 / (0.7 * np.conj(y))
    assert found.value == pytest.approx(wanted, rel=1e-14)
    parts = found.real, found.imag, abs(found), found.arg(), found.norm()
    assert [part.value for part in parts] == pytest.approx(
        [wanted.real, wanted.imag, abs(wanted), np.angle(wanted), abs(wanted) ** 2], rel=1e-14
    )
    assert [p.name for p in (a * b).parameters[:1] + b.parameters] == ["a_re", "b_mag", "b_phase"]
    with pytest.raises(TypeError):
        a * "text"


def small_model(dalitz):
    k_pi, mass = dalitz.pair(1, 2, 1.5, 5), fit.Parameter("mass", 0.892)
    rho = [
        fit.phase_space_factor(k_pi.s, channel)
        for channel in (k_pi.channel(0), fit.TwoBody(0.5, 0.55))
    ]
    k_matrix = fit.KMatrix(k_pi.s, rho, [(1.0, [0.5, 0.2]), (1.4, [0.6, -0.4])])
    terms = {
        "vector": (1, k_pi.breit_wigner(1, mass, 0.05)),
        "scalar": (fit.ComplexParameter.polar("scalar", 1, 1), k_matrix.production(0, [1, 1j])),
        "tensor": (
            fit.ComplexParameter("tensor", 1 - 1j),
            dalitz.pair(3, 2).breit_wigner(2, 1, 0.1),
        ),
    }
    return fit.CoherentSum(dalitz, terms), mass


def gauss_grid(dalitz, count):
    """Nodes and weights over the region, crowded at the ends of s12 and at the K-matrix's cusp."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    u = np.pi * (nodes + 1) / 2
    ends = np.insert(dalitz.s12.range, 1, 1.05**2)
    lengths = np.diff(ends)[:, None]
    s12, cosine = np.meshgrid(ends[:2, None] + lengths * np.sin(u / 2) ** 2, nodes)
    m1, m2, m3 = MASSES
    middle = m1**2 + m3**2 + (s12 + m1**2 - m2**2) * (PARENT**2 - s12 - m3**2) / (2 * s12)
    events = {"s12": s12.ravel(), "s13": (middle + cosine * height(s12) / 2).ravel()}
    areas = np.outer(weights, lengths * weights * np.sin(u)) * height(s12) * np.pi / 8
    return events, areas.ravel()


def fractions_by_numpy(whole, events, weights):
    terms = np.array([fit.values_at(c * shape, events) for c, shape in whole.terms.values()])
    products = ((terms * weights) @ terms.conj().T).real
    return products * (2 - np.eye(len(terms))) / products.sum()


def test_fit_fractions_and_their_errors_are_those_of_a_plain_sum(dalitz):
    whole, mass = small_model(dalitz)
    model = whole.density(
        efficiency=1 - 0.2 * dalitz.s12, integrate_over=dalitz.phase_space(20000, seed=1)
    )
    loss = fit.unbinned_nll(model, model.sample(2000, seed=2))
    result = fit.minimize(loss)
    assert result.converged and mass in loss.free_parameters
    events, weights = gauss_grid(dalitz, 200)
    values, slopes = fractions_by_numpy(whole, events, weights), []
    for parameter in loss.free_parameters:
        sides, best = [], parameter.value
        for step in 1e-6, -1e-6:
            parameter.value = best + step
            sides.append(fractions_by_numpy(whole, events, weights))
        parameter.value = best
        slopes.append((sides[0] - sides[1]) / 2e-6)
    errors = np.sqrt(np.einsum("aij,ab,bij->ij", slopes, result.covariance, slopes))

    mass.value = 1.0  # The result's values count.
    summed = whole.fit_fractions(result, phase_space=events, weights=weights)
    np.testing.assert_allclose(summed.values, values, atol=1e-12)
    np.testing.assert_allclose(summed.errors, errors, atol=1e-8)
    numeric = whole.fit_fractions(result)
    np.testing.assert_allclose(numeric.values, values, atol=1e-8)
    np.testing.assert_allclose(numeric.errors, errors, atol=1e-8)
    assert np.triu(numeric.values).sum() == pytest.approx(1, abs=1e-14)
    assert numeric.interference("vector", "scalar").value == pytest.approx(0, abs=1e-8)
    assert numeric["tensor"] == fit.Estimate(numeric.values[2, 2], numeric.errors[2, 2])
    assert numeric.total.error == pytest.approx(np.sqrt(numeric.covariance.sum()))


def test_the_numeric_density_is_normalised_and_sampled_within_the_region(dalitz):
    pair = dalitz.pair(2, 3)
    whole = fit.CoherentSum(dalitz, {"a": (1, pair.breit_wigner(1, 0.9, 0.1)), "b": (2j, 1)})
    # This efficiency is undefined in one corner of the rectangle.
    model = whole.density(efficiency=np.sqrt(4 - dalitz.s12 - dalitz.s13))
    events, weights = gauss_grid(dalitz, 200)
    heights = model.pdf(events) * weights
    assert heights.sum() == pytest.approx(1, rel=1e-7)
    toy = model.sample(20000, seed=1)
    assert dalitz.contains(**toy).all()
    assert toy["s12"].mean() == pytest.approx(
        heights @ events["s12"], abs=4 * stats.sem(toy["s12"])
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_its_state_and_what_it_shares(dalitz, clone):
    whole, _ = small_model(dalitz)
    coupling, events = whole.terms["scalar"][0], dalitz.phase_space(100, seed=1)
    coupling.fix(2j)
    dalitz.s13.range = 0.7, 3
    model = whole.density(efficiency=dalitz.pair(1, 3).m_prime, integrate_over=events)
    before = model.pdf(events)
    np.testing.assert_array_equal(clone(model).pdf(events), before)
    other, its_coupling, phase = clone((model, coupling, coupling.parameters[1]))
    assert phase.is_fixed and phase is its_coupling.parameters[1] and phase in other.parameters
    its_coupling.value = coupling.value = 1
    np.testing.assert_array_equal(other.pdf(events), model.pdf(events))
    assert not np.allclose(other.pdf(events), before)


def test_bad_input_names_its_cause(dalitz):
    with pytest.raises(fit.ModelError, match="3 daughters"):
        fit.Dalitz(2, [0.1, 0.1])
    with pytest.raises(TypeError, match="pair"):
        fit.CoherentSum(dalitz, {"rho": dalitz.pair(1, 2).breit_wigner(1, 0.8, 0.1)})
    with pytest.raises(fit.DataError, match="s13"):
        fit.values_at(dalitz.s23, {"s12": [1.0]})
    with pytest.raises(fit.ModelError, match="no term 'b'"):
        fit.CoherentSum(dalitz, {"a": (1, 1)}).fit_fractions()["b"]
