import re

import numpy as np
import pytest
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.diagnostics.lack_of_fit import lack_of_fit
from taylor_numpyro.diagnostics.order import Data, Stated, model_basis
from taylor_numpyro.diagnostics.residuals import Residuals
from taylor_numpyro.polynomial.terms import terms_of
from tests.examples import chemreact, fit_and_warnings

ZIGZAG = np.array([0, 1, -1, 1, -1, 1, -1, 0, 0])  # which no low order follows


def standards(miss, seed=0):
    """Nine standards in triplicate, whose errors grow elevenfold."""
    rng = np.random.default_rng(seed)
    x = rng.permutation(np.repeat(np.arange(9), 3))
    errors = 0.05 * np.exp(0.3 * x)
    y = 1 + 2 * x + miss * ZIGZAG[x] + errors * rng.normal(size=27)
    return {"x": x, "e": errors, "y": y, "lab": np.arange(27) % 4}


def order_verdict(data, **options):
    prior = tn.ContainmentPrior((-30, 30), 30, sigma=5)
    model = tn.TaylorRegression("y", {"x": tn.Covariate(4, 4)}, 1, prior, **options)
    sampler = {"sampler": "exact"} if model.plain else {}
    return tn.check(fit_and_warnings(model, data, chains=2, **sampler)[0])["order"]


def reported(verdict):
    return float(re.findall(r"p[=<]([^)]+)\)", verdict.message)[-1])


def classical(x, y, whitening):
    """A line against a mean for each x, by generalized least squares."""
    line, means = np.vander(x, 2), np.unique(x) == x[:, None]
    less, more = (np.linalg.lstsq(whitening @ z, whitening @ y)[1][0] for z in (line, means))
    between, within = means.shape[1] - 2, len(x) - means.shape[1]
    return stats.f.sf((less - more) / between / (more / within), between, within)


@pytest.mark.parametrize("family", [tn.Normal(errors="e"), tn.Normal(errors="e", sigma=0)])
def test_known_errors_give_the_weighted_test(family):
    data = standards(0.15)
    expected = classical(data["x"], data["y"], np.diag(1 / data["e"]))
    assert expected == pytest.approx(0.0007046166)  # R's anova of two weighted lm's
    verdict = order_verdict(data, family=family)
    assert verdict.status == "fail"
    assert reported(verdict) == pytest.approx(expected, rel=0.1)
    assert order_verdict(standards(0), family=family).status == "pass"


@pytest.mark.parametrize(
    "options",
    [
        {"family": tn.Normal(sigma=0.3)},
        {"scatter": tn.Scatter(1, 3)},
        {"hierarchy": tn.Hierarchy("lab", 3)},
        {"family": "poisson"},
        {"family": "lognormal"},
    ],
)
def test_every_kind_of_model_shows_a_lack_of_fit_only_where_there_is_one(options):
    for miss, status, words in [(0.8, "fail", "pure error"), (0, "pass", "lack of fit (p=")]:
        data = standards(miss, seed=3)
        if options.get("family") == "poisson":
            rate = np.exp(3 + 0.1 * data["x"] + miss * ZIGZAG[data["x"]])
            data["y"] = np.random.default_rng(0).poisson(rate)
        elif options.get("family") == "lognormal":
            data["y"] = np.exp(data["y"])
        verdict = order_verdict(data, **options)
        assert verdict.status == status
        assert words in verdict.message


def test_correlated_noise_gives_the_generalized_test():
    x, y = (standards(0.3)[name] for name in "xy")
    whitening = np.eye(27) - 0.6 * np.eye(27, k=-1)
    stated = Stated(lambda rows: rows @ whitening.T, whitening @ y, y, 0, False, None, None, None)
    data = Data(x[None] * 1.0, y, terms_of(1, 1), [], stated)
    basis = model_basis(data.dx, data.terms, [], stated.whiten)
    fit = Residuals(basis, stated.y - basis @ stated.y @ basis, np.inf)
    assert lack_of_fit(fit, data).p == pytest.approx(classical(x, y, whitening))


def test_one_standard_far_off_is_a_lack_of_fit_but_one_wild_reading_is_not():
    data = standards(0)
    y = 1 + 2 * data["x"] + 0.1 * np.random.default_rng(1).normal(size=27)
    assert reported(order_verdict(data | {"y": y + 2 * (data["x"] == 4)})) <= 1e-9
    y[np.argmax(data["x"] == 4)] += 2
    assert order_verdict(data | {"y": y}).status == "pass"


def test_the_chemical_reaction_has_the_published_test():
    idata, published = chemreact()
    verdict = tn.check(idata)["order"]
    assert reported(verdict) == pytest.approx(published["lack_of_fit"]["p_value"], abs=0.006)


@pytest.mark.parametrize(
    ("x", "repeats", "reason"),
    [
        (np.arange(12), 1, "no run is replicated"),
        ([0, *range(12)], 1, "only one run is replicated"),
        ([0, 8] * 6, 1, "a term for each setting"),
        (np.arange(9), 2, "the very same responses"),
    ],
)
def test_a_test_that_cannot_be_made_says_why(x, repeats, reason):
    y = x + np.random.default_rng(0).normal(size=len(x))
    assert reason in order_verdict({"x": np.tile(x, repeats), "y": np.tile(y, repeats)}).message
