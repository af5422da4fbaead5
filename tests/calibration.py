"""Simulation-based calibration: under the prior, the truth's rank among the draws is uniform."""

import numpy as np
from scipy import stats

from tests import variants
from tests.examples import fit_and_warnings
from tests.references import draws_of, plain_problem

N_BINS = 10


def calibration_p_values(model, n_rows, n_fits, **options):
    """A χ² test of uniform ranks for each parameter, and for the sum of squared residuals."""
    rng, ranks = np.random.default_rng(n_rows), []
    for _ in range(n_fits):
        data = {name: rng.uniform(0, 9, n_rows) for name in model.covariates}
        design, _, mean, sd, sigma_scale = plain_problem(model, data | {"y": []})
        beta, (sigma, inverse_nu) = rng.normal(mean, sd), np.abs(rng.normal(0, [sigma_scale, 0.5]))
        robust = model.family.name == "student_t"
        y = design @ beta + sigma * rng.standard_t(1 / inverse_nu if robust else 1e12, n_rows)
        draws = draws_of(fit_and_warnings(model, data | {"y": y}, **options)[0])
        draws = draws.reshape(-1, draws.shape[-1])
        draws = draws[np.linspace(0, len(draws) - 1, 99).astype(int)]
        both = np.vstack([[*beta, np.log(sigma), *[inverse_nu] * robust], draws])
        squares = np.sum((y - both[:, : len(beta)] @ design.T) ** 2, axis=1)
        both = np.column_stack([both, np.log(squares) - 2 * both[:, len(beta)]])
        ranks.append(np.sum(both[1:] < both[0], axis=0))
    return uniformity(ranks)


def variant_p_values(name, n_rows, n_fits, **options):
    """The same for a model of ``tests.variants``: each parameter, and the first two's product."""
    ranks = []
    for data, truth in variants.simulated(name, n_rows, count=n_fits, seed=n_rows):
        draws = variants.all_draws(fit_and_warnings(variants.MODELS[name], data, **options)[0])
        draws = draws.reshape(-1, len(truth))
        both = np.vstack([truth, draws[np.linspace(0, len(draws) - 1, 99).astype(int)]])
        both = np.column_stack([both, both[:, 0] * both[:, 1]])
        ranks.append(np.sum(both[1:] < both[0], axis=0))
    return uniformity(ranks)


def uniformity(ranks):
    """A χ² test for each column of ranks from 0 to 99."""
    count = min(N_BINS, len(ranks) // 6)
    bins = np.transpose(ranks) * count // 100
    return stats.chisquare([np.bincount(each, minlength=count) for each in bins], axis=1).pvalue
