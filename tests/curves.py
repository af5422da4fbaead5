"""Smooth curves on [0, 1] that the half-width rule was not tuned to, and its success on them."""

import numpy as np
from scipy.special import j0

import taylor_numpyro as tn
from tests.batches import quietly

CURVES = {
    "damped wave": lambda x: np.exp(-2.5 * x) * np.cos(15 * x),
    "two peaks": lambda x: np.exp(-60 * (x - 0.3) ** 2) + 0.6 * np.exp(-150 * (x - 0.72) ** 2),
    "Bessel": lambda x: j0(14 * x),
    "saturation": lambda x: x / (0.12 + x),
    "Gompertz": lambda x: np.exp(-9 * np.exp(-7 * x)),
    "beats": lambda x: np.sin(7 * x) + 0.4 * np.sin(17 * x + 1),
    "sixth power": lambda x: (2 * x - 0.9) ** 6,
}


def slope_of(curve, x):
    return (curve(x + 1e-6) - curve(x - 1e-6)) / 2e-6


def amplitude(curve):
    return np.ptp(curve(np.linspace(0, 1, 1001))) / 2


def simulated(curve, n_rows, noise, seed, even=False):
    """Rows whose noise has an sd of this share of the curve's amplitude."""
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, n_rows) if even else rng.uniform(0, 1, n_rows)
    return {"x": x, "y": curve(x) + noise * amplitude(curve) * rng.standard_normal(n_rows)}


def covered(curve, data, order, n_baselines):
    """The shares of 90% intervals that hold the value and the slope; the baselines and slopes."""
    size = amplitude(curve)
    prior = tn.ContainmentPrior((-5 * size, 5 * size), 10 * size, sigma=size)
    model = tn.TaylorRegression("y", {"x": tn.Covariate(0.5, 0.1)}, order, prior)
    grid = tn.baseline_grid(model, data, n_baselines)
    known = {"assume_independent": True, "progress": False}  # so that every data set counts
    widths = tn.choose_half_width(model, data, baselines=grid, **known)
    batch = quietly(
        tn.fit_baselines, model, data, baselines=grid, half_width=widths, sampler="exact"
    )
    table, x = tn.summary(batch), grid["x"]
    value, slope = (table.xs(term, level="term") for term in ("alpha", "beta1[x]"))
    pairs = (value, curve(x)), (slope, slope_of(curve, x))
    shares = [np.mean((found["5%"] < true) & (true < found["95%"])) for found, true in pairs]
    return *shares, x, slope["mean"].to_numpy()
