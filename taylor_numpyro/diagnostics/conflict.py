"""The likelihood against the prior, in the standard units of a ``Reduction``.

The posterior can sit inside bounds that are far too tight, so it is no guide to them. Each
function takes one reduction or a stack of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri, stdtrit

from ..linear.reduction import Reduction, along

_TERM_ALARM, _NOISE_ALARM = 0.01, 0.004  # chances of a false alarm, for a truth from the prior
_NEARLY_CANCELLED = 1e-3  # as a copy of a column does that was rounded to a few digits
_WIDE = 1e4  # a prior this many times wider lets the data speak
# Quantiles of σ's prior, dense in the upper tail.
_SIGMA_GRID = -ndtri((np.arange(4000) + 0.5) / 8000)[np.r_[:100, 120:4000:40]]
_SIGMA_WEIGHTS = np.r_[np.ones(100), np.full(97, 40)] / 3980


class Conflicts(NamedTuple):
    """What the data alone say of each coefficient: prior sds from its prior mean."""

    guilty: np.ndarray  # whether they place it beyond its prior
    estimate: np.ndarray
    error: np.ndarray


def noise_estimate(reduction: Reduction, chance: float | None = None) -> np.ndarray:
    """The residual sd of least squares, or its upper limit; NaN without spare rows."""
    spare = reduction.n_rows - reduction.rank
    spare = np.where(spare > 0, spare, np.nan)
    return np.sqrt(reduction.rss / (spare if chance is None else chdtri(spare, chance)))


def noise_conflicts(reduction: Reduction) -> np.ndarray:
    """Whether the prior of σ almost never gives residuals as large as these."""
    spare, rss = np.asarray(reduction.n_rows - reduction.rank), np.asarray(reduction.rss)
    suspect = np.asarray((spare > 0) & (rss >= spare))
    chances = chdtrc(spare[suspect][:, None], rss[suspect][:, None] / _SIGMA_GRID**2)
    suspect[suspect] = chances @ _SIGMA_WEIGHTS < _NOISE_ALARM
    return suspect


def term_conflicts(reduction: Reduction, sigma_bound: float) -> Conflicts:
    """Compare each coefficient's likelihood with its prior."""
    rotation, singular = reduction.basis.mT, reduction.singular
    level = _TERM_ALARM / (2 * singular.shape[-1])
    critical, noise = -ndtri(level), noise_estimate(reduction)
    # Inflating the estimate of σ makes this a t test, but σ's own bound still limits it.
    inflation = stdtrit(reduction.n_rows - reduction.rank, level) / -critical
    sigma = np.fmin(inflation * noise, np.fmax(noise, sigma_bound))[..., None]

    # Under the prior, a posterior mean is normal with the variance that the data removed.
    spread, pull = singular**2 + sigma**2, singular * reduction.surprise
    shift = along(pull / spread, rotation)
    learned = np.maximum(along(singular**2 / spread, rotation**2), 1e-16)
    score = np.abs(shift) / np.sqrt(learned)
    worst = score.max(axis=-1, keepdims=True)

    # One wrong prior distorts its neighbors, so widen them all to see which is at fault.
    spread = singular**2 + (sigma / _WIDE) ** 2
    estimate, variance = along(pull / spread, rotation), along(sigma**2 / spread, rotation**2)
    guilty = np.abs(estimate) > critical * np.sqrt(1 + variance)
    alone = guilty.any(axis=-1, keepdims=True)  # Else any of those seen together could give way.
    return Conflicts(
        np.where(alone, guilty, score >= np.maximum(critical, 0.9 * worst)) & (worst >= critical),
        np.where(alone, estimate, shift / learned),
        np.sqrt(np.where(alone, variance, np.maximum(1 / learned - 1, 0))),
    )


def unseen_directions(reduction: Reduction, sigma: np.ndarray) -> np.ndarray:
    """Which basis vectors make the columns cancel, so nearly that the noise hides the rest."""
    basis, singular = reduction.basis, reduction.singular
    sizes = along(np.sqrt(along(singular**2, basis.mT**2)), np.abs(basis))
    return singular <= np.minimum(_NEARLY_CANCELLED * sizes, sigma[..., None] / 2)


def unidentified_terms(reduction: Reduction, sigma: np.ndarray) -> np.ndarray:
    """Which terms owe most of their posterior variance to what the data cannot see."""
    parts = (reduction.basis.mT * reduction.conditional(sigma)[1][..., None]) ** 2
    unseen = along(unseen_directions(reduction, sigma), parts)
    return (unseen > 1e-20) & (2 * unseen > parts.sum(axis=-2))
