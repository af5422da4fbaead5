"""What all plots share: figures, ribbons and text. Every color differs in lightness too."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.legend import Legend
from matplotlib.patheffects import withStroke
from matplotlib.ticker import AutoLocator, MaxNLocator, NullFormatter

from ..checks.ribbons import COLUMNS
from ..model.covariate import Covariate
from ..model.regression import TaylorRegression

SHADES = ("#dbe9f4", "#b7d3e9", "#8db9dc", "#619ccb")  # from the outermost ribbon inward
DARK, ALERT = "#1f5a8c", "#b2182b"
HALO = [withStroke(linewidth=1.8, foreground="white")]
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
BOUND: dict[str, Any] = {"color": "black", "linewidth": 1.2}
STEP = (":", "intercept ± delta_f")
HATCHED: dict[str, Any] = {"facecolor": "none", "edgecolor": "0.65", "hatch": "///", "linewidth": 0}
_LOG_AXIS = 30  # a factor
# In inches. A fixed layout draws twice as fast as one that Matplotlib solves for.
_PANEL, _GAP, _TOP = (3.0, 1.9), (1.0, 0.85), 0.75
_LETTER, _LINE = 0.09, 0.11  # in inches: a tick's letter, and the least room for a turned label
_TEXT_LETTER = 0.07  # in inches, with the spaces
_KEY_HANDLE, _KEY_LETTER = 0.6, 0.065  # in inches: a legend's entry without its text, and a letter
_OVERHANG = 8  # letters of a y axis's name that fit above and below its panel
_LONGEST = 25  # letters


def one_axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one Matplotlib Axes, not {type(ax).__name__}.")
    return ax


def grid_of_axes(
    axes: Any,
    n_rows: int,
    n_columns: int,
    panel: tuple[float, float] = _PANEL,
    beside: float = 0,
    below: Sequence[float] = (),
) -> np.ndarray:
    """The user's axes in this shape, or those of a new figure, with room ``beside`` each panel.

    ``below`` is further room under each row, in inches.
    """
    if axes is not None:
        if np.size(axes) != n_rows * n_columns:
            raise ValueError(f"`axes` must be {n_rows} by {n_columns}, not {np.shape(axes)}.")
        return np.reshape(np.asarray(axes, object), (n_rows, n_columns))
    gap, right = _GAP[0] + beside, 0.25 + beside
    width = _GAP[0] + n_columns * (panel[0] + gap) - gap + right
    heights = panel[1] + np.array(below or [0] * n_rows)
    height = n_rows * (panel[1] + _GAP[1]) + _TOP - 0.25 + sum(below)
    grid = {"left": _GAP[0] / width, "right": 1 - right / width, "wspace": gap / panel[0]}
    grid |= {"bottom": 0.6 / height, "top": 1 - _TOP / height, "hspace": _GAP[1] / heights.mean()}
    figure = plt.figure(figsize=(width, height), layout="none")
    made = figure.subplots(
        n_rows, n_columns, squeeze=False, height_ratios=heights, gridspec_kw=grid
    )
    for (row, _), ax in np.ndenumerate(made):
        if room := heights[row] - panel[1]:
            ax.set_position(
                ax.get_position().shrunk(1, panel[1] / heights[row]).translated(0, room / height)
            )
        ax.xaxis.set_label_coords(0.5, -(0.34 + room) / panel[1])
        ax.yaxis.set_label_coords(-0.66 / panel[0], 0.5)
    return made


def flow_of_axes(axes: Any, count: int, most_columns: int, *layout: Any) -> np.ndarray:
    """``count`` of the user's axes, or of a new figure's in even rows. See ``grid_of_axes``."""
    if axes is not None:
        return grid_of_axes(axes, 1, count).ravel()
    n_rows = math.ceil(count / most_columns)
    panels = grid_of_axes(None, n_rows, math.ceil(count / n_rows), *layout).ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def key(axes: np.ndarray, ours: bool) -> None:
    """One legend for a sheet: above it if the figure is ours, or else in its first panel."""
    entries: dict[str, Any] = {}
    for ax in axes.flat:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    if not entries:
        return
    first = axes.flat[0]
    if not ours:
        as_typed(first.legend(entries.values(), entries, fontsize="small"))
        return
    figure = first.figure
    inches = sum(_KEY_HANDLE + _KEY_LETTER * len(name) for name in entries)
    n_rows = math.ceil(inches / (figure.bbox.width / figure.dpi))
    place = {"loc": "upper center", "ncols": math.ceil(len(entries) / n_rows), "frameon": False}
    as_typed(figure.legend(entries.values(), entries, fontsize="small", **place))


def as_typed(legend: Legend) -> None:
    """Keep a user's `$` in a legend a `$`."""
    for text in legend.get_texts():
        text.set(**AS_TYPED)


