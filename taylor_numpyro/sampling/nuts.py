"""NumPyro's NUTS on a target that is nearly a standard normal, compiled once and threaded."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo

from ..diagnostics.convergence import MAX_TREE_DEPTH
from ..keys import as_key, key_bits
from ..runtime import Array, in_background, map_threads, progress_bar
from .problem import Settings

# On a standard normal, these steps complete a U-turn in just 3, 7, 15, ... leapfrogs. Steps in
# between waste leapfrogs, and where 2^k of them make a full circle NUTS misses the turn and
# runs on for several times as long. So warm-up picks from this ladder, not from a continuum.
STEP_SIZES = (1.02, 0.48, 0.235, 0.117, 0.058, 0.029, 0.0145)
_MAX_DIMENSIONS = (16, 256)  # past which the first rungs accept too little

_COMPILER_OPTIONS = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}  # and it runs as fast
_BLOCK_DRAWS = 1024
_BLOCK_WORK = 4e8  # multiplications between returns to Python, for Ctrl-C and the progress bar


class Target(NamedTuple):
    """A density to sample. New ``data`` of the same shapes compile nothing."""

    potential: Callable[[Array, Any], Array]  # (position, data) to -log density; hashable
    data: Any
    cost: float  # rough multiplications for one gradient
    max_depth: int = MAX_TREE_DEPTH


class Run(NamedTuple):
    """Chains at one step size, as arrays over (chain, draw)."""

    position: np.ndarray
    stats: dict[str, np.ndarray]

    def troubled(self, min_acceptance: float) -> bool:
        """Whether some chain diverged, accepted too little, or has no finite density."""
        accepted = self.stats["acceptance_rate"].mean(axis=1).min() >= min_acceptance
        finite = np.isfinite(self.stats["energy"]).all()
        return bool(self.stats["diverging"].any() or not (accepted and finite))


def first_rung(n_dimensions: int) -> int:
    """The largest step in ``STEP_SIZES`` that suits a standard normal of this size."""
    return int(np.searchsorted(_MAX_DIMENSIONS, n_dimensions))


class Chains:
    """Chains that move on from where they stand, at any step size."""

    def __init__(
        self, target: Target, size: int, rng: np.random.Generator, settings: Settings
    ) -> None:
        self.positions = list(rng.standard_normal((settings.chains, size)))
        self.keys = list(key_bits(rng, settings.chains))
        self.progress = settings.progress
        self.data = jax.device_put(target.data, settings.device)
        self.budget = max(int(_BLOCK_WORK / (target.cost + 2000)), 1)
        compiled = compiling(target, size, settings.device)
        if not compiled.done():
            settings.meanwhile()
        self.advance = compiled.result()

    def run(self, n_draws: int, step_size: float, label: str, thin: int = 1) -> Run:
        """Make ``n_draws`` more draws in every chain, ``thin`` iterations apart."""
        n_chains, size = len(self.positions), len(self.positions[0])
        records, done = np.empty((n_chains, n_draws, size + 4)), np.zeros(n_chains, int)

        def block(chain: int) -> int:
            wanted = min(n_draws - done[chain], _BLOCK_DRAWS)
            limits = np.array([step_size, wanted, thin, self.budget], float)
            output = self.advance(self.data, self.positions[chain], self.keys[chain], limits)
            count, buffer, self.keys[chain] = map(np.asarray, output)
            records[chain, done[chain] : done[chain] + count] = buffer[:count]
            self.positions[chain] = buffer[count - 1, :size]
            done[chain] += count
            return int(count)

        def blocks() -> Iterator[int]:
            while unfinished := np.flatnonzero(done < n_draws).tolist():
                yield from map_threads(block, unfinished)

        with progress_bar(self.progress, label, n_chains * n_draws, "draw") as bar:
            for count in blocks():
                bar.update(count)
        energy, acceptance, n_steps, diverging = np.moveaxis(records[..., size:], -1, 0).copy()
        stats = {
            "energy": energy,
            "acceptance_rate": acceptance,
            "diverging": diverging > 0,
            "n_steps": n_steps.astype(int),
            "tree_depth": np.frexp(n_steps)[1].astype(int),
            "step_size": np.full(energy.shape, step_size),
        }
        return Run(records[..., :size], stats)


def compiling(target: Target, size: int, device: Any) -> Future:
    """The sampler for a target of these shapes. Call it early, and it compiles meanwhile."""
    leaves, structure = jax.tree.flatten(target.data)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _compiling(target._replace(data=None, cost=0), structure, shapes, size, device)


@functools.lru_cache(maxsize=128)
def _compiling(target: Target, structure: Any, shapes: tuple, size: int, device: Any) -> Future:
    """Trace here, since no worker thread may ever trace the NumPyro model."""
    data = structure.unflatten([jax.ShapeDtypeStruct(*leaf) for leaf in shapes])
    advance = jax.jit(_advance, static_argnums=0, compiler_options=_COMPILER_OPTIONS)
    with jax.default_device(device):
        lowered = advance.lower(target, data, np.zeros(size), np.zeros(2, np.uint32), np.zeros(4))
    return in_background(lowered.compile)


def _advance(target: Target, data: Any, position: Array, bits: Array, limits: Array) -> Any:
    """One block of one chain: how many draws it made, their records, and the next key.

    Iteration 0 is one leapfrog of length zero away from a huge potential, so it only fetches the
    true potential and gradient. ``init`` could, but the model would be compiled twice.
    """
    step_size, (n_draws, thin, budget) = limits[0], limits[1:].astype(int)
    kernel = NUTS(
        potential_fn=lambda position: target.potential(position, data),
        adapt_step_size=False,
        adapt_mass_matrix=False,
        max_tree_depth=(1, target.max_depth),
    )
    state = kernel.init(as_key(bits), 1, ParamInfo(position, jnp.array(1e300), 0 * position))
    adapted = state.adapt_state._replace(step_size=step_size, rng_key=None)
    # Dropping what `init` drew keeps its random numbers out of the compiled code.
    state = state._replace(adapt_state=adapted._replace(step_size=0.0), rng_key=as_key(bits))
    state = state._replace(energy=state.potential_energy)

    def unfinished(carry: Any) -> Array:
        state, leapfrogs, _ = carry
        midway = (state.i <= 1) | ((state.i - 1) % thin > 0)
        return (state.i <= n_draws * thin) & ((leapfrogs < budget) | midway)

    def iterate(carry: Any) -> Any:
        state, leapfrogs, buffer = carry
        draw, phase = jnp.divmod(jnp.maximum(state.i - 1, 0), thin)
        new = kernel.sample(state, (), {})
        diverging = new.diverging | (state.diverging & (phase > 0))  # Thinning hides none.
        new = new._replace(adapt_state=adapted, diverging=diverging)
        stats = jnp.array([new.energy, new.accept_prob, new.num_steps, diverging], float)
        record = jnp.concatenate([new.z, stats])
        buffer = jax.lax.dynamic_update_index_in_dim(buffer, record, draw, axis=0)
        return new, leapfrogs + new.num_steps, buffer

    buffer = jnp.zeros((_BLOCK_DRAWS, len(position) + 4))
    state, _, buffer = jax.lax.while_loop(unfinished, iterate, (state, 0, buffer))
    return (state.i - 1) // thin, buffer, jax.random.key_data(state.rng_key)
