"""NumPyro's NUTS on a target that is nearly a standard normal, as one loop to compile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo

from ..diagnostics.convergence import MAX_TREE_DEPTH
from ..keys import as_key
from ..runtime import Array

# On a standard normal, these steps complete a U-turn in just 3, 7, 15, ... leapfrogs. Steps in
# between waste leapfrogs, and where 2^k of them make a full circle NUTS misses the turn and
# runs on for several times as long. So warm-up picks from this ladder, not from a continuum.
STEP_SIZES = (1.02, 0.48, 0.235, 0.117, 0.058, 0.029, 0.0145)
_MAX_DIMENSIONS = (16, 256)  # past which the first rungs accept too little
BLOCK_DRAWS = 1024
N_STATS = 4


class Target(NamedTuple):
    """A density to sample. New ``data`` of the same shapes compile nothing."""

    potential: Callable[[Array, Any], Array]  # (position, data) to -log density; hashable
    data: Any
    cost: float  # rough multiplications for one gradient
    max_depth: int = MAX_TREE_DEPTH


def first_rung(n_dimensions: int) -> int:
    """The largest step in ``STEP_SIZES`` that suits a standard normal of this size."""
    return int(np.searchsorted(_MAX_DIMENSIONS, n_dimensions))


def advance(
    target: Target, data: Any, position: Array, bits: Array, step_size: Array, limits: Array
) -> Any:
    """One block of one chain or, given first axes, of many in lockstep.

    ``limits`` are the most draws, the iterations between them, and a budget of leapfrogs. It
    returns how many draws it made, their records (..., ``BLOCK_DRAWS``, position then ``N_STATS``)
    and the next keys. The draws do not depend on where blocks end.

    Iteration 0 is one leapfrog of length zero away from a huge potential, so it only fetches the
    true potential and gradient. ``init`` could, but the model would be compiled twice.
    """
    n_draws, thin, budget = limits

    def step(iteration: Array, data: Any, step_size: Array, chain: _Chain) -> tuple[_Chain, Array]:
        nuts = NUTS(
            potential_fn=lambda position: target.potential(position, data),
            adapt_step_size=False,
            adapt_mass_matrix=False,
            max_tree_depth=(1, target.max_depth),
        )
        state = nuts.init(as_key(chain.bits), 1, ParamInfo(*chain[:3]))
        # Dropping what `init` drew keeps its random numbers out of the compiled code.
        adapted = state.adapt_state._replace(step_size=step_size * (iteration > 0), rng_key=None)
        state = state._replace(i=iteration, adapt_state=adapted, rng_key=as_key(chain.bits))
        new = nuts.sample(state._replace(energy=chain.potential), (), {})
        bits = jnp.where(iteration > 0, jax.random.key_data(new.rng_key), chain.bits)
        # Thinning hides no divergence.
        diverging = new.diverging | (
            chain.diverging & (iteration > 1) & ((iteration - 1) % thin > 0)
        )
        stats = jnp.array([new.energy, new.accept_prob, new.num_steps, diverging], float)
        return _Chain(new.z, new.potential_energy, new.z_grad, bits, diverging), stats

    def unfinished(carry: Any) -> Array:
        iteration, leapfrogs, *_ = carry
        midway = (iteration <= 1) | ((iteration - 1) % thin > 0)
        return (iteration <= n_draws * thin) & ((leapfrogs < budget) | midway)

    # Only the step is mapped: a mapped loop would copy the whole buffer at every iteration.
    each: Any = jax.vmap(step, (None, 0, 0, 0)) if position.ndim > 1 else step

    def iterate(carry: Any) -> Any:
        iteration, leapfrogs, chain, buffer = carry
        chain, stats = each(iteration, data, step_size, chain)
        record = jnp.concatenate([chain.position, stats], axis=-1)
        draw = jnp.maximum(iteration - 1, 0) // thin
        buffer = jax.lax.dynamic_update_index_in_dim(buffer, record, draw, axis=buffer.ndim - 2)
        return iteration + 1, leapfrogs + stats[..., 2].max(), chain, buffer

    *lanes, size = position.shape
    chain = _Chain(position, jnp.full(lanes, 1e300), 0 * position, bits, jnp.zeros(lanes, bool))
    buffer = jnp.zeros((*lanes, BLOCK_DRAWS, size + N_STATS))
    iteration, _, chain, buffer = jax.lax.while_loop(unfinished, iterate, (0, 0.0, chain, buffer))
    return jnp.full(lanes, (iteration - 1) // thin), buffer, chain.bits


class _Chain(NamedTuple):
    position: Array
    potential: Array
    gradient: Array
    bits: Array
    diverging: Array
