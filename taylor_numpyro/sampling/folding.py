"""The one geometry: a posterior is a list of modes, folded so that one run of NUTS samples all.

Each mode has a map from nearly a standard normal, so a position stands for one point near every
mode. Its density is the sum of theirs, each weighted by the share that its own mode has in that
point, and this sum has a single mode. Choosing among the points in proportion to their terms turns
a draw from it into a draw from the posterior. The shares at any point add up to 1, so every mode
gets its true mass, however rough the maps are. The idea is known as a Warp-U transformation.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from ..runtime import Array, chunks, cpu, padded
from .nuts import Target

_CHOICE_BLOCK = 256


class Mode(Protocol):
    """A pytree of arrays, whose shapes all modes of one posterior share."""

    def pull_back(self, position: Array, rows: Any) -> tuple[Array, Any]:
        """The log density at a position, with the map's Jacobian; and the place that it maps to."""

    def claim(self, place: Any) -> Array:
        """The log of a weight that is greatest for the mode that a place belongs to."""


class Folded(NamedTuple):
    """The data of the folded density."""

    modes: Any  # stacked along a first axis
    rows: Any


def folded_target(modes: Sequence[Mode], rows: Any, cost: float) -> Target:
    """The density for NUTS. ``cost`` is that of one mode's gradient."""
    stacked = jax.tree.map(lambda *leaves: np.array(leaves), *modes)
    return Target(_potential, Folded(stacked, rows), len(modes) * cost)


def choose_modes(positions: np.ndarray, folded: Folded, rng: np.random.Generator) -> np.ndarray:
    """The mode that each of some draws (draw, size) unfolds to."""
    if (n_modes := _count(folded)) == 1:
        return np.zeros(len(positions), int)
    blocks = (padded(positions[at], _CHOICE_BLOCK) for at in chunks(len(positions), _CHOICE_BLOCK))
    with jax.default_device(cpu()):
        terms = np.concatenate([np.asarray(_terms_of_block(block, folded)) for block in blocks])
    return np.argmax(terms[: len(positions)] + rng.gumbel(size=(len(positions), n_modes)), axis=1)


def mode_masses(chosen: np.ndarray) -> np.ndarray:
    """The share of the draws in each mode, descending."""
    return -np.sort(-np.bincount(chosen)) / len(chosen)


def _count(folded: Folded) -> int:
    return len(jax.tree.leaves(folded.modes)[0])


def _potential(position: Array, folded: Folded) -> Array:
    if _count(folded) == 1:
        only = jax.tree.map(lambda stacked: stacked[0], folded.modes)
        return -only.pull_back(position, folded.rows)[0]
    return -jax.nn.logsumexp(_terms(position, folded))


@jax.jit
def _terms_of_block(positions: Array, folded: Folded) -> Array:
    return jax.lax.map(lambda position: _terms(position, folded), positions)


def _terms(position: Array, folded: Folded) -> Array:
    """Each mode's term of the folded log density."""

    def term(mode: Mode) -> Array:
        log_density, place = mode.pull_back(position, folded.rows)
        claims = jax.vmap(lambda rival: rival.claim(place))(folded.modes)
        return log_density + mode.claim(place) - jax.nn.logsumexp(claims)

    return jax.vmap(term)(folded.modes)
