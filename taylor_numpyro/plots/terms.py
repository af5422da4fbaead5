"""Prior against posterior, for each parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks.terms import Truth, term_table
from ..results.container import Result
from . import style

MAX_PANELS = 60
_COLUMNS = 4


def plot_terms(
    idata: Result, *, terms: Sequence[str] | None = None, truth: Truth = None, axes: Any = None
) -> np.ndarray:
    """Each parameter's posterior under its prior's density, with true values if they are known.

    It draws ``term_table``, which has the arguments, onto one of ``axes`` for each parameter or
    onto a new figure, and returns those axes, flat. A prior that lies flat along the bottom is one
    that the data have overruled.

    >>> data = tn.datasets.ice_cream()
    >>> len(tn.plot_terms(idata, truth=tn.expand(data.truth, data.baseline, order=2)))
    11
    """
    tables = term_table(idata, terms=terms, truth=truth).groupby("term", sort=False)
    if (count := len(tables)) > MAX_PANELS:
        raise ValueError(f"A sheet holds {MAX_PANELS} terms, not {count}; name some in `terms`.")
    panels = style.flow_of_axes(axes, count, _COLUMNS)
    for ax, (name, table) in zip(panels, tables, strict=True):
        edges = table[["low", "high"]].to_numpy()
        heights = table["posterior"].repeat(2)
        ax.fill_between(
            edges.ravel(), heights, color=style.SHADES[2], linewidth=0, label="posterior"
        )
        ax.plot(
            edges.mean(axis=1), table["prior"], "--", color=style.DARK, label="prior", clip_on=False
        )
        if np.isfinite(true := table["truth"].iloc[0]):
            ax.axvline(true, color="black", label="truth")
        ax.set(yticks=[], ylim=(0, None))
        style.label(ax, "", str(name), "density")
    style.key(panels, ours=axes is None)
    return panels
