"""A response surface, its profiles, and the path of a search."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap

from ..arguments import listing
from ..checks.prediction import read_slice
from ..checks.rows import read_rows
from ..model.printing import show
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from ..search.optimizer import Optimizer
from ..surface.contours import surface_table, two_covariates
from . import style
from .panels import MAX_POINTS
from .sheets import chosen_covariates
from .slices import draw_prediction

_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["white", style.SHADES[-1]])
_VEIL = (1, 1, 1, 0.6)  # a sheer white, on which the hatching shows
_BEST: dict[str, Any] = {"marker": "*", "markersize": 11, "linestyle": "", "color": style.ALERT}
_BEST |= {"markeredgecolor": "white", "markeredgewidth": 0.6, "clip_on": False, "zorder": 5}


def plot_surface(
    idata: Result,
    covariates: Sequence[str] | None = None,
    *,
    goal: Literal["maximum", "minimum"] = "maximum",
    fixed: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Contours of f over the neighborhood, with the runs and the optimum's 50% and 90% regions.

    It draws ``surface_table``, which has the arguments, onto ``ax`` or a new figure. What is out
    of scope is hatched. The runs are all the fitted ones, wherever their other inputs stood.

    >>> tn.plot_surface(idata, ["temperature", "price"], fixed={"bookings": 1200}).get_xlabel()
    'temperature'
    """
    table, fit = surface_table(idata, covariates, goal=goal, fixed=fixed), read_result(idata)
    ax, pair = style.one_axes(ax), table["covariate"].values.tolist()
    for axis, name, dim in zip((ax.xaxis, ax.yaxis), pair, ("across", "up"), strict=True):
        style.scale_axis(axis, fit.model.covariates[name], table[dim].values)
    grid = table["across"], table["up"], table["mean"]
    filled = ax.contourf(*grid, levels=10, cmap=_HEIGHTS)
    ax.clabel(ax.contour(filled, colors=style.DARK, linewidths=0.6), fontsize="x-small")
    if not table["in_scope"].all():
        beyond = ax.contourf(*grid[:2], ~table["in_scope"], [0.5, 1.5], colors=[_VEIL])
        beyond.set(**style.HATCHED | {"facecolor": _VEIL})
        ax.fill_between([], [], label="out of scope", **style.HATCHED)

    rows = read_rows(fit, None, "raise").at_most(MAX_POINTS)
    look: dict[str, Any] = {
        "color": "black",
        "markersize": style.dot_size(len(rows)),
        "markeredgewidth": 0,
        "clip_on": False,
    }
    ax.plot(*(rows.column(name) for name in pair), "o", label="runs", **look)
    region = table["region_across"], table["region_up"], table["credibility"]
    for level, dashes in ((0.5, "-"), (0.9, "--")):
        ax.contour(*region, [level], colors=style.ALERT, linestyles=dashes, linewidths=1.3)
        ax.plot([], [], dashes, color=style.ALERT, label=f"{goal}, {level:.0%}")
    ax.plot(*table["recommended"].values, label="recommended", **_BEST)
    ax.legend(
        fontsize="small", ncols=3, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14)
    )
    held = [
        f"{n} {show(v) if n not in fit.model.labeled else v}"
        for n, v in table.attrs["fixed"].items()
    ]
    style.label(ax, style.mu_in_words(fit.model) + f" at {listing(held, 3)}" * bool(held), *pair)
    return ax


