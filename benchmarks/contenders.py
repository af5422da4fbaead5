"""Each contender, with the best settings found for it.

A contender takes a workload and returns ``fit(data, seed)``, which is timed, and which returns
a mapping from parameter names to draws over (chain, draw, ...).
"""

import logging
import tempfile
from pathlib import Path

import numpy as np

from .workloads import DISPERSION, GROUP_SD, INTERCEPT, SCATTER, SIGMA, TIMESCALE

CHAINS, DRAWS, WARMUP = 4, 1000, 500
SIGMA_SCALE = SIGMA / 2.58


def ours(workload, sampler="nuts"):
    import taylor_numpyro as tn

    model = workload.model()
    return lambda data, seed: tn.fit(model, data, seed=seed, sampler=sampler).posterior


def exact(workload):
    return ours(workload, sampler="exact")


def importance(workload):
    return ours(workload, sampler="importance")


def nutpie(workload, adaptation="low_rank", centered=False):
    import nutpie
    import pymc as pm

    def columns(data):
        found = {"design": workload.scaled_design(data), "y": data["y"].astype(float)}
        if workload.extra == "scatter":
            found["x"] = np.column_stack([data[name] for name in workload.names])
        if workload.family == "lognormal":
            found["y"] = np.log(found["y"])
        if "size" in data and workload.family != "bernoulli":
            found["size"] = (
                np.diff(data["size"]) if workload.extra == "serial" else 1.0 * data["size"]
            )
        return found

    with pm.Model() as model:
        given = {name: pm.Data(name, each) for name, each in columns(workload.data(0)).items()}
        f = given["design"] @ pm.Normal("beta", 0, 1, shape=len(workload.terms))
        if workload.n_groups:
            sd = pm.HalfNormal("group_sd", GROUP_SD / 2.58)
            effects = pm.Normal("scores", 0, sd if centered else 1, shape=workload.n_groups)
            f += (effects if centered else sd * effects)[workload.data(0)["group"]]
        _pymc_likelihood(workload, f, **given)
    compiled = nutpie.compile_pymc_model(model)

    def fit(data, seed):
        return nutpie.sample(
            compiled.with_data(**columns(data)),
            chains=CHAINS,
            draws=DRAWS,
            seed=seed,
            adaptation=adaptation,
            save_warmup=False,
            progress_bar=False,
        ).posterior

    return fit


def nutpie_diagonal(workload):
    return nutpie(workload, "diag")


def nutpie_centered(workload):
    return nutpie(workload, centered=True)


def nutpie_centered_diagonal(workload):
    return nutpie(workload, "diag", centered=True)


def _pymc_likelihood(workload, f, y, design, size=1, x=None):
    """Counts are written by hand, without their constant terms, since PyMC's own are slower."""
    import pymc as pm

    family = workload.family
    if family in ("bernoulli", "binomial"):
        return pm.Potential("obs", y * f - size * pm.math.log1pexp(f))
    if family == "poisson":
        return pm.Potential("obs", y * f - size * pm.math.exp(f))
    if family == "negative_binomial":
        alpha = pm.HalfNormal("dispersion", DISPERSION / 2.58) ** -2
        return pm.NegativeBinomial("obs", mu=size * pm.math.exp(f), alpha=alpha, observed=y)
    sd = pm.HalfNormal("sigma", SIGMA_SCALE)
    if family == "student_t":
        nu = 1 / (pm.HalfNormal("inverse_nu", 0.5) + 1e-8)
        return pm.StudentT("obs", nu=nu, mu=f, sigma=sd, observed=y)
    if workload.extra == "scatter":
        log_sd = pm.math.log(sd) + x @ pm.Normal(
            "scatter", 0, SCATTER / 2.33, shape=len(workload.names)
        )
        return pm.Potential("obs", -log_sd - 0.5 * ((y - f) * pm.math.exp(-log_sd)) ** 2)
    if workload.extra == "serial":
        kept, noise = pm.math.exp(-size / pm.HalfNormal("timescale", TIMESCALE / 2.58)), y - f
        pm.Potential("first", pm.logp(pm.Normal.dist(0, sd), noise[0]))
        later = pm.Normal.dist(kept * noise[:-1], sd * pm.math.sqrt(1 - kept**2))
        return pm.Potential("obs", pm.logp(later, noise[1:]))
    if workload.extra == "errors":
        sd = pm.math.sqrt(sd**2 + size**2)
    return pm.Normal("obs", f, sd, observed=y)


