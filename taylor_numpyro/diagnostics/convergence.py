"""Rank-normalized R-hat and effective sample sizes, for many quantities at once.

These are the definitions of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as ArviZ
computes them one quantity at a time.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from ..runtime import CORES, chunks, map_threads

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_TREE_DEPTH = 10
MIN_E_FMI = 0.3
_FEW_LAGS = 76  # are tried first, and nearly always enough
_CHUNK_VALUES = (48_000, 65_536)  # enough to be worth a thread, and few enough for the cache


class Convergence(NamedTuple):
    """One value of each statistic for each quantity; NaN with fewer than four draws a chain."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray

    @property
    def ess(self) -> np.ndarray:
        return np.minimum(self.ess_bulk, self.ess_tail)

    @property
    def ok(self) -> np.ndarray:
        return np.all((self.r_hat <= MAX_R_HAT) & (self.ess >= MIN_ESS), axis=-1)


def convergence(draws: np.ndarray) -> Convergence:
    """Diagnose draws of shape (..., chain, draw, quantity)."""
    *fits, n_chains, n_draws, n_quantities = draws.shape
    if n_draws < 4:
        return Convergence(*np.full((3, *fits, n_quantities), np.nan))
    series = np.moveaxis(draws, -1, -3).reshape(-1, n_chains, n_draws)
    values = int(np.clip(draws.size // CORES, *_CHUNK_VALUES))
    parts = chunks(len(series), values // (n_chains * n_draws))
    results = np.concatenate(list(map_threads(lambda part: _diagnose(series[part]), parts)), axis=1)
    return Convergence(*results.reshape(3, *fits, n_quantities))


def e_fmi(energy: np.ndarray) -> np.ndarray:
    """Each chain's energy fraction of missing information: how freely it changes energy."""
    with np.errstate(divide="ignore", invalid="ignore"):
        change, spread = np.diff(energy), energy - energy.mean(axis=-1, keepdims=True)
        return np.vecdot(change, change) / np.vecdot(spread, spread)


def symptoms(found: Convergence, stats: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """How often each thing went wrong in a run, or in each of a stack. Only NUTS has ``stats``."""
    mixing = {
        "short": np.isnan(found.ess).sum(-1),
        "r_hat": (found.r_hat > MAX_R_HAT).sum(-1),
        "ess": (found.ess < MIN_ESS).sum(-1),
    }
    if not stats:
        return mixing
    samples = (-2, -1)
    return {
        "diverging": stats["diverging"].sum(samples),
        "infinite": (~np.isfinite(stats["energy"])).sum(samples),
        "deep": (stats["n_steps"] >= 2**MAX_TREE_DEPTH - 1).sum(samples),
        "e_fmi": (e_fmi(stats["energy"]) < MIN_E_FMI).sum(-1),
        **mixing,
    }


def _diagnose(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    size = halves[0].size
    flat = halves.reshape(-1, size)

    series = np.empty((4, *halves.shape), np.float32)
    order = _rank_normalize(flat - flat.min(axis=1, keepdims=True), out=series[1])
    ranks = [size // 2 - 1, size // 2, int(0.05 * (size - 1)), int(0.95 * (size - 1))]
    below, above, low, high = flat.ravel()[order[:, ranks]].T[..., None]
    _rank_normalize(np.abs(flat - (below + above) / 2), out=series[0])
    series[2], series[3] = halves <= low[..., None], halves <= high[..., None]

    means = series.mean(axis=-1, keepdims=True)
    series -= means
    between = means[..., 0].var(axis=-1, ddof=1)
    spread = np.einsum("...cd,...cd->...", series, series) / size
    within, total = spread * half / (half - 1), spread + between
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.sqrt(total[:2] / within[:2]).max(axis=0)
        ess = _ess(series[1:], within[1:], total[1:], _FEW_LAGS)
    return np.stack([r_hat, ess[0], ess[1:].min(axis=0)], dtype=float)


@functools.lru_cache(maxsize=8)
def _score_table(size: int) -> np.ndarray:
    """The normal score of each rank 1, 1.5, 2, ..., size."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)).astype(np.float32)


def _rank_normalize(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write the normal scores of each row of non-negative values; return their flat order.

    Ties, which NUTS makes by repeating a draw, share their mean rank. Each value carries its
    place in its last bits, because a plain sort is three times as fast as ``argsort``.
    """
    n_rows, size = values.shape
    place_bits = (1 << size.bit_length()) - 1
    keys = values.view(np.int64) & ~place_bits
    keys |= np.arange(size)
    keys.sort(axis=1)
    order = (keys & place_bits) + size * np.arange(n_rows)[:, None]

    scores = np.tile(_score_table(size)[::2], n_rows)
    tied = np.flatnonzero((keys.ravel()[1:] ^ keys.ravel()[:-1]) <= place_bits) + 1
    if len(tied := tied[tied % size > 0]):  # each equal to the one before it in its row
        opens = np.append(True, tied[1:] != tied[:-1] + 1)
        first, last = tied[opens] - 1, tied[np.append(opens[1:], True)]
        scores[first] = shared = _score_table(size)[first % size + last % size]
        scores[tied] = shared[opens.cumsum() - 1]
    out.ravel()[order.ravel()] = scores
    return order


def _ess(centered: np.ndarray, within: np.ndarray, total: np.ndarray, reach: int) -> np.ndarray:
    """Geyer's initial monotone sequence estimate, for series of shape (..., chain, draw)."""
    n_chains, n_draws = centered.shape[-2:]
    size = n_chains * n_draws
    all_lags = 2 * max((n_draws - 1) // 2, 1)
    n_lags = min(reach, all_lags)
    length = fft.next_fast_len(n_draws + n_lags, real=True)
    spectrum = fft.rfft(centered, length).view(np.float32)
    power = np.einsum("...cf,...cf->...f", spectrum, spectrum)
    autocovariance = fft.irfft(power[..., ::2] + power[..., 1::2], length)[..., :n_lags] / size
    rho = 1 - (within[..., None] - autocovariance) / total[..., None]
    rho[..., 0] = 1

    pairs = rho[..., ::2] + rho[..., 1::2]
    counted = np.logical_and.accumulate(pairs > 0, axis=-1)
    if n_lags < all_lags and counted[..., -1].any():
        return _ess(centered, within, total, all_lags)
    counted[..., -1] = False
    stop = counted.sum(axis=-1, keepdims=True)
    last, last_pair = (np.take_along_axis(x, stop, -1)[..., 0] for x in (rho[..., ::2], pairs))
    tau = 2 * np.sum(np.minimum.accumulate(pairs, axis=-1), axis=-1, where=counted) - 1
    tau += np.where(last_pair >= 0, last, np.maximum(last, 0))
    return np.where(total > 0, size / np.maximum(tau, 1 / np.log10(size)), size)