def plot_profiles(
    idata: Result,
    at: Mapping[str, Any] | xr.Dataset | None = None,
    *,
    covariates: Sequence[str] | None = None,
    axes: Any = None,
) -> np.ndarray:
    """f along each covariate through one point, on one scale. Each panel is a ``prediction_table``.

    Args:
        idata: A result.
        at: The point, or an answer of ``best_setting`` for the one that it recommends. What it
            leaves out is as for ``prediction_table``.
        covariates: Those to give a panel. By default all, up to 40.
        axes: One for each. By default, those of a new figure.

    Returns:
        The axes, flat.

    >>> len(tn.plot_profiles(idata, tn.best_setting(idata, fixed={"temperature": 80})))
    3
    """
    fit = read_result(idata, prior=False)
    if isinstance(at, xr.Dataset):
        point = at.attrs.get("fixed", {}) | at["recommended"].to_series().to_dict()
        at = {name: value for name, value in point.items() if name in fit.model.inputs}
    lines = [read_slice(fit, name, at) for name in chosen_covariates(fit, covariates)]
    panels = style.flow_of_axes(axes, len(lines), 3)
    with numerics():
        fitted = read_rows(fit, None, "raise")
        for ax, line in zip(panels, lines, strict=True):
            here, rows = line.point[line.index], line.own(fitted).at_most(MAX_POINTS)
            draw_prediction(ax, line, line.table(line.limits(here, 0.05), "mu", 0, 0), "mu", rows)
            ax.axvline(here, color=style.ALERT, linewidth=1, linestyle="--", label="the point")
    limits = [end for ax in panels for end in ax.get_ylim()]
    for ax in panels:
        ax.set_ylim(min(limits), max(limits))
    style.key(panels, ours=axes is None)
    return panels


def plot_search(
    optimizer: Optimizer, covariates: Sequence[str] | None = None, *, axes: Any = None
) -> np.ndarray:
    """The path of a search with its neighborhoods, and the response run by run.

    It draws ``optimizer.path`` and ``optimizer.runs``.

    Args:
        optimizer: An ``Optimizer``, as ``minimize`` returns.
        covariates: The two to show. By default the first two; a lone one is drawn by round.
        axes: Two axes. By default, those of a new figure.

    >>> search = tn.maximize(lambda at: -abs(at["price"] - 300), model, budget=20)
    >>> len(tn.plot_search(search, ["price", "temperature"]))
    2
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"`optimizer` must be an Optimizer, not {type(optimizer).__name__}.")
    model, path, runs = optimizer.model, optimizer.path, optimizer.runs
    names = (
        list(model.covariates) if len(model.covariates) == 1 else two_covariates(model, covariates)
    )
    left, right = panels = style.grid_of_axes(axes, 1, 2, (3.8, 3.2)).ravel()
    status, (baseline, low, high) = (
        runs.iloc[:, -1],
        (path[part][names].to_numpy() for part in ("baseline", "low", "high")),
    )
    done, failed = runs[status == "done"], runs[status == "failed"]
    dots: dict[str, Any] = {"color": "0.35", "markersize": 3, "markeredgewidth": 0}
    if len(names) == 1:
        baseline, rounds = np.column_stack([path.index, baseline]), path.index.to_numpy()[:, None]
        low, high = np.hstack([rounds - 0.5, low]), np.hstack([rounds + 0.5, high])
    else:
        left.plot(*done[names].to_numpy().T, "o", label="runs", **dots)
        if len(failed):
            left.plot(*failed[names].to_numpy().T, "x", color="black", markersize=4, label="failed")
    for axis, name, ends in zip(
        (left.yaxis, left.xaxis), names[::-1], np.vstack([low, high]).T[::-1], strict=False
    ):
        style.scale_axis(axis, model.covariates[name], ends)
    corners = np.where([[0, 0], [1, 0], [1, 1], [0, 1]], high[:, None], low[:, None])
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": style.SHADES[2], "linewidths": 0.7}
    left.add_collection(PolyCollection(list(corners), label="neighborhoods", **look))
    left.plot(*baseline.T, ".-", color=style.DARK, label="baselines")
    left.plot(*baseline[-1], label="best", **_BEST)
    style.label(left, "", ["round", *names][-2], names[-1])

    right.plot(done.index, done[model.response], "o", **dots)
    if len(done):
        right.axhline(
            optimizer.value, color=style.ALERT, linestyle="--", linewidth=1, label="f there"
        )
    style.label(right, "", "run", model.response)
    style.key(panels, ours=axes is None)
    return panels
