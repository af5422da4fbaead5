"""How much a normal model's posterior owes to its prior."""

import numpy as np

from .reduction import Reduction


def moments(reduction: Reduction, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of the coefficients and then σ, given equally likely values of σ."""
    mean, sd = reduction.conditional(sigma)
    means = np.column_stack([mean @ reduction.basis.T, sigma])
    within = np.append(np.mean(sd**2, axis=0) @ reduction.basis.T**2, 0)
    return means.mean(axis=0), np.sqrt(within + means.var(axis=0))


def widened(reduction: Reduction, factor: float) -> Reduction:
    """The same data, measured from the prior's middle, under bounds this many times wider."""
    return reduction._replace(
        projected=reduction.surprise / factor,
        prior_mean=np.zeros_like(reduction.prior_mean),
        rss=reduction.rss / factor**2,
    )
