"""Sheets of panels: the prior check, and the retrodictive check."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..checks.binned import binned
from ..checks.calibration import calibration
from ..checks.containment import containment_table, read_range
from ..checks.histogram import histogram
from ..checks.prediction import Slice, read_slice
from ..checks.replicates import MOST, Replicates
from ..checks.rows import read_rows
from ..model import arguments
from ..model.printing import show
from ..model.table import read_setting
from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from . import style
from .panels import MAX_POINTS, draw_binned, draw_calibration, draw_histogram, draw_prediction

MAX_COVARIATES = 40
_PRIOR_FUNCTIONS, _POSTERIOR_FUNCTIONS = 30, 10


def plot_prior(
    prior: Result,
    *,
    bounds: tuple[float | None, float | None] | None = None,
    covariates: Sequence[str] | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Is this what you believe? The prior of f, with the elicited bounds drawn in.

    The top row has the marginal of f and ``containment_table``. Then each covariate has function
    draws over ribbons, with the others at their baselines, and the binned medians of f at the rows.

    Args:
        prior: A result of ``sample_prior``.
        bounds: As for ``containment_table``.
        covariates: Those to give a row. By default all, up to 40.
        axes: Axes to draw on, in two columns. By default, those of a new figure.

    Returns:
        The axes, of shape (1 + covariates, 2).

    >>> tn.plot_prior(tn.sample_prior(model), bounds=(0, 6000)).shape
    (4, 2)
    """
    fit = read_result(prior, prior=True)
    names, containment = chosen_covariates(fit, covariates), containment_table(prior, bounds=bounds)
    ends = None if bounds is None else read_range(fit.model, bounds)
    with numerics():
        rows = read_rows(fit, None, "raise")
        replicates = Replicates(rows, seed=0)
        grid = style.grid_of_axes(axes, 1 + len(names), 2)
        draw_histogram(grid[0, 0], fit, histogram(replicates, False), False, ends)
        _draw_containment(grid[0, 1], containment)
        for name, (left, right) in zip(names, grid[1:], strict=True):
            line = read_slice(fit, name, None)
            reach = line.covariate.value(line.covariate.delta_x * np.array([-1.08, 1.08]))
            table = line.table(line.limits(reach, margin=0), "mu", _PRIOR_FUNCTIONS, 0)
            draw_prediction(left, line, table, "mu", rows)
            draw_binned(right, fit, binned(replicates, name, False), name, False, ends)
    style.key(grid, ours=axes is None)
    return grid


def plot_retrodictive(
    idata: Result,
    data: Any = None,
    *,
    covariates: Sequence[str] | None = None,
    seed: int = 0,
    missing: Literal["raise", "drop"] = "raise",
    axes: Any = None,
) -> np.ndarray:
    """Does the fit reproduce the data? Black is observed, and the ribbons are predicted.

    The top row has the histograms of the response and of the residuals, and the binned residuals
    against the fitted value. Then each covariate has predictions with the others at their medians,
    binned medians, and binned residuals. ``plot_histogram``, ``plot_prediction`` and
    ``plot_binned`` draw one panel each. For probabilities, ``plot_calibration`` takes the place of
    the residuals' histogram.

    Args:
        idata: A result of ``fit``.
        data: Held-out rows, with their responses. By default, the fitted rows.
        covariates: Those to give a row. By default all, up to 40.
        seed: For the simulated responses.
        missing: ``"drop"`` leaves the incomplete rows of ``data`` out.
        axes: Axes to draw on, in three columns. By default, those of a new figure.

    Returns:
        The axes, of shape (1 + covariates, 3). Save with ``axes[0, 0].figure.savefig(path)``.

    >>> tn.plot_retrodictive(idata).shape
    (4, 3)
    """
    fit = read_result(idata, prior=False)
    names = chosen_covariates(fit, covariates)
    with numerics():
        replicates = Replicates(read_rows(fit, data, missing), seed)
        rows, medians = replicates.rows.at_most(MAX_POINTS), read_setting(fit.model, "at", None)
        medians[: len(fit.model.covariates)] = np.median(replicates.rows.table.x(), axis=1)
        linear = replicates.rows.table.named(fit.model.linear)
        medians[len(medians) - len(linear) :] = np.median(linear, axis=1)
        few = fit.thinned(MOST)
        grid = style.grid_of_axes(axes, 1 + len(names), 3)
        draw_histogram(grid[0, 0], fit, histogram(replicates, False), False)
        if fit.model.family.link.name == "logit":
            draw_calibration(grid[0, 1], fit, calibration(replicates))
        else:
            draw_histogram(grid[0, 1], fit, histogram(replicates, True), True)
        draw_binned(grid[0, 2], fit, binned(replicates, None, True), None, True)
        for name, (left, *others) in zip(names, grid[1:], strict=True):
            line = Slice(few, list(fit.model.covariates).index(name), medians)
            limits = line.limits(rows.table.column(line.index), margin=0)
            table = line.table(limits, None, _POSTERIOR_FUNCTIONS, seed)
            draw_prediction(left, line, table, line.variable(None), rows)
            for ax, residuals in zip(others, (False, True), strict=True):
                draw_binned(ax, fit, binned(replicates, name, residuals), name, residuals)
    style.key(grid, ours=axes is None)
    return grid


def chosen_covariates(fit: Fit, covariates: Sequence[str] | None) -> list[str]:
    names = list(fit.model.covariates)
    if covariates is not None:
        given = [covariates] if isinstance(covariates, str) else covariates
        names = [names[arguments.place("covariates", name, names)] for name in given]
    if len(names) > MAX_COVARIATES:
        raise ValueError(
            f"A sheet holds {MAX_COVARIATES} rows, not {len(names)}; name some in `covariates`."
        )
    return names


def _draw_containment(ax: Axes, table: pd.DataFrame) -> None:
    if len(table) > 8:  # Keep the covariates that leave their bounds most.
        table = table.drop(table.iloc[1:-2].nsmallest(len(table) - 8, "outside").index)
    ax.barh(range(len(table)), 100 * table["outside"], color=style.SHADES[2])
    for place, (name, low, high, share) in enumerate(table.itertuples()):
        ends = " and ".join(
            show(end, min(high - low, 1e300)) for end in (low, high) if np.isfinite(end)
        )
        name += f", past {ends}" * (place == len(table) - 1)
        text = f"{name}: {share:.0%}" if share > 0.0095 else f"{name}: {share:.1%}"
        ax.text(
            2 + 100 * share * (share < 0.4),
            place,
            text,
            va="center",
            fontsize="small",
            clip_on=True,
            **style.AS_TYPED,
        )
    ax.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5), yticks=[])
    style.label(ax, "mass beyond the bounds", "percent", "")
