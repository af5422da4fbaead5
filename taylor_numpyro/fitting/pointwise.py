"""Arrays of draws by rows, made on demand and in chunks."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..keys import as_key, key_bits
from ..model import arguments
from ..model.families import Family
from ..model.table import Table
from ..results.arrays import SAMPLE_DIMS, Fit
from ..results.container import Result, pack, unpack
from ..results.layout import read_result
from ..runtime import (
    Array,
    chunks,
    cpu,
    map_threads,
    numerics,
    padded,
    random_stream,
    require_memory,
)
from .units import table_checksum

_BLOCK_VALUES = 2**15
POINTWISE_DIMS = (*SAMPLE_DIMS, "obs")


def with_predictive(idata: Result, *, seed: int = 0) -> Result:
    """A copy of a result, with replicated responses for ArviZ's ``plot_ppc*``.

    ``posterior_predictive["y"]`` has the dimensions (chain, draw, obs). A result of
    ``sample_prior`` gains ``prior_predictive`` instead.

    >>> tn.with_predictive(idata).posterior_predictive["y"].shape
    (4, 1000, 230)
    """
    fit = _read_for_group(idata, prior=None)
    with numerics():
        y = responses(fit, location(fit, fit.table), predictive_stream(fit, fit.table, seed))
    return _with_group(
        idata, fit, "prior_predictive" if fit.is_prior else "posterior_predictive", y
    )


def with_log_likelihood(idata: Result) -> Result:
    """A copy of a result, with each row's log likelihood for ArviZ's ``loo`` and ``compare``.

    ``log_likelihood["y"]`` has the dimensions (chain, draw, obs).

    >>> tn.with_log_likelihood(idata).log_likelihood["y"].shape
    (4, 1000, 230)
    """
    fit = _read_for_group(idata, prior=False)
    y = fit.table.y()[:, None]
    with numerics():
        f = location(fit, fit.table)
        values = _by_blocks(_log_likelihood, fit, f, lambda rows, size: padded(y[rows], size))
    return _with_group(idata, fit, "log_likelihood", values)


def _read_for_group(idata: Result, prior: bool | None) -> Fit:
    fit = read_result(idata, prior=prior)
    advice = "thin the result, as in `idata.isel(draw=slice(100))`"
    require_draws(fit.flat.shape[1], len(fit.table), 2, advice)
    return fit


def _with_group(idata: Result, fit: Fit, name: str, values: np.ndarray) -> Result:
    coords = fit.samples | {"obs": fit.positions}
    group = xr.Dataset({"y": (POINTWISE_DIMS, by_sample(fit.samples, values))}, coords)
    return pack(unpack(idata) | {name: group}, idata.attrs)


def require_draws(n_draws: int, n_rows: int, n_arrays: int, advice: str) -> None:
    """Refuse arrays of draws by rows that would not fit in memory."""
    require_memory(n_arrays * n_rows * n_draws, f"{n_draws:,} draws at {n_rows:,} rows", advice)


def by_sample(samples: Mapping[str, Any], values: np.ndarray) -> np.ndarray:
    """(n, S, ...) as a view of shape (chain, draw, n, ...), given the first two's coordinates."""
    shape = (len(values), *map(len, samples.values()), *values.shape[2:])
    return np.moveaxis(values.reshape(shape), 0, len(samples))


def predictive_stream(fit: Fit, table: Table, seed: int) -> np.random.Generator:
    """Noise that is independent between fits and between tables, since users subtract them."""
    return random_stream(arguments.integer("seed", seed, 0), fit.digest, table_checksum(table))


def location(fit: Fit, table: Table) -> np.ndarray:
    """The polynomial at every row and draw, shape (n, S)."""
    coefficients = fit.coefficients
    f = np.empty((len(table), len(coefficients)))

    def fill(rows: slice) -> None:
        np.matmul(table.design(rows), coefficients.T, out=f[rows])

    list(map_threads(fill, chunks(len(table), 2**21 // max(coefficients.shape))))
    return f


def responses(fit: Fit, f: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One new response for each value of ``f``, shape (n, S)."""
    keys = key_bits(rng, len(f))
    return _by_blocks(_response, fit, f, lambda rows, size: keys[rows.start])


def _response(family: Family, f: Array, noise: dict[str, Array], bits: Array) -> Array:
    return family.distribution(f, noise).sample(as_key(bits))


def _log_likelihood(family: Family, f: Array, noise: dict[str, Array], y: Array) -> Array:
    return family.distribution(f, noise).log_prob(y)


def _by_blocks(
    kernel: Callable, fit: Fit, f: np.ndarray, extra: Callable[[slice, int], np.ndarray]
) -> np.ndarray:
    """Apply the family to blocks of one size, so that a new row count compiles nothing."""
    size = max(_BLOCK_VALUES // f.shape[1], 1)
    noise = {name: values[None] for name, values in fit.noise.items()}
    example = extra(slice(0, 1), size)
    compiled = _compiled(kernel, fit.model.family, (size, f.shape[1]), example.shape, example.dtype)
    output = np.empty_like(f)

    def fill(task: slice) -> None:
        for rows in chunks(task.stop, size, task.start):
            block = compiled(padded(f[rows], size), noise, extra(rows, size))
            output[rows] = np.asarray(block)[: rows.stop - rows.start]

    list(map_threads(fill, chunks(len(f), 8 * size)))
    return output


@functools.lru_cache(maxsize=64)
def _compiled(
    kernel: Callable, family: Family, shape: tuple, extra_shape: tuple, dtype: Any
) -> Any:
    noise = {name: np.zeros((1, shape[1])) for name in family.parameters}
    with jax.default_device(cpu()):
        function = jax.jit(kernel, static_argnums=0)
        return function.lower(
            family, np.zeros(shape), noise, np.zeros(extra_shape, dtype)
        ).compile()
