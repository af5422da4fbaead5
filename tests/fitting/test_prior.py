import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.__main__ import ice_cream_model
from tests.examples import coefficients, fit_and_warnings, line_data, line_model


def test_draws_follow_the_stated_priors():
    model = line_model(family="student_t", thresholds={("x",): (0, 5)})
    prior = tn.sample_prior(model).prior
    expected = [
        (prior["alpha"], stats.norm(10, 20 / 2.33)),
        (prior["beta1"], stats.norm(2.5, 2.5 / 2.33)),
        (prior["beta2"], stats.norm(0, 20 / 4.5**2 / 2.33)),
        (prior["sigma"], stats.halfnorm(0, 2 / 2.58)),
        (1 / prior["nu"], stats.halfnorm(0, 0.5)),
    ]
    for draws, distribution in expected:
        assert stats.kstest(draws.values.ravel(), distribution.cdf).pvalue > 0.001
    columns = np.array([draws.values.ravel() for draws, _ in expected])
    assert np.abs(np.corrcoef(columns) - np.eye(5)).max() < 4 / np.sqrt(4000)


def test_the_seed_decides_the_draws():
    first, again, other = (coefficients(tn.sample_prior(line_model(), seed=s)) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.isin(first, other).any()


def test_points_cover_the_neighborhood_or_one_step_evenly():
    covariates = {
        "a": tn.Covariate(1, 1, neighborhood=(0, 5)),
        "b": tn.Covariate(100, np.log(10), transform="log"),
    }
    model = dataclasses.replace(line_model(), covariates=covariates)
    x = tn.sample_prior(model).constant_data["x"].values
    assert_allclose(np.quantile(x, [0, 0.5, 1], axis=0), [[0, 10], [2.5, 100], [5, 1000]], 1e-4)


def test_a_prior_needs_no_response_and_works_like_a_fit(tmp_path):
    prior = tn.sample_prior(line_model(), {"x": [1, 2, 8], "y": [np.nan, "?", None]})
    tn.save(prior, tmp_path / "prior.nc")
    loaded = tn.load(tmp_path / "prior.nc")
    assert_array_equal(tn.predict(loaded, {"x": 4.5})["mu"][..., 0], prior.prior["alpha"])
    assert tn.with_predictive(loaded).prior_predictive["y"].shape == (1, 4000, 3)
    assert tn.summary(loaded).loc["alpha", "sd"] == pytest.approx(20 / 2.33, rel=0.05)
    with pytest.raises(ValueError, match="needs a result of `fit`"):
        tn.with_log_likelihood(loaded)


def test_the_mass_beyond_the_bounds_is_that_of_the_draws():
    prior = tn.sample_prior(ice_cream_model(), tn.datasets.ice_cream(), draws=20_000)
    table, f = tn.containment_table(prior, bounds=(0, 6000)), tn.posterior_polynomial(prior)
    alpha, at_rows = f([0, 0, 0]), f(prior.constant_data["x"].values - [75, 275, 1000])
    shares = [np.mean(np.abs(alpha - 3000) > 1000)]
    shares += [
        np.mean(np.abs(f(dx) - alpha) > 1000) for dx in [*np.diag([5, 50, 250]), [5, 50, 250]]
    ]
    shares += [np.mean(np.abs(at_rows - 3000) > 3000)]
    assert_allclose(table["outside"], shares, atol=4 * 0.5 / np.sqrt(20_000))


@given(order=st.integers(1, 4), n_covariates=st.integers(1, 3), bound=st.sampled_from([None, 1.0]))
def test_summed_terms_leave_delta_f_as_seldom_as_one_term(order, n_covariates, bound):
    thresholds = {("x",): bound} if bound and order > 1 else None
    model = line_model(order, names="xzw"[:n_covariates], summed=True, thresholds=thresholds)
    steps = tn.design_matrix(model.steps, order)[1:]
    assert 2.33 * np.linalg.norm(steps * model.priors.sd[1:]) == pytest.approx(20)
    assert tn.TaylorRegression.from_json(model.to_json()) == model


def test_a_summed_prior_refuses_what_it_cannot_mean():
    with pytest.raises(ValueError, match="give one number"):
        line_model(delta_f=[1, 2], summed=True)
    with pytest.raises(ValueError, match="leaves nothing"):
        line_model(summed=True, thresholds={("x",): (0, 5)})


def test_a_conflict_with_a_summed_prior_offers_a_total_that_ends_it():
    message = fit_and_warnings(line_model(6, delta_f=2, summed=True, sigma=1), line_data(200))[1]
    offered = float(message[tn.PriorConflictWarning].split("delta_f=")[1].split()[0])
    assert not fit_and_warnings(line_model(6, delta_f=offered, summed=True), line_data(200))[1]
