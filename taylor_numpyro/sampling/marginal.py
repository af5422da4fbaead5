"""The normal family's marginal posterior of log σ, tabulated wherever it has mass."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..diagnostics.reduction import Reduction

_COARSE_STEP = 0.25  # The density's terms bend over about 1 in log σ, so this finds every mode.
_DEPTH = 28.0  # in log density below a mode: what lies lower is never drawn
_POINTS = 513
_NEGLIGIBLE = 1e-6


class Marginal(NamedTuple):
    """A distribution function on a grid, and its modes in descending mass."""

    grid: np.ndarray
    cdf: np.ndarray
    modes: np.ndarray
    masses: np.ndarray

    def quantile(self, normal_score: np.ndarray) -> np.ndarray:
        """The log σ that is as extreme as a standard normal value."""
        return np.interp(ndtr(normal_score), self.cdf, self.grid)


def tabulate(reduction: Reduction) -> Marginal:
    """Find each mode on a coarse grid, then resolve it on a fine one."""
    energy = reduction.rss + np.sum(reduction.surprise**2)
    lowest = min(0.5 * np.log(reduction.rss / reduction.n_rows), -np.log(reduction.n_rows)) - 4
    coarse = np.arange(lowest, 0.25 * np.log1p(energy) + 3, _COARSE_STEP)
    slope = np.diff(reduction.log_marginal(coarse))
    valleys = np.flatnonzero((slope[:-1] < 0) & (slope[1:] >= 0)) + 1
    edges = coarse[[0, *valleys, -1]]
    basins = [_zoom(reduction, low, high) for low, high in itertools.pairwise(edges)]

    top = max(log_density.max() for _, log_density in basins)
    cells = []
    for grid, log_density in basins:
        density = np.exp(log_density - top)
        cells.append(np.append(0, (density[1:] + density[:-1]) * np.diff(grid)))
    cdf = np.cumsum(cells)
    masses = np.sum(cells, axis=1) / cdf[-1]
    modes = np.array([grid[log_density.argmax()] for grid, log_density in basins])
    ranked = np.argsort(-masses)[: np.count_nonzero(masses > _NEGLIGIBLE)]
    grid = np.concatenate([grid for grid, _ in basins])
    return Marginal(grid, cdf / cdf[-1], modes[ranked], masses[ranked])


def _zoom(reduction: Reduction, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid that just covers the one mode between two ends, and the log density on it."""
    for _ in range(8):
        grid = np.linspace(low, high, 129)
        log_density = reduction.log_marginal(grid)
        live = np.flatnonzero(log_density >= log_density.max() - _DEPTH)
        low, high = grid.take([live[0] - 1, live[-1] + 1], mode="clip")
        if len(live) > 12:
            break
    grid = np.linspace(low, high, _POINTS)
    return grid, reduction.log_marginal(grid)
