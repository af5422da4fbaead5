"""The modes of a Student-t posterior, each with its Laplace approximation.

Outliers can be explained in several ways, and R-hat cannot see a mode that no chain has found.
So the search climbs from fits to half the rows, to all of them, and to each tight fifth of
them, and from the prior.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..linear.reduction import Reduction, outlier_roots, reduce, triangle
from ..polynomial.arrays import namespace
from ..runtime import Array, cpu, padded_length
from .marginal import tabulate
from .noncentered import Noncentered, PaddedRows, gradients_at, log_density
from .problem import ROUNDING_LEVEL
from .starts import Guess, Starts

MAX_MODES = 4
_ITERATIONS = 60
_NEGLIGIBLE = 12.0  # in log mass, with room for the Laplace approximation's error
_NUDGE = 1e-5  # in chart units, for the Hessian: differences compile faster than a derivative
_CLAIM_TAILS = 8.0  # Degrees of freedom of a claim's kernel, so that shares change gently.
_MIN_CURVATURE = 0.1  # No direction is whitened to more than about three chart units.


class OutlierMode(NamedTuple):
    """A chart, and the normal in it that approximates the mode: ``origin + factor @ noise``."""

    chart: Noncentered
    origin: Array
    factor: Array
    inverse_factor: Array
    log_volume: Array  # log det factor
    log_mass: Array
    reach: Array  # Beyond this the axes are lengthened, which tames heavy tails.

    def unfold(self, position: Array) -> tuple[Array, Array]:
        """Positions (..., size) as points of the chart, and log Jacobians."""
        xp = namespace(position)
        stretched = xp.sinh(position / self.reach)
        offsets = (self.reach * stretched) @ self.factor.T
        point = offsets + xp.broadcast_to(self.origin, offsets.shape)
        return point, self.log_volume + 0.5 * xp.log1p(stretched**2).sum(axis=-1)

    def pull_back(
        self, position: Array, rows: PaddedRows
    ) -> tuple[Array, tuple[Noncentered, Array]]:
        point, log_jacobian = self.unfold(position)
        return log_density(point, self.chart, rows) + log_jacobian, (self.chart, point)

    def claim(self, place: tuple[Noncentered, Array]) -> Array:
        """The log of the density that this mode's approximation gives to a point of any chart."""
        chart, point = place
        offsets = chart.parameters(point)[0] + (chart.center - self.chart.center)
        point = self.chart.locate(offsets, point)
        distance = jnp.sum((self.inverse_factor @ (point - self.origin)) ** 2)
        kernel = -0.5 * (_CLAIM_TAILS + len(point)) * jnp.log1p(distance / _CLAIM_TAILS)
        return self.log_mass - self.log_volume - self.chart.parameters(point)[3] + kernel


