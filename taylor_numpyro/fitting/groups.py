"""``fit_groups``: one fit for each value of a column."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..model import arguments
from ..model.categorical import label_text
from ..model.columns import read_labels
from ..model.reading import fitted_neighborhood, read_table
from ..model.regression import TaylorRegression
from ..model.table import Table
from ..model.windows import Windows, read_intercepts
from ..results.container import Result
from .batch import fit_windows
from .options import read_settings


def fit_groups(
    model: TaylorRegression,
    data: Any,
    *,
    group: str,
    intercept: Mapping[Any, tuple[float, float]] | None = None,
    summaries_only: bool = False,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    sampler: Literal["nuts", "exact"] = "nuts",
    missing: Literal["raise", "drop"] = "raise",
    device: Any = None,
    progress: bool | None = None,
) -> Result:
    """Fit the model to each group's rows, as ``fit`` would. The groups share nothing.

    Args:
        model: What to fit.
        data: Columns by name: a dict, or a pandas or polars frame.
        group: The column of labels, such as a store or a sensor.
        intercept: A ``(low, high)`` for some labels. The others keep the prior's own.
        missing: ``"drop"`` leaves out incomplete rows, and those without a label.
        summaries_only, device: As for ``fit_baselines``.
        seed, chains, draws, warmup, sampler, progress: As for ``fit``.

    Returns:
        A batch as from ``fit_baselines``, over the dimension ``group``, which holds the labels.

    >>> data = tn.datasets.ice_cream() | {"shop": ["pier", "park"] * 115}
    >>> tn.fit_groups(model, data, group="shop").posterior["group"].values.tolist()
    ['park', 'pier']
    """
    settings = read_settings(model, chains, draws, warmup, sampler, device, progress)
    options = {"seed": arguments.integer("seed", seed, 0), "group": group}
    if model.hierarchy and model.hierarchy.group == group:
        raise ValueError(
            f"The model already pools over {group!r}, and a lone group has none to pool with; "
            "use `fit`, or drop the hierarchy."
        )
    whole = read_table(model, data, response=True, missing=missing)
    table, codes, labels = read_groups(whole, data, group, missing)
    fitted_neighborhood(table)

    bounds = read_intercepts(model, None, len(labels))
    if not isinstance(intercept, Mapping | None):
        raise TypeError(
            f"`intercept` must map labels to (low, high), not {type(intercept).__name__}."
        )
    given = intercept or {}
    for place, (label, ends) in zip(find_groups(labels, list(given)), given.items(), strict=True):
        bounds[place] = arguments.interval(f"intercept[{label!r}]", ends)
    at = np.tile(model.center, (len(labels), 1))
    open_ended, numbers = np.full(at.shape, np.inf), np.arange(len(labels))
    windows = Windows(table.compact(), at, open_ended, bounds, numbers, codes)
    return fit_windows(
        windows, table.positions, labels, options, settings, summaries_only, device is None
    )


def read_groups(
    table: Table, data: Any, group: str, missing: str
) -> tuple[Table, np.ndarray, pd.Index]:
    """The rows that have a label, each one's place among the labels, and those, sorted.

    A label whose rows were all dropped stays, so that its group is reported as empty.
    """
    if not isinstance(group, str):
        raise TypeError(f"`group` must be the name of a column, not a {type(group).__name__}.")
    given = read_labels(data, group, beside=next(iter(table.model.covariates)))
    n_rows = len(table.columns[0])
    if given.shape not in ((), (n_rows,)):
        raise ValueError(f"Column {group!r} has shape {given.shape}; give it one label a row.")
    column = pd.Series(given if given.shape else given.repeat(n_rows))
    codes, found = pd.factorize(column, sort=column.dtype == "category")
    texts = _storable(pd.Index(found.tolist()) if column.dtype == "category" else found, group)
    labels = texts[texts.astype(object) != ""].unique().rename("group")
    ordered = labels if column.dtype == "category" else labels.sort_values()
    codes = np.append(ordered.get_indexer(texts), -1)[codes][table.positions]
    if (unlabeled := codes < 0).any() and (missing == "raise" or unlabeled.all()):
        raise ValueError(
            f"Column {group!r} has no label in {unlabeled.sum():,} rows, the first at position "
            f'{table.positions[unlabeled.argmax()]}. Fill them, or pass missing="drop".'
        )
    return table.take(np.flatnonzero(~unlabeled)), codes[~unlabeled], ordered


def _storable(labels: pd.Index, group: str) -> pd.Index:
    """Numbers, truth values and plain times as they are, and anything else as text."""
    labels = labels.infer_objects()
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biufM":
        whole = labels.dtype.kind == "f" and np.all((labels % 1 == 0) & (np.abs(labels) < 2**53))
        return labels.astype(int) if whole else labels  # A gap turns integers to floats.
    text = pd.Index(list(map(str, labels)), dtype=object)
    if text.has_duplicates:
        raise ValueError(
            f"Column {group!r} holds {text[text.duplicated()][0]!r} in two types, such as a number "
            "and text; convert it to one."
        )
    return pd.Index(list(map(label_text, labels)), dtype=object)


def find_groups(labels: pd.Index, wanted: Any) -> np.ndarray:
    """Where each wanted label stands among a batch's."""
    wanted = list(wanted)
    asked: Any = list(map(label_text, wanted)) if labels.dtype.kind == "O" else wanted
    if labels.dtype.kind == "M":
        asked = pd.to_datetime(wanted, errors="coerce")
    places = labels.get_indexer(asked)
    if (places < 0).any():
        raise ValueError(
            f"There is no {labels.name} {wanted[places.argmin()]!r}. The known ones are "
            f"{arguments.listing(map(repr, labels.tolist()))}."
        )
    return places
