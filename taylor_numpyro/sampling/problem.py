"""What every sampler takes and gives."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..diagnostics.convergence import Convergence, convergence
from ..diagnostics.reduction import Reduction, outlier_roots, reduce, triangle
from ..runtime import progress_bar

ROUNDING_LEVEL = 100  # times `Problem.rounding`, since evaluating a polynomial rounds many times


@dataclasses.dataclass(frozen=True)
class Settings:
    """The user's options for a run."""

    chains: int
    draws: int
    warmup: int | None  # None leaves it to the family
    sampler: str
    device: Any
    progress: bool | None
    meanwhile: Callable[[], object] = lambda: None  # work to do while NUTS compiles


@dataclasses.dataclass(frozen=True)
class Problem:
    """y = Zθ + σ·noise, with θ ~ normal(prior_mean, I) and σ ~ half-normal(1)."""

    block: Callable[[slice], np.ndarray]  # some rows of Z beside y, transposed: (P + 1, n)
    n_rows: int
    prior_mean: np.ndarray
    rounding: float  # of y; without this floor, noise-free data have no proper posterior

    @property
    def min_rss(self) -> float:
        return self.n_rows * self.rounding**2

    def without_outliers(self, residuals: np.ndarray, sigma: float, inverse_nu: float) -> "Problem":
        """The rows as a normal model would see them, given one Student-t fit."""
        # A bound on σ that is too tight turns ordinary rows into outliers, so take the rows' scale.
        roots = outlier_roots(residuals, max(sigma, np.median(np.abs(residuals))), inverse_nu)
        return dataclasses.replace(self, block=lambda rows: self.block(rows) * roots[rows])

    def reduction(self, progress: bool | None) -> Reduction:
        """One pass over the rows."""
        with progress_bar(progress, "Reading", self.n_rows, "row") as bar:
            upper = triangle(self.block, self.n_rows, len(self.prior_mean) + 1, bar.update)
        if not np.abs(upper).max() < 1e100:
            raise ValueError(
                "The data lie so many steps from the baseline, or so far beyond `sigma`, that "
                "float64 overflows; check the units of `baseline`, `delta_x` and the prior."
            )
        return reduce(upper, self.prior_mean, self.n_rows, self.min_rss)


@dataclasses.dataclass(frozen=True)
class Draws:
    """Posterior draws. Arrays start with the axes (chain, draw)."""

    coefficients: np.ndarray
    noise: dict[str, np.ndarray]  # the family's own parameters
    sampler: str  # the one that really ran
    stats: dict[str, np.ndarray]  # under ArviZ's names; empty for exact draws
    reduction: Reduction  # of the data, with outliers weighted down if the family allows them
    mode_masses: np.ndarray  # descending, with sum 1

    @functools.cached_property
    def convergence(self) -> Convergence:
        """Of the coefficients, then of the family's own parameters."""
        return convergence(np.dstack([self.coefficients, *self.noise.values()]))
