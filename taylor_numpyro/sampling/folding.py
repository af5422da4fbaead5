"""Several modes folded onto one another, so that one run of NUTS samples them all.

A position stands for one point near every mode. Its density is the sum of theirs, each weighted
by the share that its own mode has in that point, and this sum has a single mode. Choosing among
the points in proportion to their terms turns a draw from it into a draw from the posterior. The
shares at any point add up to 1, so every mode gets its true mass, however rough the Laplace
approximations are. The idea is known as a Warp-U transformation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..polynomial.arrays import namespace
from ..runtime import Array, chunks, padded
from .chart import Rows, chart_density
from .modes import Mode

_SHARE_TAILS = 8.0  # Degrees of freedom of the shares' kernel, so that they change gently.
_CHOICE_BLOCK = 256


class Folded(NamedTuple):
    """The data of the folded density."""

    modes: Mode  # stacked along a first axis
    rows: Rows
    reach: Array  # see `stretch`


def stretch(position: Array, reach: Array) -> tuple[Array, Array]:
    """Lengthen the axes beyond ``reach``, which tames heavy tails; also give the log Jacobian."""
    xp = namespace(position)
    whitened = reach * xp.sinh(position / reach)
    return whitened, 0.5 * xp.log1p((whitened / reach) ** 2).sum(axis=-1)


def potential(position: Array, folded: Folded) -> Array:
    """The negative log of the folded density."""
    terms = _terms(position, folded)
    return -terms[0] if len(terms) == 1 else -jax.nn.logsumexp(terms)


def choose_modes(positions: np.ndarray, folded: Folded, rng: np.random.Generator) -> np.ndarray:
    """The mode that each draw unfolds to, shape (chain, draw)."""
    if (n_modes := len(folded.modes.origin)) == 1:
        return np.zeros(positions.shape[:-1], int)
    flat = positions.reshape(-1, positions.shape[-1])
    blocks = (padded(flat[at], _CHOICE_BLOCK) for at in chunks(len(flat), _CHOICE_BLOCK))
    terms = np.concatenate([np.asarray(_terms_of_block(block, folded)) for block in blocks])
    noisy = terms[: len(flat)] + rng.gumbel(size=(len(flat), n_modes))
    return noisy.argmax(axis=1).reshape(positions.shape[:-1])


@jax.jit
def _terms_of_block(positions: Array, folded: Folded) -> Array:
    return jax.lax.map(lambda position: _terms(position, folded), positions)


def _terms(position: Array, folded: Folded) -> Array:
    """Each mode's term of the folded log density."""
    modes = folded.modes
    whitened, log_jacobian = stretch(position, folded.reach)

    def density(mode: Mode) -> Array:
        point = mode.origin + mode.factor @ whitened
        return chart_density(point, mode.chart, folded.rows) + mode.log_volume + log_jacobian

    def log_share(mode: Mode) -> Array:
        point = mode.origin + mode.factor @ whitened
        offsets = mode.chart.parameters(point)[0]

        def rival(other: Mode) -> Array:
            moved = offsets + (mode.chart.center - other.chart.center)
            return _claim(other, other.chart.locate(moved, point))

        return _claim(mode, point) - jax.nn.logsumexp(jax.vmap(rival)(modes))

    if len(modes.origin) == 1:
        return density(jax.tree.map(lambda stacked: stacked[0], modes))[None]
    return jax.vmap(density)(modes) + jax.vmap(log_share)(modes)


def _claim(mode: Mode, point: Array) -> Array:
    """The log of the density that a mode's approximation gives to a point of its chart."""
    distance = jnp.sum((mode.inverse_factor @ (point - mode.origin)) ** 2)
    kernel = -0.5 * (_SHARE_TAILS + len(point)) * jnp.log1p(distance / _SHARE_TAILS)
    return mode.log_mass - mode.log_volume - mode.chart.parameters(point)[3] + kernel
