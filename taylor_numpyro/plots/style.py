"""What all plots share: figures, ribbons and text. Every color differs in lightness too."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import AutoLocator, MaxNLocator

from ..checks.ribbons import COLUMNS

SHADES = ("#dbe9f4", "#b7d3e9", "#8db9dc", "#619ccb")  # from the outermost ribbon inward
DARK = "#1f5a8c"
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
# In inches. A fixed layout draws twice as fast as one that Matplotlib solves for.
_PANEL, _GAP, _TOP = (3.0, 1.9), (1.0, 0.85), 0.75


def one_axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def grid_of_axes(axes: Any, n_rows: int, n_columns: int) -> np.ndarray:
    """The user's axes in this shape, or those of a new figure."""
    if axes is not None:
        if np.size(axes) != n_rows * n_columns:
            raise ValueError(f"`axes` must be {n_rows} by {n_columns}, not {np.shape(axes)}.")
        return np.reshape(np.asarray(axes, object), (n_rows, n_columns))
    width = n_columns * (_PANEL[0] + _GAP[0]) + 0.25
    height = n_rows * (_PANEL[1] + _GAP[1]) + _TOP - 0.25
    grid = {"left": _GAP[0] / width, "right": 1 - 0.25 / width, "wspace": _GAP[0] / _PANEL[0]}
    grid |= {"bottom": 0.6 / height, "top": 1 - _TOP / height, "hspace": _GAP[1] / _PANEL[1]}
    figure = plt.figure(figsize=(width, height), layout="none")
    made = figure.subplots(n_rows, n_columns, squeeze=False, gridspec_kw=grid)
    for ax in made.flat:
        ax.xaxis.set_label_coords(0.5, -0.18)
        ax.yaxis.set_label_coords(-0.22, 0.5)
    return made


def key(axes: np.ndarray, ours: bool) -> None:
    """One legend for a sheet: above it if the figure is ours, or else in its first panel."""
    entries: dict[str, Any] = {}
    for ax in axes.flat:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    first = axes.flat[0]
    place = {"loc": "upper center", "ncols": len(entries), "frameon": False} if ours else {}
    (first.figure if ours else first).legend(entries.values(), entries, fontsize="small", **place)


def label(ax: Axes, title: str, x: str, y: str) -> None:
    """Name a panel and its axes. A user's `$` stays a `$`."""
    ax.set_title(title, loc="right", y=1, fontsize="medium", **AS_TYPED)
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(_FewTicks(nbins=5, steps=[1, 2, 2.5, 5, 10]))


class _FewTicks(MaxNLocator):
    """Ticks are most of a sheet's drawing time, and Matplotlib also makes those out of view."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        slack = 1e-9 * abs(vmax - vmin)
        return ticks[(ticks >= min(vmin, vmax) - slack) & (ticks <= max(vmin, vmax) + slack)]


def ribbons(ax: Axes, x: np.ndarray, table: pd.DataFrame, name: str) -> None:
    """Nested ribbons and their median. ``x`` is (n,) for a curve, or (n, 2) for bins' edges."""
    bands = table[COLUMNS].to_numpy(float).T
    pieces = x[None] if x.ndim == 1 else x
    bands = bands[:, None] if x.ndim == 1 else np.repeat(bands[..., None], 2, axis=-1)
    outline = np.concatenate([bands[:4], bands[:4:-1, :, ::-1]], axis=-1)
    around = np.broadcast_to(np.hstack([pieces, pieces[:, ::-1]]), outline.shape)
    polygons = np.stack([around, outline], axis=-1).reshape(-1, outline.shape[-1], 2)
    colors = np.repeat(SHADES, len(pieces)).tolist()
    shown = PolyCollection(polygons, facecolors=colors, linewidths=0, snap=True)  # type: ignore[arg-type]
    ax.add_collection(shown).set_label(f"{name}, 10% to 90%")
    ax.plot(broken(pieces), broken(bands[4]), color=DARK, linewidth=1)


def broken(pieces: np.ndarray) -> np.ndarray:
    """Rows as one line with gaps between them."""
    return np.pad(pieces.astype(float), [(0, 0), (0, 1)], constant_values=np.nan).ravel()
