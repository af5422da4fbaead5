"""The retrodictive sheet against Bambi's ``predict`` and ArviZ's predictive plot.

Each is timed in a process of its own, from a finished fit to a figure, and on to a PNG in memory.
"""

import io
import json
import subprocess
import sys
import time

import matplotlib
import numpy as np

from .workloads import Workload

WORKLOADS = [Workload("normal", 230, 3, 2), Workload("normal", 5_000, 3, 2)]
CALLS = ("first", "first, with its PNG", "repeated", "repeated, with its PNG")


def ours(workload, data):
    import taylor_numpyro as tn

    idata = tn.fit(workload.model(), data)
    return lambda: tn.plot_retrodictive(idata)


def bambi(workload, data):
    import arviz as az
    import bambi
    import pandas as pd

    names = [f"z{i}" for i in range(1, len(workload.terms))]
    frame = pd.DataFrame(workload.scaled_design(data)[:, 1:], columns=names).assign(y=data["y"])
    model = bambi.Model("y ~ " + " + ".join(names), frame)
    idata = model.fit(chains=4, inference_method="nutpie", progressbar=False)
    return lambda: az.plot_ppc_dist(model.predict(idata, kind="response", inplace=False))


def timings(contender, workload):
    """The seconds to the figure and to the PNG, for the first call and for each repeat."""
    matplotlib.use("Agg")
    from matplotlib import pyplot

    plot, seconds = contender(workload, workload.data(0)), []
    for _ in range(8):
        start = time.perf_counter()
        plot()
        made = time.perf_counter()
        pyplot.gcf().savefig(io.BytesIO(), dpi=100)
        seconds.append([made - start, time.perf_counter() - start])
        pyplot.close("all")
    return seconds


def main(peer_python):
    print("| Rows | Call | Ours | Bambi and ArviZ | Ratio |\n" + "|---" * 5 + "|")
    for index, workload in enumerate(WORKLOADS):
        runs = []
        for python, contender in ((sys.executable, "ours"), (peer_python, "bambi")):
            output = subprocess.check_output([python, "-m", __spec__.name, contender, str(index)])
            first, *repeats = json.loads(output.splitlines()[-1])
            runs.append([*first, *np.median(repeats, axis=0)])
        for call, (us, peer) in zip(CALLS, np.transpose(runs), strict=True):
            print(f"| {workload.n_rows:,} | {call} | {us:.2f} | {peer:.2f} | {peer / us:.1f}x |")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        print(json.dumps(timings(globals()[sys.argv[1]], WORKLOADS[int(sys.argv[2])])))