class ModeSearch:
    """Newton's method on the NumPyro model, in a chart that is redrawn at every step."""

    def __init__(
        self,
        columns: np.ndarray,
        y: np.ndarray,
        plain: Reduction,
        min_rss: float,
        inverse_nu: float | None,
    ) -> None:
        """``columns``, of shape (P, N), is the design in the basis of ``plain``.

        ``inverse_nu`` is None unless it is fixed.
        """
        self.inverse_nu = None if inverse_nu is None else np.float64(inverse_nu)
        self.columns, self.y, self.plain, self.min_rss = columns, y, plain, min_rss
        self.starts = Starts(columns, y, plain, min_rss)
        self.padding = padded_length(len(y), 32) - len(y)
        padded = np.pad(columns, [(0, 0), (0, self.padding)])
        self.rows = jax.device_put(
            PaddedRows(padded, np.float64(len(y)), np.float64(min_rss)), cpu()
        )
        self.reach = max(4.0, len(y) / (len(columns) + 2))
        self.found: list[tuple[Guess, OutlierMode]] = []

    def run(self, rng: np.random.Generator, advance: Callable[[], object]) -> list[OutlierMode]:
        """The modes that may have mass, the heaviest first."""
        plain = self.plain
        for guess in self.starts.majority(rng):
            self._climb(guess, advance)
        for sigma in np.exp(tabulate(plain).modes):
            self._climb(Guess(plain.conditional(sigma)[0], sigma, 0.1), advance)
        for guess in self.starts.minority(rng):
            self._climb(guess, advance)
        misfit = min(np.sum((g.coefficients - plain.prior_mean) ** 2) for g, _ in self.found)
        if misfit > 2 * len(self.columns) + 10:  # The prior may be right, and most rows outliers.
            self._climb(self.starts.guess(plain.prior_mean, 0.5), advance)
        found = [pair for pair in self.found if not self._artifact(pair[0])] or self.found
        modes = sorted((mode for _, mode in found), key=lambda mode: -mode.log_mass)
        return [m for m in modes[:MAX_MODES] if m.log_mass >= modes[0].log_mass - _NEGLIGIBLE]

    def _weighted(self, residuals: np.ndarray, guess: Guess) -> Reduction:
        """Reduce the residuals about a guess, each row weighted by how little it is an outlier."""
        roots = outlier_roots(residuals, guess.sigma, guess.inverse_nu)

        def block(rows: slice) -> np.ndarray:
            return np.vstack([self.columns[:, rows], residuals[rows]]) * roots[rows]

        upper = triangle(block, len(self.y), len(self.columns) + 1)
        return reduce(upper, self.plain.prior_mean - guess.coefficients, len(self.y), self.min_rss)

    def _artifact(self, guess: Guess) -> bool:
        """Whether this is the spike at σ = 0 that a minority of tied or rounded rows makes."""
        level = ROUNDING_LEVEL * np.sqrt(self.min_rss / len(self.y))
        return bool(
            guess.sigma < level
            and np.mean(np.abs(self.y - guess.coefficients @ self.columns) < level) < 0.5
        )

    def _known(self, guess: Guess) -> bool:
        return any(
            self.starts.apart(guess.coefficients, other) < 0.5
            and 0.6 < guess.sigma / other.sigma < 1.7
            for other, _ in self.found
        )

    def _chart(self, guess: Guess) -> Noncentered:
        residuals = self.y - guess.coefficients @ self.columns
        padded, prior_mean = np.pad(residuals, (0, self.padding)), self.plain.prior_mean
        return Noncentered(
            guess.coefficients,
            padded,
            prior_mean - guess.coefficients,
            self._weighted(residuals, guess),
            self.inverse_nu,
        )

    def blank_mode(self) -> OutlierMode:
        """Something with the shapes of a mode, to compile for."""
        center, residuals = self.plain.prior_mean, np.zeros(len(self.y) + self.padding)
        chart = Noncentered(center, residuals, center, self.plain, self.inverse_nu)
        square = np.eye(len(center) + chart.n_scales)
        return OutlierMode(chart, square[0], square, square, 0.0, 0.0, self.reach)

    def _climb(self, guess: Guess, advance: Callable[[], object]) -> None:
        """Add the mode uphill of a guess, unless the path meets one that is known."""
        for _ in range(_ITERATIONS):
            if self._known(guess):
                return
            chart = self._chart(guess)
            mode, gain = self._newton(chart, chart.start(guess.sigma, guess.inverse_nu))
            offsets, sigma, inverse_nu, _ = chart.parameters(mode.origin)
            guess = Guess(chart.center + offsets, sigma, inverse_nu)
            advance()
            if gain < 0.05:
                break
        if not self._known(guess):
            self.found.append((guess, mode))

    def _newton(self, chart: Noncentered, point: np.ndarray) -> tuple[OutlierMode, float]:
        """One damped step, and the gain in log density that a full step promised."""
        nudges = np.vstack([np.zeros(len(point)), _NUDGE * np.eye(len(point))])
        found = np.asarray(gradients_at(point + nudges, len(nudges), chart, self.rows))
        value, gradient = found[0, 0], found[0, 1:]
        curvature = (gradient - found[1:, 1:]) / _NUDGE
        curvature = (curvature + curvature.T) / 2
        scale = np.maximum(np.abs(np.diag(curvature)), 1) ** -0.5
        eigenvalues, vectors = np.linalg.eigh(scale * curvature * scale[:, None])
        sds = np.maximum(np.abs(eigenvalues), _MIN_CURVATURE) ** -0.5
        factor = scale[:, None] * vectors * sds
        whitened = gradient @ factor
        step = factor @ whitened
        step /= max(1, abs(step[0]) / 2)
        for _ in range(12):
            reached = np.asarray(gradients_at(point + step + nudges, 1, chart, self.rows))[0, 0]
            if reached >= value:
                point, value = point + step, reached
                break
            step /= 3
        log_volume = np.log(scale * sds).sum()
        inverse = (vectors / sds).T / scale
        mode = OutlierMode(
            chart, point, factor, inverse, log_volume, value + log_volume, self.reach
        )
        return mode, whitened @ whitened / 2
