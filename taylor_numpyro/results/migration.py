"""The versions of a result's layout, and the steps that bring an older result up to date.

Formats 2 and 3 only added kinds of model and batches. Format 4 renamed the dimension of the linear
columns, holds counts as integers, may give a batch more flags, and marks its importance draws.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..model.parameters import LINEAR_DIM
from ..model.regression import TaylorRegression
from .container import Result, pack, unpack
from .flags import FLAGS

FORMAT_VERSION = 4
VERSION_KEY = "taylor_numpyro_format"

Groups = dict[str, xr.Dataset]

_GROUPS_OF_RESPONSES = ("observed_data", "posterior_predictive", "prior_predictive")


def require_format(attrs: Mapping[str, Any], what: str) -> None:
    """Refuse what this package did not write, and what this version cannot read."""
    if VERSION_KEY not in attrs:
        raise ValueError(f"{what} is not a taylor_numpyro result: it has no {VERSION_KEY!r}.")
    if attrs[VERSION_KEY] > FORMAT_VERSION:
        raise ValueError(
            f"{what} has the newer format version {attrs[VERSION_KEY]}, and this taylor_numpyro "
            f"reads up to {FORMAT_VERSION}; upgrade the package."
        )


def up_to_date(idata: Result) -> Result:
    """A result in today's format: itself, or else a copy that shares its draws."""
    require_format(idata.attrs, "`idata`")
    version = idata.attrs[VERSION_KEY]
    if version == FORMAT_VERSION:
        return idata
    model, groups = TaylorRegression.from_json(idata.attrs["model"]), unpack(idata)
    if version < 4:
        groups = _rename_linear_dim(groups)
        if model.family.discrete:
            groups = _counts_as_integers(groups)
    groups = _add_new_facts(groups)
    return pack(groups, {**idata.attrs, VERSION_KEY: FORMAT_VERSION})


def _rename_linear_dim(groups: Groups) -> Groups:
    """It was ``column``, which ArviZ 1 keeps for the columns of its figures."""
    return {
        name: group.rename(column=LINEAR_DIM) if "column" in group.coords else group
        for name, group in groups.items()
    }


def _counts_as_integers(groups: Groups) -> Groups:
    return groups | {
        name: group.assign(y=group["y"].astype(np.int64))
        for name, group in groups.items()
        if name in _GROUPS_OF_RESPONSES and "y" in group
    }


def _add_new_facts(groups: Groups) -> Groups:
    """No fit of a batch has a flag, or a sampler, that did not exist when it was made."""
    constants = groups.get("constant_data")
    if constants is None or "flag" not in constants.dims:
        return groups
    if "importance" not in constants:
        constants = constants.assign(importance=xr.zeros_like(constants["exact"]))
    # The old file's encoding would cut the longer names short in a new one.
    constants = constants.reindex(flag=list(FLAGS), fill_value=False).drop_encoding()
    return groups | {"constant_data": constants}
