"""A wave with many baselines, and the means to compare a batch's fits."""

import dataclasses
import warnings

import numpy as np

import taylor_numpyro as tn

WINDOWS = {"baselines": {"x": [1.0, 3.0, 5.0, 7.0, 9.0]}, "half_width": {"x": 0.8}}


def wave(n_rows=200, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n_rows)
    return {"x": x, "y": np.sin(x) + noise * rng.standard_normal(n_rows)}


def wave_model(family="normal", order=2, **covariate):
    prior = tn.ContainmentPrior((-3, 3), 4, sigma=1)
    x = tn.Covariate(5, 1, **covariate)
    return tn.TaylorRegression("y", {"x": x}, order, prior, family=family)


def moved(model, **places):
    """The model with some covariates at (baseline, neighborhood)."""
    changed = {
        name: dataclasses.replace(model.covariates[name], baseline=at, neighborhood=window)
        for name, (at, window) in places.items()
    }
    return dataclasses.replace(model, covariates=dict(model.covariates) | changed)


def subset(data, rows):
    return {name: np.asarray(values)[rows] for name, values in data.items()}


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tn.TaylorWarning)
        return function(*arguments, **options)


def draws_of(idata):
    """Every variable, side by side along a last axis."""
    parts = [
        each.values if "term" in each.dims[-1] else each.values[..., None]
        for each in idata.posterior.data_vars.values()
    ]
    return np.concatenate(parts, axis=-1)


def flags_of(batch):
    flags = batch.constant_data["flags"]
    return [set(flags["flag"].values[each]) for each in flags.values]
