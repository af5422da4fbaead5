"""``choose_half_width``: let the data suggest each baseline's neighborhood."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from ..diagnostics.truncation import EXTRA_ORDERS, Choice, Rows, Truncation
from ..errors import BatchWarning
from ..model import arguments
from ..model.boxes import Boxes
from ..model.covariate import MAX_TRANSFORMED_STEP
from ..model.reading import read_table
from ..model.regression import TaylorRegression, require_model
from ..model.selection import MAX_TERMS
from ..model.table import at_reference
from ..model.windows import by_covariate, checked_widths, read_baselines
from ..polynomial.terms import count_terms
from ..runtime import numerics, progress_bar

_GROWTH = 1.2
_MAX_CANDIDATES = 1000
_SHARED = 0.05  # of a half-width, within which baselines share one choice


def choose_half_width(
    model: TaylorRegression,
    data: Any,
    *,
    baselines: Any,
    candidates: Any = None,
    missing: Literal["raise", "drop"] = "raise",
    progress: bool | None = None,
) -> dict[str, np.ndarray]:
    """For each baseline, the widest window in which truncation hardly biases value and slopes.

    It aims at honest intervals, not at the least error, so the estimates are rougher than a
    smoother's. Order 3 allows much wider windows than order 2, and so gives better slopes.

    Args:
        model: Its order and its family matter. Its prior does not.
        data: Columns by name.
        baselines: As for ``fit_baselines``.
        candidates: Equally long, rising half-widths for some covariates, in transformed units. By
            default, those that ``baselines`` names get multiples of their ``delta_x``, 20% apart,
            unless they take too few values to show the next two orders.
        missing: ``"drop"`` leaves incomplete rows out.
        progress: Whether to show progress. By default it shows after two seconds.

    Returns:
        One of the candidates for each baseline, to pass to ``fit_baselines`` as ``half_width``.

    >>> grid = {"temperature": [74, 78, 82]}
    >>> tn.choose_half_width(model, tn.datasets.ice_cream(), baselines=grid)["temperature"].shape
    (3,)
    """
    require_model(model)
    arguments.choice("progress", progress, (None, True, False))
    if not (model.terms.complete and (model.plain or _only_scatter(model))):
        raise ValueError(
            "Choosing a half-width takes a continuous response with independent noise of unknown "
            "size, no hierarchy and no terms left out; give `half_width` yourself."
        )
    if (size := count_terms(len(model.covariates), model.order + EXTRA_ORDERS)) > MAX_TERMS:
        raise ValueError(
            f"Choosing takes a fit of order {model.order + EXTRA_ORDERS}, with {size:,} terms, "
            f"and the limit is {MAX_TERMS:,}; give `half_width` yourself."
        )
    centers = at_reference(model, read_baselines(model, baselines).T).dx().T
    table = read_table(model, data, response=True, missing=missing)
    dx, y, levels = table.dx(), table.outcome(), table.other_columns()
    if candidates is None:
        ladder = _ladder(model, by_covariate(model, "baselines", baselines), dx, centers)
    else:
        ladder = _read_candidates(model, candidates)
    closed = np.isfinite(ladder[0])
    rule, rows_in = Truncation(model.order, closed, model.family.heaviest > 0), Boxes(dx, ladder[0])

    def windows(center: np.ndarray) -> Iterator[Rows]:
        count = 0
        for index, half_width in enumerate(ladder):
            if len(rows := rows_in.inside(center, half_width)) > count:
                yield index, dx[:, rows] - center[:, None], y[rows], levels[:, rows]
            if (count := len(rows)) == len(y):
                return

    with numerics(), progress_bar(progress, "Choosing", len(centers), "baseline") as bar:
        leaders, choices = _judged(centers, ladder, lambda at: rule.choose(windows(at)), bar.update)
    chosen, narrowest, biased = choices.T
    if (chosen < 0).all():
        raise ValueError(
            f"No window has the {rule.min_rows} rows, at {model.order + EXTRA_ORDERS + 1} or more "
            "values of each covariate, that choosing takes; widen `candidates` or lower the order."
        )
    if biased.any():
        message = (
            f"At {biased.sum():,} of {len(biased):,} baselines even the narrowest usable window is "
            "too wide, so intervals there will be too narrow. Offer narrower `candidates`, raise "
            "the order, or measure at more values of the covariates."
        )
        warnings.warn(BatchWarning(message), stacklevel=2)
    judged, places = np.unique(leaders, return_inverse=True)
    smooth = _smoothed(chosen[judged], centers[judged], ladder)[places]
    widths = ladder[np.maximum(smooth, narrowest)]
    return {name: widths[:, i] for i, name in enumerate(model.covariates) if closed[i]}


def _only_scatter(model: TaylorRegression) -> bool:
    """Each window is judged by its own noise, so σ may change."""
    return bool(model.scatter) and not (model.family.columns or model.hierarchy)


def _judged(
    centers: np.ndarray,
    ladder: np.ndarray,
    choose: Callable[[np.ndarray], Choice | None],
    advance: Callable[[int], object],
) -> tuple[np.ndarray, np.ndarray]:
    """Each baseline's leader, and its ``Choice`` with -1 for none: shapes (B,) and (B, 3).

    Baselines whose windows hold nearly the same rows follow one leader, and only it is judged.
    Otherwise the time would be baselines times rows wherever windows are wide.
    """
    closed = np.isfinite(ladder[0])
    ladder = np.where(closed, ladder, 0)
    nearby = Boxes(centers.T, np.where(closed, ladder[0], 1))
    leaders, choices = np.full(len(centers), -1), np.empty((len(centers), 3), int)
    for fit in np.lexsort(centers.T):
        if leaders[fit] >= 0:
            continue
        choice = choose(centers[fit]) or Choice(-1, 0, False)
        best, least = ladder[max(choice.best, 0)], ladder[choice.narrowest]
        near = nearby.inside(centers[fit], np.minimum(_SHARED * best, best - least))
        near = near[leaders[near] < 0]
        leaders[near], choices[near] = fit, choice
        # A follower's narrowest window must hold its leader's, to be sure of enough rows.
        needed = least + np.abs(centers[near] - centers[fit])
        rungs = [np.searchsorted(*pair) for pair in zip(ladder.T, needed.T, strict=True)]
        choices[near, 1] = np.clip(np.max(rungs, axis=0), choice.narrowest, max(choice.best, 0))
        advance(len(near))
    return leaders, choices


def _smoothed(chosen: np.ndarray, centers: np.ndarray, ladder: np.ndarray) -> np.ndarray:
    """The median choice among nearby baselines, since one choice is noisy.

    Nearby is within its own window or, since chance may have stopped that early, within the
    typical one that holds it.
    """
    judged = np.flatnonzero(chosen >= 0)
    choices, places = chosen[judged], centers[judged]
    nearby, votes = Boxes(places.T, ladder[0]), np.zeros((len(judged), 2), int)
    for place, choice in zip(places, choices, strict=True):
        votes[nearby.inside(place, ladder[choice])] += choice, 1
    reaches = np.maximum(choices, votes[:, 0] // votes[:, 1])
    smooth = np.full(len(chosen), len(ladder) - 1)
    for fit, place, reach in zip(judged, places, reaches, strict=True):
        around = choices[nearby.inside(place, ladder[reach])]
        smooth[fit] = np.partition(around, (len(around) - 1) // 2)[(len(around) - 1) // 2]
    return smooth


def _ladder(model: TaylorRegression, names: Any, dx: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Half-widths (K, M), from a window of about one row to one that holds all."""
    named = np.array([name in names for name in model.covariates])
    closed = named & [len(np.unique(values)) > model.order + EXTRA_ORDERS for values in dx]
    closed = closed if closed.any() else named
    spans = np.ptp(np.hstack([dx, centers.T]), axis=1) / model.steps
    bulk = np.ptp(np.quantile(dx, [0.25, 0.75], axis=1), axis=0) / model.steps
    widest = spans[closed].max() or 1.0
    narrowest = (bulk[closed].min() or widest / 1e3) / dx.shape[1] ** (1 / closed.sum()) / 4
    count = int(np.log(widest / narrowest) / np.log(_GROWTH)) + 1
    ladder = widest * _GROWTH ** np.arange(-count, 1)[:, None] * model.steps
    limits = [
        MAX_TRANSFORMED_STEP if each.transform else np.inf for each in model.covariates.values()
    ]
    return np.where(closed, np.minimum(ladder, limits), np.inf)


def _read_candidates(model: TaylorRegression, candidates: Any) -> np.ndarray:
    given = by_covariate(model, "candidates", candidates)
    if (count := len(next(iter(given.values())))) > _MAX_CANDIDATES:
        raise ValueError(f"There are {count:,} `candidates`, and the limit is {_MAX_CANDIDATES:,}.")
    ladder = np.full((count, len(model.covariates)), np.inf)
    for index, name in enumerate(model.covariates):
        if name in given:
            ladder[:, index] = checked_widths(model, name, f"candidates[{name!r}]", given[name])
    ladder = np.unique(ladder, axis=0)
    if (ladder[1:] < ladder[:-1]).any():
        raise ValueError("Each of the `candidates` must hold the narrower ones in every covariate.")
    return ladder
