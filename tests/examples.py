"""The models and data that many tests share."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import taylor_numpyro as tn

REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"


def line_data(n=10, seed=0, noise=0.5):
    """x from 0 to 9, and y = 1 + 2x + noise."""
    x = np.linspace(0, 9, n)
    return {"x": x, "y": 1 + 2 * x + noise * np.random.default_rng(seed).standard_normal(n)}


def line_model(order=2, family="normal", names=("x",), covariate=None, **prior):
    """A model whose prior contains ``line_data``."""
    covariates = dict.fromkeys(names, covariate or tn.Covariate(4.5, 4.5))
    prior = {"intercept": (-10, 30), "delta_f": 20, "sigma": 2} | prior
    return tn.TaylorRegression("y", covariates, order, tn.ContainmentPrior(**prior), family=family)


def exact(model, data, **options):
    """A quick fit that compiles nothing."""
    return tn.fit(model, data, sampler="exact", **options)


def coefficients(idata):
    return tn.posterior_polynomial(idata).coefficients


def fit_and_warnings(model, data, **options):
    """A fit, and the text of each class of warning that it raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tn.TaylorWarning)
        idata = tn.fit(model, data, **options)
    return idata, {each.category: str(each.message) for each in caught}


def reference_data(stem):
    """A public data set and its description. The test is skipped without them."""
    if not (REFERENCE_DATA / f"{stem}.csv").exists():
        pytest.skip(f"{stem} is not in {REFERENCE_DATA}")
    description = json.loads((REFERENCE_DATA / f"{stem}.json").read_text(encoding="utf-8"))
    return pd.read_csv(REFERENCE_DATA / f"{stem}.csv"), description


def chemreact():
    """A fit of Myers, Montgomery and Anderson-Cook's reaction in two blocks, and their answers."""
    frame, description = reference_data("chemreact")
    model = tn.TaylorRegression(
        "Yield",
        {"Time": tn.Covariate(85, 5), "Temp": tn.Covariate(175, 5)},
        2,
        tn.ContainmentPrior((0, 200), 100, sigma=5),
        categoricals={"Block": tn.Categorical("B1", 100)},
    )
    return tn.fit(model, frame, draws=5000), description["published"]
