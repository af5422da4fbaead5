"""Which levels get a curve of their own along a covariate, and where their rows lie.

Moving every row to one level would hide what tells the levels apart, such as a jump at a cutoff.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..data.table import Table

MAX_CURVES = 30


def inputs_to_split(rows: Table, held: Collection[str]) -> tuple[int, ...]:
    """The categoricals, then the linear columns of 0 and 1, as far as their levels can be drawn."""
    model, split, cells, count = rows.model, [], np.zeros(len(rows), int), 1
    for name in (*model.categoricals, *model.linear):
        if name in held:
            continue
        values = rows.column(index := model.inputs.index(name))
        if name in model.linear and not np.all((values == 0) | (values == 1)):
            continue
        if not values.any():  # Every row is at the reference.
            continue
        finer, found = pd.factorize(values.astype(int) * count + cells)
        if len(found) <= MAX_CURVES:
            split.append(index)
            cells, count = finer, len(found)
    return tuple(split)


def level_spans(tables: Sequence[Table], split: Sequence[int], along: int) -> np.ndarray:
    """A row for each set of levels that occurs: their codes, then its least and greatest x."""
    columns = {i: np.concatenate([each.column(i) for each in tables]) for i in (*split, along)}
    spans = pd.DataFrame(columns, copy=False).groupby(list(split))[along].agg(["min", "max"])
    return spans.reset_index().to_numpy(float)


def level_names(rows: Table, split: Sequence[int]) -> np.ndarray:
    """Each row's levels, as in ``"machine=old, shift=night"``."""
    model, parts = rows.model, []
    for index in split:
        name = model.inputs[index]

        if name in model.categoricals:
            texts = [model.categoricals[name].known[int(code)] for code in rows.column(index)]
        else:
            texts = [f"{value:g}" for value in rows.column(index)]
        parts.append([f"{name}={text}" for text in texts])
    return np.array([", ".join(each) for each in zip(*parts, strict=True)], object)
