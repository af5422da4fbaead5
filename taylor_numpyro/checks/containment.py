"""How much of the prior leaves the bounds that it was built from."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from .. import arguments
from ..model.regression import TaylorRegression
from ..polynomial.design import design_of
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import chunks
from .rows import read_rows

_MAX_ROWS = 20_000


def containment_table(
    prior: Result, *, bounds: tuple[float | None, float | None] | None = None
) -> pd.DataFrame:
    """The prior mass beyond each elicited bound. One term alone leaves its bounds 2% of the time.

    Terms that are each contained can add up to far too much. If they do, lower ``delta_f``, or
    set ``summed=True`` in the ``ContainmentPrior``.

    Args:
        prior: A result of ``sample_prior``.
        bounds: The range that mu could take at the prior's rows, in the response's own units or as
            a probability. Either end may be None. By default, ``intercept`` widened by
            ``delta_f``; of several, the largest counts.

    Returns:
        The bounds ``low`` and ``high`` and the exact probability ``outside`` them, for f at the
        baseline, for its change over a step of each covariate and of all at once, and for f at a
        random one of the rows. All are on the link scale, and for the typical group.

    >>> table = tn.containment_table(tn.sample_prior(model))
    >>> table["outside"].round(2).tolist()[:5]
    [0.02, 0.1, 0.1, 0.1, 0.44]
    """
    fit = read_result(prior, prior=True)
    model, reach = fit.model, step_bound(fit.model)
    baseline = design_of(np.zeros((len(model.steps), 1)), model.terms)
    low, high = model.prior.intercept
    rows = {"f at the baseline": (low, high, _outside(model, baseline, low, high)[0])}

    if model.order:
        steps = dict(zip(model.covariates, np.diag(model.steps), strict=True))
        moves = {f"a step of {name}": step for name, step in steps.items()}
        if len(steps) > 1:
            slopes = model.terms.blocks[1]
            signs = np.copysign(1, model.priors.mean[slopes] @ model.terms.exponents[slopes])
            moves["a step of all at once"] = signs * model.steps
        for label, step in moves.items():
            change = design_of(np.column_stack([step, -step]), model.terms) - baseline
            rows[label] = (-reach, reach, _outside(model, change, -reach, reach).max())

    low, high = (low - reach, high + reach) if bounds is None else read_range(model, bounds)
    table = read_rows(fit, None, "raise").at_most(_MAX_ROWS).table
    parts = chunks(len(table), 2**18 // model.n_coefficients)
    shares = [_outside(model, table.design(at), low, high) for at in parts]
    rows["f at the rows"] = (low, high, np.concatenate(shares).mean())
    return pd.DataFrame.from_dict(rows, "index", columns=["low", "high", "outside"])


def read_range(model: TaylorRegression, bounds: Any) -> tuple[float, float]:
    """Bounds on mu as bounds on f, which are infinite where they are open."""
    link, widest = model.family.link, np.array([-1e300, 1e300])
    least, most = (0.0 if link.name else widest[0]), (1.0 if link.name == "logit" else widest[1])
    if np.shape(bounds) == (2,):
        bounds = [
            own if end is None else end for end, own in zip(bounds, (least, most), strict=True)
        ]
    ends = np.array(arguments.interval("bounds", bounds))
    if ends[0] < least or ends[1] > most:
        raise ValueError(
            f"`bounds` are on mu, not on its {link.name}, so {bounds} is out of range."
        )
    with np.errstate(divide="ignore"):
        low, high = link.f(np.where(ends == widest, widest * np.inf, ends))
    return low, high


def step_bound(model: TaylorRegression) -> float:
    """The most that f was said to move over one step."""
    return float(np.max(model.prior.delta_f)) if model.order else 0.0


def _outside(model: TaylorRegression, design: np.ndarray, low: float, high: float) -> np.ndarray:
    used = slice(design.shape[1])  # Without the levels' columns, it is at their references.
    mean = design @ model.priors.mean[used]
    sd = np.linalg.norm(design * model.priors.sd[used], axis=1)
    return ndtr((low - mean) / sd) + ndtr((mean - high) / sd)
