"""Sharing a batch among the processes of ``jax.distributed``. Each takes every n-th fit."""

from collections.abc import Iterable

import jax
import numpy as np

from ..runtime import chunks

_GATHERED_BYTES = 2**27


def own_share(fits: np.ndarray, digest: str) -> np.ndarray:
    """This process's fits. All processes must call it, with the same digest of their job."""
    if len(set(_from_all(np.array(digest)).tolist())) > 1:
        raise ValueError(
            "The processes of `jax.distributed` share one batch, but were given different data, "
            'models or options. To fit each its own, name a `device`, such as "gpu" or "cpu".'
        )
    return fits[jax.process_index() :: jax.process_count()]


def exchange(fits: np.ndarray, arrays: Iterable[np.ndarray]) -> None:
    """Fill in, along each array's first axis, the fits that the other processes made."""
    count = jax.process_count()
    shares = np.resize(fits, (-(-len(fits) // count), count))
    real = np.arange(shares.size).reshape(shares.shape) < len(fits)
    for array in arrays:
        for part in chunks(len(shares), _GATHERED_BYTES // (count * array[:1].nbytes)):
            gathered = _from_all(array[shares[part, jax.process_index()]]).swapaxes(0, 1)
            array[shares[part][real[part]]] = gathered[real[part]]


def _from_all(array: np.ndarray) -> np.ndarray:
    """Every process's array, stacked. They travel as bytes, since a TPU would round float64."""
    from jax.experimental import multihost_utils  # only here, since few need it

    gathered = multihost_utils.process_allgather(np.frombuffer(array.tobytes(), np.uint8))
    return np.frombuffer(gathered.tobytes(), array.dtype).reshape(-1, *array.shape)
