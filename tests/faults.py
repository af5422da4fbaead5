"""Data that the models beyond the plain one do not suit, each with the check that should fail."""

from collections import Counter

import numpy as np
from scipy import signal

import taylor_numpyro as tn
from tests.examples import fit_and_warnings
from tests.variants import MODELS, inputs, simulated

N_ROWS = 240


def _faults(rng, data):
    x, e, hours = data["x"] - 1, data["e"], data["hours"]
    f, shared = 1 + 0.3 * x, rng.standard_normal(6)[data["store"]]
    noise, bent = rng.standard_normal(N_ROWS), x**3 - 2.4 * x
    factor, drift = rng.gamma(3, 1 / 3, N_ROWS), signal.lfilter([0.66], [1, -0.75], noise)
    return {  # the model, the check, a word of its advice, and the response
        "overdispersed counts": (
            "poisson",
            "scatter",
            "negative_binomial",
            rng.poisson(hours * np.exp(f) * factor),
        ),
        "overdispersed trials": (
            "binomial",
            "scatter",
            "Hierarchy",
            rng.binomial(data["n"], 1 / (1 + np.exp(noise))),
        ),
        "extra zeros": (
            "negative binomial",
            "tails",
            "zeros",
            rng.poisson(8 * hours * np.exp(f)) * (noise > -1),
        ),
        "a cubic rate": ("poisson", "order", "x³", rng.poisson(hours * np.exp(f + 0.2 * bent))),
        "a cubic log odds": ("bernoulli", "order", "x³", rng.logistic(size=N_ROWS) < 0.8 * bent),
        "a cubic in groups": (
            "hierarchy",
            "order",
            "x³",
            f + 0.5 * shared + 0.15 * bent + 0.4 * noise,
        ),
        "understated errors": ("errors alone", "scatter", "leave `sigma` out", f + 1.3 * e * noise),
        "a bend in the scatter": (
            "scatter",
            "scatter",
            "raise its order",
            f + 0.2 * noise * np.exp(x**2 / 3),
        ),
        "a term left out": ("chosen terms", "order", "stop leaving", f + 0.4 * noise),
        "serial counts": (
            "poisson",
            "independence",
            "Hierarchy",
            rng.poisson(hours * np.exp(f + 0.4 * drift)),
        ),
    }


FAULTS = list(_faults(np.random.default_rng(0), inputs(N_ROWS)))


def report_on_fault(name, seed):
    """The report, the check that should fail, and a word of its advice."""
    data = inputs(N_ROWS, seed=seed)
    model, check, word, y = _faults(np.random.default_rng([seed, 1]), data)[name]
    return _report(MODELS[model], data | {"y": y}), check, word


def false_alarms(name, count):
    """How often each check fails on data from the model's own prior; "any" counts reports."""
    failed = Counter()
    for data, _ in simulated(name, N_ROWS, count=count):
        report = _report(MODELS[name], data)
        failed.update([*report.failed, *["any"] * (not report.ok)])
    return failed


def _report(model, data):
    return tn.check(fit_and_warnings(model, data, chains=2, progress=False)[0])
