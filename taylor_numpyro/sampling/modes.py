"""The modes of a Student-t posterior, each with its Laplace approximation.

Outliers can be explained in several ways, and R-hat cannot see a mode that no chain has found.
So the search climbs from least squares, from trimmed fits, and from the prior.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ..diagnostics.reduction import Reduction, reduce, triangle
from ..runtime import Array
from .chart import Chart, Rows, chart_derivatives
from .marginal import tabulate
from .trimmed import trimmed_fits

MAX_MODES = 4
_TRIMMED_STARTS = 4
_ITERATIONS = 60
_NEGLIGIBLE = 12.0  # in log mass, with room for the Laplace approximation's error
_MIN_CURVATURE = 0.1  # No direction is whitened to more than about three chart units.


class Mode(NamedTuple):
    """A chart, and the normal in it that approximates the mode: ``origin + factor @ noise``."""

    chart: Chart
    origin: Array
    factor: Array
    inverse_factor: Array
    log_volume: Array  # log det factor
    log_mass: Array


class Guess(NamedTuple):
    coefficients: np.ndarray
    sigma: float
    inverse_nu: float


class ModeSearch:
    """Newton's method on the NumPyro model, in a chart that is redrawn at every step."""

    def __init__(
        self, columns: np.ndarray, y: np.ndarray, plain: Reduction, min_rss: float, device: Any
    ) -> None:
        """``columns``, of shape (P, N), is the design in the basis of ``plain``."""
        self.columns, self.y, self.plain, self.min_rss = columns, y, plain, min_rss
        self.padding = padded_length(len(y)) - len(y)
        padded = np.pad(columns, [(0, 0), (0, self.padding)])
        self.rows = jax.device_put(Rows(padded, np.float64(len(y)), np.float64(min_rss)), device)
        self.found: list[tuple[Guess, Mode]] = []

    def run(self, rng: np.random.Generator, advance: Callable[[], object]) -> list[Mode]:
        """The modes that may have mass, the heaviest first."""
        plain = self.plain
        for guess in self._trimmed_guesses(rng):
            self._climb(guess, advance)
        for sigma in np.exp(tabulate(plain).modes):
            self._climb(Guess(plain.conditional(sigma)[0], sigma, 0.1), advance)
        strain = min(np.sum((g.coefficients - plain.prior_mean) ** 2) for g, _ in self.found)
        if strain > 2 * len(self.columns) + 10:  # The prior may be right, and most rows outliers.
            self._climb(self._guess(plain.prior_mean), advance)
        modes = sorted((mode for _, mode in self.found), key=lambda mode: -mode.log_mass)
        return [m for m in modes[:MAX_MODES] if m.log_mass >= modes[0].log_mass - _NEGLIGIBLE]

    def weighted(self, residuals: np.ndarray, guess: Guess) -> Reduction:
        """Reduce the residuals about a guess, each row weighted by how little it is an outlier."""
        squares = (residuals / guess.sigma) ** 2
        roots = np.sqrt((1 + guess.inverse_nu) / (1 + guess.inverse_nu * squares))

        def block(rows: slice) -> np.ndarray:
            return np.vstack([self.columns[:, rows], residuals[rows]]) * roots[rows]

        upper = triangle(block, len(self.y), len(self.columns) + 1)
        return reduce(upper, self.plain.prior_mean - guess.coefficients, len(self.y), self.min_rss)

    def _guess(self, coefficients: np.ndarray) -> Guess:
        """Heavy tails, at the scale of the better half of the rows that are not interpolated."""
        distances = np.sort(np.abs(self.y - coefficients @ self.columns))
        middle = distances[min((len(self.y) + self.plain.rank) // 2, len(self.y) - 1)]
        return Guess(coefficients, np.hypot(middle, np.sqrt(self.min_rss / len(self.y))), 0.4)

    def _trimmed_guesses(self, rng: np.random.Generator) -> list[Guess]:
        seen = self.plain.singular > 0
        if len(self.y) <= self.plain.rank:
            return []
        singular = self.plain.singular[seen]
        guesses: list[Guess] = []
        for fit in trimmed_fits(self.columns[seen] / singular[:, None], self.y, rng):
            coefficients = self.plain.prior_mean.copy()
            coefficients[seen] = fit / singular
            if all(self._apart(coefficients, other) > 1.5 for other in guesses):
                guesses.append(self._guess(coefficients))
        return guesses[:_TRIMMED_STARTS]

    def _apart(self, coefficients: np.ndarray, guess: Guess) -> float:
        """The root mean square difference of two fits over the rows, in units of σ."""
        difference = self.plain.singular * (coefficients - guess.coefficients)
        return np.linalg.norm(difference) / (np.sqrt(len(self.y)) * guess.sigma)

    def _known(self, guess: Guess) -> bool:
        return any(
            self._apart(guess.coefficients, other) < 0.5 and 0.6 < guess.sigma / other.sigma < 1.7
            for other, _ in self.found
        )

    def _climb(self, guess: Guess, advance: Callable[[], object]) -> None:
        """Add the mode uphill of a guess, unless the path meets one that is known."""
        for _ in range(_ITERATIONS):
            if self._known(guess):
                return
            residuals = self.y - guess.coefficients @ self.columns
            chart = Chart(
                guess.coefficients,
                np.pad(residuals, (0, self.padding)),
                self.plain.prior_mean - guess.coefficients,
                self.weighted(residuals, guess),
            )
            mode, gain = self._newton(chart, chart.start(guess.sigma, guess.inverse_nu))
            offsets, sigma, inverse_nu, _ = chart.parameters(mode.origin)
            guess = Guess(chart.center + offsets, sigma, inverse_nu)
            advance()
            if gain < 0.05:
                break
        if not self._known(guess):
            self.found.append((guess, mode))

    def _newton(self, chart: Chart, point: np.ndarray) -> tuple[Mode, float]:
        """One damped step, and the gain in log density that a full step promised."""
        derivatives = np.asarray(chart_derivatives(point, chart, self.rows, len(point)))
        value, gradient, curvature = derivatives[0, 0], derivatives[1], -derivatives[2:]
        scale = np.maximum(np.abs(np.diag(curvature)), 1) ** -0.5
        eigenvalues, vectors = np.linalg.eigh(scale * curvature * scale[:, None])
        sds = np.maximum(np.abs(eigenvalues), _MIN_CURVATURE) ** -0.5
        factor = scale[:, None] * vectors * sds
        whitened = gradient @ factor
        step = factor @ whitened
        step /= max(1, abs(step[0]) / 2)
        for _ in range(12):
            reached = np.asarray(chart_derivatives(point + step, chart, self.rows, 0))[0, 0]
            if reached >= value:
                point, value = point + step, reached
                break
            step /= 3
        log_volume = np.log(scale * sds).sum()
        inverse = (vectors / sds).T / scale
        return Mode(
            chart, point, factor, inverse, log_volume, value + log_volume
        ), whitened @ whitened / 2


def padded_length(n_rows: int) -> int:
    """The next of a few sizes: 64, 128, 256, then four to each doubling."""
    power = max(1 << (n_rows - 1).bit_length(), 64)
    return power if power <= 256 else n_rows + -n_rows % (power // 8)
