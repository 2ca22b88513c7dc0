"""Threads, signals, other processes and the interpreter's exit."""

import concurrent.futures
import ctypes.util
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import stitch
from stitch import fit


def endless(start):
    return stitch.while_loop(start, lambda x: x > 0, lambda x: x + 1)


def test_other_threads_run_during_a_run_and_can_cancel_it(graph):
    session, end = stitch.Session(graph), endless(graph.constant(1.0))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        future = pool.submit(session.run, end)
        while not concurrent.futures.wait([future], 0.01).done:
            session.cancel()
    assert isinstance(future.exception(), stitch.Cancelled)


@pytest.mark.filterwarnings("ignore::stitch.StitchWarning")
def test_threads_share_sessions_functions_and_losses(graph, peak):
    x = graph.placeholder("x", [None])
    y = stitch.UserOp("copy", np.copy)(x).sum() * stitch.cached(graph.constant(2.0), lambda: 1)
    call = stitch.Session(graph).compile(y, x)
    total = stitch.function(lambda x: x.sum(), signature=[stitch.ValueType((None,))])
    expected = peak.loss()

    def work(size):
        total.retrace()
        return call(np.ones(size)), total(np.ones(size)), total(np.ones(1)), peak.loss()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(200)))
    assert results == [(2 * size, size, 1, expected) for size in range(200)]


@pytest.mark.parametrize("work", ["fit", "scan", "toys", "limit"])
def test_ctrl_c_interrupts(peak, work):
    best = fit.minimize(peak.loss)
    start = peak.loss.values
    calls = {
        "fit": lambda: fit.minimize(fit.custom_loss(fit.derived([peak.mean], endless))),
        "scan": lambda: fit.scan(peak.loss, best, peak.mean, np.linspace(4, 6, 10**6)),
        "toys": lambda: fit.run_toys(peak.loss, 10**9),
        "limit": lambda: fit.cls(peak.loss, peak.n_sig, 300, toys=10**6),
    }
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            calls[work]()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert (peak.loss.values == start).all()
    assert fit.minimize(peak.loss).nll == pytest.approx(best.nll, abs=1e-8)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_after_a_threaded_fit(run_script, method):
    code = """
        import multiprocessing, sys, warnings
        from stitch import fit

        def work(loss):
            return fit.minimize(loss).to_json(), fit.run_toys(loss, 2).to_json()

        if __name__ == "__main__":
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            mean = fit.Parameter("mean", 0.5)
            model = fit.gaussian(fit.Observable("x"), mean, 1)
            loss = fit.unbinned_nll(model, model.sample(200_000, seed=1))
            here = work(loss)
            mean.value = 0.5
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(pool.map(work, [loss, loss], chunksize=1) == [here, here])
    """
    assert run_script(code, method) == "True"


def test_the_interpreter_exits_quietly_while_a_daemon_thread_runs(run_script):
    code = """
        import threading, time
        import stitch

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        graph = stitch.Graph()
        end = stitch.while_loop(graph.constant(1.0), lambda x: x > 0, lambda x: x + 1)
        threading.Thread(target=stitch.Session(graph).run, args=[end], daemon=True).start()
        time.sleep(0.1)
        slow = Slow()
        print("done")
    """
    assert run_script(code) == "done"


def test_importing_loads_nothing_heavy(run_script):
    code = """
        import os, sys, numpy
        threads = len(os.listdir("/proc/self/task"))
        import stitch
        stitch.fit.Parameter
        print({"matplotlib", "pandas", "scipy"} & sys.modules.keys(), end=" ")
        print(len(os.listdir("/proc/self/task")) - threads, end=" ")
        print("codegen" in open("/proc/self/maps").read())
    """
    assert run_script(code) == "set() 0 False"


def test_openmp_settings_leave_the_cpus_alone(run_script, monkeypatch):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    code = """
        import os
        cpus = os.sched_getaffinity(0)
        import numpy, stitch
        graph = stitch.Graph()
        stitch.Session(graph).run(stitch.cholesky(graph.variable("a", numpy.eye(300))))
        print(os.sched_getaffinity(0) == cpus, "libgomp" in open("/proc/self/maps").read())
    """
    assert run_script(code) == "True False"


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="there is no libgomp")
def test_the_hosts_openmp_keeps_its_setting_and_changes_no_bits(run_script):
    code = """
        import ctypes, os
        openmp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
        import numpy, stitch
        graph = stitch.Graph()
        a = graph.variable("a", numpy.random.default_rng(1).normal(size=(400, 400)))
        threads, results = len(os.listdir("/proc/self/task")), set()
        for count in 1, 5:
            openmp.omp_set_num_threads(count)
            results.add(stitch.Session(graph, threads=1).run(stitch.solve(a, a @ a)).tobytes())
        print(len(results), openmp.omp_get_max_threads(), end=" ")
        print(len(os.listdir("/proc/self/task")) - threads)
    """
    assert run_script(code) == "1 5 0"


def test_importing_reserves_little_and_linear_algebra_says_what_it_lacks(run_script):
    code = """
        import resource, numpy
        pages = int(open("/proc/self/statm").read().split()[0])
        cap = pages * resource.getpagesize() + (100 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
        import stitch
        graph = stitch.Graph()
        session, a = stitch.Session(graph), graph.variable("a", numpy.eye(300))
        lower = stitch.cholesky(a) + stitch.logdet(a)  # The second reaches LAPACK on any CPU.
        try:
            session.run(lower)
        except MemoryError as error:
            print("ulimit -v" in str(error), end=" ")
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        print(session.run(lower).sum())
    """
    assert run_script(code) == "True 300.0"


def test_cudas_libraries_are_found_where_pip_puts_them(run_script, tmp_path, monkeypatch):
    emulator = Path(stitch._core.__file__).parents[2] / "lib" / "cuda-emulator" / "libcuda.so.1"
    if not emulator.exists():
        pytest.skip("it needs the GPU's emulator")
    files = "cuda_nvrtc/lib/libnvrtc.so.12", "cublas/lib/libcublas.so.12"
    for file in [tmp_path / "packages" / "nvidia" / name for name in files]:
        file.parent.mkdir(parents=True)
        file.symlink_to(emulator)
    for name in "STITCH_CUDA_LIBRARIES", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(emulator.parent))
    monkeypatch.setenv("STITCH_EMULATOR_DRIVER_VERSION", "12040")
    monkeypatch.setenv("STITCH_CODE_CACHE", "off")
    code = """
        import ctypes, os, sys, numpy, stitch
        try:
            ctypes.CDLL("libnvrtc.so.12")
            print("the system's")
            sys.exit()
        except OSError:
            sys.path += [os.path.abspath("packages"), 1]
        graph = stitch.Graph()
        a = graph.variable("a", numpy.ones((20, 20)))
        print(stitch.Session(graph, device="cuda").run((2 * a @ a).sum()))
    """
    printed = run_script(code)
    if printed == "the system's":
        pytest.skip("the system's own CUDA 12 comes first")
    assert printed == "16000.0"


def test_the_package_loads_its_own_library(tmp_path):
    version = stitch.__version__.rpartition(".")[0]
    (tmp_path / f"libstitch.so.{version}").write_text("another build")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import stitch"], env=environment, check=True)
