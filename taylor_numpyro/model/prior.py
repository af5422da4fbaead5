"""Containment priors: bounds that an expert can state."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .. import arguments

NORMAL_BOUND = 2.33  # standard deviations, with 1% of a normal beyond them on each side

Threshold = float | tuple[float, float]


@dataclasses.dataclass(frozen=True)
class ContainmentPrior:
    """What the response could do near the baseline.

    **Every number is a bound, not an estimate**: 1% of the prior lies in each tail beyond it.
    Too wide costs little, and too tight gives a confident wrong answer.

    Args:
        intercept: ``(low, high)`` for f at the baseline. f is in the response's units or, if the
            family has a link, is a log or a log odds.
        delta_f: The most that any one term moves f over one step ``delta_x`` of its covariates.
            One number, or one for each order from 1.
        sigma: The most that the scale of the noise could be. A family without an unknown σ
            ignores it.
        thresholds: Overrides for single tensor entries, in the entries' own units. Each key is
            a tuple of covariate names, and each value a bound or ``(low, high)``.
        summed: Make ``delta_f`` the most that all terms *together* move f, when every covariate
            moves by up to one step. They share it equally, after ``thresholds`` take their part.
        any_step: Make ``delta_f`` the width of a range that f stays in, and may cross over any
            step, however short. The terms' bounds then widen in a neighborhood or a window that
            is narrower than ``delta_x``. ``from_range`` sets it.

    >>> prior = ContainmentPrior(
    ...     intercept=(2000, 4000), delta_f=1000, sigma=1300, thresholds={("price",): (-20, 0)}
    ... )
    >>> prior.thresholds
    {('price',): (-20.0, 0.0)}
    """

    intercept: tuple[float, float]
    delta_f: float | Sequence[float]
    _: dataclasses.KW_ONLY
    sigma: float | None = None
    thresholds: Mapping[tuple[str, ...], Threshold] | None = None
    summed: bool = False
    any_step: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            intercept=arguments.interval("intercept", self.intercept),
            delta_f=_delta_f(self.delta_f),
            sigma=None if self.sigma is None else arguments.positive("sigma", self.sigma),
            thresholds=by_term("thresholds", self.thresholds, threshold),
            summed=bool(arguments.choice("summed", self.summed, (False, True))),
            any_step=bool(arguments.choice("any_step", self.any_step, (False, True))),
        )
        if self.summed and isinstance(self.delta_f, tuple):
            raise ValueError(
                "With `summed`, `delta_f` bounds all orders together; give one number."
            )

    @classmethod
    def from_range(cls, low: float, high: float) -> Self:
        """A cautious first prior, from the range that the response could take.

        f at the baseline may lie anywhere in the range, and the noise may reach half of it. Each
        term may cross all of it in one step, or within a declared neighborhood or a window if
        that is narrower. State the range from what you know, not from the data.

        >>> prior = ContainmentPrior.from_range(0, 100)
        >>> prior.intercept, prior.delta_f, prior.sigma
        ((0.0, 100.0), 100.0, 50.0)
        """
        low, high = arguments.interval("(low, high)", (low, high))
        return cls((low, high), high - low, sigma=(high - low) / 2, any_step=True)


def _delta_f(value: Any) -> float | tuple[float, ...]:
    if np.ndim(value) == 0:
        return arguments.positive("delta_f", value)
    return tuple(arguments.positive("delta_f", entry) for entry in value)


def threshold(name: str, bound: Any) -> Threshold:
    """A bound, or an interval."""
    return (arguments.positive if np.ndim(bound) == 0 else arguments.interval)(name, bound)


def by_term(
    name: str, given: Any, check: Callable[[str, Any], Threshold]
) -> Mapping[tuple[str, ...], Threshold] | None:
    """Bounds for some terms."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f"`{name}` must map terms to bounds, as {{('x',): 1}}, not {given!r}.")
    checked: dict[tuple[str, ...], Threshold] = {}
    for key, bound in (given or {}).items():
        term = arguments.term(name, key)
        if any(sorted(term) == sorted(other) for other in checked):
            raise ValueError(f"`{name}` gives the term {term} twice; keep one.")
        checked[term] = check(f"{name}[{key!r}]", bound)
    return arguments.FrozenDict(checked) if checked else None
