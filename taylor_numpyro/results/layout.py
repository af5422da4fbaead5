"""The layout of a result: which group, variable and dimension holds what."""

import dataclasses
import functools
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.table import Table
from ..model.parameters import LINEAR_DIM
from ..model.regression import TaylorRegression
from ..polynomial.polynomial import Polynomial
from ..runtime import chunks, map_threads
from .arrays import PRIOR, SAMPLE_DIMS, Fit, as_index
from .container import Result, pack, unpack
from .migration import FORMAT_VERSION, VERSION_KEY, up_to_date

BATCH_KEY = "batch"  # names the dimension over the fits
SUMMARIES = "summaries"  # the group that stands in for a batch's draws
_MAX_BYTES_IN_MEMORY = 2**28

Labels = tuple[str, Any]  # a dimension and its coordinate

_parsed_model = functools.lru_cache(maxsize=16)(TaylorRegression.from_json)


def build_result(fit: Fit) -> Result:
    """Label a fit."""
    table, model = fit.table, fit.model
    constants = stored_inputs(table) | {
        "neighborhood": (("covariate", "edge"), fit.neighborhood),
        "n_obs": ((), len(table)),
    }
    rows = ("obs", fit.rows)
    groups = {PRIOR if fit.is_prior else "posterior": labeled_draws(model, fit.values)}
    if not fit.is_prior:
        groups["observed_data"] = labeled_responses(table, rows)
    groups["constant_data"] = labeled(constants, rows, *covariate_labels(model))
    if fit.stats:
        groups["sample_stats"] = labeled_stats(fit.stats)
    return pack(groups, attributes(model, fit.sampler))


def attributes(model: TaylorRegression, sampler: str) -> dict[str, Any]:
    return {VERSION_KEY: FORMAT_VERSION, "model": model.to_json(), "sampler": sampler}


def covariate_labels(model: TaylorRegression) -> list[Labels]:
    labels = {"covariate": model.covariates, "edge": ("low", "high")}
    labels |= {"categorical": model.categoricals, LINEAR_DIM: model.linear}
    return [(dim, tuple(names)) for dim, names in labels.items() if names]


def response_dtype(model: TaylorRegression) -> type:
    """Counts are integers, which is how ArviZ knows that they are discrete."""
    return np.int64 if model.family.discrete else np.float64


def labeled_responses(table: Table, rows: Labels) -> xr.Dataset:
    """The group ``observed_data``, safe from later edits to the user's table."""
    return labeled({"y": (("obs",), table.y().astype(response_dtype(table.model)))}, rows)


def labeled_draws(model: TaylorRegression, values: np.ndarray, *fits: Labels) -> xr.Dataset:
    """Draws of shape (parameter, chain, draw), and then any axis of fits."""
    dims = (*SAMPLE_DIMS, *(dim for dim, _ in fits))
    variables, labels = {}, dict[str, Any]()
    for name, axes in model.parameters.variables.items():
        block = np.moveaxis(values[model.parameters.slots[name]], 0, -1)
        variables[name] = (*dims, *axes), block.reshape(*values.shape[1:], *map(len, axes.values()))
        labels |= axes
    return labeled(variables, *_samples(values[0]), *fits, *labels.items())


def labeled_stats(stats: Mapping[str, np.ndarray], *fits: Labels) -> xr.Dataset:
    """Statistics of shape (chain, draw), and then any axis of fits."""
    dims = (*SAMPLE_DIMS, *(dim for dim, _ in fits))
    variables = {name: (dims, values) for name, values in stats.items()}
    return labeled(variables, *_samples(stats["energy"]), *fits)


def _samples(values: np.ndarray) -> list[Labels]:
    return list(zip(SAMPLE_DIMS, map(range, values.shape), strict=False))


def labeled(variables: Mapping[str, Any], *labels: Labels) -> xr.Dataset:
    """Variables given as (dims, values). Filling a kept blank saves a tenth of a small fit."""
    layout = tuple((name, dims, np.shape(values)) for name, (dims, values) in variables.items())
    hashable = all(isinstance(values, tuple | range) for _, values in labels)
    blank = (_blank if hashable else _blank.__wrapped__)(layout, labels)
    return blank.copy(data={name: values for name, (_, values) in variables.items()})


@functools.lru_cache(maxsize=32)
def _blank(layout: tuple, labels: tuple) -> xr.Dataset:
    variables = {name: (dims, np.broadcast_to(0, shape)) for name, dims, shape in layout}
    return xr.Dataset(variables, {dim: as_index(values) for dim, values in labels})


def stored_inputs(table: Table) -> dict[str, Any]:
    """The variables of ``constant_data`` that hold the rows."""
    found: dict[str, Any] = {"x": (("obs", "covariate"), _own_copy(table).T)}
    if (model := table.model).categoricals:
        codes = table.named(model.categoricals).T.astype(np.int16)
        found["level_code"] = ("obs", "categorical"), codes
    if model.hierarchy:
        found["member_code"] = ("obs",), table.groups().astype(np.int32)
    if model.linear:
        found["linear_x"] = ("obs", LINEAR_DIM), table.named(model.linear).T
    return found | {role: (("obs",), values.copy()) for role, values in table.given().items()}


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


