"""The layout of a result: which group, variable and dimension holds what."""

import dataclasses
import functools
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..model.regression import TaylorRegression
from ..model.table import Table
from ..polynomial.polynomial import Polynomial
from ..runtime import checksum, chunks, map_threads
from .container import Result, pack, unpack

FORMAT_VERSION = 2
VERSION_KEY = "taylor_numpyro_format"
SAMPLE_DIMS = ("chain", "draw")
PRIOR = "prior"  # the sampler, and the group, of draws from the prior
_MAX_BYTES_IN_MEMORY = 2**28

_parsed_model = functools.lru_cache(maxsize=16)(TaylorRegression.from_json)


def build_result(
    table: Table,
    neighborhood: np.ndarray,
    coefficients: np.ndarray,
    noise: Mapping[str, np.ndarray],
    stats: Mapping[str, np.ndarray],
    sampler: str,
) -> Result:
    """Label a fit. The draws are in the user's units, with the axes (chain, draw) first."""
    model = table.model
    samples = tuple(zip(SAMPLE_DIMS, map(range, coefficients.shape), strict=False))
    posterior: dict[str, Any] = {"alpha": (SAMPLE_DIMS, coefficients[..., 0])}
    terms = []
    for k, block in enumerate(model.terms.blocks[1:], start=1):
        posterior[f"beta{k}"] = ((*SAMPLE_DIMS, f"term{k}"), coefficients[..., block])
        terms.append((f"term{k}", model.term_labels[block]))
    posterior |= {name: (SAMPLE_DIMS, values) for name, values in noise.items()}

    constants = {
        "x": (("obs", "covariate"), _own_copy(table).T),
        "neighborhood": (("covariate", "edge"), neighborhood),
        "n_obs": ((), len(table)),
    }
    names = ("covariate", tuple(model.covariates)), ("edge", ("low", "high"))
    rows: tuple[str, Any] = ("obs", table.positions)
    groups = {PRIOR if sampler == PRIOR else "posterior": _labeled(posterior, *samples, *terms)}
    if sampler != PRIOR:
        groups["observed_data"] = _labeled({"y": (("obs",), table.y().copy())}, rows)
    groups["constant_data"] = _labeled(constants, rows, *names)
    if stats:
        variables = {name: (SAMPLE_DIMS, values) for name, values in stats.items()}
        groups["sample_stats"] = _labeled(variables, *samples)
    return pack(groups, {VERSION_KEY: FORMAT_VERSION, "model": model.to_json(), "sampler": sampler})


def _labeled(variables: Mapping[str, Any], *labels: tuple[str, Any]) -> xr.Dataset:
    """Variables given as (dims, values). Filling a kept blank saves a tenth of a small fit."""
    layout = tuple((name, dims, np.shape(values)) for name, (dims, values) in variables.items())
    hashable = not any(isinstance(values, np.ndarray) for _, values in labels)
    blank = (_blank if hashable else _blank.__wrapped__)(layout, labels)
    return blank.copy(data={name: values for name, (_, values) in variables.items()})


@functools.lru_cache(maxsize=32)
def _blank(layout: tuple, labels: tuple) -> xr.Dataset:
    variables = {name: (dims, np.broadcast_to(0, shape)) for name, dims, shape in layout}
    return xr.Dataset(variables, {dim: as_index(values) for dim, values in labels})


def as_index(values: Any) -> pd.Index:
    """Positions, or a tuple of names, as a coordinate."""
    return pd.Index(values, dtype=object if isinstance(values, tuple) else None)


def _own_copy(table: Table) -> np.ndarray:
    """The covariates, (M, N), safe from later edits to the user's table.

    A large copy lives in an unnamed temporary file, so it takes memory only while it is read.
    """
    shape = (len(table.model.covariates), len(table))
    if 8 * shape[0] * shape[1] <= _MAX_BYTES_IN_MEMORY:
        copy = np.empty(shape)
        parts = chunks(len(table), 2**15)
        list(map_threads(lambda rows: table.x(rows, out=copy[:, rows]), parts))
        return copy
    with tempfile.TemporaryFile() as file:
        for index in range(shape[0]):
            for rows in chunks(len(table), 2**20):
                file.write(np.ascontiguousarray(table.column(index, rows)).data)
        file.flush()
        return np.asarray(np.memmap(file, float, "r", shape=shape))


def require_format(attrs: Mapping[str, Any], what: str) -> None:
    """Refuse what this version did not write and cannot read."""
    if VERSION_KEY not in attrs:
        raise ValueError(f"{what} is not a taylor_numpyro result: it has no {VERSION_KEY!r}.")
    if attrs[VERSION_KEY] > FORMAT_VERSION:
        raise ValueError(
            f"{what} has the newer format version {attrs[VERSION_KEY]}, and this taylor_numpyro "
            f"reads up to {FORMAT_VERSION}; upgrade the package."
        )


