"""Sampling nearly normal targets, with a safer way after each failure.

Importance draws come first, if they were asked for. Then NUTS runs at the largest step that gives
no trouble, and then with longer chains.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

import jax
import numpy as np

from ..diagnostics.convergence import MIN_ESS
from ..runtime import map_threads
from .chains import Chains, Run
from .importance import importance_chains
from .nuts import STEP_SIZES, Target, first_rung
from .problem import Deliver, Draws, Settings

WARMUP = 100
_THINNING = (1, 4, 16)


class Posterior(Protocol):
    """One fit's target, and the way back from it."""

    target: Target
    rng: np.random.Generator
    starts: np.ndarray  # (chain, size)
    least_rung: int

    def draws(self, positions: np.ndarray, sampler: str, stats: dict[str, np.ndarray]) -> Draws:
        """Those at positions of shape (size, chain, draw)."""


def rung_for_rows(n_rows: float, size: int) -> int:
    """Fewer rows make a posterior less normal, so they start at a smaller step."""
    return int(n_rows < 40 * size) + int(n_rows < 3 * size)


def sample_each(posteriors: Iterable[Posterior], settings: Settings, deliver: Deliver) -> None:
    """Those whose targets have the same shapes are run together."""
    if settings.sampler == "importance":
        tried = list(posteriors)
        done = map_threads(lambda each: _by_importance(each, settings, deliver), tried)
        posteriors = [each for each, over in zip(tried, done, strict=True) if not over]
    alike = defaultdict(list)
    for posterior in posteriors:
        alike[tuple(leaf.shape for leaf in jax.tree.leaves(posterior.target.data))].append(
            posterior
        )
    for some in alike.values():
        _sample(some, settings, deliver)


def _by_importance(posterior: Posterior, settings: Settings, deliver: Deliver) -> bool:
    """Deliver importance draws if they pass every guard, and say whether they did."""
    shape = posterior.starts.shape[1], settings.chains, settings.draws
    positions = importance_chains(posterior.target, shape, _warmup(settings), posterior.rng)
    if positions is None:
        return False
    draws = posterior.draws(positions, "importance", {})
    if done := bool(draws.convergence.ok[0] or _asked_for_few(settings)):
        deliver(draws)
    return done


def _warmup(settings: Settings) -> int:
    return WARMUP if settings.warmup is None else settings.warmup


def _asked_for_few(settings: Settings) -> bool:
    """Whether even good chains may fall short of the effective draws that a fit should have."""
    return settings.chains * settings.draws < 5 * MIN_ESS


def _sample(posteriors: list[Posterior], settings: Settings, deliver: Deliver) -> None:
    targets, rngs = [each.target for each in posteriors], [each.rng for each in posteriors]
    chains = Chains(targets, [each.starts for each in posteriors], rngs, settings)
    rungs = np.maximum([each.least_rung for each in posteriors], first_rung(chains.size))

    def finished(item: tuple[int, Run]) -> bool:
        fit, run = item
        draws = posteriors[fit].draws(run.position[0], "nuts", run.stats)
        in_vain = thin == _THINNING[-1] or _asked_for_few(settings) or run.troubled(0.5)[0]
        if done := bool(draws.convergence.ok[0] or in_vain):
            deliver(draws)
        return done

    fits = np.arange(len(posteriors))
    for thin in _THINNING:
        runs = _descend(chains, fits, rungs, thin, settings)
        done = list(map_threads(finished, runs))
        fits = np.sort([fit for (fit, _), over in zip(runs, done, strict=True) if not over])
        if not len(fits):
            break


def _descend(
    chains: Chains, fits: np.ndarray, rungs: np.ndarray, thin: int, settings: Settings
) -> list[tuple[int, Run]]:
    """A run for each of the fits, without trouble if any step allows. It updates ``rungs``."""
    warmup, steps, runs = _warmup(settings), np.array(STEP_SIZES), []

    def passed(run: Run, fits: np.ndarray, allowance: float) -> np.ndarray:
        descent = rungs[fits] - first_rung(chains.size)
        min_acceptance = np.minimum(0.6 + 0.15 * descent, 0.9) - allowance
        return ~run.troubled(min_acceptance) | (rungs[fits] == len(steps) - 1)

    while len(ready := fits):
        if warmup:
            run = chains.run(fits, warmup, steps[rungs[fits]], "Warming up")
            ready = fits[passed(run, fits, 0.1)]
        run = chains.run(ready, settings.draws, steps[rungs[ready]], "Sampling", thin)
        good = np.flatnonzero(passed(run, ready, 0))
        runs += [(ready[at], run.take(slice(at, at + 1))) for at in good]
        fits = np.setdiff1d(fits, ready[good])
        rungs[fits] += 1
    return runs
