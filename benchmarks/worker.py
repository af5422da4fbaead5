"""One contender on one workload, in a process of its own. Prints one JSON line for each fit."""

import json
import sys
import time

import numpy as np

from . import contenders
from .workloads import WORKLOADS


def worst_ess(posterior):
    """The least bulk or tail effective sample size of any parameter, by ArviZ."""
    import arviz as az
    import xarray as xr

    names = getattr(posterior, "data_vars", posterior)
    flat = [
        np.asarray(posterior[name]).reshape(contenders.CHAINS, contenders.DRAWS, -1)
        for name in names
    ]
    draws = xr.Dataset({"all": (("chain", "draw", "k"), np.dstack(flat))})
    bulk, tail = az.ess(draws, method="bulk"), az.ess(draws, method="tail", prob=(0.05, 0.95))
    return min(float(bulk["all"].min()), float(tail["all"].min()))


def main(contender, name, n_fits):
    workload = WORKLOADS[name]
    fit = getattr(contenders, contender)(workload)
    for seed in range(1, int(n_fits) + 1):
        data = workload.data(seed)
        start = time.perf_counter()
        posterior = fit(data, seed)
        seconds, finished = time.perf_counter() - start, time.time()
        print(json.dumps([seconds, finished, worst_ess(posterior)]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
