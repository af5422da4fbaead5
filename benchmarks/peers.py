"""Effective draws a second against other samplers, side by side: warm, and in a new process."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import psutil

from .workloads import PLAIN, WORKLOADS

PEERS = ("nutpie", "numpyro", "bambi", "cmdstan")


def run(python, contender, workload, n_fits, limit, **environment):
    """(seconds, seconds since the process began, ESS) of each fit that ends within the limit."""
    command = [python, "-m", "benchmarks.worker", contender, workload, str(n_fits)]
    if contender.startswith(
        PEERS
    ):  # Their chains fill the cores, so more BLAS threads only slow them.
        environment |= {"OPENBLAS_NUM_THREADS": "1"}
    began = time.time()
    worker = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)
    try:
        output = worker.communicate(timeout=limit)[0]
        if worker.returncode:
            print(f"| {workload} | {contender} | exit status {worker.returncode} | | | |")
    except subprocess.TimeoutExpired:
        for process in [*psutil.Process(worker.pid).children(recursive=True), worker]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        output = worker.communicate()[0]
    fits = [json.loads(line) for line in output.splitlines() if line.startswith(b"[")]
    return [(seconds, finished - began, ess) for seconds, finished, ess in fits]


def report(label, timings, reference=None):
    """Print a row for some (seconds, ESS), and return the median ESS a second."""
    if not timings:
        print(f"| {label} | no fit within the limit | | | |", flush=True)
        return None
    rate = median(ess / seconds for seconds, ess in timings)
    seconds, ess = map(median, zip(*timings, strict=True))
    ratio = f"{rate / (reference or rate):.3g}x"
    print(
        f"| {label} ({len(timings)}) | {seconds:.3g} | {ess:.0f} | {rate:.4g} | {ratio} |",
        flush=True,
    )
    return rate


def entrants(options, family):
    """(label, interpreter, contender), with the reference first."""
    for peer in options.peers:
        yield peer, sys.executable if peer == "numpyro" else options.peer_python, peer
        if peer == "nutpie":
            for python in [sys.executable, *options.also]:
                code = "import jax; print(jax.__version__, end='')"
                yield (
                    f"ours, JAX {subprocess.check_output([python, '-c', code]).decode()}",
                    python,
                    "ours",
                )
            if family == "normal":
                yield "ours, exact", sys.executable, "exact"


def warm(options, name):
    workload, reference = WORKLOADS[name], None
    for label, python, contender in entrants(options, workload.family):
        size = workload.n_rows * len(workload.terms)
        n_warm, n_cold = 20 if size < 20_000 else 8, 1
        if contender in PEERS and (size > 20_000 or contender == "bambi"):
            n_warm = 3 if size < 1e6 else 1
            # Some compile before they fit; and in a fit of minutes, compiling does not count.
            n_cold = int(contender in ("numpyro", "bambi") and size < 1e6)
        fits = run(python, contender, name, n_cold + n_warm, options.limit)[n_cold:]
        rate = report(f"{name} | {label}", [(seconds, ess) for seconds, _, ess in fits], reference)
        reference = reference or rate


def cold(options, name):
    def first_fits(python, contender, count=3, **environment):
        runs = (run(python, contender, name, 1, options.limit, **environment) for _ in range(count))
        return [fit[1:] for fits in runs for fit in fits]

    reference = None
    for label, python, contender in entrants(options, WORKLOADS[name].family):
        with tempfile.TemporaryDirectory() as folder:
            empty = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            cache = {"JAX_COMPILATION_CACHE_DIR": folder}
            cache |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
            if contender == "nutpie":  # It caches by default. The reference has a full cache.
                first_ever = first_fits(python, contender, 1, **empty)
                reference = report(f"{name}, new | {label}", first_fits(python, contender, **empty))
                report(f"{name}, new | {label}, empty cache", first_ever, reference)
                continue
            count = 1 if contender in PEERS else 3
            report(f"{name}, new | {label}", first_fits(python, contender, count), reference)
            if contender == "ours":
                fits = first_fits(python, contender, 4, **cache)[1:]
                report(f"{name}, new | {label}, JAX's cache", fits, reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="an interpreter with nutpie, Bambi and CmdStanPy")
    parser.add_argument("--also", nargs="*", default=[], help="more interpreters to time us on")
    parser.add_argument("--peers", nargs="*", default=PEERS[1:], choices=PEERS[1:])
    parser.add_argument("--warm", nargs="*", default=PLAIN, choices=PLAIN)
    parser.add_argument(
        "--cold", nargs="*", default=["normal-300", "student-1k"], choices=WORKLOADS
    )
    parser.add_argument("--limit", type=float, default=180, help="seconds for one process")
    options = parser.parse_args()
    options.peers = ["nutpie", *options.peers]
    print("| Work | Sampler (fits) | Seconds | ESS | ESS/s | Against nutpie |\n" + "|---" * 6 + "|")
    for name in options.warm:
        warm(options, name)
    for name in options.cold:
        cold(options, name)


if __name__ == "__main__":
    main()