def legend_entry(text: str, most: int) -> str:
    """A user's text as a label. Matplotlib would leave out one that starts with an underscore."""
    short = _shortened(text, most)
    return f" {short}" if short.startswith("_") else short


def dot_size(count: int) -> float:
    """In points: smaller for more rows."""
    return float(np.clip(40 / np.sqrt(count), 1.2, 4))


def label(ax: Axes, title: str, x: str, y: str, x_ticks: int = 5) -> None:
    """Name a panel and its axes. A user's `$` stays a `$`, and long text is made to fit."""
    across, up = (max(int(size / ax.figure.dpi / _TEXT_LETTER), _LONGEST) for size in ax.bbox.size)
    title = textwrap.fill(title, across, max_lines=2, placeholder="…")
    ax.set_title(title, loc="right", y=1, fontsize="medium", **AS_TYPED)
    ax.set_xlabel(_shortened(x, across), **AS_TYPED)
    ax.set_ylabel(_shortened(y, up + _OVERHANG), **AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    for axis, count in ((ax.xaxis, x_ticks), (ax.yaxis, 5)):
        if type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(_FewTicks(nbins=count, steps=[1, 2, 2.5, 5, 10]))


def most_levels(ax: Axes) -> int:
    """How many levels can be named legibly along a panel."""
    return max(int(_inches(ax) / _LINE), 1)


def room_for_levels(levels: Sequence[str], width: float = _PANEL[0]) -> float:
    """The inches that names need below a panel once they are turned, or 0 if they fit unturned."""
    longest = min(max(map(len, levels), default=0), _LONGEST)
    turned = _LETTER * (longest + 1) * len(levels) > width
    return 0.75 * _LETTER * longest if turned else 0


def name_levels(ax: Axes, levels: pd.Series) -> None:
    """A tick for each level. If two names agree once shortened, all get their row."""
    names = [_shortened(name, _LONGEST) for name in levels]
    if len(set(names)) < len(names):
        names = [f"{row}: {name}" for row, name in zip(levels.index, names, strict=True)]
    look: dict[str, Any] = {}
    if room_for_levels(names, _inches(ax)):
        look = {"rotation": 90, "fontsize": min(9, 68 * _inches(ax) / len(names))}
    ax.set_xticks(range(len(names)), names, **look, **AS_TYPED)
    ax.set_xlim(-0.6, len(names) - 0.4)


def _shortened(name: str, most: int) -> str:
    half = (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}…{name[-half:]}"


def _inches(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def scale_axis(axis: Axis, covariate: Covariate | None, x: np.ndarray) -> bool:
    """Give a log-transformed covariate a log axis if its values span enough, and say whether."""
    wide = bool(covariate and covariate.transform == "log" and 0 < _LOG_AXIS * x.min() < x.max())
    if wide:
        axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
        axis.set_minor_formatter(NullFormatter())
    return wide


def scale_response(ax: Axes, model: TaylorRegression, values: np.ndarray) -> None:
    """Give mu a log axis if it has a log link and its values span enough."""
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=0)
    if model.family.link.name == "log" and 0 < _LOG_AXIS * low < high:
        ax.set(yscale="log", ylim=(low / 3, high * 3))
        ax.yaxis.set_minor_formatter(NullFormatter())


def mu_in_words(model: TaylorRegression) -> str:
    """What mu, or a response for one unit, is."""
    family, response = model.family, model.response
    if family.link.name == "logit":
        return f"{response} / {family.columns['trials']}" if family.columns else f"P({response})"
    return (
        f"{response} / {family.columns['exposure']}" if "exposure" in family.columns else response
    )


def f_in_words(model: TaylorRegression) -> str:
    link = model.family.link.name
    return f"{link} of {mu_in_words(model)}" if link else model.response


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
