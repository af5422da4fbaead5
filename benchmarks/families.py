"""The models beyond the plain ones against nutpie, and how a hierarchy grows with its groups."""

import argparse
import sys
import time
import tracemalloc
from statistics import median

from .peers import run
from .workloads import PLAIN, WORKLOADS, Workload

OURS = ("ours", "importance")


def rate(python, contender, name, n_fits, limit):
    """The median seconds and effective draws a second. Only we compile in a first fit."""
    cold = int(contender in OURS)
    fits = run(python, contender, name, cold + n_fits, limit)[cold:] or [(limit, 0, 0)]
    return median(seconds for seconds, *_ in fits), median(
        ess / seconds for seconds, _, ess in fits
    )


def against_nutpie(options):
    print("| Work | nutpie's best | Seconds | NUTS: ratio (seconds) | Importance |")
    print("|---" * 5 + "|")
    for name in options.work:
        workload = WORKLOADS[name]
        n_fits = 5 if workload.n_rows < 5000 else 2
        settings = ["nutpie"]  # Diagonal adaptation wins only with many groups.
        if workload.n_groups:
            settings += ["nutpie_centered", "nutpie_diagonal", "nutpie_centered_diagonal"]
        n_theirs = 1 if workload.n_groups > 100 else n_fits
        theirs = {s: rate(options.peer_python, s, name, n_theirs, options.limit) for s in settings}
        best = max(theirs, key=lambda setting: theirs[setting][1])
        found = [rate(sys.executable, each, name, n_fits, options.limit) for each in OURS]
        cells = (f"{ours / theirs[best][1]:.3g} ({seconds:.2g})" for seconds, ours in found)
        print(f"| {name} | {best} | {theirs[best][0]:.2g} | {' | '.join(cells)} |", flush=True)


def growth():
    import taylor_numpyro as tn

    print("\n| Family | Groups | µs a gradient | MB, with 1,000 draws |\n" + "|---" * 4 + "|")
    for family in ("normal", "poisson"):
        for n_groups in (250, 1000, 4000):
            workload = Workload(family, 5 * n_groups, 3, 2, n_groups)
            model, data, runs = workload.model(), workload.data(1), []
            for draws in (
                100,
                100,
                1000,
            ):  # The first compiles, and the others differ in gradients.
                tracemalloc.start()
                start = time.perf_counter()
                idata = tn.fit(model, data, chains=1, draws=draws, progress=False)
                runs.append((time.perf_counter() - start, int(idata.sample_stats["n_steps"].sum())))
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            each = (runs[2][0] - runs[1][0]) / (runs[2][1] - runs[1][1])
            print(
                f"| {family} | {n_groups:,} | {1e6 * each:,.0f} | {peak / 1e6:,.0f} |", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="an interpreter with nutpie")
    others = [name for name in WORKLOADS if name not in PLAIN]
    parser.add_argument("--work", nargs="*", default=others, choices=others)
    parser.add_argument("--limit", type=float, default=90, help="seconds for one process")
    options = parser.parse_args()
    against_nutpie(options)
    if options.work == others:
        growth()


if __name__ == "__main__":
    main()
