"""``minimize`` and ``maximize``: a search on a function."""

from collections.abc import Callable
from typing import Any

from ..model.regression import TaylorRegression
from .optimizer import Bounds, Optimizer

Objective = Callable[[dict[str, float]], Any]


def minimize(
    objective: Objective,
    model: TaylorRegression,
    *,
    budget: int,
    bounds: Bounds | None = None,
    seed: int = 0,
) -> Optimizer:
    """Search for a local minimum of a noisy function.

    Args:
        objective: It takes a dict of covariates' values and returns one noisy number. None, NaN or
            infinity is a failed run. An exception ends the search, and holds it as ``optimizer``.
        model: Its neighborhood is the first trust region. See ``Optimizer``.
        budget: How many times to call ``objective``.
        bounds: Hard limits ``(low, high)`` for some covariates. Either end may be None.
        seed: For the runs that it proposes.

    Returns:
        The ``Optimizer``, with the best setting ``x``, its ``value`` and the search's ``status``.
        Its ``run`` goes on with a further budget.

    >>> prior = tn.ContainmentPrior.from_range(0, 100)
    >>> line = tn.TaylorRegression("y", {"x": tn.Covariate(0, 1)}, 2, prior)
    >>> round(tn.minimize(lambda at: (at["x"] - 3) ** 2, line, budget=30).x["x"], 3)
    3.0
    """
    return _driven(Optimizer(model, goal="minimum", bounds=bounds, seed=seed), objective, budget)


def maximize(
    objective: Objective,
    model: TaylorRegression,
    *,
    budget: int,
    bounds: Bounds | None = None,
    seed: int = 0,
) -> Optimizer:
    """Search for a local maximum, as ``minimize`` does for a minimum.

    >>> prior = tn.ContainmentPrior.from_range(0, 100)
    >>> line = tn.TaylorRegression("y", {"x": tn.Covariate(0, 1)}, 2, prior)
    >>> tn.maximize(lambda at: at["x"], line, budget=20, bounds={"x": (None, 5)}).x
    {'x': 5.0}
    """
    return _driven(Optimizer(model, goal="maximum", bounds=bounds, seed=seed), objective, budget)


def _driven(optimizer: Optimizer, objective: Objective, budget: int) -> Optimizer:
    try:
        optimizer.run(objective, budget)
        if optimizer.runs.iloc[:, -2].isna().all():
            raise ValueError(f"All {budget:,} runs failed: `objective` returned no finite number.")
    except BaseException as error:  # Runs can be dear, so not even Ctrl-C may lose them.
        vars(error).update(optimizer=optimizer)
        error.add_note("The search so far is this exception's `optimizer`.")
        raise
    return optimizer
