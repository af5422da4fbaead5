"""The normal family's marginal posterior of log σ, tabulated wherever it has mass."""

from typing import NamedTuple

import numpy as np

from ..linear.reduction import Reduction
from ..runtime import chunks, map_threads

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

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """The log σ at each level between 0 and 1."""
        return np.interp(levels, self.cdf, self.grid)

    def draw(self, rng: np.random.Generator, out: np.ndarray) -> None:
        """Fill a vector with log σ. Looking levels up in order saves more than shuffling costs."""
        rng.random(out=out).sort()
        out[:] = self.quantile(out)
        rng.shuffle(out)


def tabulate(reduction: Reduction) -> Marginal:
    """The marginal of one fit."""
    return _tabulate(reduction.take(np.newaxis))[0]


def tabulate_each(stack: Reduction) -> list[Marginal]:
    """The marginals of a stack of fits."""
    parts = chunks(len(stack.rss), 2**16 // (_POINTS * stack.singular.shape[1]))
    return [
        each for some in map_threads(lambda at: _tabulate(stack.take(at)), parts) for each in some
    ]


def _tabulate(stack: Reduction) -> list[Marginal]:
    """Find each mode on a coarse grid, then resolve it on a fine one."""
    owners, lows, highs = _basins(stack)
    grids, log_density = _zoom(stack.take(owners), lows, highs)
    modes = np.take_along_axis(grids, log_density.argmax(axis=1)[:, None], axis=1)[:, 0]
    firsts = np.searchsorted(owners, range(len(stack.rss) + 1))
    tops = np.maximum.reduceat(log_density.max(axis=1), firsts[:-1])
    density = np.exp(log_density - tops[owners, None])
    cells = np.zeros_like(grids)
    cells[:, 1:] = (density[:, 1:] + density[:, :-1]) * np.diff(grids)
    masses = cells.sum(axis=1)
    totals = np.add.reduceat(masses, firsts[:-1])[owners]
    masses /= totals
    cells /= totals[:, None]

    def marginal(own: slice) -> Marginal:
        ranked = own.start + (-masses[own]).argsort()
        ranked = ranked[masses[ranked] > _NEGLIGIBLE]
        return Marginal(grids[own].ravel(), cells[own].cumsum(), modes[ranked], masses[ranked])

    return list(map(marginal, map(slice, firsts[:-1], firsts[1:])))


def _basins(stack: Reduction) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each stretch of log σ that holds one mode: its fit, and its two ends."""
    energy = stack.rss + np.vecdot(stack.surprise, stack.surprise)
    lowest = np.minimum(0.5 * np.log(stack.rss / stack.n_rows), -np.log(stack.n_rows)) - 4
    last = ((0.25 * np.log1p(energy) + 3 - lowest) // _COARSE_STEP)[:, None]
    steps = np.arange(last.max() + 1)
    coarse = lowest[:, None] + _COARSE_STEP * np.minimum(steps, last)
    slope = np.diff(stack.log_marginal(coarse))
    opens = np.ones(coarse.shape, bool)
    opens[:, 1:-1] = (slope[:, :-1] < 0) & (slope[:, 1:] >= 0)
    opens &= steps < last
    closes = (opens & (steps > 0)) | (steps == last)
    return np.nonzero(opens)[0], coarse[opens], coarse[closes]


def _zoom(stack: Reduction, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grids that just cover the one mode between two ends, and the log density on them."""
    blurred, steps = np.ones(len(low), bool), np.arange(129)
    for _ in range(8):
        spacing = (high - low) / 128
        log_density = stack.log_marginal(low[:, None] + spacing[:, None] * steps)
        live = log_density >= log_density.max(axis=1, keepdims=True) - _DEPTH
        below, above = (np.maximum(each.argmax(axis=1) - 1, 0) for each in (live, live[:, ::-1]))
        low, high = low + blurred * spacing * below, high - blurred * spacing * above
        blurred &= live.sum(axis=1) <= 12
        if not blurred.any():
            break
    grids = low[:, None] + ((high - low) / (_POINTS - 1))[:, None] * np.arange(_POINTS)
    return grids, stack.log_marginal(grids)