@dataclasses.dataclass(frozen=True)
class Fit:
    """A result, read back as arrays. Draws are flat: S = chains × draws."""

    model: TaylorRegression
    groups: dict[str, xr.Dataset]
    attrs: Mapping[str, Any]
    picks: np.ndarray | slice = dataclasses.field(default_factory=lambda: slice(None))

    def thinned(self, count: int) -> "Fit":
        """Exactly ``count`` evenly spaced draws, which repeat if there are fewer."""
        n_draws = int(np.prod(self.sample_shape))
        return dataclasses.replace(self, picks=np.arange(count) * n_draws // count)

    @property
    def is_prior(self) -> bool:
        return self.attrs["sampler"] == PRIOR

    @property
    def drawn(self) -> xr.Dataset:
        """The group that holds the draws."""
        return self.groups[PRIOR if self.is_prior else "posterior"]

    @property
    def samples(self) -> dict[str, Any]:
        """The coordinates of chain and draw."""
        return {dim: self.drawn.indexes[dim] for dim in SAMPLE_DIMS}

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.drawn.sizes[dim] for dim in SAMPLE_DIMS)

    @functools.cached_property
    def polynomial(self) -> Polynomial:
        """A batch of shape (S,)."""
        posterior, model = self.drawn, self.model
        blocks = [self._draws("alpha")[:, None]]
        for k, block in enumerate(model.terms.blocks[1:], start=1):
            _require_labels(posterior, f"term{k}", model.term_labels[block])
            blocks.append(self._draws(f"beta{k}"))
        return Polynomial(np.hstack(blocks), len(model.covariates), model.order)

    @functools.cached_property
    def digest(self) -> int:
        """A checksum of the draws, which tells one fit from another."""
        return checksum(self._draws("alpha"))

    @functools.cached_property
    def noise(self) -> dict[str, np.ndarray]:
        """The family's own parameters, each of shape (S,)."""
        return {name: self._draws(name) for name in self.model.family.parameters}

    @functools.cached_property
    def table(self) -> Table:
        """The fitted rows, or those that the prior was drawn for, which have no response."""
        x = self.groups["constant_data"].variables["x"].transpose("covariate", "obs").values
        y = [] if self.is_prior else [self.groups["observed_data"].variables["y"].values]
        return Table(self.model, [*x, *y])

    @property
    def positions(self) -> pd.Index:
        """Where each of those rows stood in the user's table."""
        return self.groups["constant_data"].indexes["obs"]

    @property
    def neighborhood(self) -> np.ndarray:
        """Each covariate's (low, high) in the user's units, shape (M, 2)."""
        return self.groups["constant_data"].variables["neighborhood"].values

    def _draws(self, name: str) -> np.ndarray:
        values = self.drawn.variables[name].transpose(*SAMPLE_DIMS, ...).values
        return values.reshape(-1, *values.shape[2:])[self.picks]


def read_result(idata: Result, *, prior: bool | None = None) -> Fit:
    """Check that a result is ours and whole and, unless ``prior`` is None, of the right kind."""
    if isinstance(idata, xr.Dataset | pd.DataFrame) or not hasattr(idata, "attrs"):
        raise TypeError(f"`idata` must be a result of `fit` or `load`, not {type(idata).__name__}.")
    require_format(idata.attrs, "`idata`")
    fit = Fit(_parsed_model(idata.attrs["model"]), unpack(idata), idata.attrs)
    if prior not in (None, fit.is_prior):
        wanted, given = ("sample_prior", "fit") if prior else ("fit", "sample_prior")
        raise ValueError(f"This needs a result of `{wanted}`, but was given one of `{given}`.")
    needed = [PRIOR] if fit.is_prior else ["posterior", "observed_data"]
    if lacking := [group for group in [*needed, "constant_data"] if group not in fit.groups]:
        raise ValueError(f"`idata` has lost its group {lacking[0]!r}; pass the whole result.")
    if not set(SAMPLE_DIMS) <= set(fit.drawn.dims):
        raise ValueError("`idata` has lost a dimension; select with lists, as in `chain=[0]`.")
    _require_labels(fit.groups["constant_data"], "covariate", tuple(fit.model.covariates))
    return fit


def _require_labels(group: xr.Dataset, dim: str, expected: tuple[str, ...]) -> None:
    if tuple(group.indexes.get(dim, ())) != expected:
        raise ValueError(f"`idata` is cut or reordered along {dim!r}; pass it with all in order.")


def posterior_polynomial(idata: Result) -> Polynomial:
    """The posterior as a batch of polynomials of shape (chain, draw), in NumPy float64.

    They take offsets from the baseline, in transformed units.

    >>> f = tn.posterior_polynomial(idata)
    >>> f([5.0, 0.0, 0.0]).shape, f.tensor(2).shape
    ((4, 1000), (4, 1000, 3, 3))
    """
    fit = read_result(idata)
    coefficients = fit.polynomial.coefficients.reshape(*fit.sample_shape, -1)
    return dataclasses.replace(fit.polynomial, coefficients=coefficients)
