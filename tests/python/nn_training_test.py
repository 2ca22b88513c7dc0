import signal
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import stitch
from stitch import nn

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(32, 3))
CLASSES = (X[:, 0] > X[:, 1]).astype(np.int64)
LINE = nn.Dense(1, bias=False, initializer=nn.constant_initializer(0))


@pytest.fixture
def interrupts():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def classified(folder, inputs=(X, CLASSES), **options):
    options = dict(steps=12, batch_size=8, eval_every=4, learning_rate=0.05) | options
    model = nn.Mlp([5, 2], dropout=0.25)
    return nn.train(folder, model, inputs, eval=(X, CLASSES), metrics=["accuracy"], **options)


def assert_same_training(a, b):
    assert a.history == b.history and a.values.keys() == b.values.keys()
    for path in a.values:
        assert_array_equal(a.values[path], b.values[path])


def test_weighted_descent_agrees_with_numpy(tmp_path):
    y, weights, seen = X @ [1.0, -2.0, 0.5], np.linspace(1, 2, 32), []
    result = nn.train(
        tmp_path,
        LINE,
        nn.Examples(X, y, weights),
        steps=3,
        batch_size=32,
        loss=lambda output, target: (output[:, 0] - target) ** 2,
        metrics={"squares": nn.squared_error},
        optimizer={"name": "sgd", "learning_rate": 0.1},
        eval_every=1,
        progress=seen.append,
    )
    w, losses = np.zeros(3), []
    for _ in range(3):
        losses.append(np.average((X @ w - y) ** 2, weights=weights))
        w = w - 0.1 * 2 * X.T @ (weights * (X @ w - y)) / weights.sum()
    assert_allclose(result.values["Dense/weights"][:, 0], w, rtol=1e-12)
    history = result.history
    assert_allclose([history["train_loss"], history["train_squares"]], [losses] * 2, rtol=1e-12)
    assert_allclose([now.loss for now in seen], losses, rtol=1e-12)
    assert [now.history["step"].tolist() for now in seen] == [[1], [1, 2], [1, 2, 3]]


def test_the_stored_model_and_the_history_agree_with_numpy(tmp_path):
    result = classified(tmp_path, input_names=["x"])
    w = result.values
    hidden = np.maximum(X @ w["Mlp/Dense/weights"] + w["Mlp/Dense/bias"], 0)
    logits = hidden @ w["Mlp/Dense_1/weights"] + w["Mlp/Dense_1/bias"]

    model = nn.StoredModel(result.model_file)
    assert model.inputs == {"x": stitch.ValueType((None, 3), np.dtype("float64"))}
    assert_allclose(model(X), logits, rtol=1e-12)
    assert_allclose(model(x=X[:1].tolist()), logits[:1], rtol=1e-12)
    with pytest.raises(stitch.FeedError, match=r"for the inputs \['x'\]"):
        model(input=X)

    history = result.history
    loss = -sp.log_softmax(logits, 1)[np.arange(32), CLASSES].mean()
    assert history["eval_loss"][-1] == pytest.approx(loss, rel=1e-12)
    assert history["eval_accuracy"][-1] == (logits.argmax(1) == CLASSES).mean()
    assert f"{loss:.6g}" in repr(history) and f"<td>{loss:.6g}</td>" in history._repr_html_()
    panels = history.plot().axes
    assert [axes.get_ylabel() for axes in panels] == ["loss", "accuracy"]
    assert_array_equal(panels[0].lines[1].get_xydata().T, [[4, 8, 12], history["eval_loss"]])


def test_a_stopped_run_resumes_with_the_same_bits(tmp_path):
    assert classified(tmp_path / "a", progress=lambda now: np.int64(now.step) < 5).steps == 5
    with pytest.raises(ZeroDivisionError):
        classified(tmp_path / "a", progress=lambda now: 1 / (7 - now.step))
    resumed = classified(tmp_path / "a")
    assert (resumed.first_step, resumed.steps) == (7, 12)
    assert_same_training(resumed, classified(tmp_path / "b"))


def test_ctrl_c_in_a_batch_function_leaves_a_checkpoint(tmp_path, interrupts):
    def batch(step, seed):
        rows = np.random.default_rng(seed).choice(32, 8)
        return X[rows], CLASSES[rows]

    def interrupted(step, seed):
        if step == 5:
            signal.raise_signal(signal.SIGINT)
        return batch(step, seed)

    with pytest.raises(KeyboardInterrupt):
        classified(tmp_path / "a", interrupted)
    resumed = classified(tmp_path / "a", batch)
    assert resumed.first_step == 6
    assert_same_training(resumed, classified(tmp_path / "b", batch))


def test_another_thread_runs_and_can_interrupt(tmp_path, interrupts):
    def interrupt():
        while not (tmp_path / "history.csv").exists() and not ended.wait(0.01):
            pass
        if not ended.is_set():
            signal.raise_signal(signal.SIGINT)

    ended, thread = threading.Event(), threading.Thread(target=interrupt)
    options = dict(steps=10**5, eval_every=100)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            classified(tmp_path, **options)
    finally:
        ended.set()
        thread.join()
    assert 100 <= classified(tmp_path, **options, progress=lambda now: False).first_step < 10**5


def test_examples_are_read_in_place(tmp_path):
    x, y = np.ones((2**16, 8), np.float32), np.ones(2**16, np.float32)
    tracemalloc.start()
    result = nn.train(tmp_path, LINE, (x, y), loss="squared_error", steps=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2 and result.values["Dense/weights"].dtype == np.float32


def test_a_run_starts_from_part_of_another(tmp_path):
    first = classified(tmp_path / "a")
    second = nn.train(
        tmp_path / "b",
        nn.Serial(nn.Dense(5).named("body"), nn.Dense(2)),
        lambda step: (X, CLASSES),
        steps=1,
        learning_rate=0,
        start_from=nn.StartFrom(tmp_path / "a", {"Serial/body": "Mlp/Dense"}),
    )
    assert sorted(second.taken) == ["Serial/body/bias", "Serial/body/weights"]
    assert_array_equal(second.values["Serial/body/weights"], first.values["Mlp/Dense/weights"])


def test_errors_of_training_name_their_cause(tmp_path):
    with pytest.raises(TypeError, match="did you mean 'batch_size'"):
        classified(tmp_path, batchsize=4)
    with pytest.raises(TypeError, match=r"a tuple \(inputs, targets\)"):
        classified(tmp_path, X)
    with pytest.raises(ValueError, match="no measure 'mse'"):
        classified(tmp_path, loss="mse")
    with pytest.raises(KeyError, match="gone"):
        classified(tmp_path, lambda step: {}["gone"])
    with pytest.raises(nn.Diverged):
        nn.train(
            tmp_path, LINE, (X, X[:, 0]), loss="squared_error", optimizer="sgd", learning_rate=1e99
        )


def test_a_shared_batch_norm_evaluates_as_it_trained(tmp_path):
    random = np.random.default_rng(0)
    a, b = (random.normal(centre, 1, (4000, 1)).astype("f4") for centre in (0, 3))
    examples = (a, b), (a + b - 3 > 0).astype(int)[:, 0]
    tower = nn.Serial(nn.BatchNorm(), nn.Dense(8), nn.Tanh())
    model = nn.Serial(nn.Parallel(tower, tower), nn.Concatenate(), nn.Dense(2))
    options = {"steps": 400, "learning_rate": 0.02, "metrics": ["accuracy"]}
    result = nn.train(tmp_path, model, examples, eval=examples, **options)
    assert result.history["eval_accuracy"][-1] > 0.9
