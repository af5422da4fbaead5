"""Which bounds on scales, and on the terms of log σ, the likelihood lies beyond.

The posterior can sit inside a bound that is far too tight, so it is no guide to them.
"""

import numpy as np
from scipy.special import ndtri

from ..model.prior import HALF_NORMAL_BOUND
from .laplace import Conditional, Laplace, with_scales
from .profiles import along

_GAIN = 3.0  # in log likelihood, past the bound
_ALARM = 0.005  # the chance of a false alarm on any term of log σ
_DOUBLINGS = 20


def strains(laplace: Laplace, center: Conditional, spread: np.ndarray) -> np.ndarray:
    """Where the data alone would put each such parameter, in its prior's scales, or else 0.

    The order is that of ``Parameters``, without the groups' effects.
    """
    arrays, count = laplace.arrays, len(laplace.arrays.columns)
    scales = np.where(laplace.logged, -np.inf, 0)
    # The reduction covers a σ that scales all the noise.
    for axis in np.flatnonzero(laplace.logged[: len(scales) - laplace.scaled]).tolist():
        scales[axis] = _beyond_bound(laplace, center, spread.diagonal(), axis)
    terms = np.zeros(len(arrays.prior_mean))
    if arrays.scatter is not None:
        # Under the prior, a posterior mean is normal with the variance that the data removed.
        learned = 1 - np.sum(np.linalg.inv(center.upper[count:, count:]) ** 2, axis=1) + 1e-12
        shift = (center.point.coefficients - arrays.prior_mean)[count:]
        guilty = shift**2 / learned > ndtri(_ALARM / (2 * len(shift))) ** 2
        terms[count:] = guilty * shift / learned
    effects = np.empty((laplace.n_varying, 0)) if laplace.n_varying else None
    return with_scales(arrays, scales, terms, effects).flat(count, laplace.problem.own)


def _beyond_bound(laplace: Laplace, center: Conditional, sds: np.ndarray, axis: int) -> float:
    def likelihood(at: Conditional) -> float:
        return at.log_density + np.exp(2 * at.log_scales[axis]) / 2 - at.log_scales[axis]

    to_bound = np.log(HALF_NORMAL_BOUND) - center.log_scales[axis]
    if to_bound > 0 and sds[axis] < to_bound / 8:
        return -np.inf
    best = bound = along(laplace, center, sds, axis, to_bound)
    for _ in range(_DOUBLINGS):
        further = along(laplace, best, sds, axis, np.log(2))
        if not likelihood(further) > likelihood(best) + 0.01:
            break
        best = further
    return best.log_scales[axis] if likelihood(best) > likelihood(bound) + _GAIN else -np.inf
