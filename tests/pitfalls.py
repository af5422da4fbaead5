"""Data on which local fits go wrong unless they are guarded: each case, and how a batch fares."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import taylor_numpyro as tn
from tests.batches import quietly
from tests.curves import amplitude, slope_of

STATED = tn.ContainmentPrior((-4, 4), 8, sigma=4)  # the numbers of from_range(-4, 4)
RANGE = tn.ContainmentPrior.from_range(-4, 4)
SHARP = {
    "step": lambda x: 1.0 * (x > 0.43),
    "square wave": lambda x: np.sign(np.sin(25 * x)),
    "spike": lambda x: np.exp(-(((x - 0.4) / 0.008) ** 2)),
    "kinks": lambda x: np.abs(np.sin(12 * x)),
    "steep": lambda x: np.tanh(80 * (x - 0.5)),
    "13 waves": lambda x: np.sin(80 * x),
    "Doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
}


def model_of(baseline, delta_x, order, prior=RANGE, **options):
    return tn.TaylorRegression("y", {"x": tn.Covariate(baseline, delta_x)}, order, prior, **options)


def logistic(x):
    return 2 / (1 + np.exp(-20 * (x - 0.5)))


def steep(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, 400)
    return {"x": x, "y": logistic(x) + 0.25 * rng.standard_normal(400)}


def fast_wave(x):
    return np.sin(1.5 * x)


def gapped(seed):
    """No rows from 3 to 7."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, 300) + 7 * rng.integers(2, size=300)
    return {"x": x, "y": fast_wave(x) + 0.2 * rng.standard_normal(300)}


def slow_wave(x):
    return np.sin(x / 2)


def whole_numbers(seed, curve=slow_wave, repeats=20):
    x = np.repeat(np.arange(11.0), repeats)
    return {"x": x, "y": curve(x) + 0.1 * np.random.default_rng(seed).standard_normal(len(x))}


def autoregressive(rng, n_rows, rho):
    """Noise of sd 1."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal(n_rows + 200))[200:]


def series(seed, rho, curve=np.zeros_like, n_rows=200):
    """By turns, x is even or random, and the noise is 1%, 5% or 20% of the curve's amplitude."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 1, n_rows)) if seed % 2 else np.linspace(0, 1, n_rows)
    size = (0.01, 0.05, 0.2)[seed % 3] * (amplitude(curve) or 1)
    return {"x": x, "y": curve(x) + size * autoregressive(rng, n_rows, rho)}


def refused(data, model=None):
    """Whether ``choose_half_width`` finds the noise correlated."""
    model = model or model_of(0.5, 0.1, 3)
    try:
        quietly(tn.choose_half_width, model, data, baselines={"x": [0.5]}, candidates={"x": [0.3]})
    except ValueError as error:
        return "correlated" in str(error)
    return False


class Outcome(NamedTuple):
    """For each baseline. A miss is a 90% interval without the truth."""

    value_missed: np.ndarray
    slope_missed: np.ndarray
    flagged: np.ndarray
    blank: np.ndarray


def outcome(model, data, x, curve, half_width=None, **options):
    """With chosen half-widths, unless one is given."""
    options = {"sampler": "exact", "chains": 1, "baselines": {"x": x}, "progress": False} | options
    if half_width is None:
        half_width = quietly(tn.choose_half_width, model, data, baselines={"x": x})["x"]
    batch = quietly(tn.fit_baselines, model, data, half_width={"x": half_width}, **options)
    draws = batch.posterior["alpha"].values, batch.posterior["beta1"].values[..., 0]
    low, high = np.quantile(draws, [0.05, 0.95], axis=(1, 2))
    truth = np.array([curve(x), slope_of(curve, x)])
    flagged = batch.constant_data["flags"].values.any(axis=1)
    return Outcome(*((truth < low) | (high < truth)), flagged, np.isnan(low[0]))


def outcomes(model, sets, x, curve, **options):
    """The same for several data sets, along a first axis."""
    found = [outcome(model, data, x, curve, **options) for data in sets]
    return Outcome(*np.swapaxes(found, 0, 1))
