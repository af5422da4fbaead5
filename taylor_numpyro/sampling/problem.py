"""What every sampler takes and gives."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..diagnostics.convergence import Convergence, convergence
from ..families.family import Family
from ..linear.reduction import Reduction, outlier_roots, reduce, triangle
from ..model.density import Arrays
from ..runtime import progress_bar

Sampler = Literal["nuts", "importance", "exact"]

ROUNDING_LEVEL = 100  # times `Problem.rounding`, since evaluating a polynomial rounds many times


@dataclasses.dataclass(frozen=True)
class Settings:
    """The user's options for a run."""

    chains: int
    draws: int
    warmup: int | None  # None leaves it to the family
    sampler: str
    devices: tuple[Any, ...]  # for NUTS in lockstep; without any, it runs on the CPU's threads
    progress: bool | None
    meanwhile: Callable[[], object] = lambda: None  # work to do while NUTS compiles


@dataclasses.dataclass(frozen=True)
class Problem:
    """y = Zθ + σ·noise, with θ ~ normal(prior_mean, I) and σ ~ half-normal(1)."""

    block: Callable[[slice], np.ndarray]  # some rows of Z beside y, transposed: (P + 1, n)
    n_rows: int
    prior_mean: np.ndarray
    rounding: float  # of y; without this floor, noise-free data have no proper posterior
    family: Family  # of the noise

    @property
    def min_rss(self) -> float:
        return self.n_rows * self.rounding**2

    def without_outliers(self, residuals: np.ndarray, sigma: float, inverse_nu: float) -> "Problem":
        """The rows as a normal model would see them, given one Student-t fit."""
        # A bound on σ that is too tight turns ordinary rows into outliers, so take the rows' scale.
        roots = outlier_roots(residuals, max(sigma, np.median(np.abs(residuals))), inverse_nu)
        return dataclasses.replace(self, block=lambda rows: self.block(rows) * roots[rows])

    def reduction(self, progress: bool | None) -> Reduction:
        """One pass over the rows."""
        return reductions([self], progress).take(0)


@dataclasses.dataclass(frozen=True)
class General:
    """Any other model, with all its rows at hand."""

    family: type[Family]
    arrays: Arrays
    y: np.ndarray  # as the family transforms it
    own: tuple[str, ...]  # the family's parameters
    n_rows: int
    rounding: float  # as for a `Problem`, in units of σ's prior scale

    @property
    def min_rss(self) -> float:
        return self.n_rows * self.rounding**2


def reductions(problems: Sequence[Problem], progress: bool | None) -> Reduction:
    """One pass over the rows of each problem, stacked."""
    n_rows = np.array([problem.n_rows for problem in problems])
    prior_mean = np.array([problem.prior_mean for problem in problems])
    width = prior_mean.shape[1] + 1
    with progress_bar(progress, "Reading", int(n_rows.sum()), "row") as bar:
        upper = np.array([triangle(p.block, p.n_rows, width, bar.update) for p in problems])
    require_moderate(upper, max(each.rounding for each in problems))
    return reduce(upper, prior_mean, n_rows, np.array([problem.min_rss for problem in problems]))


def require_moderate(*arrays: Any) -> None:
    """Refuse values in standard units whose squares could overflow."""
    if not all(np.abs(each).max() < 1e100 for each in arrays):
        raise ValueError(
            "The data lie so many steps from the baseline, or so far beyond `sigma`, that "
            "float64 overflows; check the units of `baseline`, `delta_x` and the prior."
        )


@dataclasses.dataclass(frozen=True)
class Draws:
    """Posterior draws of some fits. Every array has them along its first axis."""

    fits: slice  # which of the problems these are
    values: np.ndarray  # (fit, parameter, chain, draw)
    sigma: np.ndarray  # (fit, chain, draw), in the units of `reduction`
    samplers: np.ndarray  # the name of the one that made each fit's
    stats: dict[str, np.ndarray]  # of NUTS, under ArviZ's names; none if it did not run
    reduction: Reduction  # of the data, with outliers weighted down if the family allows them
    mode_masses: list[np.ndarray]  # descending, with sum 1
    scale_conflicts: np.ndarray | None = None  # (fit, parameter); see `scale_conflict.py`
    modes: np.ndarray | None = None  # (fit, chain, draw), where each draw's mode is known

    @functools.cached_property
    def convergence(self) -> Convergence:
        return convergence(np.moveaxis(self.values, 1, -1))


Deliver = Callable[[Draws], object]
"""Takes draws as they are finished, in any order and on any thread, so that few are held."""
