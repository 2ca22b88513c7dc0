"""Times sparse Hessians and Jacobians in stitch and in CasADi, and checks that they agree.

Each row is a process of its own on one thread. A call gets a new point and gives a SciPy matrix.
The first call includes building, differentiating and compiling, with no code cache. It prints a
table, and fails if stitch is not twice as fast as the faster of CasADi's two forms.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import scipy.sparse
from problems import PROBLEMS, problem_named

TARGET = 2
TOLERANCE = 1e-10
ENVIRONMENT = {"STITCH_CODE_CACHE": "off", "OPENBLAS_NUM_THREADS": "1"}

Figures = dict[str, Any]


def measured(python: str, side: str, name: str, form: str, *options: object) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "matrix.npz"
        command = python, Path(__file__).with_name(f"{side}_side.py"), name, form, file, *options
        output = subprocess.check_output(list(map(str, command)), env=os.environ | ENVIRONMENT)
        return {**json.loads(output), "matrix": scipy.sparse.load_npz(file)}


def of_casadi(name: str, form: str, options: argparse.Namespace) -> Figures:
    arguments = options.casadi, "casadi", name, form, "--scale", options.scale
    if options.cache is None:
        return measured(*arguments)
    options.cache.mkdir(parents=True, exist_ok=True)
    stored = options.cache / f"{name}-{form}-{options.scale}.casadi"
    figures, record = measured(*arguments, "--stored", stored), Path(f"{stored}.json")
    # The first call and the memory are those of the run that built the function.
    if not record.exists():
        record.write_text(json.dumps({key: figures[key] for key in ("first_s", "peak_mb")}))
    return figures | json.loads(record.read_text())


def compare(name: str, options: argparse.Namespace) -> list[str]:
    """Prints the rows of one problem, and gives what is amiss."""
    peers = {form: of_casadi(name, form, options) for form in options.forms if options.casadi}
    best = min(peers.values(), key=lambda figures: figures["call_ms"], default=None)
    rows = {f"CasADi, {form}": figures for form, figures in peers.items()}
    faults = []
    for form in ("constants", "bound") if problem_named(name, 0.01).data else ("constants",):
        own = measured(sys.executable, "stitch", name, form, "--scale", options.scale)
        rows[f"stitch, {form}"] = own
        if best is None:
            continue
        own["ratio"] = ", ".join(
            f"{peer['call_ms'] / own['call_ms']:.1f} ({key})" for key, peer in peers.items()
        )
        error = abs(own["matrix"] - best["matrix"]).max() / abs(best["matrix"]).max()
        if not error < TOLERANCE:
            faults.append(f"{name}, {form}: the matrices differ by {error:.1e}")
        if TARGET * own["call_ms"] > best["call_ms"]:
            faults.append(f"{name}, {form}: under {TARGET} times as fast as CasADi")
    for label, row in rows.items():
        print(
            f"| {name} | {label} | {row['entries']:,} | {row['call_ms']:.2f} "
            f"| {row.get('ratio', '')} | {row['first_s']:.2f} | {row['peak_mb']:.0f} |",
            flush=True,
        )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--casadi", help="a Python with CasADi and SciPy; without it, stitch alone")
    parser.add_argument("--forms", nargs="+", choices=("SX", "MX"), default=["SX", "MX"])
    parser.add_argument("--cache", type=Path, help="a folder that keeps what CasADi has built")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each problem's size")
    options = parser.parse_args()
    print("| problem | by | entries | call, ms | times as fast | first call, s | peak MB |")
    print("|---|---|---|---|---|---|---|")
    if faults := [fault for name in options.only for fault in compare(name, options)]:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
