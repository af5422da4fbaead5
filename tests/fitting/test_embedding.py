import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.util import log_density
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.runtime import enable_x64
from tests.calibration import uniformity
from tests.references import plain_problem
from tests.variants import BASE, MODELS, all_draws, largest_gap, plain, simulated


def both_polynomials(dx, y=None):
    """The "scatter" variant, from building blocks."""
    mean = tn.sample_polynomial("mean", BASE.covariates, 2, BASE.prior)
    prior = tn.ContainmentPrior((-1e-9, 1e-9), 0.8)
    stretch = tn.sample_polynomial("stretch", BASE.covariates, 1, prior)
    sigma = numpyro.sample("sigma", dist.HalfNormal(1.5 / 2.58))
    numpyro.sample("y", dist.Normal(mean(dx), sigma * jnp.exp(stretch(dx))), obs=y)


def test_a_polynomial_has_the_containment_prior_in_the_users_precision():
    prior = dataclasses.replace(BASE.prior, thresholds={"x": (1, 3)})

    def model():
        f = tn.sample_polynomial("f", BASE.covariates, 2, prior, without=[("z", "z")])
        numpyro.deterministic("entries", f.coefficients)

    found = Predictive(model, num_samples=3000)(jax.random.key(0))
    _, _, mean, sd, _ = plain_problem(
        dataclasses.replace(BASE, prior=prior), {"x": [], "z": [], "y": []}
    )
    entries = np.asarray(found["entries"])
    assert (entries.dtype, found["f_beta2"].shape) == (np.float32, (3000, 2))
    assert not entries[:, -1].any()
    assert stats.kstest((entries[:, :-1] - mean[:-1]) / sd[:-1], "norm").pvalue.min() > 0.001


@pytest.mark.slow
def test_two_polynomials_in_one_model_give_the_scatter_fit_and_are_calibrated():
    sets = simulated("scatter", 30, count=100)
    dx = np.column_stack([each.offset(sets[0][0][name]) for name, each in BASE.covariates.items()])

    @jax.jit
    def run(key, y):
        mcmc = MCMC(NUTS(both_polynomials), num_warmup=300, num_samples=990, progress_bar=False)
        mcmc.run(key, dx, y)
        names = "mean_alpha", "mean_beta1", "mean_beta2", "sigma", "stretch_beta1"
        return jnp.column_stack([mcmc.get_samples()[name] for name in names])

    theirs = np.array([run(jax.random.key(seed), sets[0][0]["y"]) for seed in range(4)])
    assert largest_gap(all_draws(tn.fit(MODELS["scatter"], sets[0][0])), theirs) < 4.5
    ranks = [
        np.sum(np.asarray(run(jax.random.key(seed), data["y"]))[::10] < truth[None], axis=0)
        for seed, (data, truth) in enumerate(sets)
    ]
    assert uniformity(ranks).min() > 0.001


@pytest.mark.parametrize("name", ["binomial", "negative binomial", "varying slopes", "everything"])
def test_the_exposed_model_has_the_likelihood_of_the_plain_one(name):
    ((data, _),), model = simulated(name, 12), MODELS[name]
    with enable_x64(True):
        ours = jax.jit(lambda key: _values(tn.numpyro_model(model, data), key))(jax.random.key(0))
        sites = [
            *ours["alpha"][None],
            *ours.get("beta1", ()),
            *ours["beta2"],
            *ours.get("linear", ()),
        ]
        names = handlers.trace(handlers.seed(plain, 0)).get_trace(model, data, 6)
        values = dict(zip(names, sites, strict=False))
        values |= {key: ours[key] for key in model.family.parameters}
        if model.scatter:
            values["scatter"] = ours["scatter_beta1"]
        if model.hierarchy:
            values |= {"sds": ours["group_sd"], "u": ours["z_group_effect"].T}
            values["partials"] = ours.get("z_group_corr")
        theirs = log_density(plain, (model, data, 6, data["y"]), {}, values)[1]["y"]
        assert_allclose(ours["likelihood"], theirs["fn"].log_prob(data["y"]).sum(), rtol=1e-6)


def _values(model, key):
    sites = handlers.trace(handlers.seed(model, key)).get_trace()
    likelihood = sites["y"]["fn"].log_prob(sites["y"]["value"]).sum()
    return {name: site["value"] for name, site in sites.items()} | {"likelihood": likelihood}


@pytest.mark.slow
def test_svi_on_the_exposed_model_finds_the_posterior():
    ((data, _),) = simulated("poisson", 30)
    model = tn.numpyro_model(MODELS["poisson"], data)
    with jax.numpy_rank_promotion("allow"):  # which NumPyro's guides need
        guide = AutoMultivariateNormal(model)
        svi = SVI(
            model, guide, numpyro.optim.Adam(lambda step: 0.05 / (1 + step / 100)), Trace_ELBO(8)
        )
        found = svi.run(jax.random.key(0), 3000, progress_bar=False).params
        slopes = guide.sample_posterior(jax.random.key(1), found, sample_shape=(2000,))["beta1"]
    exact = tn.fit(MODELS["poisson"], data).posterior["beta1"].values
    assert np.all(np.abs(slopes.mean(axis=0) - exact.mean((0, 1))) < 0.2 * exact.std((0, 1)))


def test_the_exposed_model_simulates_serial_noise_and_needs_its_levels():
    data = {"x": [1, 1], "z": [0, 0], "t": [0, 2]}
    model = dataclasses.replace(BASE, family=tn.Normal(sigma=2, times="t", timescale=8))
    found = Predictive(tn.numpyro_model(model, data), num_samples=4000)(jax.random.key(0))
    scores = np.asarray(found["y"] - found["alpha"][:, None]) / 2
    kept = np.exp(-2 / np.asarray(found["timescale"])).mean()
    assert_allclose(np.cov(scores.T), [[1, kept], [kept, 1]], atol=0.08)
    with pytest.raises(ValueError, match="Hierarchy 'store' needs its `levels`"):
        tn.numpyro_model(MODELS["hierarchy"], data | {"store": [1, 2]})


def test_importing_arviz_first_breaks_neither_a_fit_nor_numpyro():
    program = (
        "import arviz, taylor_numpyro as tn; tn.Poisson; import numpyro; "
        "model = tn.TaylorRegression('y', {'x': tn.Covariate(0, 1)}, 0, "
        "tn.ContainmentPrior((-3, 3), 1), family='poisson'); "
        "tn.fit(model, {'x': [0], 'y': [1]}); numpyro.factor('f', 0.0)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
