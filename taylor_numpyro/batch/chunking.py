"""Which fits of a batch are sampled together."""

from typing import Any

import numpy as np

from ..fitting.options import sampler_for
from ..limits import memory_limit
from ..results.batch import Batch
from ..runtime import CORES, chunks
from ..sampling.normal import sample_normal
from ..sampling.nuts import BLOCK_DRAWS, N_STATS
from ..sampling.problem import Settings

_LARGE_DESIGN = 2**18  # rows × terms, past which a fit can use all cores by itself
_THREAD_VALUES = 2**20  # draws × parameters in one thread's chunk
_SUMMARY_BYTES = 6e8  # on the host at once, when only summaries are kept


def plan_chunks(
    batch: Batch, fits: np.ndarray, settings: Settings
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Chunks to run in turn, and chunks to run side by side on threads.

    Fits are sorted by size, so that small windows never share a shape with large ones.
    """
    fits = fits[np.argsort(-batch.facts["n_obs"][fits], kind="stable")]
    n_rows, width = batch.facts["n_obs"][fits], batch.model.parameters.size
    terms = batch.model.parameters.n_shared
    reduced = sampler_for(batch.model) is sample_normal
    if settings.devices and settings.sampler != "exact" and len(fits):
        iterations = BLOCK_DRAWS + max(settings.draws, settings.warmup or 0)
        per_chain = iterations * (width + N_STATS) + (not reduced) * 3 * n_rows * (terms + 8)
        total = 8 * np.cumsum(
            settings.chains * per_chain + n_rows * len(batch.windows.table.columns)
        )
        count = int(np.ceil(total[-1] / _memory(batch, settings)))
        if count >= len(fits):
            return list(fits[:, None]), []
        ends = np.searchsorted(total, total[-1] * np.arange(1, count) / count, "right")
        return [chunk for chunk in np.split(fits, ends) if len(chunk)], []
    large = n_rows * terms > _LARGE_DESIGN
    small = fits[~large]
    most = _THREAD_VALUES // (settings.chains * settings.draws * width) if reduced else 1
    size = min(most, 64, len(small) // (4 * CORES))
    return list(fits[large, None]), [small[part] for part in chunks(len(small), size)]


def _memory(batch: Batch, settings: Settings) -> float:
    """The bytes that a chunk may take: a part of what the devices have free, and of the host's."""
    host = memory_limit() / 2
    free = [_free_bytes(device) for device in settings.devices]
    if batch.summaries is not None or None in free:
        host = min(host, _SUMMARY_BYTES)
    return min([host, *(len(free) * each / 3 for each in free if each is not None)])


def _free_bytes(device: Any) -> int | None:
    """None where the device states no limit, as a CPU and some GPU allocators do not."""
    stats = device.memory_stats() or {}
    if stats.get("bytes_limit", 0) <= 0:
        return None
    return max(stats["bytes_limit"] - stats["bytes_in_use"], 1)
