"""Independent answers. Nothing here uses the package's own mathematics."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

import taylor_numpyro as tn
from taylor_numpyro.runtime import enable_x64


def plain_terms(n_covariates, order):
    for k in range(order + 1):
        for term in itertools.combinations_with_replacement(range(n_covariates), k):
            yield term, len(set(itertools.permutations(term))) if n_covariates > 1 else 1


def plain_problem(model, data):
    """The design, y, and the prior's means and sds and σ scale, straight from their definitions."""
    names, covariates, prior = list(model.covariates), list(model.covariates.values()), model.prior
    transforms = {None: lambda x: x, "log": np.log, "logit": special.logit}
    dx = [
        transforms[c.transform](np.asarray(data[name], float)) - transforms[c.transform](c.baseline)
        for name, c in zip(names, covariates, strict=True)
    ]
    columns, bounds = [], []
    for term, m in plain_terms(len(names), model.order):
        columns.append(m * math.prod((dx[i] for i in term), start=np.ones(len(dx[0]))))
        bound = prior.intercept
        if term:
            delta_f = np.broadcast_to(prior.delta_f, model.order)[len(term) - 1]
            bound = delta_f / (m * math.prod(covariates[i].delta_x for i in term))
        for key, override in (prior.thresholds or {}).items():
            if Counter(key) == Counter(names[i] for i in term):
                bound = override
        bounds.append(bound if isinstance(bound, tuple) else (-bound, bound))
    low, high = np.array(bounds).T
    y = np.asarray(data[model.response], float)
    return np.array(columns).T, y, (low + high) / 2, (high - low) / 2 / 2.33, prior.sigma / 2.58


def draws_of(idata):
    """Coefficients, then log σ, then 1/ν if there is one: shape (chain, draw, quantity)."""
    noise = [np.log(idata.posterior["sigma"].values)]
    if "nu" in idata.posterior:
        noise.append(1 / idata.posterior["nu"].values)
    return np.dstack([tn.posterior_polynomial(idata).coefficients, *noise])


def mcse(values):
    """The Monte Carlo error of the mean of (chain, draw, ...), never credited as antithetic."""
    size = values.shape[0] * values.shape[1]
    centered = (values - values.mean((0, 1))) / values.std((0, 1))
    return values.std((0, 1)) / np.sqrt(np.minimum(effective_sample_size(centered), size))


def normal_quadrature(model, data, n_draws=100_000):
    """Draws from the normal posterior, by a grid over σ and the N × N covariance of y."""
    design, y, mean, sd, sigma_scale = plain_problem(model, data)
    grid = np.log(sigma_scale) + np.arange(-14, 9, 0.004)
    scaled, residual = design * sd, y - design @ mean
    eigenvalues, vectors = np.linalg.eigh(scaled @ scaled.T)
    eigenvalues[eigenvalues < 1e-14 * eigenvalues.max()] = 0
    variances = eigenvalues + np.exp(2 * grid)[:, None]
    log_density = stats.norm.logpdf(residual @ vectors, 0, np.sqrt(variances)).sum(axis=1)
    log_density += stats.halfnorm.logpdf(np.exp(grid), scale=sigma_scale) + grid

    rng = np.random.default_rng(0)
    picks = rng.choice(len(grid), n_draws, p=special.softmax(log_density))
    # Matheron's rule: correct a prior draw by the misfit of the data that it simulates.
    theta = rng.standard_normal((n_draws, len(mean)))
    noise = np.exp(grid[picks])[:, None] * rng.standard_normal((n_draws, len(y)))
    misfit = (residual - theta @ scaled.T - noise) @ vectors / variances[picks]
    theta += misfit @ (vectors.T @ scaled * (eigenvalues > 0)[:, None])
    log_sigma = grid[picks] + rng.uniform(-0.002, 0.002, n_draws)
    return np.column_stack([mean + sd * theta, log_sigma]), np.ones(n_draws)


def student_t_log_density(problem, points):
    """At points of (coefficients, log σ, log 1/ν), by SciPy."""
    design, y, mean, sd, sigma_scale = problem
    beta, (sigma, inverse) = points[:, :-2], np.exp(points[:, -2:].T)
    nu, residuals = 1 / (inverse + 1e-8), (y - beta @ design.T) / sigma[:, None]
    peak = stats.t.logpdf(0, nu) - np.log(sigma)
    likelihood = len(y) * peak - (nu + 1) / 2 * np.log1p(residuals**2 / nu[:, None]).sum(axis=1)
    prior = stats.norm.logpdf(beta, mean, sd).sum(axis=1) + points[:, -2:].sum(axis=1)
    return likelihood + prior - 0.5 * (sigma / sigma_scale) ** 2 - 0.5 * (inverse / 0.5) ** 2


