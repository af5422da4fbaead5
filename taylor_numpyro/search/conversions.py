"""From a user's model to the first trust region, and from a later one back to a model."""

import dataclasses
from typing import Any

import numpy as np

from ..model.covariate import MAX_TRANSFORMED_STEP
from ..model.prior import ContainmentPrior
from ..model.regression import TaylorRegression
from ..surface.landscape import as_steps, read_bounds
from .surrogate import Surrogate, top_order
from .trust_region import TrustRegion

_TYPICAL = 1 / 7  # of a bound, as the first guess of a size
_DECAY = 0.2  # from one order to the next, past those of the model
_ROOM = 6.0  # times a size, as a bound
_FARTHEST = {None: (-1e100, 1e100), "log": (1e-100, 1e100), "logit": (1e-15, 1 - 1e-15)}


def read_limits(model: TaylorRegression, bounds: Any) -> np.ndarray:
    """The low and the high ends, (2, M), in the user's units and within each transform's domain."""
    farthest = np.array([_FARTHEST[each.transform] for each in model.covariates.values()]).T
    limits = read_bounds(model.covariates, bounds, farthest, within_default=True)
    for (name, each), (low, high) in zip(model.covariates.items(), limits.T, strict=True):
        if not low <= each.baseline <= high:
            raise ValueError(
                f"The baseline of {name!r}, {each.baseline:g}, lies outside its bounds."
            )
    return limits


def first_region(model: TaylorRegression, bounds: np.ndarray) -> TrustRegion:
    covariates = model.covariates.values()
    ends = model.neighborhood
    box = as_steps(covariates, ends.T).clip(*bounds)
    if not np.all(box[0] < box[1]):
        raise ValueError("The neighborhood and `bounds` share only an edge; widen one of them.")
    unit, orders = np.ptp(box, axis=0) / 2, np.arange(1, top_order(len(ends)) + 2)
    moves = np.broadcast_to(model.prior.delta_f, model.order)[np.minimum(orders, model.order) - 1]
    steps = np.maximum(unit, 1) if model.prior.any_step else unit  # f may cross a range in any box.
    moves = moves * _DECAY ** np.maximum(orders - model.order, 0)
    moves = moves * np.exp(orders * np.log(steps).mean())
    return TrustRegion(
        np.zeros(len(ends)), box, unit, 1.0, _TYPICAL * np.r_[model.prior.sigma, moves]
    )


def carried_model(
    model: TaylorRegression,
    places: np.ndarray,
    region: TrustRegion,
    surrogate: Surrogate,
    sign: float,
) -> TaylorRegression:
    """The model whose baselines, lows and highs are ``places``, with bounds past what was seen."""
    steps = region.unit * model.steps
    covariates = {
        name: dataclasses.replace(
            each,
            baseline=at,
            delta_x=min(step, MAX_TRANSFORMED_STEP) if each.transform else step,
            neighborhood=(low, max(high, np.nextafter(low, np.inf))),
        )
        for (name, each), (at, low, high), step in zip(
            model.covariates.items(), places.T, steps, strict=True
        )
    }
    sizes, value = surrogate.sizes, sign * surrogate.mean[0]
    # A size may be near 0 by chance, so each bound also covers the noise and all higher orders.
    moves = [
        _ROOM * np.hypot(sizes[0], np.linalg.norm(sizes[min(k, len(sizes) - 1) :]))
        for k in range(1, model.order + 1)
    ]
    reach = moves[0] + _ROOM * np.linalg.norm(surrogate.spread[0])
    noise = _ROOM * np.hypot(sizes[0], np.linalg.norm(sizes[model.order + 1 :]))
    prior = ContainmentPrior((value - reach, value + reach), moves, sigma=noise)
    return dataclasses.replace(model, covariates=covariates, prior=prior)
