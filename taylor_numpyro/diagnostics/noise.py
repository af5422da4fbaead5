"""The size and the tails of the noise, by likelihood ratios among Student-t distributions.

Uneven scatter looks like heavy tails, and outliers look like uneven scatter. One likelihood that
allows both tells them apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, poch

from ..runtime import chunks, map_threads
from .residuals import Residuals, standardized

_SCATTER_ALARM, _TAILS_ALARM = 0.03, 0.02  # chances of a false alarm
MIN_SPARE = 8
# With enough rows any departure is significant, so these smaller ones are let pass.
_LEAST_RATIO, _LEAST_INFLATION = 1.15, 1.03
_INVERSE_NU = np.array([1e-8, 0.03, 0.07, 0.12, 0.19, 0.28, 0.4, 0.55, 0.75, 1, 1.3, 1.8, 2.5])
_MAX_CAUSES = 4


class Sizes(NamedTuple):
    """Squared residuals, each with the variance of the noise itself."""

    squares: np.ndarray
    rows: np.ndarray  # those that the fit does not pass through
    worth: float  # the degrees of freedom of one of them

    def times(self, scale: np.ndarray) -> "Sizes":
        """With each row's residual multiplied."""
        return self._replace(squares=self.squares * scale[self.rows] ** 2)


class ScatterTrend(NamedTuple):
    """The noise's strongest trend along any of some variables."""

    p: float
    variable: int
    bent: bool  # whether it changes from the middle to both ends, not from one end to the other
    ratio: float  # of the noise at the high end or both ends, to that at the low end or middle
    scale: np.ndarray  # of each row, from all the trends that were found

    @property
    def found(self) -> bool:
        return bool(self.p < _SCATTER_ALARM and abs(np.log(self.ratio)) > np.log(_LEAST_RATIO))


class Tails(NamedTuple):
    """The Student-t that fits best, against the heaviest one that the family allows."""

    p: float
    nu: float
    inflation: float  # of the family's scale over this one's
    farthest: int  # a row
    distance: float  # its residual, in this one's scales

    @property
    def found(self) -> bool:
        return self.p < _TAILS_ALARM and self.inflation > _LEAST_INFLATION


def sizes(fit: Residuals, grain: np.ndarray | float) -> Sizes:
    """``grain`` is the step that y was rounded to: ties must not pass for a sharp peak."""
    freedom = 1 - np.einsum("kn,kn->n", fit.basis, fit.basis)
    rows = np.flatnonzero(freedom > 0.02)
    # The fit has followed only the clipped part of a residual, so only that part has shrunk.
    restored = fit.raw + fit.clipped * (np.maximum(freedom, 0.02) ** -0.5 - 1)
    squares = restored**2 + grain**2 / 12 + (1e-3 * fit.scale) ** 2
    return Sizes(squares[rows], rows, min(fit.spare / max(len(rows), 1), 1))


def tails(found: Sizes, heaviest: float) -> Tails:
    """Test the family's greatest 1/ν against greater ones."""
    likelihood, log_scale, _ = _fit(found.squares, _INVERSE_NU, np.zeros((1, len(found.squares))))
    allowed = np.argmax(np.where(heaviest + 0.02 > _INVERSE_NU, likelihood, -np.inf))
    best, farthest = likelihood.argmax(), found.squares.argmax()
    p = chdtrc(1, 2 * found.worth * (likelihood[best] - likelihood[allowed])) / 2
    inflation = np.exp(log_scale[allowed] - log_scale[best])
    distance = np.sqrt(found.squares[farthest]) / np.exp(log_scale[best])
    return Tails(p, 1 / _INVERSE_NU[best], inflation, int(found.rows[farthest]), distance)


