"""From the bounds that an expert states to the prior of each coefficient."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..polynomial.design import monomials
from . import arguments
from .prior import NORMAL_BOUND

if TYPE_CHECKING:
    from .regression import TaylorRegression


class TermPriors(NamedTuple):
    """The normal prior of each coefficient, in its own units. Each array has shape (P,)."""

    mean: np.ndarray
    threshold: np.ndarray  # the distance from the mean to either bound
    per_step: np.ndarray  # m · ∏ δxᵢ^cᵢ: how far a unit coefficient moves f over one step
    overrides: dict[int, tuple[str, ...]]  # the key in `thresholds`, for the terms that have one

    @property
    def sd(self) -> np.ndarray:
        return self.threshold / NORMAL_BOUND


def term_priors(model: "TaylorRegression") -> TermPriors:
    """Those of the polynomial, then those of any levels."""
    delta_f = np.asarray(model.prior.delta_f)
    if delta_f.shape not in ((), (model.order,)):
        raise ValueError(
            f"`delta_f` has length {len(delta_f)}, but the order is {model.order}; "
            "give one number, or one for each order from 1."
        )
    moves = np.append(0.0, np.broadcast_to(delta_f, model.order))[model.terms.orders]
    with np.errstate(all="ignore"):
        per_step = model.terms.multiplicity * monomials(model.steps, model.order)
        mean, threshold = np.zeros(len(moves)), moves / per_step
    given = model.prior.thresholds or {}
    overrides = {_position(model, term): term for term in given}
    bounds = {0: model.prior.intercept} | {at: given[term] for at, term in overrides.items()}
    for at, bound in bounds.items():
        low, high = bound if isinstance(bound, tuple) else (-bound, bound)
        mean[at], threshold[at] = (low + high) / 2, (high - low) / 2
    priors = TermPriors(mean, threshold, per_step, overrides)
    priors = _shared(priors, float(delta_f)) if model.prior.summed else priors
    steps = [1 if t.covariate is None else model.steps[t.covariate] for t in model.level_terms]
    bounds_of_levels = np.divide([term.move for term in model.level_terms], steps)
    mean = np.append(priors.mean, np.zeros(len(steps)))
    threshold, per_step = np.append(priors.threshold, bounds_of_levels), np.append(per_step, steps)
    return TermPriors(mean, threshold, per_step, overrides)


def _position(model: "TaylorRegression", term: tuple[str, ...]) -> int:
    names = list(model.covariates)
    for name in term:
        if name not in names:
            raise ValueError(
                f"`thresholds` has the term {term}, but {name!r} is not a covariate. "
                + arguments.suggestion(name, names)
            )
    if len(term) > model.order:
        raise ValueError(
            f"`thresholds` has the term {term} of order {len(term)}, but the model stops at "
            f"order {model.order}; drop the threshold or raise the order."
        )
    return model.terms.position[tuple(sorted(map(names.index, term)))]


def _shared(priors: TermPriors, delta_f: float) -> TermPriors:
    """Shrink the terms without an override until all together move f by at most ``delta_f``.

    The sum is widest where every covariate is one step out, and there its variances add.
    """
    own = list(priors.overrides)
    free = np.setdiff1d(np.arange(1, len(priors.mean)), own)
    shift = np.abs(priors.mean[own]) @ priors.per_step[own]
    spread = np.linalg.norm(priors.threshold[own] * priors.per_step[own])
    if shift + spread >= delta_f * (1 if len(free) else 1 + 1e-12):
        raise ValueError(
            f"`thresholds` alone let f move by {shift + spread:.4g} over one step, which leaves "
            f"nothing of the summed `delta_f`, {delta_f:g}; raise it or tighten them."
        )
    threshold = priors.threshold.copy()
    left = max((1 - shift / delta_f) ** 2 - (spread / delta_f) ** 2, 0)
    threshold[free] *= np.sqrt(left / max(len(free), 1))
    return priors._replace(threshold=threshold)
