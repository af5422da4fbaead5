"""The chains of some fits whose targets have the same shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..keys import key_bits
from ..runtime import chunks, map_threads, progress_bar
from .devices import Lockstep, Threaded
from .nuts import BLOCK_DRAWS, N_STATS, Target
from .problem import Settings

STAT_TYPES: dict[str, Any] = {
    "energy": float,
    "acceptance_rate": float,
    "diverging": bool,
    "n_steps": np.int32,
    "tree_depth": np.int32,
    "step_size": float,
}


class Run(NamedTuple):
    """Chains at one step size for each fit."""

    records: np.ndarray  # (fit, position then statistics, chain, draw)
    step_sizes: np.ndarray

    def take(self, fits: Any) -> "Run":
        return Run(self.records[fits], self.step_sizes[fits])

    @property
    def position(self) -> np.ndarray:
        return self.records[:, :-N_STATS]

    @property
    def stats(self) -> dict[str, np.ndarray]:
        """Under ArviZ's names, over (fit, chain, draw)."""
        energy, acceptance, n_steps, diverging = self.records[:, -N_STATS:].swapaxes(0, 1)
        step_size = np.broadcast_to(self.step_sizes[:, None, None], energy.shape)
        columns = energy, acceptance, diverging, n_steps, np.frexp(n_steps)[1], step_size
        pairs = zip(STAT_TYPES.items(), columns, strict=True)
        return {name: column.astype(dtype, "C") for (name, dtype), column in pairs}

    def troubled(self, min_acceptance: float | np.ndarray) -> np.ndarray:
        """For each fit, whether some chain diverged, accepted too little, or lost its density."""
        energy, acceptance, _, diverging = self.records[:, -N_STATS:].mean(axis=-1).T.swapaxes(0, 1)
        return ~(np.isfinite(energy) & (acceptance >= min_acceptance) & (diverging == 0)).all(
            axis=0
        )


class Chains:
    """Chains that move on from where they stand, at any step size."""

    def __init__(
        self,
        targets: Sequence[Target],
        starts: Sequence[np.ndarray],
        rngs: Sequence[np.random.Generator],
        settings: Settings,
    ) -> None:
        self.settings, self.positions = settings, np.vstack(starts)
        self.size = size = self.positions.shape[1]
        self.keys = np.vstack([key_bits(rng, settings.chains) for rng in rngs])
        self.engine = (Lockstep if settings.devices else Threaded)(targets, size, settings)
        if not self.engine.compiled.done():
            settings.meanwhile()
        self.engine.compiled.result()

    def run(
        self, fits: np.ndarray, n_draws: int, step_sizes: np.ndarray, label: str, thin: int = 1
    ) -> Run:
        """Make ``n_draws`` more draws, ``thin`` iterations apart, in every chain of these fits."""
        n_chains, size = self.settings.chains, self.size
        records = np.empty((len(fits), size + N_STATS, n_chains, n_draws))
        lanes = (n_chains * fits[:, None] + np.arange(n_chains)).ravel()
        steps, left = np.zeros(len(self.keys)), np.zeros(len(self.keys), int)
        steps[lanes], left[lanes] = step_sizes.repeat(n_chains), n_draws

        def collect(places: np.ndarray) -> int:
            made = 0
            for place, lane in zip(places.tolist(), lanes[places].tolist(), strict=True):
                count, buffer, self.keys[lane] = block(lane)
                fit, chain = divmod(place, n_chains)
                records[fit, :, chain, n_draws - left[lane] :][:, :count] = buffer[:count].T
                self.positions[lane] = buffer[count - 1, :size]
                left[lane] -= count
                made += int(count)
            return made

        with progress_bar(self.settings.progress, label, len(lanes) * n_draws, "draw") as bar:
            while len(places := np.flatnonzero(left[lanes])):
                due = np.minimum(left, BLOCK_DRAWS)
                block = self.engine.block(self.positions, self.keys, steps, due, thin)
                tasks = [places[part] for part in chunks(len(places), len(places) // 256)]
                for count in map_threads(collect, tasks):
                    bar.update(count)
        return Run(records, step_sizes)
