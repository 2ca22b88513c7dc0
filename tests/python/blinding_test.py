import copy
import pickle
import struct

import numpy as np
import pytest

from stitch import fit

SHIFTED = fit.Blinding("a phrase of ours", 0.5)


def disguise(name, blinding):
    """The sign and the offset, as the manual defines them."""
    bits = struct.pack(">d", blinding.scale).hex()
    word, mask = 0xCBF29CE484222325, 2**64 - 1
    for byte in f"{blinding.secret}\n{name}\n{bits}\n{blinding.hides_sign:d}".encode():
        word = (word ^ byte) * 0x100000001B3 & mask
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        word = (word ^ word >> shift) * factor & mask
    sign = -1 if blinding.hides_sign and word % 2 else 1
    return sign, blinding.scale * ((word >> 11) / 2**52 - 1)


def flipping(name):
    candidates = (fit.Blinding(f"secret {number}", 0.3, hides_sign=True) for number in range(64))
    return next(each for each in candidates if disguise(name, each)[0] < 0)


def peak_loss(mean):
    x, width = fit.Observable("x", -3, 2), fit.Parameter("width", 1, 0.1, 5)
    model = fit.gaussian(x, mean, width)
    return model, fit.unbinned_nll(model, np.random.default_rng(1).normal(0.7, 1.1, 1000))


def test_the_offset_follows_from_the_secret_for_ever():
    signs = set()
    for number in range(40):
        blinding = fit.Blinding(f"geheimnis ü{number}", 0.1 * (number + 1), number % 3 > 0)
        sign, offset = disguise("τ", blinding)
        assert fit.unblind(1.5, "τ", blinding) == sign * (1.5 - offset)
        signs.add(sign)
    assert signs == {-1, 1}


@pytest.mark.parametrize("blinding", [SHIFTED, flipping("mean")])
def test_only_the_value_changes(blinding):
    plain = fit.minimize(peak_loss(fit.Parameter("mean", 0))[1], errors="profile")
    result = fit.minimize(peak_loss(fit.BlindParameter("mean", 0, blinding))[1], errors="profile")
    sign, offset = disguise("mean", blinding)
    assert list(result) == ["mean_blinded", "width"]
    assert result["mean_blinded"].value == pytest.approx(sign * plain["mean"].value + offset, 1e-4)
    assert result["width"].value == pytest.approx(plain["width"].value, 1e-5)
    assert list(result.errors.values()) == pytest.approx(list(plain.errors.values()), 1e-5)
    assert result.correlation[0, 1] == pytest.approx(sign * plain.correlation[0, 1], 1e-4)

    opened = fit.unblind(fit.FitResult.from_json(result.to_json()), "mean", blinding)
    assert opened.values == pytest.approx(plain.values, 1e-5)
    np.testing.assert_allclose(opened.covariance, plain.covariance, 1e-4)
    ends = [(each["mean"].interval.lower, each["mean"].interval.upper) for each in (opened, plain)]
    assert ends[0] == pytest.approx(ends[1], 1e-4)


def test_what_is_shown_is_the_same_for_any_truth_with_that_blinded_value():
    # The data move against the offset, so all outputs must agree, or one of them tells.
    def outputs(blinding):
        mean, x = fit.BlindParameter("mean", 0.25, blinding), fit.Observable("x")
        data = np.random.default_rng(1).normal(size=200) - disguise("mean", blinding)[1]
        loss = fit.unbinned_nll(fit.gaussian(x, mean, fit.Parameter("width", 1, 0.1, 5)), data)
        texts = [repr(mean), repr(blinding), repr(loss), loss._repr_html_()]
        study = fit.run_toys(loss, count=5)
        result = fit.minimize(loss, errors="profile")
        profile = fit.scan(loss, result, mean.blinded, [-0.1, 0.1])
        shown = repr(study), repr(result).split("\n", 1)[1], profile._repr_html_()
        return [*texts, *shown, f"{result.initial_nll:.6f} {result.nll:.6f}"]

    assert outputs(SHIFTED) == outputs(fit.Blinding("another", 0.5))


