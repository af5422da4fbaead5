"""Drawing a slice along one covariate: its curves, its rows, and what is out of scope."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..arguments import listing
from ..checks.containment import step_bound
from ..checks.prediction import Slice
from ..checks.rows import Rows
from ..data.table import read_setting
from ..model.printing import described_setting
from . import style

# Okabe and Ito's colors, which the color-blind can tell apart; the markers do so in grayscale.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvP"
_BAND_ALPHA = 0.18
_LONGEST_LEVEL = 40  # letters, in a legend


def draw_prediction(ax: Axes, line: Slice, table: pd.DataFrame, variable: str, rows: Rows) -> Axes:
    """Draw a ``prediction_table``, with the rows of a fit or the bounds of a prior."""
    fit, x = line.fit, table["x"].to_numpy()
    style.scale_axis(ax.xaxis, line.covariate, x)
    curve = "mu" if fit.model.family.link.name else "f"
    said = "prior" if fit.is_prior else "predicted" if variable == "y" else curve
    if line.split:
        looks = _draw_levels(ax, line, table, said)
    else:
        style.ribbons(ax, x, table, said)
        _draw_functions(ax, table, style.DARK, f"draws of {curve}")
        looks = {}
    if fit.is_prior:
        _draw_step_bounds(ax, line)
        style.scale_response(ax, fit.model, table[["10%", "90%"]].to_numpy())
    else:
        _hatch(ax, table)
        heights = _draw_dots(ax, line, rows, (x.min(), x.max()), looks)
        bands = table.loc[table["in_scope"], ["10%", "90%"]]
        style.scale_response(ax, fit.model, np.append(bands, heights))
    ax.margins(x=0.015)
    setting = list(described_setting(fit.model, line.point))
    order = dict.fromkeys([*line.named, *range(len(setting))])  # A title has room for few.
    held = [setting[index] for index in order if index not in (line.index, *line.split)]
    title = f"at {listing(held, 2)}" if held else ""
    style.label(ax, title, line.name, style.mu_in_words(fit.model))
    return ax


def _draw_levels(
    ax: Axes, line: Slice, table: pd.DataFrame, said: str
) -> dict[str, dict[str, Any]]:
    """A median for each level, with a ribbon and a name if they are few. Returns their looks."""
    levels = dict(list(table.groupby("level", sort=False)))
    few = len(levels) <= len(_COLORS)
    looks: dict[str, dict[str, Any]] = {}
    # Each round of the colors shifts the markers by one, so that all the pairs differ.
    for count, (level, part) in enumerate(levels.items()):
        rounds, place = divmod(count, len(_COLORS))
        color, marker = _COLORS[place], _MARKERS[(place + rounds) % len(_MARKERS)]
        looks[str(level)] = {"color": color, "marker": marker}
        look: dict[str, Any] = {"color": color, "linewidth": 1.5 if few else 0.8, "zorder": 2.5}
        if len(part) == 1:  # A line through one point would not show.
            look |= {"marker": "_", "markersize": 12}
            ax.vlines(part["x"], part["10%"], part["90%"], color, linewidth=6, alpha=_BAND_ALPHA)
        elif few:
            band = part["x"], part["10%"], part["90%"]
            ax.fill_between(*band, color=color, alpha=_BAND_ALPHA, linewidth=0)
        ax.plot(part["x"], part["50%"], gid=level, **look)
        _draw_functions(ax, part, color, None)
        if few:
            name = style.legend_entry(str(level), _LONGEST_LEVEL)
            ax.plot([], [], label=name, markersize=4, **looks[str(level)])
    if few:
        name = f"{said}, 10% to 90%"
        ax.fill_between([], [], color="black", alpha=_BAND_ALPHA, linewidth=0, label=name)
    else:
        names = listing(line.fit.model.inputs[index] for index in line.split)
        name = f"median for each of {len(levels)} levels of {names}"
        ax.plot([], [], color="0.4", linewidth=0.8, label=name)
    return looks


def _draw_functions(ax: Axes, table: pd.DataFrame, color: str, name: str | None) -> None:
    if len(draws := table.filter(like="draw ").to_numpy().T):
        curves = np.stack(np.broadcast_arrays(table["x"].to_numpy(), draws), axis=-1)
        look: dict[str, Any] = {"colors": color, "linewidths": 0.5, "alpha": 0.5}
        ax.add_collection(LineCollection(list(curves), label=name, **look))


def _draw_dots(
    ax: Axes, line: Slice, rows: Rows, limits: tuple[float, float], looks: dict[str, dict[str, Any]]
) -> np.ndarray:
    """The rows within the limits, filled if observed and hollow if adjusted. Returns their y."""
    x, y, adjusted = line.dots(rows)
    shown = (x >= limits[0]) & (x <= limits[1])
    size = style.dot_size(len(rows))
    look: dict[str, Any] = {"linestyle": "", "markersize": size, "markeredgewidth": 0}
    if adjusted:
        look |= {"markerfacecolor": "none", "markersize": 1.15 * size, "markeredgewidth": size / 5}
    black: dict[str, Any] = {"color": "black", "marker": "o"}
    black["label"] = "adjusted" if adjusted else "observed"
    if not line.split:
        ax.plot(x[shown], y[shown], **look, **black)
        return y[shown]
    levels = line.levels_of(rows.table)
    for level, own_look in looks.items():
        own = shown & (levels == level)
        ax.plot(x[own], y[own], gid=level, **look, **own_look)
    ax.plot([], [], **look, **black)
    return y[shown]


def _hatch(ax: Axes, table: pd.DataFrame) -> None:
    """Hatch each stretch where a curve is out of scope, as far as its nearest points in scope."""
    curves = [part for _, part in table.groupby("level")] if "level" in table else [table]
    spans: list[tuple[float, float]] = []
    for curve in curves:
        x, out = curve["x"].to_numpy(), ~curve["in_scope"].to_numpy()
        firsts, afters = np.flatnonzero(np.diff(out, prepend=False, append=False)).reshape(-1, 2).T
        spans += zip(x[np.maximum(firsts - 1, 0)], x[np.minimum(afters, len(x) - 1)], strict=True)
    least = 1e-6 * np.ptp(table["x"].to_numpy())
    for count, (low, high) in enumerate(sorted({s for s in spans if s[1] - s[0] > least})):
        ax.axvspan(low, high, label=None if count else "out of scope", **style.HATCHED)


def _draw_step_bounds(ax: Axes, line: Slice) -> None:
    """Bars for what was said of f at the baseline and one step from it, if the line meets it."""
    model, (below, above) = line.fit.model, line.covariate.one_step
    if np.delete(line.point != read_setting(model, "at", None), line.index).any():
        return
    intercept, reach = np.array(model.prior.intercept), step_bound(model) * np.array([-1, 1])
    bars = [([line.covariate.baseline], intercept, "--", "intercept")]
    bars.append(([below, above], intercept + reach, *style.STEP))
    for places, ends, dashes, name in bars:
        x, y = np.broadcast_arrays(np.array(places)[:, None], model.family.link.mu(ends))
        ax.plot(style.broken(x), style.broken(y), linestyle=dashes, label=name, **style.BOUND)
        ax.plot(x.ravel(), y.ravel(), "_", markersize=10, **style.BOUND)
