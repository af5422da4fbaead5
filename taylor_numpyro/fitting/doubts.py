"""The warnings of a fit, in the user's names and units."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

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
    symptoms,
)
from ..diagnostics.reduction import Reduction
from ..model.arguments import listing
from ..model.printing import show, span
from ..model.prior import HALF_NORMAL_BOUND
from ..model.regression import TaylorRegression
from ..sampling.problem import ROUNDING_LEVEL, Draws, Problem

_MODE_THAT_MATTERS = 0.05


def flags(
    model: TaylorRegression, problems: Sequence[Problem], draws: Draws
) -> dict[str, np.ndarray]:
    """For each kind of doubt, which of these fits it concerns."""
    stack = draws.reduction
    level = ROUNDING_LEVEL * np.array([problem.rounding for problem in problems])
    if model.family.heaviest:
        no_noise = np.mean(draws.sigma < level[:, None, None], axis=(1, 2)) > _MODE_THAT_MATTERS
    else:
        no_noise = (stack.n_rows > stack.rank) & (stack.rss < stack.n_rows * level**2)
    conflicts = conflict.term_conflicts(stack, HALF_NORMAL_BOUND).guilty.any(axis=1)
    unconverged = ~draws.exact
    if unconverged.any():
        unconverged &= sum(symptoms(draws.convergence, draws.stats).values()) > 0
    return {
        "prior conflict": conflicts | conflict.noise_conflicts(stack),
        "no noise": no_noise,
        "unidentified": conflict.unidentified_terms(stack, _typical_sigma(draws)).any(axis=1),
        "multimodal": np.array([len(_weighty(masses)) > 1 for masses in draws.mode_masses]),
        "not converged": unconverged,
    }


def _typical_sigma(draws: Draws) -> np.ndarray:
    return draws.sigma[:, 0, :100].mean(axis=1)


def _weighty(masses: np.ndarray) -> np.ndarray:
    return masses[masses >= _MODE_THAT_MATTERS]


def doubts(model: TaylorRegression, problem: Problem, draws: Draws) -> list[errors.TaylorWarning]:
    """Everything that a user should know before trusting the draws of one fit."""
    raised = flags(model, [problem], draws)
    return [_WARNINGS[name](model, draws) for name in raised if raised[name][0]]


def _not_converged(model: TaylorRegression, draws: Draws) -> errors.TaylorWarning:
    found = Convergence(*(each[0] for each in draws.convergence))
    stats = {name: values[0] for name, values in draws.stats.items()}
    faults = convergence_faults(model.parameter_names, found, stats)
    return errors.ConvergenceWarning(f"The fit has not converged: {faults}")


def convergence_faults(
    names: Sequence[str], found: Convergence, stats: Mapping[str, np.ndarray]
) -> str:
    """What is wrong with a run of NUTS and what to do, or nothing."""
    counts = symptoms(found, stats)
    worst, fewest = int(np.nan_to_num(found.r_hat).argmax()), int(found.ess.argmin())
    words = {
        "diverging": f"{counts['diverging']} transitions diverged, even at the smallest step size",
        "infinite": "the density is not finite where some chains stand",
        "deep": f"{counts['deep']} transitions hit the greatest tree depth, {MAX_TREE_DEPTH}",
        "e_fmi": f"E-FMI is {e_fmi(stats['energy']).min():.2f}, below {MIN_E_FMI}",
        "short": "the chains are too short to judge",
        "r_hat": f"R-hat of {names[worst]} is {found.r_hat[worst]:.3f}, above {MAX_R_HAT}",
        "ess": f"{names[fewest]} has {found.ess[fewest]:.0f} effective draws, below {MIN_ESS}",
    }
    faults = "; ".join(words[name] for name in counts if counts[name])
    return (
        faults and f"{faults}. Raise `draws`; if that does not help, lower the order or add rows."
    )


def _several_modes(model: TaylorRegression, draws: Draws) -> errors.TaylorWarning:
    masses = _weighty(draws.mode_masses[0])
    cause = (
        "they disagree on which rows are outliers"
        if model.family.heaviest
        else "in one the prior is wrong, and in the other the noise is huge"
    )
    return errors.MultimodalWarning(
        f"The posterior has {len(masses)} modes, with {listing(f'{m:.0%}' for m in masses)} of "
        f"its mass: {cause}. The draws mix them, so look at a histogram before using a mean."
    )


def _no_noise(model: TaylorRegression, draws: Draws) -> errors.TaylorWarning:
    if model.family.heaviest:
        return errors.NoNoiseWarning(
            "The posterior is improper: most or all rows lie exactly on one polynomial, as "
            "tied responses do, and have no noise. The fit describes only those rows, with σ "
            "at rounding level. For tied or rounded responses use the normal family."
        )
    return errors.NoNoiseWarning(
        "The data have no noise: they lie on a polynomial to rounding error, which makes the "
        "posterior improper. σ is held at rounding level, and the uncertainties mean nothing."
    )


def _unidentified(model: TaylorRegression, draws: Draws) -> errors.TaylorWarning:
    sigma = _typical_sigma(draws)
    terms = np.flatnonzero(conflict.unidentified_terms(draws.reduction, sigma))
    seen = np.count_nonzero(~conflict.unseen_directions(draws.reduction, sigma))
    return errors.UnidentifiedWarning(
        f"These terms rest on the prior: {listing(model.coefficient_names[t] for t in terms)}. "
        f"The design has rank {seen} for {model.n_coefficients} terms, as with too few rows, or "
        "covariates that repeat one another or take too few values."
    )


def _prior_conflict(model: TaylorRegression, draws: Draws) -> errors.TaylorWarning:
    return errors.PriorConflictWarning(
        "The data contradict the prior, so this fit may be confidently wrong. Each number in "
        f"the prior is a bound, not an estimate. {prior_faults(model, draws.reduction.take(0))}"
    )


_WARNINGS = {
    "prior conflict": _prior_conflict,
    "no noise": _no_noise,
    "unidentified": _unidentified,
    "multimodal": _several_modes,
    "not converged": _not_converged,
}


def prior_faults(model: TaylorRegression, reduction: Reduction) -> str:
    """Each bound that the data contradict with a value that would do, or nothing."""
    priors, faults = model.priors, []
    moves = defaultdict(list)
    found = conflict.term_conflicts(reduction, HALF_NORMAL_BOUND)
    for term in np.flatnonzero(found.guilty).tolist():
        mean, reach, sd = priors.mean[term], priors.threshold[term], priors.sd[term]
        estimate, error = mean + found.estimate[term] * sd, found.error[term] * sd
        if term >= len(model.terms):
            level, per_step = model.level_terms[term - len(model.terms)], priors.per_step[term]
            name, argument = (
                list(model.categoricals)[level.categorical],
                "delta_f" if level.covariate is None else "slopes",
            )
            faults.append(
                f"`{argument}` of {name!r} is {level.move:g}, but {model.coefficient_names[term]} "
                f"moves f by about {abs(estimate) * per_step:.3g}; "
                f"{argument}={_round_up(2 * (abs(estimate) + error) * per_step):g} would do."
            )
            continue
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
    faults += [_delta_f_fault(model, int(order), each) for order, each in moves.items()]
    if conflict.noise_conflicts(reduction):
        noise, ceiling = (
            float(model.sigma_scale * conflict.noise_estimate(reduction, at)) for at in (None, 0.95)
        )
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
