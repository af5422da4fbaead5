"""The likelihood against the prior, in the standard units of a ``Reduction``.

The posterior can sit inside bounds that are far too tight, so it is no guide to them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri, stdtrit

from .reduction import Reduction

_TERM_ALARM, _NOISE_ALARM = 0.01, 0.004  # chances of a false alarm, for a truth from the prior
_NEARLY_CANCELLED = 1e-3  # as a copy of a column does that was rounded to a few digits
_WIDE = 1e4  # a prior this many times wider lets the data speak
# Quantiles of σ's prior, dense in the upper tail.
_SIGMA_GRID = -ndtri((np.arange(4000) + 0.5) / 8000)[np.r_[:100, 120:4000:40]]
_SIGMA_WEIGHTS = np.r_[np.ones(100), np.full(97, 40)] / 3980


class Conflict(NamedTuple):
    """What the data alone say of one coefficient: prior sds from its prior mean."""

    term: int
    estimate: float
    error: float


def noise_estimate(reduction: Reduction) -> tuple[float, float]:
    """The residual sd of least squares, and its 95% upper limit; NaN without spare rows."""
    spare = reduction.n_rows - reduction.rank
    if spare <= 0:
        return np.nan, np.nan
    return np.sqrt(reduction.rss / spare), np.sqrt(reduction.rss / chdtri(spare, 0.95))


def noise_conflicts(reduction: Reduction) -> bool:
    """Whether the prior of σ almost never gives residuals as large as these."""
    spare = reduction.n_rows - reduction.rank
    if spare <= 0 or reduction.rss < spare:
        return False
    return bool(chdtrc(spare, reduction.rss / _SIGMA_GRID**2) @ _SIGMA_WEIGHTS < _NOISE_ALARM)


def term_conflicts(reduction: Reduction, sigma_bound: float) -> list[Conflict]:
    """The coefficients that the data place beyond their priors."""
    level = _TERM_ALARM / (2 * len(reduction.singular))
    critical, noise = -ndtri(level), noise_estimate(reduction)[0]
    # Inflating the estimate of σ makes this a t test, but σ's own bound still limits it.
    inflation = stdtrit(reduction.n_rows - reduction.rank, level) / -critical
    sigma = np.fmin(inflation * noise, np.fmax(noise, sigma_bound))
    basis, singular = reduction.basis, reduction.singular

    # Under the prior, a posterior mean is normal with the variance that the data removed.
    spread = singular**2 + sigma**2
    shift = basis @ (singular * reduction.surprise / spread)
    learned = np.maximum(basis**2 @ (singular**2 / spread), 1e-16)
    score = np.abs(shift) / np.sqrt(learned)
    if score.max() < critical:
        return []

    # One wrong prior distorts its neighbors, so widen them all to see which is at fault.
    spread = singular**2 + (sigma / _WIDE) ** 2
    estimate = basis @ (singular * reduction.surprise / spread)
    variance = basis**2 @ (sigma**2 / spread)
    guilty = np.abs(estimate) > critical * np.sqrt(1 + variance)
    if not guilty.any():  # The data see these terms only together: any one could give way.
        estimate, variance = shift / learned, np.maximum(1 / learned - 1, 0)
        guilty = score >= max(critical, 0.9 * score.max())
    return [Conflict(int(at), estimate[at], np.sqrt(variance[at])) for at in np.flatnonzero(guilty)]


def unseen_directions(reduction: Reduction, sigma: float) -> np.ndarray:
    """Which basis vectors make the columns cancel, so nearly that the noise hides the rest."""
    basis, singular = reduction.basis, reduction.singular
    sizes = np.sqrt(basis**2 @ singular**2) @ np.abs(basis)
    return singular <= np.minimum(_NEARLY_CANCELLED * sizes, sigma / 2)


def unidentified_terms(reduction: Reduction, sigma: float) -> np.ndarray:
    """The terms that owe most of their posterior variance to what the data cannot see."""
    parts = (reduction.basis * reduction.conditional(sigma)[1]) ** 2
    unseen = parts @ unseen_directions(reduction, sigma)
    return np.flatnonzero((unseen > 1e-20) & (2 * unseen > parts.sum(axis=1)))
