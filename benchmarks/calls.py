"""The time and memory of every public call, at two sizes and on a wide model, and of huge jobs."""

import contextlib
import inspect
import multiprocessing
import tempfile
import threading
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from .workloads import Workload


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def rendered(axes):
    from matplotlib import pyplot

    np.ravel(axes)[0].figure.canvas.draw()
    pyplot.close("all")


def fit_calls(tn, workload, scale):
    """Those on one fit. ``scale`` multiplies the points, runs and readings."""
    model, data, made = workload.model(), workload.data(0), {}
    points = {name: values[: 30 * scale] for name, values in data.items()}
    path, others = Path(tempfile.mkdtemp(), "fit.nc"), dict.fromkeys(workload.names[1:], 0)
    calls = {
        "fit": lambda: made.update(fit=tn.fit(model, data, progress=False)),
        "sample_prior": lambda: made.update(prior=tn.sample_prior(model, data)),
        "numpyro_model": lambda: tn.numpyro_model(model, data),
        "containment_table": lambda: tn.containment_table(made["prior"]),
        "plot_prior": lambda: rendered(tn.plot_prior(made["prior"])),
    }
    arguments = {
        "summary": (),
        "posterior_polynomial": (),
        "predict": (points,),
        "predict, quantiles": (points, {"quantiles": [0.05, 0.95]}),
        "slopes": (points,),
        "contrast": (points,),
        "inverse_predict": (np.linspace(1, 2, 3 * scale), {"fixed": others}),
        "with_predictive": (),
        "with_log_likelihood": (),
        "check": (),
        "relevance": (1,),
        "relevance_table": (1,),
        "histogram_table": (),
        "binned_table": (),
        "prediction_table": ("x0",),
        "term_table": (),
        "surface_table": (),
        "plot_histogram": (),
        "plot_binned": (),
        "plot_prediction": ("x0",),
        "plot_retrodictive": (),
        "plot_terms": (),
        "plot_surface": (),
        "plot_profiles": (),
        "stationary_point": (),
        "canonical_analysis": (),
        "ascent_path": (),
        "best_setting": (),
        "best_setting, a utility": ({"utility": lambda v: v["y"] - v["x0"] ** 2},),
        "next_runs": (5 * scale,),
        "save": (path,),
    }
    for label, given in arguments.items():
        calls[label] = _call(tn, label, lambda: made["fit"], *given)
    return calls | {
        "load": lambda: tn.load(path),
        "compare": lambda: tn.compare({"first": made["fit"], "second": made["fit"]}),
    }


def _call(tn, label, first, *given):
    """A last argument that is a dict of options is passed by keyword."""
    name, options = label.split(",")[0], {}
    if given and isinstance(given[-1], dict) and "y" not in given[-1]:
        *given, options = given
    finish = rendered if name.startswith("plot") else id
    return lambda: finish(getattr(tn, name)(first(), *given, **options))


