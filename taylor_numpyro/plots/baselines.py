"""A batch along its baselines: curves in one covariate, maps in two, and intervals for groups."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import arguments
from ..checks.batch_tables import chosen_terms, derivatives, varying
from ..model.covariate import Covariate
from ..results.batch import Batch, read_batch
from ..results.container import Result
from . import style
from .panels import MAX_POINTS

MAX_PANELS = 24
MAX_NAMED = 40
_CURVES, _MAPS = (1, (7.0, 1.7)), (3, (3.0, 2.6), 0.7)  # columns, inches, and room for a color bar
_SHAKY = ("thin", "unidentified", "out of scope")
_TOO_LOW: dict[str, Any] = {
    "marker": "x",
    "linestyle": "",
    "color": style.ALERT,
    "label": "order too low",
}
_THIN: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "color": "0.3",
    "label": "rests on the prior, or extrapolates",
}
_THIN |= {"markerfacecolor": "white"}


def plot_baselines(
    batch: Result,
    *,
    terms: Sequence[str] | None = None,
    maps: Literal["median", "spread"] = "median",
    axes: Any = None,
) -> np.ndarray:
    """The value, slope and curvature at each baseline, marked where the order is too low.

    Baselines along one covariate get pointwise ribbons, baselines in two get maps, and groups get
    an interval each. A baseline without an estimate stays blank. It draws ``baseline_table``.

    Args:
        batch: A result of ``fit_baselines`` or ``fit_groups``.
        terms: What to draw, as for ``baseline_table``.
        maps: What a map shows: the median, or the width of the pointwise 80% interval.
        axes: One for each term. By default, those of a new figure.

    Returns:
        The axes, flat.

    >>> len(tn.plot_baselines(batch))
    3
    """
    found = read_batch(batch)
    arguments.choice("maps", maps, ("median", "spread"))
    chosen, along = chosen_terms(found, terms), varying(found)
    if len(along) > 2:
        raise ValueError(
            f"The baselines vary in {len(along)} covariates, and a plot shows two; keep a slice of "
            "them with `batch.isel(baseline=[...])`, or use `baseline_table`."
        )
    if len(chosen) > MAX_PANELS:
        raise ValueError(
            f"A sheet holds {MAX_PANELS} terms, not {len(chosen)}; name some in `terms`."
        )
    table = derivatives(found, chosen)
    panels = style.flow_of_axes(axes, len(chosen), *(_MAPS if len(along) == 2 else _CURVES))
    for first, (ax, place) in enumerate(zip(panels, chosen.values(), strict=True)):
        own, title = table.iloc[first :: len(chosen)], _in_words(found, place)
        if len(along) == 2:
            _draw_map(ax, found, along, own, title, maps)
        else:
            _draw_curve(ax, found, along, own, title, with_rows=place == 0)
    if levels := [f"{name} {each.reference}" for name, each in found.model.categoricals.items()]:
        panels[0].set_title(
            f"at {arguments.listing(levels, 3)}",
            loc="left",
            fontsize="medium",
            y=1.1,
            **style.AS_TYPED,
        )
    style.key(panels, ours=axes is None)
    return panels


def _in_words(batch: Batch, place: int) -> str:
    model = batch.model
    if place >= len(model.terms):
        return model.parameters.names[place]
    names = [f"{c.transform} {n}" if c.transform else n for n, c in model.covariates.items()]
    term = model.terms.indices[place]
    distinct = " and ".join(names[i] for i in dict.fromkeys(term))
    if len(term) == 2:
        return f"curvature in {distinct}" if term[0] == term[1] else f"interaction of {distinct}"
    others = f"derivative in {', '.join(names[i] for i in term)}"
    return {0: style.f_in_words(model), 1: f"slope in {distinct}"}.get(len(term), others)


def _draw_curve(
    ax: Axes, batch: Batch, along: list[int], table: pd.DataFrame, title: str, with_rows: bool
) -> None:
    model, thin, name = batch.model, batch.flagged(*_SHAKY), batch.options.get("group", batch.dim)
    if along:
        name, x = list(model.covariates)[along[0]], batch.windows.at[:, along[0]]
        style.scale_axis(ax.xaxis, model.covariates[name], x)
        order = x.argsort()
        runs = np.split(order, np.flatnonzero(np.diff(batch.estimated[order])) + 1)
        for run in (each for each in runs if batch.estimated[each[0]]):
            lone = x[run, None] + np.ptp(x) / 300 * np.array([-1, 1])
            style.ribbons(ax, x[run] if len(run) > 1 else lone, table.iloc[run], "pointwise")
        ax.update_datalim(np.column_stack([x, np.zeros(len(x))]), updatey=False)
    else:
        x = np.arange(len(batch), dtype=float)
        edges = x[batch.estimated, None] + (-0.4, 0.4)
        style.ribbons(ax, edges, table[batch.estimated], "each fit")
        shown = slice(None, None, math.ceil(len(x) / MAX_NAMED))
        labels = list(map(str, batch.labels[shown]))
        turn: Any = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 70 else {}
        ax.set_xticks(x[shown], labels, fontsize="small", **turn, **style.AS_TYPED)

    solid = table[batch.estimated & ~thin] if (batch.estimated & ~thin).any() else table
    span = [solid["10%"].min(), solid["90%"].max()]  # A thin window must not flatten the others.
    if with_rows and along and len(model.inputs) == 1 and not model.family.discrete:
        rows = batch.windows.table
        rows = rows.take(np.flatnonzero((rows.column(0) >= x.min()) & (rows.column(0) <= x.max())))
        some = slice(None, None, math.ceil(len(rows) / MAX_POINTS) or 1)
        look: dict[str, Any] = {"color": "0.35", "markeredgewidth": 0, "zorder": 1.5}
        size = np.clip(40 / np.sqrt(len(rows) + 1), 1.2, 3)
        ax.plot(
            rows.column(0, some), rows.outcome(some), "o", markersize=size, label="observed", **look
        )
        span += list(np.quantile(rows.outcome(some), [0.002, 0.998])) if len(rows) else []
    low, high = min(span), max(span)
    if low < high:
        ax.set_ylim(low - 0.14 * (high - low), high + 0.05 * (high - low))
    for which, marks in _marks(batch, table):
        foot = np.full(which.sum(), 0.05)
        ax.plot(x[which], foot, markersize=4, transform=ax.get_xaxis_transform(), **marks)
    ax.margins(x=0.015)
    style.label(ax, "", name, title, x_ticks=9)


def _draw_map(
    ax: Axes, batch: Batch, along: list[int], table: pd.DataFrame, title: str, maps: str
) -> None:
    values = (table["50%"] if maps == "median" else table["90%"] - table["10%"]).to_numpy()
    (x, y), thin = batch.windows.at[:, along].T, batch.flagged(*_SHAKY)
    solid = values[batch.estimated & ~thin]
    colors: dict[str, Any] = {"cmap": "viridis"}
    if len(solid):
        colors |= zip(("vmin", "vmax"), np.quantile(solid, [0.01, 0.99]), strict=True)
    names, covariates = zip(*(list(batch.model.covariates.items())[i] for i in along), strict=True)
    style.scale_axis(ax.xaxis, covariates[0], x)
    style.scale_axis(ax.yaxis, covariates[1], y)
    (xs, column), (ys, row) = (np.unique(each, return_inverse=True) for each in (x, y))
    if len(xs) * len(ys) <= 3 * len(batch):
        grid = np.full((len(ys), len(xs)), np.nan)
        grid[row, column] = values
        edges = map(_cell_edges, covariates, (xs, ys))
        shown: Any = ax.pcolormesh(*edges, grid, **colors)
    else:
        shown = ax.scatter(x, y, np.clip(8000 / len(x), 2, 80), values, linewidths=0, **colors)
    bar = ax.figure.colorbar(shown, cax=ax.inset_axes((1.02, 0, 0.04, 1)), extend="both")
    bar.ax.tick_params(labelsize="small")
    size = np.clip(130 / np.sqrt(len(x)), 1, 6)
    for which, marks in _marks(batch, table):
        ax.plot(x[which], y[which], markersize=size, path_effects=style.HALO, **marks)
    said = "median" if maps == "median" else "width of pointwise 80%"
    style.label(ax, f"{title}, {said}", *names)


def _marks(batch: Batch, table: pd.DataFrame) -> list[tuple[np.ndarray, dict[str, Any]]]:
    """Which fits get each kind of mark, for the kinds that any get."""
    on_prior = batch.flagged(*_SHAKY, "prior sensitive") & batch.estimated
    kinds = (table["order_too_low"].to_numpy(), _TOO_LOW), (on_prior, _THIN)
    return [(which, marks) for which, marks in kinds if which.any()]


def _cell_edges(covariate: Covariate, centers: np.ndarray) -> np.ndarray:
    offsets = np.pad(covariate.offset(centers), 1, "reflect", reflect_type="odd")
    return covariate.value((offsets[1:] + offsets[:-1]) / 2)
