"""Models and simulated data, each adequate or with one known fault."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import taylor_numpyro as tn
from taylor_numpyro import datasets
from taylor_numpyro.__main__ import ice_cream_model


class Scenario(NamedTuple):
    fault: str | None  # the check that should fail
    model: tn.TaylorRegression
    data: Callable  # of a seed
    group: str | None = None


def about(data, order, delta_x, reach, **prior):
    """A model at a case study scenario's baseline, for a response within ±reach."""
    *names, response = data
    covariates = {n: tn.Covariate(at, delta_x) for n, at in zip(names, data.baseline, strict=True)}
    bounds = dataclasses.replace(tn.ContainmentPrior.from_range(-reach, reach), **prior)
    return tn.TaylorRegression(response, covariates, order, bounds)


def from_case_study(fault, simulate, order, delta_x, reach, prior=(), **options):
    model = about(simulate(**options), order, delta_x, reach, **dict(prior))
    return Scenario(fault, model, lambda seed: simulate(seed=seed, **options))


def ice_cream(fault, order=2, **prior):
    model = ice_cream_model()
    model = dataclasses.replace(model, order=order, prior=dataclasses.replace(model.prior, **prior))
    return Scenario(fault, model, lambda seed: datasets.ice_cream(seed=seed))


def uniform(fault, n_rows, n_covariates, noise, *, order=1, in_order=False, group=None):
    """A plane over [-1, 1], plus ``noise(rng, x1)``."""
    names = [f"x{i + 1}" for i in range(n_covariates)]

    def data(seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (n_covariates, n_rows))
        x[0] = np.sort(x[0]) if in_order else x[0]
        others = {"y": x.sum(axis=0) + noise(rng, x[0]), "store": np.arange(n_rows) % 10}
        return dict(zip(names, x, strict=True)) | others

    covariates = dict.fromkeys(names, tn.Covariate(0, 1))
    model = tn.TaylorRegression("y", covariates, order, tn.ContainmentPrior.from_range(-20, 20))
    return Scenario(fault, model, data, group)


def normal(rng, x):
    return rng.standard_normal(len(x))


def tripling(rng, x):
    return (2 + x) * normal(rng, x)


def autoregressive(rng, x):
    return lfilter([1], [1, -0.5], rng.standard_normal(len(x) + 30))[30:]


def by_store(rng, x):
    return normal(rng, x) + np.resize(0.8 * rng.standard_normal(10), len(x))


def robust(scenario):
    return scenario._replace(model=dataclasses.replace(scenario.model, family="student_t"))


_LOW_ORDERS = {
    "order 1 for a curve (3.1.5)": from_case_study(
        "order", datasets.curve, 1, 1, 5, baseline=-1, spread=0.3
    ),
    "order 1 for a quadratic (3.2.2)": from_case_study("order", datasets.quadratic, 1, 4, 100),
    "order 1 for ice cream (3.3.3)": ice_cream("order", order=1),
}
_CORRELATED = from_case_study(None, datasets.quadratic, 2, 4, 100, correlated=True)
_HEAVY_CURVE = from_case_study("tails", datasets.heavy_tailed_curve, 1, 0.1, 10)
_HEAVY_WIDE = from_case_study("tails", datasets.heavy_tailed_plane, 1, 4, 100, spread=2)
_TIGHT = {"delta_f": 1.2}  # The steepest slope moves f by 12 over a step.

SCENARIOS = {
    "ice cream": ice_cream(None),
    "plane, correlated (3.2.3)": from_case_study(None, datasets.plane, 1, 4, 100, correlated=True),
    "quadratic, correlated (3.2.3)": _CORRELATED,
    "20 rows, 6 terms": uniform(None, 20, 2, normal, order=2),
    "5,000 rows in order, with groups": uniform(
        None, 5000, 3, normal, in_order=True, group="store"
    ),
    "ice cream, Student-t": robust(ice_cream(None)),
    "quadratic, correlated (3.2.3), Student-t": robust(_CORRELATED),
    "heavy tails (3.1.7), Student-t": robust(_HEAVY_CURVE)._replace(fault=None),
    "heavy tails, wide (3.2.4), Student-t": robust(_HEAVY_WIDE)._replace(fault=None),
    **_LOW_ORDERS,
    **{f"{name}, Student-t": robust(scenario) for name, scenario in _LOW_ORDERS.items()},
    "heavy tails (3.1.7)": _HEAVY_CURVE,
    "heavy tails (3.2.4)": from_case_study("tails", datasets.heavy_tailed_plane, 1, 1, 100),
    "heavy tails, wide (3.2.4)": _HEAVY_WIDE,
    "noise triples, 100 rows, 1 covariate": uniform("scatter", 100, 1, tripling),
    "noise triples, 200 rows, 3 covariates": uniform("scatter", 200, 3, tripling, order=2),
    "AR(0.5) in row order, 100 rows": uniform("independence", 100, 3, autoregressive),
    "AR(0.5) along x, 100 rows": uniform("independence", 100, 1, autoregressive, in_order=True),
    "10 groups, 200 rows": uniform("independence", 200, 2, by_store, group="store"),
    "intercept misses, ice cream": ice_cream("prior", intercept=(4000, 6000)),
    "intercept misses (3.2.6)": from_case_study(
        "prior", datasets.objective, 2, 0.2, 50, {"intercept": (-23.3, 23.3)}
    ),
    "slopes ten times too tight, plane": from_case_study("prior", datasets.plane, 1, 4, 50, _TIGHT),
    "slopes ten times too tight, ice cream": ice_cream("prior", delta_f=[25, 1000]),
}


def failure_rates(scenario, seeds, **options):
    """The share of data sets on which each check fails, any does, and each is first to fix."""
    counts = Counter()
    for seed in seeds:
        data = scenario.data(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tn.TaylorWarning)
            idata = tn.fit(scenario.model, data, progress=False, **options)
        failed = tn.check(idata, data, group=scenario.group).failed
        counts.update([*failed, *(["any", f"first {failed[0]}"] if failed else [])])
        counts["other"] += bool(set(failed) - {scenario.fault})
    return Counter({name: count / len(seeds) for name, count in counts.items()})