def read_groups(idata: Result) -> tuple[TaylorRegression, dict[str, xr.Dataset]]:
    """Check that a result is ours and has its groups, and give those in today's format."""
    if isinstance(idata, xr.Dataset | pd.DataFrame) or not hasattr(idata, "attrs"):
        raise TypeError(
            f"This needs a result of `fit`, `sample_prior` or `load`, not {type(idata).__name__}."
        )
    idata = up_to_date(idata)
    model, groups = _parsed_model(idata.attrs["model"]), unpack(idata)
    drawn = SUMMARIES if is_batch(idata) and SUMMARIES in groups else "posterior"
    needed = [PRIOR] if idata.attrs["sampler"] == PRIOR else [drawn, "observed_data"]
    if lacking := [group for group in [*needed, "constant_data"] if group not in groups]:
        raise ValueError(f"`idata` has lost its group {lacking[0]!r}; pass the whole result.")
    if needed[0] != SUMMARIES and not set(SAMPLE_DIMS) <= set(groups[needed[0]].dims):
        raise ValueError("`idata` has lost a dimension; select with lists, as in `chain=[0]`.")
    require_labels(groups["constant_data"], "covariate", tuple(model.covariates))
    return model, groups


def is_batch(idata: Result) -> bool:
    """Whether this is a result of ``fit_baselines`` or ``fit_groups``."""
    return BATCH_KEY in getattr(idata, "attrs", ())


def read_result(idata: Result, *, prior: bool | None = None) -> Fit:
    """One whole fit which, unless ``prior`` is None, is of the right kind."""
    model, groups = read_groups(idata)
    if is_batch(idata):
        raise ValueError("This takes one fit, but was given a batch; pick one with `select`.")
    is_prior = idata.attrs["sampler"] == PRIOR
    if prior not in (None, is_prior):
        wanted, given = ("sample_prior", "fit") if prior else ("fit", "sample_prior")
        raise ValueError(f"This needs a result of `{wanted}`, but was given one of `{given}`.")
    drawn, constants = groups[PRIOR if is_prior else "posterior"], groups["constant_data"]
    return Fit(
        stored_rows(model, groups),
        constants.indexes["obs"],
        constants.variables["neighborhood"].values,
        np.concatenate(read_draws(model, drawn)),
        read_stats(groups),
        idata.attrs["sampler"],
        {dim: drawn.indexes[dim] for dim in SAMPLE_DIMS},
    )


def stored_rows(model: TaylorRegression, groups: Mapping[str, xr.Dataset]) -> Table:
    """The rows that a result holds."""
    constants = groups["constant_data"].variables
    x = list(constants["x"].transpose("covariate", "obs").values)
    if model.categoricals:
        require_labels(groups["constant_data"], "categorical", tuple(model.categoricals))
        x += list(constants["level_code"].transpose("categorical", "obs").values)
    if model.hierarchy:
        x.append(constants["member_code"].values)
    if model.linear:
        require_labels(groups["constant_data"], LINEAR_DIM, tuple(model.linear))
        x += list(constants["linear_x"].transpose(LINEAR_DIM, "obs").values)
    x += [constants[role].values for role in model.family.columns if role in constants]
    y = [groups["observed_data"].variables["y"].values] if "observed_data" in groups else []
    return Table(model, [*x, *y])


def read_draws(model: TaylorRegression, drawn: xr.Dataset, *fits: str) -> list[np.ndarray]:
    """Views of shape (any axis of fits, some parameters, chain, draw), in the parameters' order."""
    views = []
    for name, axes in model.parameters.variables.items():
        for dim, labels in axes.items():
            require_labels(drawn, dim, labels)
        view = drawn.variables[name].transpose(*fits, *axes, *SAMPLE_DIMS).values
        views.append(view.reshape(*view.shape[: len(fits)], -1, *view.shape[-2:]))
    return views


def read_stats(groups: Mapping[str, xr.Dataset]) -> dict[str, np.ndarray]:
    """Those of NUTS, with (chain, draw) last."""
    stats = groups["sample_stats"].data_vars.variables if "sample_stats" in groups else {}
    return {str(name): each.transpose(..., *SAMPLE_DIMS).values for name, each in stats.items()}


def require_labels(group: xr.Dataset, dim: str, expected: tuple[str, ...]) -> None:
    if tuple(group.indexes.get(dim, ())) != expected:
        raise ValueError(f"`idata` is cut or reordered along {dim!r}; pass it with all in order.")


def posterior_polynomial(idata: Result) -> Polynomial:
    """The posterior as a batch of polynomials of shape (chain, draw), in NumPy float64.

    They take offsets from the baseline, in transformed units, and are at any reference levels
    and the typical group, with any linear columns at 0. Under a link they give f, not mu.

    >>> f = tn.posterior_polynomial(idata)
    >>> f([5.0, 0.0, 0.0]).shape, f.tensor(2).shape
    ((4, 1000), (4, 1000, 3, 3))
    """
    fit = read_result(idata)
    coefficients = fit.polynomial.coefficients.reshape(*fit.sample_shape, -1)
    return dataclasses.replace(fit.polynomial, coefficients=coefficients)
