"""Where chains run: each alone on a thread of the CPU, or all in lockstep on some devices.

A CPU runs one chain fastest as a single kernel. A GPU needs thousands at once, so there they are
mapped with ``vmap``, and each device takes a shard and loops on its own.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..runtime import Array, cpu, in_background, padded_length
from .nuts import Target, advance
from .problem import Settings

# XLA's options to compile for a CPU in two thirds of the time. The code runs about as fast.
_CPU_OPTIONS: dict[str, Any] = (
    {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}
    if jax.__version_info__ >= (0, 10, 2)
    else {"xla_cpu_use_fusion_emitters": False}
)
_BLOCK_WORK = 4e8  # multiplications between returns to Python, for Ctrl-C and the progress bar
_LOCKSTEP_LEAPFROGS = 20_000  # between such returns
_IDLE_STEP = np.inf  # diverges at once, so an idle chain holds up no other
_LANES = PartitionSpec("lane")
_one_trace = threading.Lock()

Block = Callable[[int], Sequence[np.ndarray]]
"""Gives what ``advance`` returned for a lane. Lanes count the chains of all fits in turn."""


class Threaded:
    """Each lane is computed when it is asked for, on the thread that asks."""

    def __init__(self, targets: Sequence[Target], size: int, settings: Settings) -> None:
        self.data = jax.device_put([target.data for target in targets], cpu())
        self.chains, self.budget = settings.chains, _budget(targets[0])
        self.compiled = self.compiling(targets[0], size)

    @staticmethod
    def compiling(target: Target, size: int) -> Future:
        """Call it early, and it compiles meanwhile."""
        return _compiling(target, (), size, ())

    def block(
        self, position: np.ndarray, bits: np.ndarray, steps: np.ndarray, due: np.ndarray, thin: int
    ) -> Block:
        """Make up to ``due`` draws in each lane."""

        def lane(at: int) -> list[np.ndarray]:
            limits = np.array([due[at], thin, self.budget])
            arguments = self.data[at // self.chains], position[at], bits[at], steps[at], limits
            return list(map(np.asarray, self.compiled.result()(*arguments)))

        return lane


class Lockstep:
    """All lanes are computed at once. They are padded, so that other counts rarely compile."""

    def __init__(self, targets: Sequence[Target], size: int, settings: Settings) -> None:
        devices, n_lanes = settings.devices, len(targets) * settings.chains
        length = len(devices) * padded_length(-(-n_lanes // len(devices)), 1)
        self.lanes = np.minimum(np.arange(length), n_lanes - 1)
        self.sharding = _sharding(devices)
        self.compiled = _compiling(targets[0], (length,), size, devices)
        data = jax.tree.map(lambda *leaves: np.stack(leaves), *(each.data for each in targets))
        self.data = jax.tree.map(lambda leaf: self._put(leaf, settings.chains), data)
        self.budget = min(_budget(targets[0]), _LOCKSTEP_LEAPFROGS)

    def _put(self, values: np.ndarray, repeats: int = 1) -> jax.Array:
        return jax.device_put(values[self.lanes // repeats], self.sharding)

    def block(
        self, position: np.ndarray, bits: np.ndarray, steps: np.ndarray, due: np.ndarray, thin: int
    ) -> Block:
        """Make up to ``due`` draws in each lane. Those of one shard are due as many, or none."""
        limits = np.column_stack(np.broadcast_arrays(due, thin, self.budget))
        arguments = position, bits, np.where(due > 0, steps, _IDLE_STEP), limits
        output = jax.device_get(self.compiled.result()(self.data, *map(self._put, arguments)))
        return lambda at: [each[at] for each in output]


def _budget(target: Target) -> int:
    return max(int(_BLOCK_WORK / (target.cost + 2000)), 1)


def _sharding(devices: tuple[Any, ...]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), ("lane",)), _LANES)


def _compiling(target: Target, lanes: tuple[int, ...], size: int, devices: tuple) -> Future:
    leaves, structure = jax.tree.flatten(target.data)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _one_trace:
        return _cached(target._replace(data=None, cost=0), structure, shapes, lanes, size, devices)


@functools.lru_cache(maxsize=128)
def _cached(
    target: Target, structure: Any, shapes: tuple, lanes: tuple, size: int, devices: tuple
) -> Future:
    sharding = _sharding(devices) if devices else None

    def blank(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*lanes, *shape), dtype, sharding=sharding)

    def shard(data: Any, position: Array, bits: Array, steps: Array, limits: Array) -> Any:
        return advance(target, data, position, bits, steps, limits.max(axis=0))

    if sharding:
        specs: dict[str, Any] = {"mesh": sharding.mesh, "in_specs": _LANES, "out_specs": _LANES}
        function = jax.jit(jax.shard_map(shard, check_vma=False, **specs))
    else:
        function = jax.jit(functools.partial(advance, target), compiler_options=_CPU_OPTIONS)
    data = structure.unflatten([blank(*leaf) for leaf in shapes])
    chain = blank((size,), float), blank((2,), np.uint32), blank((), float)
    with jax.default_device(devices[0] if devices else cpu()):
        return in_background(function.lower(data, *chain, blank((3,), int)).compile)
