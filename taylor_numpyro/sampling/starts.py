"""Where a search for Student-t modes starts: fits to half the rows, and to each tight fifth."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..linear.reduction import Reduction
from .trimmed import n_kept, trimmed_fits

_TRIMMED_STARTS = 4
_MINORITY = 0.2
_MINORITIES = 4


class Guess(NamedTuple):
    coefficients: np.ndarray
    sigma: float
    inverse_nu: float


@dataclasses.dataclass(frozen=True)
class Starts:
    """Guesses for the rows of one problem."""

    columns: np.ndarray  # the design in the basis of `plain`, (P, N)
    y: np.ndarray
    plain: Reduction
    min_rss: float

    def guess(self, coefficients: np.ndarray, share: float) -> Guess:
        """Heavy tails, at the scale of the best share of the rows that are not interpolated."""
        last = n_kept(len(self.y), self.plain.rank, share) - 1
        scale = np.partition(np.abs(self.y - coefficients @ self.columns), last)[last]
        return Guess(coefficients, np.hypot(scale, np.sqrt(self.min_rss / len(self.y))), 0.4)

    def _trimmed(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """Fits to the best share of some rows, the best first. Unseen directions keep the prior."""
        seen = self.plain.singular > 0
        singular = self.plain.singular[seen]
        rows = rng.choice(rows, min(len(rows), max(256, 8 * len(singular))), replace=False)
        design = self.columns[np.ix_(seen, rows)].T * (np.sqrt(len(self.y)) / singular)
        fits = trimmed_fits(design, self.y[rows], share, rng)
        coefficients = np.tile(self.plain.prior_mean, (len(fits), 1))
        coefficients[:, seen] = fits * (np.sqrt(len(self.y)) / singular)
        return coefficients

    def majority(self, rng: np.random.Generator) -> list[Guess]:
        guesses: list[Guess] = []
        if len(self.y) > self.plain.rank:
            for fit in self._trimmed(np.arange(len(self.y)), 0.5, rng):
                if all(self.apart(fit, other) > 1.5 for other in guesses):
                    guesses.append(self.guess(fit, 0.5))
        return guesses[:_TRIMMED_STARTS]

    def minority(self, rng: np.random.Generator) -> Iterator[Guess]:
        """Peel off tight groups of rows. Two groups of equal size make two modes of equal mass."""
        rest, n_rows = np.arange(len(self.y)), len(self.y)
        for _ in range(_MINORITIES):
            if len(rest) <= max(_MINORITY * n_rows, self.plain.rank + 1):
                return
            fit = self._trimmed(rest, _MINORITY * n_rows / len(rest), rng)[0]
            guess = self.guess(fit, _MINORITY)._replace(inverse_nu=1.5)
            far = np.abs(self.y - fit @ self.columns) > 15 * guess.sigma
            if far.mean() > _MINORITY:  # Otherwise this is just the core of the majority.
                yield guess
            rest = rest[far[rest]]

    def apart(self, coefficients: np.ndarray, guess: Guess) -> float:
        """The root mean square difference of two fits over the rows, in units of σ."""
        difference = self.plain.singular * (coefficients - guess.coefficients)
        return np.linalg.norm(difference) / (np.sqrt(len(self.y)) * guess.sigma)
