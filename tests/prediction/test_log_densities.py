"""The log prior and the joint log likelihood, at draws from the prior, which need no sampler."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import taylor_numpyro as tn
from taylor_numpyro.data.reading import read_table
from taylor_numpyro.model.correlation import correlations, log_density
from taylor_numpyro.results.container import unpack
from taylor_numpyro.results.layout import build_result, read_result
from tests.examples import exact, line_data, line_model

ROWS = np.arange(8)
DATA = {"x": ROWS / 2, "w": np.sin(ROWS), "t": ROWS[::-1] ** 1.5, "y": 1 + ROWS % 3}
DATA |= {"shop": np.array(["a", "b"])[ROWS % 2], "store": ROWS % 3}


def stand_in(**options):
    """A result whose posterior holds draws from the prior."""
    prior = tn.ContainmentPrior((-1, 3), 1, sigma=1.5, thresholds={("x",): (0, 2)})
    model = tn.TaylorRegression("y", {"x": tn.Covariate(1, 2)}, 2, prior, **options)
    drawn = read_result(tn.sample_prior(model, DATA, draws=6))
    table = read_table(model, DATA, response=True, missing="raise")
    values = drawn.values.reshape(-1, 2, 3)
    return build_result(
        dataclasses.replace(drawn, table=table, values=values, sampler="nuts", coords={})
    )


def normal(low, high):
    return stats.norm((low + high) / 2, (high - low) / 2 / 2.33)


def half_normal(bound):
    return stats.halfnorm(scale=np.divide(bound, 2.58))


def test_each_log_prior_is_scipys():
    idata = stand_in(
        family=tn.Normal(times="t", timescale=8),
        categoricals={"shop": tn.Categorical("a", 4, slopes=3)},
        linear={"w": (-1, 2)},
        scatter=tn.Scatter(1, 0.8),
        hierarchy=tn.Hierarchy("store", 1.2, terms={"x": 0.6}),
    )
    expected = {
        "alpha": normal(-1, 3),
        "beta1": normal(0, 2),
        "beta2": normal(-1 / 4, 1 / 4),
        "shift": normal(-4, 4),
        "slope_shift": normal(-3 / 2, 3 / 2),
        "linear": normal(-1, 2),
        "sigma": half_normal(1.5),
        "timescale": half_normal(8),
        "scatter_beta1": normal(-0.4, 0.4),
        "group_sd": half_normal([1.2, 0.3]),
    }
    found = tn.with_log_likelihood(idata, joint=True).log_prior
    assert set(found.data_vars) == {*expected, "group_corr"}
    for name, prior in expected.items():
        assert found[name].coords.equals(idata.posterior[name].coords)
        assert_allclose(found[name], prior.logpdf(idata.posterior[name]))
    correlation = idata.posterior["group_corr"].values[..., 0]
    angle = stats.norm(0, np.pi / np.sqrt(12)).logpdf(np.arctanh(correlation))
    assert_allclose(found["group_corr"], angle - np.log1p(-(correlation**2)))


def test_the_log_priors_of_nu_and_of_the_dispersion():
    heavy = tn.with_log_likelihood(stand_in(family="student_t"))
    expected = stats.halfnorm(scale=0.5).logpdf(1 / heavy.posterior["nu"])
    assert_allclose(heavy.log_prior["inverse_nu"], expected)
    counts = tn.with_log_likelihood(stand_in(family=tn.NegativeBinomial(dispersion=2)))
    expected = half_normal(2).logpdf(counts.posterior["dispersion"])
    assert_allclose(counts.log_prior["dispersion"], expected)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_the_correlations_density_is_their_scores_over_a_numerical_jacobian(count):
    scores = np.random.default_rng(count).standard_normal((special.comb(count, 2, exact=True), 1))
    steps = 1e-6 * np.eye(len(scores))
    jacobian = (correlations(count, scores + steps) - correlations(count, scores - steps)) / 2e-6
    expected = stats.norm.logpdf(scores).sum() - np.linalg.slogdet(jacobian).logabsdet
    assert_allclose(log_density(count, correlations(count, scores)), expected, atol=1e-6)


def test_the_joint_likelihood_of_a_series_is_multivariate_normal():
    idata = stand_in(family=tn.LogNormal(times="t", timescale=8))
    drawn, dx, logs = idata.posterior.isel(chain=1, draw=2), DATA["x"] - 1, np.log(DATA["y"])
    f = drawn["alpha"].item() + drawn["beta1"].item() * dx + drawn["beta2"].item() * dx**2
    near = np.exp(-np.abs(DATA["t"][:, None] - DATA["t"]) / drawn["timescale"].item())
    expected = stats.multivariate_normal(f, drawn["sigma"].item() ** 2 * near).logpdf(logs)
    joint = tn.with_log_likelihood(idata, joint=True)
    assert_allclose(joint.log_likelihood["y"][1, 2], expected - logs.sum())
    # Power-scaling would add up the rows' densities, which do not give this.
    assert "log_prior" not in unpack(tn.with_log_likelihood(joint))


def test_the_joint_likelihood_of_independent_rows_is_their_sum():
    idata = exact(line_model(), line_data())
    rows = tn.with_log_likelihood(idata).log_likelihood["y"]
    assert_allclose(tn.with_log_likelihood(idata, joint=True).log_likelihood["y"], rows.sum("obs"))