def student_t_importance(model, data, starts, n_draws=100_000):
    """Weighted draws, from a mixture of multivariate t's that is tuned from the given starts.

    Each start is (coefficients, σ, ν), near a mode that the test knows by construction.
    """
    problem, rng = plain_problem(model, data), np.random.default_rng(0)
    design, _, _, sd, _ = problem
    parts = []
    for beta, sigma, nu in starts:
        shape = np.eye(len(beta) + 2) * 0.1
        shape[:-2, :-2] = 4 * np.linalg.inv(design.T @ design / sigma**2 + np.diag(sd**-2.0))
        parts.append((np.array([*beta, np.log(sigma), -np.log(nu)]), shape))
    for size in [20_000] * 5 + [n_draws]:
        proposals = [stats.multivariate_t(*part, df=4, seed=rng) for part in parts]
        points = np.vstack([each.rvs(size // len(parts)) for each in proposals])
        points = points[np.abs(points[:, -2:]).max(axis=1) < 100]
        each = np.array([proposal.logpdf(points) for proposal in proposals])
        log_weights = student_t_log_density(problem, points) - special.logsumexp(each, axis=0)
        parts = []
        for share in special.log_softmax(each, axis=0):
            own = special.softmax(0.7 * (log_weights + share))
            parts.append((own @ points, np.cov(points.T, aweights=own)))
    points[:, -1] = np.exp(points[:, -1])
    return points, special.softmax(log_weights)


def student_t_prior_importance(model, data, n_draws=2_000_000):
    """Weighted draws for a handful of rows, from the model as a scale mixture of normals.

    σ, ν and each row's precision come from the prior; the coefficients are integrated out.
    """
    design, y, mean, sd, sigma_scale = plain_problem(model, data)
    rng = np.random.default_rng(0)
    sigma, inverse = np.abs(rng.normal(0, [sigma_scale, 0.5], (n_draws, 2))).T
    nu = 1 / (inverse[:, None] + 1e-8)
    precision = rng.chisquare(nu, (n_draws, len(y))) / nu / sigma[:, None] ** 2
    scaled, residual = design * sd, y - design @ mean
    outer = np.einsum("np,nq->npq", scaled, scaled).reshape(len(y), -1)
    gram = (precision @ outer).reshape(n_draws, len(sd), -1) + np.eye(len(sd))
    root = np.linalg.cholesky(gram)
    center = np.linalg.solve(gram, ((precision * residual) @ scaled)[..., None])[..., 0]
    misfit = (precision * (residual - center @ scaled.T) ** 2).sum(1) + (center**2).sum(1)
    log_weights = 0.5 * (np.log(precision).sum(1) - misfit)
    log_weights -= np.log(np.einsum("spp->sp", root)).sum(1)
    noise = np.linalg.solve(root.mT, rng.standard_normal(center.shape)[..., None])[..., 0]
    points = np.column_stack([mean + sd * (center + noise), np.log(sigma), inverse])
    return points, special.softmax(log_weights)


def student_t_nuts(model, data, n_draws=20_000):
    """A long run of plain NumPyro, with each draw weighted by the run's efficiency."""
    design, y, mean, sd, sigma_scale = plain_problem(model, data)

    def plain():
        beta = numpyro.sample("beta", dist.Normal(mean, sd))
        sigma = numpyro.sample("sigma", dist.HalfNormal(sigma_scale))
        inverse = numpyro.sample("inverse", dist.HalfNormal(0.5))
        numpyro.sample("y", dist.StudentT(1 / (inverse + 1e-8), design @ beta, sigma), obs=y)

    with enable_x64(True):
        kernel = NUTS(plain, target_accept_prob=0.9, dense_mass=True)
        mcmc = MCMC(kernel, num_warmup=1000, num_samples=n_draws, progress_bar=False)
        mcmc.run(jax.random.key(0))
        found = {name: np.asarray(values) for name, values in mcmc.get_samples().items()}
    points = np.column_stack([found["beta"], np.log(found["sigma"]), found["inverse"]])
    points = points[:: math.ceil(n_draws / effective_sample_size(points[None]).min()) + 1]
    return points, np.ones(len(points))


def largest_error(idata, reference):
    """The largest gap to a weighted reference, in Monte Carlo errors of both.

    It compares each quantity's mean, and the mass below its 5%, 25%, 50%, 75% and 95% points.
    """
    points, weights = reference
    weights, draws = weights / weights.sum(), draws_of(idata)
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    cuts = np.quantile(points, levels, axis=0, weights=weights, method="inverted_cdf")
    gaps = []
    for ours, theirs in [(draws, points), *((draws < cut, points < cut) for cut in cuts)]:
        expected = weights @ theirs
        error = np.hypot(mcse(ours.astype(float)), np.sqrt(weights**2 @ (theirs - expected) ** 2))
        gaps.append(np.abs(ours.mean((0, 1)) - expected) / error)
    return np.max(gaps)


def exact_least_squares(design, y):
    """Least squares in rational arithmetic."""
    rows = [[Fraction(value) for value in (*row, end)] for row, end in zip(design, y, strict=True)]
    size = len(design[0])
    system = [[sum(r[i] * r[j] for r in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for k in set(range(size)) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i], strict=True)]
    return np.array([float(row[-1]) for row in system])
