"""Single panels. Each public one makes its table and draws it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from ..checks.binned import binned_table
from ..checks.calibration import calibration_table
from ..checks.containment import step_bound
from ..checks.histogram import histogram_table
from ..checks.prediction import read_slice
from ..checks.rows import read_rows
from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from . import style
from .slices import draw_prediction

MAX_POINTS = 1500
_OBSERVED: dict[str, Any] = {"color": "black", "label": "observed"}
_OBSERVED |= {"markeredgecolor": "white", "markeredgewidth": 0.7}


def plot_histogram(
    idata: Result,
    data: Any = None,
    *,
    residuals: bool = False,
    bins: int | Sequence[float] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
    ax: Axes | None = None,
) -> Axes:
    """The response's histogram under predictive ribbons; for a prior, the marginal of f.

    It draws ``histogram_table``, which has the arguments, onto ``ax`` or a new figure.

    >>> tn.plot_histogram(idata, residuals=True).get_xlabel()
    'residual of sales'
    """
    table = histogram_table(idata, data, residuals=residuals, bins=bins, seed=seed, missing=missing)
    return _with_legend(draw_histogram(style.one_axes(ax), read_result(idata), table, residuals))


def plot_binned(
    idata: Result,
    against: str | None = None,
    data: Any = None,
    *,
    residuals: bool = False,
    scatter: bool = False,
    bins: int | Sequence[float] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
    ax: Axes | None = None,
) -> Axes:
    """Binned medians, residuals or scatter against a column or the fitted value.

    It draws ``binned_table``, which has the arguments, onto ``ax`` or a new figure. Under an
    adequate model about one point in five lies outside its ribbons, in no pattern. If more levels
    occur than the axes can name, it draws those that fit worst, and says so.

    >>> tn.plot_binned(idata, "temperature", residuals=True).get_xlabel()
    'temperature'
    """
    table = binned_table(
        idata,
        against,
        data,
        residuals=residuals,
        scatter=scatter,
        bins=bins,
        seed=seed,
        missing=missing,
    )
    fit = read_result(idata)
    return _with_legend(
        draw_binned(style.one_axes(ax), fit, table, against, residuals, scatter=scatter)
    )


def plot_calibration(
    idata: Result,
    data: Any = None,
    *,
    bins: int | Sequence[float] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
    ax: Axes | None = None,
) -> Axes:
    """The observed share of successes against their predicted probability.

    It draws ``calibration_table``, which has the arguments, onto ``ax`` or a new figure. Under an
    adequate model the points follow the diagonal, within their ribbons.

    >>> prior = tn.ContainmentPrior((-3, 3), 3)
    >>> coin = tn.TaylorRegression("y", {"x": tn.Covariate(0, 1)}, 1, prior, family="bernoulli")
    >>> x = np.linspace(-1, 1, 100)
    >>> tn.plot_calibration(tn.fit(coin, {"x": x, "y": np.sin(99 * x) < x})).get_xlabel()
    'predicted P(y)'
    """
    table = calibration_table(idata, data, bins=bins, seed=seed, missing=missing)
    return _with_legend(draw_calibration(style.one_axes(ax), read_result(idata), table))


def plot_prediction(
    idata: Result,
    along: str | None = None,
    data: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    limits: tuple[float, float] | None = None,
    variable: Literal["y", "mu"] | None = None,
    functions: int = 0,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
    ax: Axes | None = None,
) -> Axes:
    """Ribbons and function draws along one covariate, hatched where they are out of scope.

    It draws ``prediction_table``, which has the arguments, onto ``ax`` or a new figure. The dots
    are up to 1,500 of the fitted rows, or of ``data``, each in the color of its level. If ``at``
    names a level or a group, they are its own. Filled dots are observed. Hollow ones are adjusted:
    each is moved to the held values of the other inputs, and keeps its residual.

    >>> tn.plot_prediction(idata, "temperature", at={"price": 300}).get_title("right")
    'at price 300, bookings 1000'
    """
    fit = read_result(idata)
    line = read_slice(fit, along, at)
    with numerics():
        rows = read_rows(fit, data, missing)
        line = dataclasses.replace(line, held_out=rows.table if rows.held_out else None)
        rows = line.own(rows).at_most(MAX_POINTS)
        limits = line.limits(rows.table.column(line.index)) if limits is None else limits
        table = line.table(limits, variable, functions, seed)
        ax = draw_prediction(style.one_axes(ax), line, table, line.variable(variable), rows)
    return _with_legend(ax)


def _with_legend(ax: Axes) -> Axes:
    style.as_typed(ax.legend(fontsize="small", loc="best"))
    return ax


def draw_histogram(
    ax: Axes,
    fit: Fit,
    table: pd.DataFrame,
    residuals: bool,
    bounds: tuple[float, float] | None = None,
) -> Axes:
    """Draw a ``histogram_table``."""
    edges, response = table[["low", "high"]].to_numpy(), style.f_in_words(fit.model)
    if fit.model.family.discrete and not fit.is_prior:
        response = fit.model.response
    if fit.is_prior:
        ax.fill_between(edges.ravel(), table["share"].repeat(2), color=style.SHADES[2], linewidth=0)
        _draw_bounds(ax.axvline, fit, bounds)
        style.label(ax, "f at the rows", response, "probability")
    else:
        style.ribbons(ax, edges, table, "predicted")
        ax.plot(edges.ravel(), table["observed"].repeat(2), color="black", label="observed")
        name = f"residual of {response}" if residuals else response
        style.label(ax, "residuals" if residuals else "response", name, "rows")
    ax.set_ylim(bottom=0)
    return ax


def draw_binned(
    ax: Axes,
    fit: Fit,
    table: pd.DataFrame,
    against: str | None,
    residuals: bool,
    bounds: tuple[float, float] | None = None,
    scatter: bool = False,
) -> Axes:
    """Draw a ``binned_table``."""
    note = ""
    if "level" in table and len(table) > (most := style.most_levels(ax)):
        note = f": the {most} {'widest' if fit.is_prior else 'worst'} of {len(table):,} levels"
        table = _notable_levels(table, most)
    edges, counted = _bin_edges(ax, table), fit.model.family.discrete and not fit.is_prior
    response = (style.mu_in_words if counted else style.f_in_words)(fit.model)
    logarithmic = style.scale_axis(ax.xaxis, fit.model.covariates.get(against or ""), edges)
    style.ribbons(ax, edges, table, "prior" if fit.is_prior else "predicted")
    if fit.is_prior:
        _draw_bounds(ax.axhline, fit, bounds)
    else:
        middles = np.sqrt(edges.prod(axis=1)) if logarithmic else edges.mean(axis=1)
        ax.plot(middles, table["observed"], "o", **_OBSERVED)
    if residuals or scatter:
        ax.axhline(1 if scatter else 0, color="0.4", linewidth=0.6, linestyle=":")
    x = f"fitted {response}" if against is None else against + note
    y = f"residual of {response}" if residuals else response
    kind = "residuals" if residuals else "means" if counted else "medians"
    if scatter:
        kind, y = "scatter", "residual sd / pooled sd"
    style.label(ax, f"binned {kind}", x, y)
    return ax


def _notable_levels(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Those farthest from their medians in ribbon widths or, for a prior, the widest. In order."""
    score = table["90%"] - table["10%"]
    if "observed" in table:
        score = (table["observed"] - table["50%"]).abs() / score
    return table.loc[score.fillna(0).nlargest(count).index].sort_index()


