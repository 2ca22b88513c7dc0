"""What is built from arrays does not follow a later change to them."""

import pickle

import numpy as np
import pandas as pd
import pytest

from stitch import fit

X = fit.Observable("x", -50, 50)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


class Holder:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


FORMS = {
    "array": lambda array: array,
    "dict": lambda array: {"x": array},
    "frame": lambda array: pd.DataFrame({"x": array}, copy=False),
    "series": lambda array: pd.Series(array, copy=False),
    "record": lambda array: array.view([("x", float)]),
    "masked": np.ma.asarray,
    "read-only view": read_only,
    "read-only buffer": lambda array: np.frombuffer(memoryview(array).toreadonly()),
    "__array__": Holder,
    "dataset": lambda array: fit.Dataset({"x": array}),
}


def mean_of(loss):
    return fit.minimize(loss)["mean"].value


def gaussian():
    return fit.gaussian(X, fit.Parameter("mean", 3), 1)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_loss_keeps_the_events_that_it_was_given(form):
    buffer = np.array([0.0, 1, 2])
    made, refilled = fit.unbinned_nll(gaussian(), form(buffer)), fit.unbinned_nll(gaussian(), [7.0])
    buffer += 4
    refilled.set_data(form(buffer))
    buffer += 4
    assert [mean_of(made), mean_of(refilled)] == pytest.approx([1, 5])
    assert mean_of(pickle.loads(pickle.dumps(made))) == pytest.approx(1)


def test_a_loss_keeps_the_events_of_a_mapped_file(tmp_path):
    np.save(tmp_path / "x.npy", [0.0, 1, 2])
    loss = fit.unbinned_nll(gaussian(), np.load(tmp_path / "x.npy", mmap_mode="r"))
    np.save(tmp_path / "x.npy", [4.0, 5, 6])
    assert mean_of(loss) == pytest.approx(1)


def test_weights_rows_bins_and_kernels_are_kept_too():
    x, w, mean = np.array([1.0, 4]), np.array([2.0, 1]), fit.Parameter("mean", 0)
    weighted = fit.unbinned_nll(gaussian(), x, weights=w)
    squares = fit.least_squares(mean, {"y": x, "error": w}, "y", "error")
    histogram = fit.Histogram(fit.Axis(X, 2), x, variances=w)
    estimate = fit.kernel_estimate(X, x, bandwidth=1)
    x[:], w[:] = 9, 9
    assert [mean_of(weighted), mean_of(squares)] == pytest.approx([2, 3.4])
    assert [*histogram.counts, *histogram.variances] == [1, 4, 2, 1]
    assert pickle.loads(pickle.dumps(estimate)).probability(X, -50, 2.5) == pytest.approx(0.5)


def test_what_cannot_change_is_shared():
    frozen = np.frombuffer(np.arange(4.0).tobytes())[1:]
    events = fit.Dataset({"x": frozen})
    assert np.shares_memory(events["x"], frozen)
    assert np.shares_memory(fit.Dataset(events, weights=[1, 2, 3])["x"], frozen)
    assert not np.shares_memory(fit.Dataset(events, copy=True)["x"], frozen)
