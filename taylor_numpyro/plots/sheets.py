"""Sheets of panels: the prior check, and the retrodictive check."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .. import arguments
from ..checks.binned import binned
from ..checks.calibration import calibration
from ..checks.containment import containment_table, read_range
from ..checks.histogram import histogram
from ..checks.levels import inputs_to_split
from ..checks.prediction import Slice, read_slice
from ..checks.replicates import MOST, Replicates
from ..checks.rows import Rows, read_rows
from ..data.table import at_reference, read_setting
from ..model.printing import show
from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import numerics
from . import style
from .panels import MAX_POINTS, draw_binned, draw_calibration, draw_histogram
from .slices import draw_prediction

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
    Each categorical has f for its levels at the baseline, and their medians of f at the rows.

    Args:
        prior: A result of ``sample_prior``.
        bounds: As for ``containment_table``.
        covariates: As for ``plot_retrodictive``.
        axes: The same, in two columns.

    Returns:
        The axes, of shape (1 + covariates + categoricals, 2).

    >>> tn.plot_prior(tn.sample_prior(model), bounds=(0, 6000)).shape
    (4, 2)
    """
    fit = read_result(prior, prior=True)
    names, containment = _row_names(fit, covariates), containment_table(prior, bounds=bounds)
    ends = None if bounds is None else read_range(fit.model, bounds)
    with numerics():
        rows = read_rows(fit, None, "raise")
        replicates = Replicates(rows, seed=0)
        grid = _grid(fit, names, axes, 2)
        draw_histogram(grid[0, 0], fit, histogram(replicates, False), False, ends)
        _draw_containment(grid[0, 1], containment)
        for name, (left, right) in zip(names, grid[1:], strict=True):
            draw_binned(right, fit, binned(replicates, name, False), name, False, ends)
            if name in fit.model.labeled:
                draw_binned(left, fit, _levels_at_baseline(fit, name), name, False, ends)
                left.set_title("f at the baseline", loc="right", y=1, fontsize="medium")
                continue
            line = read_slice(fit, name, None)
            reach = line.covariate.value(line.covariate.delta_x * np.array([-1.08, 1.08]))
            table = line.table(line.limits(reach, margin=0), "mu", _PRIOR_FUNCTIONS, 0)
            draw_prediction(left, line, table, "mu", rows)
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
    """Does the fit reproduce the data? The dots are the rows, and the ribbons are predicted.

    The top row has the histograms of the response and of the residuals, and the binned residuals
    against the fitted value. Then each covariate has predictions with the others at their medians,
    binned medians, and binned residuals. Each categorical has its levels' scatter, medians and
    residuals. ``plot_histogram``, ``plot_prediction`` and ``plot_binned`` draw one panel each. For
    probabilities, ``plot_calibration`` takes the place of the residuals' histogram. Hollow dots
    are adjusted, as in ``plot_prediction``.

    Args:
        idata: A result of ``fit``.
        data: Held-out rows, with their responses. By default, the fitted rows.
        covariates: Those to give a row, which may include categoricals and a hierarchy's groups.
            By default all covariates, up to 40, and then all categoricals.
        seed: For the simulated responses.
        missing: ``"drop"`` leaves the incomplete rows of ``data`` out.
        axes: Axes to draw on, in three columns. By default, those of a new figure.

    Returns:
        The axes, of shape (1 + covariates + categoricals, 3). Save with
        ``axes[0, 0].figure.savefig(path)``.

    >>> tn.plot_retrodictive(idata).shape
    (4, 3)
    """
    fit = read_result(idata, prior=False)
    names = _row_names(fit, covariates)
    with numerics():
        replicates = Replicates(read_rows(fit, data, missing), seed)
        rows = replicates.rows.at_most(MAX_POINTS)
        medians = read_setting(fit.model, "at", None)
        medians[: len(fit.model.covariates)] = np.median(replicates.rows.table.x(), axis=1)
        linear = replicates.rows.table.named(fit.model.linear)
        medians[len(medians) - len(linear) :] = np.median(linear, axis=1)
        few, split = fit.thinned(MOST), inputs_to_split(fit.table, ())
        held_out = rows.table if rows.held_out else None
        grid = _grid(rows.fit, names, axes, 3)
        draw_histogram(grid[0, 0], fit, histogram(replicates, False), False)
        if fit.model.family.link.name == "logit":
            draw_calibration(grid[0, 1], fit, calibration(replicates))
        else:
            draw_histogram(grid[0, 1], fit, histogram(replicates, True), True)
        draw_binned(grid[0, 2], fit, binned(replicates, None, True), None, True)
        for name, (left, *others) in zip(names, grid[1:], strict=True):
            for ax, residuals in zip(others, (False, True), strict=True):
                draw_binned(ax, fit, binned(replicates, name, residuals), name, residuals)
            if name in fit.model.labeled:
                table = binned(replicates, name, True, scatter=True)
                draw_binned(left, fit, table, name, True, scatter=True)
                continue
            line = Slice(few, list(fit.model.covariates).index(name), medians, split, (), held_out)
            limits = line.limits(rows.table.column(line.index), margin=0)
            table = line.table(limits, None, 0 if split else _POSTERIOR_FUNCTIONS, seed)
            draw_prediction(left, line, table, line.variable(None), rows)
    style.key(grid, ours=axes is None)
    return grid


def chosen_covariates(
    fit: Fit, covariates: Sequence[str] | None, others: Sequence[str] = ()
) -> list[str]:
    """All covariates, or those named, which may also be among ``others``."""
    names = list(fit.model.covariates)
    if covariates is not None:
        given = [covariates] if isinstance(covariates, str) else covariates
        known = [*names, *others]
        names = [known[arguments.place("covariates", name, known)] for name in given]
    if len(names) > MAX_COVARIATES:
        raise ValueError(
            f"A sheet holds {MAX_COVARIATES} rows, not {len(names)}; name some in `covariates`."
        )
    return names


def _row_names(fit: Fit, covariates: Sequence[str] | None) -> list[str]:
    names = chosen_covariates(fit, covariates, list(fit.model.labeled))
    return [*names, *fit.model.categoricals] if covariates is None else names


def _grid(fit: Fit, names: list[str], axes: Any, n_columns: int) -> np.ndarray:
    """A top row, and one for each name, with room for the names of any levels."""
    levels = {name: each.known for name, each in fit.model.labeled.items()}
    below = [0, *(style.room_for_levels(levels.get(name, ())) for name in names)]
    return style.grid_of_axes(axes, len(below), n_columns, below=below)


def _levels_at_baseline(fit: Fit, name: str) -> pd.DataFrame:
    """The ``binned_table`` of one row for each level, with all else at the baseline."""
    model, codes = fit.model, np.arange(len(fit.model.labeled[name].known))
    table = at_reference(model, model.center[:, None].repeat(len(codes), axis=1))
    table.columns[model.inputs.index(name)] = codes
    return binned(Replicates(Rows(fit, table, codes, False, None), seed=0), name, False)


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