def scatter(found: Sizes, variables: np.ndarray) -> ScatterTrend | None:
    """Test a constant scale against log-linear trends along variables (V, n), and bends."""
    straight = np.clip(standardized(variables), -2.5, 2.5)
    two_valued = np.all(
        (straight == straight.min(axis=1)[:, None]) | (straight == straight.max(axis=1)[:, None]),
        axis=1,
    )
    shapes = np.vstack([straight, straight**2 * ~two_valued[:, None]])
    tried = np.flatnonzero(np.ptp(shapes[:, found.rows], axis=1) > 1e-6)
    if not len(tried):
        return None
    bent, shapes = tried >= len(variables), standardized(shapes[tried])
    penalty = np.where(bent, bent.sum() / 0.2, (~bent).sum() / 0.8)

    first, scale = None, np.ones(variables.shape[1])
    for _ in range(_MAX_CAUSES):
        squares = found.times(1 / scale).squares
        p, at, slope = _best_trend(squares, shapes[:, found.rows], penalty, found.worth)
        ratio = np.exp(slope * np.ptp(shapes[at]))
        trend = ScatterTrend(p, int(tried[at] % len(variables)), bool(bent[at]), ratio, scale)
        first = first or trend
        if not trend.found:
            break
        scale = scale * np.exp(slope * shapes[at])
    assert first is not None
    return first._replace(scale=scale)


def _best_trend(
    squares: np.ndarray, shapes: np.ndarray, penalty: np.ndarray, worth: float
) -> tuple[float, int, float]:
    """The least p, its shape and its slope. Only that shape gets a ν of its own."""
    even = _fit(squares, _INVERSE_NU, np.zeros((1, len(squares))))[0]
    gains = _fit(squares, _INVERSE_NU[[even.argmax()]], shapes)[0] - even.max()
    at = int(np.argmax(worth * gains - np.log(penalty)))
    likelihood, _, slopes = _fit(squares, _INVERSE_NU, shapes[[at]])
    p = penalty[at] * chdtrc(1, 2 * worth * max(likelihood.max() - even.max(), 0))
    return min(p, 1), at, slopes[likelihood.argmax()]


def _fit(squares: np.ndarray, inverse_nu: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Fit log scale = a + b · shape for each 1/ν or shape: the log likelihoods, a and b."""
    count, unit = max(len(inverse_nu), len(shapes)), np.median(squares)
    inverse_nu = np.broadcast_to(inverse_nu, count)[:, None]
    shapes, squares = np.broadcast_to(shapes, (count, len(squares))), squares / unit
    parts = chunks(count, 2**16 // len(squares))
    fits = np.hstack(
        list(map_threads(lambda at: _newton(squares, inverse_nu[at], shapes[at]), parts))
    )
    fits[1] += np.log(unit) / 2
    return fits


def _newton(squares: np.ndarray, inverse_nu: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    a, b = np.full(inverse_nu.shape, 0.2), np.zeros(inverse_nu.shape)

    def mean(values: np.ndarray) -> np.ndarray:
        return values.mean(axis=1, keepdims=True)

    for _ in range(40):
        log_scale = a + b * shapes
        z = squares * np.exp(-2 * log_scale)
        damping = 1 / (1 + inverse_nu * z)
        pull = (1 + inverse_nu) * z * damping
        curvature = 2 * pull * damping
        pull -= 1
        center = mean(curvature * shapes) / mean(curvature)
        offsets = shapes - center
        step_b = mean(pull * offsets) / (mean(curvature * offsets**2) + 1e-9)
        step_a = mean(pull) / mean(curvature) - center * step_b
        length = np.abs(step_a) + 2 * np.abs(step_b)
        if length.max() < 0.03 / np.sqrt(len(squares)):
            break
        a, b = a + step_a / np.maximum(length, 1), b + step_b / np.maximum(length, 1)
    peak = np.log(poch(0.5 / inverse_nu, 0.5) * np.sqrt(inverse_nu))
    density = peak - mean(log_scale) - 0.5 * (1 / inverse_nu + 1) * mean(np.log1p(inverse_nu * z))
    return np.hstack([len(squares) * density, a, b]).T
