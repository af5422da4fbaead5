"""Importance draws: independence Metropolis, on a target that is nearly a standard normal.

NUTS takes its gradients one after another. Here no proposal depends on the chain, so the densities
of thousands are one matrix product. The proposals are Student-t, whose tails cover a target that
is somewhat wider than its map supposed. Where they cannot, their weights show it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ..diagnostics.weights import efficiency, pareto_k
from ..runtime import Array, chunks, cpu, map_threads, padded
from .nuts import Target

MAX_PARETO_K = 0.5  # past which the weights have no finite variance
_DEGREES = 6  # of freedom of the proposals; at 12, more fits of few rows fail their test
_PILOT = 1024  # proposals, on whose weights the next ones are chosen
_REFITS = 2  # of the proposal to a pilot's weighted moments, at most
_GOOD, _HOPELESS = 0.75, 0.05  # efficiencies: no need to refit; NUTS is faster
_BLOCK, _BLOCK_VALUES = 1024, 2**18  # positions at once; those times the rows


class _Proposal(NamedTuple):
    """A multivariate Student-t."""

    mean: np.ndarray
    root: np.ndarray  # of its scale matrix

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Positions (count, size), and their log densities up to a constant."""
        size = len(self.mean)
        scores = rng.standard_normal((count, size))
        scores *= np.sqrt(_DEGREES / rng.chisquare(_DEGREES, count))[:, None]
        log_density = -(_DEGREES + size) / 2 * np.log1p(np.vecdot(scores, scores) / _DEGREES)
        return self.mean + scores @ self.root.T, log_density

    def refitted(self, positions: np.ndarray, log_weights: np.ndarray) -> "_Proposal":
        """Moved toward the weighted moments, as far as the effective draws can be trusted."""
        weights = np.exp(log_weights - log_weights.max())
        effective = len(weights) * efficiency(log_weights)
        trust = effective / (effective + 2 * len(self.mean))
        mean = np.average(positions, axis=0, weights=weights)
        spread = np.atleast_2d(np.cov(positions.T, aweights=weights, bias=True))
        scale = trust * spread + (1 - trust) * self.root @ self.root.T
        return _Proposal(trust * mean + (1 - trust) * self.mean, np.linalg.cholesky(scale))


def importance_chains(
    target: Target, shape: tuple[int, int, int], warmup: int, rng: np.random.Generator
) -> np.ndarray | None:
    """Positions of this shape, (size, chain, draw), or None if the weights cannot be trusted."""
    size, n_chains, n_draws = shape
    log_target = _log_density(target)

    def weighted(proposal: _Proposal, count: int) -> tuple[np.ndarray, np.ndarray]:
        positions, log_proposal = proposal.draw(count, rng)
        return positions, log_target(positions) - log_proposal

    proposal = _Proposal(np.zeros(size), np.eye(size))
    positions, log_weights = weighted(proposal, _PILOT)
    for _ in range(_REFITS):
        if not _HOPELESS / 4 < efficiency(log_weights) < _GOOD:
            break
        proposal = proposal.refitted(positions, log_weights)
        positions, log_weights = weighted(proposal, _PILOT)
    if (share := efficiency(log_weights)) < _HOPELESS:
        return None

    # Metropolis keeps fewer effective draws than the weights hold, so thin a little more.
    thin = math.ceil((_GOOD / share) ** 1.5)
    length = max(warmup + thin * n_draws, -(-_PILOT // n_chains))
    positions, log_weights = weighted(proposal, n_chains * length)
    if efficiency(log_weights) < _HOPELESS or pareto_k(log_weights) > MAX_PARETO_K:
        return None
    kept = [
        _metropolis(log_weights[chain], rng)[::-thin][:n_draws][::-1] + chain.start
        for chain in chunks(len(positions), length)
    ]
    return np.moveaxis(positions[np.array(kept)], -1, 0)


def _metropolis(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which proposal a chain holds at each step: it moves with the chance of the weights' ratio."""
    offers = log_weights + rng.standard_exponential(len(log_weights))
    held, held_weight, path = 0, -math.inf, []
    for step, (offer, weight) in enumerate(zip(offers.tolist(), log_weights.tolist(), strict=True)):
        if offer > held_weight:
            held, held_weight = step, weight
        path.append(held)
    return np.array(path)


def _log_density(target: Target) -> Callable[[np.ndarray], np.ndarray]:
    """The target's at any number of positions, in blocks of one size so that it compiles once."""
    data = jax.device_put(target.data, cpu())
    longest = max(leaf.shape[-1] for leaf in jax.tree.leaves(data) if leaf.ndim)
    block = int(np.clip(_BLOCK_VALUES // longest, 1, _BLOCK))

    def at(positions: np.ndarray) -> np.ndarray:
        def potentials(part: slice) -> np.ndarray:
            return np.asarray(_potentials(target.potential, padded(positions[part], block), data))

        found = np.concatenate(list(map_threads(potentials, chunks(len(positions), block))))
        # Far out in a proposal's tails the density can overflow to NaN, where it is all but 0.
        return np.where(np.isnan(found), -np.inf, -found)[: len(positions)]

    return at


@functools.partial(jax.jit, static_argnums=0)
def _potentials(potential: Callable[[Array, Any], Array], positions: Array, data: Any) -> Array:
    return jax.vmap(potential, (0, None))(positions, data)