def test_whatever_would_show_the_true_value_is_refused(tmp_path):
    mean = fit.BlindParameter("mean", 0, SHIFTED)
    model, loss = peak_loss(mean)
    result = fit.minimize(loss)
    for call in (
        lambda: mean.value,
        lambda: (2 * mean).value,
        lambda: fit.propagate(result, mean),
        lambda: model.pdf([0.0]),
        lambda: model.sample(5, seed=1),
        lambda: fit.plot_fit(loss),
        lambda: fit.write_hs3(tmp_path / "model.json", loss),
        lambda: fit.upper_limit(loss, mean.blinded),
        lambda: fit.significance(loss, mean.blinded),
        lambda: fit.feldman_cousins(loss, mean.blinded),
    ):
        with pytest.raises(fit.ModelError, match="blinded"):
            call()
    with fit.show_blinded():
        assert mean.value == fit.unblind(result, "mean", SHIFTED)["mean"].value
    with pytest.raises(fit.ModelError, match="blinded"):
        model.pdf([0.0])


def test_a_failure_does_not_say_what_the_model_expects():
    blinding = next(
        each for n in range(64) if disguise("n", each := fit.Blinding(str(n), 100))[1] > 10
    )
    result = fit.minimize(fit.poisson_constraint(fit.BlindParameter("n", 5, blinding), 3))
    assert result.status == "not_finite"
    assert not any(character.isdigit() for character in result.warnings[0])


@pytest.mark.parametrize("kind", ["custom", "convolution", "conditional", "binned"])
def test_other_models_are_fitted_and_simulated(kind):
    x, y = fit.Observable("x", -3, 3), fit.Observable("y", 0.5, 1.5)
    random = np.random.default_rng(2)
    data = {"x": random.normal(0.3, 1, 300), "y": random.uniform(0.5, 1.5, 300)}

    def loss_of(mean):
        if kind == "binned":
            histogram = fit.Histogram(fit.Axis(x, 12), np.histogram(data["x"], 12, (-3, 3))[0])
            return fit.binned_nll(fit.gaussian(x, mean, 1), histogram)
        u = fit.Observable("u")
        model = {
            "custom": fit.custom(np.exp(-((x - mean) ** 2) / 2)),
            "convolution": fit.convolution(x, fit.gaussian(x, mean, 0.8), fit.gaussian(u, 0, 0.6)),
            "conditional": fit.gaussian(x, mean, y),
        }[kind]
        return fit.unbinned_nll(model, data, fit_range={x: (-2, 3)})

    loss = loss_of(fit.BlindParameter("mean", 0, SHIFTED))
    result, plain = fit.minimize(loss), fit.minimize(loss_of(fit.Parameter("mean", 0)))
    assert fit.unblind(result, "mean", SHIFTED).values == pytest.approx(plain.values, 1e-4)
    assert fit.minimize(fit.asimov(loss)).values == pytest.approx(result.values, abs=1e-4)
    assert abs(fit.run_toys(loss, count=30).pulls("mean_blinded").mean) < 0.7


def test_copies_stay_blinded():
    mean = fit.BlindParameter("mean", 0, SHIFTED)
    loss = peak_loss(mean)[1]
    fit.minimize(loss)
    for clone in copy.deepcopy, lambda things: pickle.loads(pickle.dumps(things)):
        blinded, other = clone((mean.blinded, loss))
        assert other.parameter("mean_blinded") is blinded is not mean.blinded
        assert (blinded.value, other.value()) == (mean.blinded.value, loss.value())


def test_a_files_parameter_is_blinded(tmp_path):
    model = fit.HistFactory()
    region = model.channel("region", [130])
    region.sample("signal", [10]).normfactor("mu")
    region.sample("background", [100])
    fit.write_hs3(path := tmp_path / "model.json", model.loss())
    blinding = fit.Blinding("ours", 2)
    read = pickle.loads(pickle.dumps(fit.read_model(path, blind={"mu": blinding})))
    assert read.parameter("mu_blinded").value == 2 and "expected" not in repr(read)
    result = fit.unblind(fit.minimize(read.loss), "mu", blinding)
    assert (result["mu"].value, result["mu"].error) == pytest.approx((3, 130**0.5 / 10), 1e-4)
    with pytest.raises(fit.ModelError, match="blinded"):
        fit.channel_yields(read.loss)
    with pytest.raises(fit.ModelError, match="cannot be hidden"):
        fit.read_model(path, blind={"mu": fit.Blinding("ours", 2, hides_sign=True)})


@pytest.mark.parametrize(("secret", "scale"), [("", 1), ("s", 0), ("s", np.nan), ("s", np.inf)])
def test_a_blinding_needs_a_secret_and_a_scale(secret, scale):
    with pytest.raises(fit.ModelError, match="blinding 'a'"):
        fit.BlindParameter("a", 0, fit.Blinding(secret, scale))
