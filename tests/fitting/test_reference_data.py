"""Published answers: NIST's certified least squares, and posteriordb's reference posterior."""

import numpy as np
import pytest

import taylor_numpyro as tn
from tests.examples import coefficients, reference_data
from tests.references import mcse


@pytest.mark.parametrize("sampler", ["nuts", "exact"])
@pytest.mark.parametrize("prior", ["100 times", "one huge bound"])
@pytest.mark.parametrize("name", ["filip", "pontius", "longley", "wampler4"])
def test_nist_certified_values(name, prior, sampler):
    data, about = reference_data(f"nist_{name}")
    certified, names, order = about["published"], about["predictors"], about["degree"]
    bounds = 100 * np.maximum(np.abs(certified["estimates"]), certified["standard_errors"])
    terms = [(name,) * k for k in range(1, order + 1) for name in names]
    thresholds = dict(zip(terms, bounds[1:], strict=True)) if prior == "100 times" else None
    sigma = 100 * certified["residual_sd"]
    model = tn.TaylorRegression(
        "y",
        dict.fromkeys(names, tn.Covariate(0, 1)),
        order,
        tn.ContainmentPrior((-bounds[0], bounds[0]), 1e12, sigma=sigma, thresholds=thresholds),
    )
    draws = coefficients(tn.fit(model, data, sampler=sampler))
    assert np.all(np.abs(draws.mean((0, 1)) - certified["estimates"]) < 4 * mcse(draws))

    # With σ flat, the posterior is a t with one degree of freedom fewer than least squares has.
    spare = certified["residual_df"]
    squares = (draws - certified["estimates"]) ** 2
    variances = np.square(certified["standard_errors"]) * spare / (spare - 3)
    assert np.all(np.abs(squares.mean((0, 1)) - variances) < 4 * mcse(squares))


@pytest.mark.parametrize("sampler", ["nuts", "exact"])
def test_kilpisjarvi(sampler):
    data, about = reference_data("posteriordb_kilpisjarvi")
    alpha, beta = about["priors"]["alpha"], about["priors"]["beta"]
    intercept = alpha["mean"] + 2.33 * alpha["sd"] * np.array([-1, 1])
    prior = tn.ContainmentPrior(intercept, 2.33 * beta["sd"], sigma=1e4)
    idata = tn.fit(
        tn.TaylorRegression("y", {"x": tn.Covariate(0, 1)}, 1, prior), data, sampler=sampler
    )
    draws = np.dstack([coefficients(idata), idata.posterior["sigma"]])

    published, derived = about["published"], about["from_reference_draws"]
    error = np.hypot(mcse(draws), published["mcse_mean"])
    assert np.all(np.abs(draws.mean((0, 1)) - published["mean"]) < 4 * error)
    sd = draws.std((0, 1))
    error = np.hypot(mcse((draws - draws.mean((0, 1))) ** 2) / (2 * sd), derived["mcse_sd"])
    assert np.all(np.abs(sd - derived["sd"]) < 4 * error)