def draw_calibration(ax: Axes, fit: Fit, table: pd.DataFrame) -> Axes:
    """Draw a ``calibration_table``."""
    edges, name = _bin_edges(ax, table), style.mu_in_words(fit.model)
    style.ribbons(ax, edges, table, "predicted")
    ends = np.clip([edges.min(), edges.max()], 0, 1)
    ax.plot(ends, ends, color="0.4", linewidth=0.8, linestyle=":")
    ax.plot(table["predicted"], table["observed"], "o", **_OBSERVED)
    style.label(ax, "calibration", f"predicted {name}", "observed share")
    return ax


def _bin_edges(ax: Axes, table: pd.DataFrame) -> np.ndarray:
    """Where to draw each bin, shape (B, 2). Labels and dates also get their ticks."""
    if "level" in table:
        style.name_levels(ax, table["level"])
        return np.arange(len(table))[:, None] + [-0.35, 0.35]
    edges = table[["low", "high"]].to_numpy()
    if edges.dtype.kind == "M":
        edges = dates.date2num(edges)
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if np.all(edges[:, 0] == edges[:, 1]):
        gaps = np.diff(edges[:, 0]) if len(edges) > 1 else np.ones(1)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[: len(edges)]
        return edges + np.outer(nearest, [-0.3, 0.3])
    return edges


def _draw_bounds(rule: Any, fit: Fit, bounds: tuple[float, float] | None) -> None:
    """Rules at the intercept's bounds, and at the user's or else one ``delta_f`` beyond."""
    intercept, reach = np.array(fit.model.prior.intercept), step_bound(fit.model)
    outer = intercept + np.array([-reach, reach]) if bounds is None else bounds
    kinds = [(intercept, "--", "intercept"), (outer, *(("-.", "bounds") if bounds else style.STEP))]
    for ends, dashes, name in kinds:
        for count, end in enumerate(filter(np.isfinite, ends)):
            rule(end, linestyle=dashes, label=None if count else name, **style.BOUND)