def other_calls(tn, scale):
    """Those on other families, batches, searches, designs and polynomials."""
    import jax.numpy as jnp
    import numpyro

    line, made, quiet = Workload("normal", 1200 * scale, 1, 2), {}, {"progress": False}
    model, data, count = line.model(), line.data(0), 50 * scale
    data |= {"x0": np.linspace(-2, 2, line.n_rows), "g": np.arange(line.n_rows) % count}
    windows = {"baselines": {"x0": np.linspace(-2, 2, count)}}
    cube, dx = Workload("normal", 0, 3, 2).model(), np.ones((1000 * scale, 3))
    tensor, rng = np.ones((100 * scale, 5, 5, 5)), np.random.default_rng(0)

    def bowl(at):
        return sum((value - 1) ** 2 for value in at.values()) + rng.normal(0, 0.1)

    def fitted(workload):
        made[workload.family] = tn.fit(workload.model(), workload.data(0), **quiet)

    calls = {
        "fit, Student-t": lambda: fitted(Workload("student_t", 300 * scale, 3, 2)),
        "fit, Bernoulli": lambda: fitted(Workload("bernoulli", 300 * scale, 3, 2)),
        "fit, serial": lambda: fitted(Workload("normal", 300 * scale, 3, 2, extra="serial")),
        "check, serial": lambda: tn.check(made["normal"]),
        "fit, Poisson groups": lambda: fitted(Workload("poisson", 300 * scale, 3, 2, 20 * scale)),
        "check, Poisson groups": lambda: tn.check(made["poisson"]),
        "calibration_table": lambda: tn.calibration_table(made["bernoulli"]),
        "plot_calibration": lambda: rendered(tn.plot_calibration(made["bernoulli"])),
        "baseline_grid": lambda: tn.baseline_grid(model, data, count),
        "choose_half_width": lambda: tn.choose_half_width(model, data, **windows, **quiet),
        "fit_groups": lambda: tn.fit_groups(model, data, group="g", **quiet),
        "fit_baselines": lambda: made.update(
            batch=tn.fit_baselines(model, data, **windows, half_width={"x0": 4 / count}, **quiet)
        ),
    }
    on_batch = {"select": (5,), "predict, a batch": (windows["baselines"] | {"y": 0},)}
    on_batch |= dict.fromkeys(
        ["summary, a batch", "check, a batch", "baseline_table", "plot_baselines"], ()
    )
    calls |= {
        label: _call(tn, label, lambda: made["batch"], *given) for label, given in on_batch.items()
    }
    return calls | {
        "minimize": lambda: made.update(search=tn.minimize(bowl, cube, budget=100 * scale)),
        "maximize": lambda: tn.maximize(lambda at: -bowl(at), cube, budget=100 * scale),
        "plot_search": lambda: rendered(tn.plot_search(made["search"])),
        "factorial_design": lambda: tn.factorial_design(cube, center=3 * scale),
        "composite_design": lambda: tn.composite_design(cube, center=3 * scale),
        "box_behnken_design": lambda: tn.box_behnken_design(cube, center=3 * scale),
        "design_matrix": lambda: tn.design_matrix(dx, 3),
        "from_tensor": lambda: made.update(entries=tn.from_tensor(tensor, 3)),
        "to_tensor": lambda: tn.to_tensor(made["entries"], 5, 3),
        "expand": lambda: tn.expand(lambda x: jnp.exp(x.sum()), np.zeros(3 + 5 * (scale > 1)), 3),
        "sample_polynomial": lambda: numpyro.handlers.seed(tn.sample_polynomial, 0)(
            "f", cube.covariates, 2, cube.prior
        )(jnp.asarray(dx)),
    }


def column(workload, scale):
    """Each call's first and repeated time in ms, and the peak MB that Python and NumPy took."""
    import taylor_numpyro as tn

    warnings.simplefilter("ignore", tn.TaylorWarning)
    calls, cells = fit_calls(tn, workload, scale or 1), {}
    if scale:
        calls |= other_calls(tn, scale)
    for label, call in calls.items():
        first = seconds(call)
        again = median(seconds(call) for _ in range(3 if first < 1 else 1))
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cells[label] = f"{1e3 * first:,.0f} / {1e3 * again:,.0f} / {peak / 1e6:,.0f}"
    functions = {name for name in tn.__all__ if inspect.isfunction(getattr(tn, name))}
    assert not scale or functions <= cells.keys(), functions - cells.keys()
    return cells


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
    sizes = [(300, 3, 2, 1), (3000, 3, 2, 10), (3000, 5, 3, 0)]
    columns = [in_new_process(column, Workload("normal", *size[:3]), size[3]) for size in sizes]
    print("| First ms / repeated ms / MB | Usual | Ten times | Wide |\n" + "|---" * 4 + "|")
    for name in columns[0]:
        print(f"| `{name.replace(',', '`,', 1)}{'`' * (',' not in name)} |", end=" ")
        print(" | ".join(each.get(name, "") for each in columns), "|")
    print("\n| Job | Seconds | GB beyond the data |\n|---|---|---|", flush=True)
    in_new_process(huge_fit, 3, 3)
    in_new_process(huge_fit, 19, 1)
    in_new_process(huge_prediction)
    for family, n_covariates in [("normal", 3), ("normal", 8), ("student_t", 3)]:
        for call in ("check", "plot_retrodictive"):
            in_new_process(large_check, Workload(family, 200_000, n_covariates, 2), call)
