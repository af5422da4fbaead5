"""``fit_groups``: one fit for each value of a column."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import arguments
from ..data.columns import column_names, factorize, label_codes, read_labels
from ..data.reading import fitted_neighborhood, read_table
from ..data.table import Table
from ..data.windows import Windows, read_intercepts
from ..fitting.options import read_settings
from ..model.labels import Levels, label_text
from ..model.regression import TaylorRegression
from ..results.container import Result
from ..sampling.problem import Sampler
from .run import fit_windows


def fit_groups(
    model: TaylorRegression,
    data: Any,
    *,
    group: str,
    intercept: Mapping[Any, tuple[float, float]] | None = None,
    summaries_only: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    sampler: Sampler = "nuts",
    missing: Literal["raise", "drop"] = "raise",
    device: Any = None,
    progress: bool | None = None,
) -> Result:
    """Fit the model to each group's rows, as ``fit`` would. The groups share nothing.

    Args:
        model: What to fit.
        data: Columns by name: a dict, or a pandas, polars or pyarrow table.
        group: The column of labels, such as a store or a sensor.
        intercept: A ``(low, high)`` for some labels. The others keep the prior's own.
        missing: ``"drop"`` leaves out incomplete rows, and those without a label.
        summaries_only, checkpoint, device: As for ``fit_baselines``.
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
    codes, values = label_codes(group, _column_of_groups(whole, data, group))
    table, codes = _labeled_rows(whole, codes, group, missing)
    labels = _storable(values)  # with those whose rows were all dropped, to report them as empty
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
        windows,
        table.positions,
        labels,
        options,
        settings,
        summaries_only,
        device is None,
        checkpoint,
    )


def read_groups(
    table: Table, data: Any, group: str, missing: str
) -> tuple[Table, np.ndarray, pd.Index]:
    """New rows that have a label, each one's place among the spellings, and those.

    Which spellings are one label is for ``find_groups`` to say, since a batch's own come first.
    """
    codes, _, texts = factorize(group, _column_of_groups(table, data, group))
    return *_labeled_rows(table, codes, group, missing), pd.Index(texts, object, name="group")


def _column_of_groups(table: Table, data: Any, group: str) -> Any:
    if not isinstance(group, str):
        raise TypeError(f"`group` must be the name of a column, not a {type(group).__name__}.")
    used = {*table.model.inputs, *table.model.family.columns.values(), table.model.response}
    given = read_labels(data, group, beside=[name for name in column_names(data) if name in used])
    n_rows = len(table.columns[0])
    if given.shape not in ((), (n_rows,)):
        raise ValueError(f"Column {group!r} has shape {given.shape}; give it one label a row.")
    return given if given.shape else given.repeat(n_rows)


def _labeled_rows(
    table: Table, codes: np.ndarray, group: str, missing: str
) -> tuple[Table, np.ndarray]:
    """The rows that have a label, and their codes."""
    codes = codes if table.kept is None else codes[table.kept]
    if (unlabeled := codes < 0).any() and (missing == "raise" or unlabeled.all()):
        raise ValueError(
            f"Column {group!r} has no label in {unlabeled.sum():,} rows, the first at position "
            f'{table.positions[unlabeled.argmax()]}. Fill them, or pass missing="drop".'
        )
    return table.take(np.flatnonzero(~unlabeled)), codes[~unlabeled]


def _storable(values: Mapping[str, Any]) -> pd.Index:
    """A coordinate: numbers, truth values and plain times as they are, and others as their text."""
    labels = pd.Index(list(values.values()), name="group", tupleize_cols=False)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biufM":
        if labels.dtype.kind == "f" and np.all((labels % 1 == 0) & (np.abs(labels) < 2**53)):
            labels = labels.astype(int)  # A gap turns integers to floats.
        if _texts(labels) == list(values):  # unless one type for all has changed some
            return labels
    return pd.Index(list(values), object, name="group")


def _texts(labels: pd.Index) -> list[str]:
    return [label_text(label) for label in labels.to_numpy()]


def find_groups(labels: pd.Index, wanted: Any) -> np.ndarray:
    """Where each wanted label stands among a batch's."""
    wanted = list(wanted)
    asked = pd.Index(wanted, tupleize_cols=False)
    # Most labels are asked for just as they are stored, which needs no pass over all of them.
    comparable = asked.dtype.kind == labels.dtype.kind and asked.dtype.kind in "biO"
    if comparable and (places := labels.get_indexer(asked)).min(initial=0) >= 0:
        return places
    levels, found = Levels(_texts(labels)), []
    for label in wanted:
        if (place := levels.find(f"The {labels.name}", label)) is None:
            raise ValueError(
                f"There is no {labels.name} {label!r}. The known ones are "
                f"{arguments.listing(map(repr, labels.tolist()))}."
            )
        found.append(place)
    return np.array(found, int)
