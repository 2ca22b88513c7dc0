"""Saving, resuming and interrupting toy studies."""

import os
import signal

import pytest

import stitch
from stitch import fit


@pytest.fixture
def ctrl_c():
    """A progress callback that presses Ctrl-C at the twentieth toy."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda done, _: os.kill(os.getpid(), signal.SIGINT) if done == 20 else None
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("saves", [False, True])
def test_ctrl_c_keeps_the_finished_toys(peak, ctrl_c, tmp_path, threads, saves):
    file = tmp_path / "toys.json" if saves else None
    with pytest.raises(KeyboardInterrupt) as interrupt:
        fit.run_toys(peak.loss, 10**9, progress=ctrl_c, save=file, threads=threads)
    kept = interrupt.value.study
    assert len(kept) >= 20
    whole = fit.run_toys(peak.loss, int(kept.numbers[-1]) + 1)
    assert (kept.values["mean"] == whole.values["mean"][kept.numbers]).all()
    if saves:
        assert fit.ToyStudy.load(file).to_json() == kept.to_json()


def test_the_same_call_resumes_a_study(peak, tmp_path):
    file, seen = tmp_path / "toys.json", []
    fit.run_toys(peak.loss, 20, save=file, progress=lambda done, _: done < 8, threads=1)
    study = fit.run_toys(peak.loss, 20, save=file, progress=lambda done, _: seen.append(done))
    assert seen == list(range(9, 21))
    assert file.read_text() == study.to_json() == fit.run_toys(peak.loss, 20).to_json()
    with pytest.raises(stitch.FileError, match="seeds are 0 and 1"):
        fit.run_toys(peak.loss, 20, seed=1, save=file)


def test_another_process_gives_the_same_fingerprint(run_script):
    code = """
        import sys
        import numpy as np
        from stitch import fit

        x, a = fit.Observable("x", 0, 1), fit.Parameter("a", 1)
        for _ in range(int(sys.argv[1])):
            fit.minimize(fit.unbinned_nll(fit.gaussian(x, fit.Parameter("b", 0.5), 1), [0.4, 0.6]))
        power = float(sys.argv[2])
        model = fit.custom([x, a], lambda x, a: np.exp(-a * x**power))
        print(fit.run_toys(fit.unbinned_nll(model, [0.5]), 1).fingerprint)
    """
    assert run_script(code, "0", "3") == run_script(code, "2", "3") != run_script(code, "0", "4")
