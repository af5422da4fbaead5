"""Whether importance weights can be trusted."""

import numpy as np
from scipy.special import softmax

_PRIOR_DRAWS, _PRIOR_K = 10, 0.5  # PSIS's weak prior on k


def efficiency(log_weights: np.ndarray) -> float:
    """Kish's effective sample size, as a share of the draws. It is 0 if no weight is usable."""
    if not np.isfinite(greatest := log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - greatest)
    return weights.mean() ** 2 / np.mean(weights**2)


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' upper tail: they have a finite variance if it is under 1/2.

    As in Pareto smoothed importance sampling (Vehtari and others, 2024), this is Zhang and
    Stephens's (2009) fit of a generalized Pareto distribution to the largest weights.
    """
    count = int(np.ceil(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))))
    largest = np.sort(log_weights)[-count - 1 :]
    weights = np.exp(largest - largest[-1])
    excess = weights[1:] - weights[0]
    # The likelihood is profiled over θ = -k / scale, on their grid, and θ is its weighted mean.
    n_grid, quartile = 30 + int(np.sqrt(count)), excess[int(count / 4 + 0.5) - 1]
    spacing = 1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))
    thetas = 1 / excess[-1] + spacing / (3 * quartile)
    shapes = np.log1p(-thetas[:, None] * excess).mean(axis=1)
    theta = softmax(count * (np.log(-thetas / shapes) - shapes - 1)) @ thetas
    k = np.log1p(-theta * excess).mean()
    return (count * k + _PRIOR_DRAWS * _PRIOR_K) / (count + _PRIOR_DRAWS)
