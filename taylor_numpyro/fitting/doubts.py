"""The warnings of a fit, in the user's names and units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from .. import errors
from ..diagnostics import conflict
from ..diagnostics.convergence import (
    MAX_R_HAT,
    MAX_TREE_DEPTH,
    MIN_E_FMI,
    MIN_ESS,
    Convergence,
    e_fmi,
)
from ..diagnostics.reduction import Reduction
from ..model.arguments import listing
from ..model.printing import show, span
from ..model.prior import HALF_NORMAL_BOUND
from ..model.regression import TaylorRegression
from ..sampling.problem import ROUNDING_LEVEL, Draws, Problem

_MODE_THAT_MATTERS = 0.05


def doubts(model: TaylorRegression, problem: Problem, draws: Draws) -> list[errors.TaylorWarning]:
    """Everything that a user should know before trusting these draws."""
    return [
        *_prior_conflict(model, draws),
        *_no_noise(problem, draws),
        *_unidentified(model, draws),
        *_several_modes(draws),
        *_not_converged(model, draws),
    ]


def _not_converged(model: TaylorRegression, draws: Draws) -> Iterator[errors.TaylorWarning]:
    if draws.sampler == "exact":
        return
    names = [*model.coefficient_names, *draws.noise]
    if faults := convergence_faults(names, draws.convergence, draws.stats):
        yield errors.ConvergenceWarning(f"The fit has not converged: {faults}")


def convergence_faults(
    names: list[str], found: Convergence, stats: Mapping[str, np.ndarray]
) -> str:
    """What is wrong with a run of NUTS and what to do, or nothing."""
    faults = []
    if count := stats["diverging"].sum():
        faults.append(f"{count} transitions diverged, even at the smallest step size")
    if not np.isfinite(stats["energy"]).all():
        faults.append("the density is not finite where some chains stand")
    if count := np.count_nonzero(stats["n_steps"] >= 2**MAX_TREE_DEPTH - 1):
        faults.append(f"{count} transitions hit the greatest tree depth, {MAX_TREE_DEPTH}")
    if (least := e_fmi(stats["energy"]).min()) < MIN_E_FMI:
        faults.append(f"E-FMI is {least:.2f}, below {MIN_E_FMI}")
    if np.isnan(found.ess).any():
        faults.append("the chains are too short to judge")
    if not np.all(np.nan_to_num(found.r_hat) <= MAX_R_HAT):
        at = np.nanargmax(found.r_hat)
        faults.append(f"R-hat of {names[at]} is {found.r_hat[at]:.3f}, above {MAX_R_HAT}")
    if found.ess.min() < MIN_ESS:
        at = found.ess.argmin()
        faults.append(f"{names[at]} has {found.ess[at]:.0f} effective draws, below {MIN_ESS}")
    advice = ". Raise `draws`; if that does not help, lower the order or add rows."
    return "; ".join(faults) + advice if faults else ""


def _several_modes(draws: Draws) -> Iterator[errors.TaylorWarning]:
    if len(masses := draws.mode_masses[draws.mode_masses >= _MODE_THAT_MATTERS]) > 1:
        cause = (
            "they disagree on which rows are outliers"
            if "nu" in draws.noise
            else "in one the prior is wrong, and in the other the noise is huge"
        )
        yield errors.MultimodalWarning(
            f"The posterior has {len(masses)} modes, with {listing(f'{m:.0%}' for m in masses)} of "
            f"its mass: {cause}. The draws mix them, so look at a histogram before using a mean."
        )


def _no_noise(problem: Problem, draws: Draws) -> Iterator[errors.TaylorWarning]:
    reduction, level = draws.reduction, ROUNDING_LEVEL * problem.rounding
    if "nu" in draws.noise:
        if np.mean(draws.noise["sigma"] < level) > _MODE_THAT_MATTERS:
            yield errors.NoNoiseWarning(
                "The posterior is improper: most or all rows lie exactly on one polynomial, as "
                "tied responses do, and have no noise. The fit describes only those rows, with σ "
                "at rounding level. For tied or rounded responses use the normal family."
            )
    elif reduction.n_rows > reduction.rank and reduction.rss < reduction.n_rows * level**2:
        yield errors.NoNoiseWarning(
            "The data have no noise: they lie on a polynomial to rounding error, which makes the "
            "posterior improper. σ is held at rounding level, and the uncertainties mean nothing."
        )


def _unidentified(model: TaylorRegression, draws: Draws) -> Iterator[errors.TaylorWarning]:
    sigma = draws.noise["sigma"][0, :100].mean()
    if len(terms := conflict.unidentified_terms(draws.reduction, sigma)):
        seen = np.count_nonzero(~conflict.unseen_directions(draws.reduction, sigma))
        yield errors.UnidentifiedWarning(
            f"These terms rest on the prior: {listing(model.coefficient_names[t] for t in terms)}. "
            f"The design has rank {seen} for {len(model.terms)} terms, as with too few rows, or "
            "covariates that repeat one another or take too few values."
        )


def _prior_conflict(model: TaylorRegression, draws: Draws) -> Iterator[errors.TaylorWarning]:
    if faults := prior_faults(model, draws.reduction):
        yield errors.PriorConflictWarning(
            "The data contradict the prior, so this fit may be confidently wrong. Each number in "
            f"the prior is a bound, not an estimate. {faults}"
        )


def prior_faults(model: TaylorRegression, reduction: Reduction) -> str:
    """Each bound that the data contradict with a value that would do, or nothing."""
    priors, faults = model.priors, []
    moves = defaultdict(list)
    for term, score, score_error in conflict.term_conflicts(reduction, HALF_NORMAL_BOUND):
        mean, reach, sd = priors.mean[term], priors.threshold[term], priors.sd[term]
        estimate, error = mean + score * sd, score_error * sd
        if term and term not in priors.overrides:
            per_step = priors.per_step[term]
            moves[model.terms.orders[term]].append(
                (abs(estimate) * per_step, error * per_step, term)
            )
            continue
        margin = 3 * error + max(reach, abs(estimate - mean) / 2)
        low, high = min(mean - reach, estimate - margin), max(mean + reach, estimate + margin)
        unit = 10.0 ** math.floor(math.log10(margin))
        low, high = (f"{end * unit:.15g}" for end in (low // unit, -(-high // unit)))
        argument = f"thresholds[{priors.overrides[term]}]" if term else "intercept"
        faults.append(
            f"`{argument}` is {span(mean - reach, mean + reach)}, but the data put "
            f"{model.coefficient_names[term]} near {show(estimate, reach)}; "
            f"({low}, {high}) would do."
        )
    faults += [_delta_f_fault(model, int(order), found) for order, found in moves.items()]
    if conflict.noise_conflicts(reduction):
        noise, ceiling = (model.sigma_scale * x for x in conflict.noise_estimate(reduction))
        faults.append(
            f"`sigma` is {model.prior.sigma:g}, but the rows scatter by about {noise:.3g}; "
            f"sigma={_round_up(2 * ceiling):g} would do, unless the scatter comes from outliers "
            "or from too low an order."
        )
    return " ".join(faults)


def _delta_f_fault(model: TaylorRegression, order: int, found: list) -> str:
    """Describe one order's conflicts, each given as (move over a step, its error, term)."""
    move, _, term = max(found)
    delta_f = np.broadcast_to(model.prior.delta_f, model.order)[order - 1]
    allowed = model.priors.threshold[term] * model.priors.per_step[term]
    enough = _round_up(max(2 * move + 2 * error for move, error, _ in found) * (delta_f / allowed))
    reach = f"in all, {allowed:.3g} a term" if model.prior.summed else f"at order {order}"
    names = list(model.covariates)
    involved = sorted({i for *_, term in found for i in model.terms.indices[term]})
    shrink = (delta_f / enough) ** (1 / order)
    steps = listing(f"{model.steps[i] * shrink:.2g} for {names[i]!r}" for i in involved)
    others = f" ({len(found)} terms of this order exceed it)" if len(found) > 1 else ""
    return (
        f"`delta_f` is {delta_f:g} {reach}, but {model.coefficient_names[term]} moves f "
        f"by about {move:.3g} over one step{others}; delta_f={enough:g} would do, or a `delta_x` "
        f"of {steps}."
    )


def _round_up(value: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit) * unit
