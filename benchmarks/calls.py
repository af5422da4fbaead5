"""The time of each public call, first and repeated, and the memory of the largest jobs."""

import contextlib
import multiprocessing
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from .batch import problem
from .workloads import Workload


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def rendered(axes):
    from matplotlib import pyplot

    np.ravel(axes)[0].figure.canvas.draw()
    pyplot.close("all")


def public_calls(workload):
    import taylor_numpyro as tn

    model, data, results, priors = workload.model(), workload.data(0), [], []
    points = {name: data[name][:200] for name in workload.names}
    path = Path(tempfile.mkdtemp()) / "fit.nc"
    calls = {
        "fit": lambda: results.append(tn.fit(model, data, progress=False)),
        "summary": lambda: tn.summary(results[0]),
        "predict, 200 points": lambda: tn.predict(results[0], points),
        "predict, quantiles": lambda: tn.predict(results[0], points, quantiles=[0.05, 0.95]),
        "slopes, 200 points": lambda: tn.slopes(results[0], points),
        "with_predictive": lambda: tn.with_predictive(results[0]),
        "with_log_likelihood": lambda: tn.with_log_likelihood(results[0]),
        "sample_prior": lambda: priors.append(tn.sample_prior(model, data)),
        "check": lambda: tn.check(results[0]),
        "relevance": lambda: tn.relevance(results[0], 1),
        "plot_prior": lambda: rendered(tn.plot_prior(priors[0])),
        "plot_retrodictive": lambda: rendered(tn.plot_retrodictive(results[0])),
        "plot_terms": lambda: rendered(tn.plot_terms(results[0])),
        "plot_prediction": lambda: rendered(tn.plot_prediction(results[0], "x0")),
        "stationary_point": lambda: tn.stationary_point(results[0]),
        "best_setting": lambda: tn.best_setting(results[0]),
        "best_setting, a utility": lambda: tn.best_setting(
            results[0], utility=lambda v: v["y"] - v["x0"] ** 2
        ),
        "canonical_analysis": lambda: tn.canonical_analysis(results[0]),
        "ascent_path": lambda: tn.ascent_path(results[0]),
        "next_runs, 20": lambda: tn.next_runs(results[0], 20),
        "plot_surface": lambda: rendered(tn.plot_surface(results[0])),
        "save": lambda: tn.save(results[0], path),
        "load": lambda: tn.load(path),
    }
    return first_and_repeated(calls)


def first_and_repeated(calls):
    return {
        name: f"{1e3 * seconds(call):,.0f} / {1e3 * median(seconds(call) for _ in range(3)):,.0f}"
        for name, call in calls.items()
    }


def batch_calls(n_baselines):
    import taylor_numpyro as tn

    (data, at), model, batches = (
        problem("normal", n_baselines, 48, 0),
        Workload("normal", 0, 1, 2).model(),
        [],
    )
    grid, quiet = {"x0": at}, {"progress": False}
    calls = {
        "choose_half_width": lambda: tn.choose_half_width(model, data, baselines=grid, **quiet),
        "fit_baselines": lambda: batches.append(
            tn.fit_baselines(model, data, baselines=grid, half_width={"x0": 1}, **quiet)
        ),
        "summary": lambda: tn.summary(batches[0]),
        "select": lambda: tn.select(batches[0], 5),
        "predict, at the baselines": lambda: tn.predict(batches[0], grid),
        "check": lambda: tn.check(batches[0]),
        "plot_baselines": lambda: rendered(tn.plot_baselines(batches[0])),
    }
    return first_and_repeated(calls)


@contextlib.contextmanager
def measured(label):
    """Print the time, and the peak resident memory beyond what the process holds now."""
    process, stop = psutil.Process(), threading.Event()
    readings, start = [process.memory_info().rss], time.perf_counter()

    def watch():
        while not stop.wait(0.005):
            readings.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    yield
    stop.set()
    extra = (max(readings) - readings[0]) / 1e9
    print(f"| {label} | {time.perf_counter() - start:.1f} | {extra:.2f} |", flush=True)


def huge_fit(n_covariates, order):
    workload, rng = Workload("normal", 10**7, n_covariates, order), np.random.default_rng(0)
    data = {name: rng.standard_normal(workload.n_rows) for name in [*workload.names, "y"]}
    with measured(f"`fit`, 10 million rows, 20 terms in {n_covariates} covariates"):
        import taylor_numpyro as tn

        tn.fit(workload.model(), data, progress=False)


def huge_prediction():
    import taylor_numpyro as tn

    workload = Workload("normal", 300, 3, 2)
    idata = tn.fit(workload.model(), workload.data(0))
    points = workload._replace(n_rows=10**6).data(1)
    warnings.simplefilter("ignore", tn.ExtrapolationWarning)
    with measured("`predict`, 3 quantiles of 4,000 draws at a million points"):
        tn.predict(idata, points, quantiles=[0.05, 0.5, 0.95], progress=False)


def large_check(workload, call):
    import taylor_numpyro as tn

    idata = tn.fit(workload.model(), workload.data(0), progress=False)
    size = f"{workload.n_rows:,} rows, {len(workload.terms)} terms, {workload.family}"
    with measured(f"`{call}`, {size}"):
        found = getattr(tn, call)(idata)
        if call != "check":
            rendered(found)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    workloads = [
        Workload("normal", 200, 2, 2),
        Workload("normal", 20_000, 5, 3),
        Workload("student_t", 200, 2, 2),
        Workload("student_t", 20_000, 4, 2),
    ]
    columns = [in_new_process(public_calls, workload) for workload in workloads]
    titles = (f"{w.family}, {w.n_rows:,} x {len(w.terms)}" for w in workloads)
    print("| First / repeated, ms |", " | ".join(titles), "|\n" + "|---" * 5 + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")
    columns = [in_new_process(batch_calls, count) for count in (100, 1000)]
    print("\n| First / repeated, ms | 100 baselines | 1,000 |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")
    print("\n| Job | Seconds | GB beyond the data |\n|---|---|---|", flush=True)
    in_new_process(huge_fit, 3, 3)
    in_new_process(huge_fit, 19, 1)
    in_new_process(huge_prediction)
    for family, n_covariates in [("normal", 3), ("normal", 8), ("student_t", 3)]:
        for call in ("check", "plot_retrodictive"):
            in_new_process(large_check, Workload(family, 200_000, n_covariates, 2), call)