def numpyro(workload):
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()

    def model(design, y):
        mu = design @ numpyro.sample("beta", dist.Normal().expand([design.shape[1]]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(SIGMA_SCALE))
        if workload.family == "normal":
            numpyro.sample("y", dist.Normal(mu, sigma), obs=y)
        else:
            nu = 1 / (numpyro.sample("inverse_nu", dist.HalfNormal(0.5)) + 1e-8)
            numpyro.sample("y", dist.StudentT(nu, mu, sigma), obs=y)

    def chain(key, design, y):
        # Unregularized is faster, but singular once the terms outnumber the first window's draws.
        kernel = NUTS(model, dense_mass=True, regularize_mass_matrix=len(workload.terms) > 20)
        mcmc = MCMC(kernel, num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, design, y)
        return mcmc.get_samples()

    run = jax.pmap(chain, in_axes=(0, None, None))  # compiled once, unlike a plain MCMC.run

    def fit(data, seed):
        keys = jax.random.split(jax.random.key(seed), CHAINS)
        return jax.device_get(run(keys, workload.scaled_design(data), data["y"]))

    return fit


def bambi(workload):
    """Bambi has no half-normal prior for 1/ν, so ν keeps its default."""
    import bambi
    import pandas as pd

    logging.disable(logging.WARNING)
    names = [f"z{i}" for i in range(1, len(workload.terms))]
    priors = {name: bambi.Prior("Normal", mu=0, sigma=1) for name in names}
    priors["Intercept"] = bambi.Prior("Normal", mu=0, sigma=INTERCEPT / 2.33)
    priors["sigma"] = bambi.Prior("HalfNormal", sigma=SIGMA_SCALE)
    family = "gaussian" if workload.family == "normal" else "t"

    def fit(data, seed):
        frame = pd.DataFrame(workload.scaled_design(data)[:, 1:], columns=names).assign(y=data["y"])
        model = bambi.Model(
            "y ~ " + " + ".join(names), frame, family=family, priors=priors, center_predictors=False
        )
        return model.fit(
            draws=DRAWS,
            tune=WARMUP,
            chains=CHAINS,
            cores=CHAINS,
            random_seed=seed,
            inference_method="nutpie",
            nuts={"adaptation": "low_rank"},
            progressbar=False,
            compute_convergence_checks=False,
        ).posterior

    return fit


def cmdstan(workload):
    import cmdstanpy

    logging.disable(logging.WARNING)
    robust = workload.family == "student_t"
    likelihood = (
        "inverse_nu ~ normal(0, 0.5); y ~ student_t(1 / (inverse_nu + 1e-8), Z * beta, sigma);"
        if robust
        else "y ~ normal_id_glm(Z, 0, beta, sigma);"
    )
    program = Path(tempfile.mkdtemp()) / "taylor.stan"
    program.write_text(
        "data { int N; int P; matrix[N, P] Z; vector[N] y; }\n"
        f"parameters {{ vector[P] beta; real<lower=0> sigma{', inverse_nu' * robust}; }}\n"
        f"model {{ beta ~ std_normal(); sigma ~ normal(0, {SIGMA_SCALE}); {likelihood} }}\n"
    )
    model = cmdstanpy.CmdStanModel(stan_file=program, stanc_options={"O1": True})

    def fit(data, seed):
        design = workload.scaled_design(data)
        result = model.sample(
            {"N": len(design), "P": design.shape[1], "Z": design, "y": data["y"]},
            chains=CHAINS,
            iter_warmup=WARMUP,
            iter_sampling=DRAWS,
            metric="dense_e",
            seed=seed,
            show_progress=False,
        )
        parameters = [not name.endswith("__") for name in result.column_names]
        return {"all": result.draws()[..., parameters].swapaxes(0, 1)}

    return fit
