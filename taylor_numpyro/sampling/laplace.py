"""The normal approximation to all other parameters, given a model's scales.

The scales are the groups' sds and correlations, and the family's own parameters. They are held as
logs, but the correlations as their scores. A hierarchy has no joint mode, but
it has one at any scales, and the volume about it gives their marginal density.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..diagnostics.reduction import triangle_of
from ..diagnostics.working import Working
from ..model.continuous import Normal
from ..model.correlation import as_matrix
from ..model.density import Arrays, Point, noise_floor, predictor
from ..polynomial.arrays import namespace
from ..runtime import Array
from .problem import General

_ITERATIONS, _HALVINGS = 300, 12
# In log density. The volume about many groups' effects is sensitive to where they stand.
_TOLERANCE, _GROUP_TOLERANCE = 0.05, 0.003
_SAFE_MOVE = 3.0  # of a log or a log odds, after a full step has failed


def own_order(arrays: Arrays) -> list[str]:
    """The family's scales, with σ last."""
    return sorted(arrays.scales, key=lambda name: (name == "sigma", name))


def logged(arrays: Arrays) -> np.ndarray:
    """Which scales are held as logs."""
    counts = [0, 0] if arrays.varying is None else [len(arrays.varying), len(arrays.pairs)]
    return np.repeat([True, False, True], [*counts, len(arrays.scales)])


def with_scales(arrays: Arrays, log_scales: Array, coefficients: Array, effects: Array) -> Point:
    """A point, given its scales along a first axis."""
    xp, first = namespace(log_scales), len(log_scales) - len(arrays.scales)
    own = {name: xp.exp(log_scales[first + at]) for at, name in enumerate(own_order(arrays))}
    if arrays.varying is None:
        return Point(coefficients, own)
    count = len(arrays.varying)
    return Point(coefficients, own, xp.exp(log_scales[:count]), log_scales[count:first], effects)


class Conditional(NamedTuple):
    """The mode at some scales."""

    log_scales: np.ndarray
    point: Point
    upper: np.ndarray  # a root of the coefficients' precision, with the effects integrated out
    log_weight: float  # of the rows, in all, on the groups' effects
    log_density: float  # of `log_scales`


class Laplace:
    """Fisher scoring on one problem."""

    def __init__(self, problem: General) -> None:
        self.problem, self.arrays = problem, problem.arrays
        self.n_varying = 0 if self.arrays.varying is None else len(self.arrays.varying)
        self.logged = logged(self.arrays)
        self.n_scales = len(self.logged)
        self.linear = issubclass(problem.family, Normal) and self.arrays.scatter is None
        self.scaled = "sigma" in self.arrays.scales and "errors" not in self.arrays.given
        self._last: Working | None = None

    def first(self, log_scales: np.ndarray) -> Conditional:
        """The mode, without a start."""
        effects = np.zeros((self.n_varying, len(self.arrays.members))) if self.n_varying else None
        return self.at(
            log_scales, Point(np.zeros(len(self.arrays.prior_mean)), {}, effects=effects)
        )

    def at(self, log_scales: np.ndarray, start: Point) -> Conditional:
        """The mode, from the coefficients and effects of a point."""
        point = with_scales(self.arrays, log_scales, start.coefficients, start.effects)
        height = -np.inf if self.linear else self._objective(point)
        for _ in range(_ITERATIONS):
            working = self.working(point)
            goal, upper = self._scored(working)
            point, height, gain = self._toward(working, goal, height)
            if self.linear or gain < (_GROUP_TOLERANCE if self.n_varying else _TOLERANCE):
                break
        log_density = height + log_scales @ self.logged - np.log(np.abs(upper.diagonal())).sum()
        log_weight = 0.0
        if pooling := working.pooling:
            if self.arrays.scatter is None:  # Otherwise the objective has it already.
                log_density -= pooling.log_determinant / 2
            log_weight = np.log(np.sum(pooling.blocks.upper**2) + 1e-300)
        return Conditional(log_scales, point, upper, log_weight, log_density)

    def working(self, point: Point) -> Working:
        """The last one is kept, since a point that is accepted is asked for again."""
        if self._last is None or self._last.point is not point:
            self._last = Working(self.problem.family, self.arrays, self.problem.y, point)
        return self._last

    def height(self, point: Point) -> float:
        """The NumPyro model's log density, up to a constant."""
        problem, standard = self.problem, [point.coefficients - self.arrays.prior_mean]
        standard.append(np.array([*point.own.values()]))
        if self.n_varying:
            scores = lapack.dtrtrs(as_matrix(point.root), point.effects, lower=True)[0]
            standard += [point.group_sd, point.partials, scores]
        with np.errstate(over="ignore", invalid="ignore"):
            total = problem.family.log_total(*predictor(self.arrays, point), problem.y)
            total += noise_floor(problem.min_rss, point.own)
            total -= sum(np.vdot(z, z) for z in standard) / 2
        return -np.inf if np.isnan(total) else float(total)

    def _objective(self, point: Point) -> float:
        """The height, with the volume about the effects if a scatter model can change that.

        Without it, σ would fall toward 0 wherever the effects can pass through the rows.
        """
        height = self.height(point)
        if self.arrays.scatter is None or not self.n_varying or not np.isfinite(height):
            return height
        pooling = self.working(point).pooling
        assert pooling is not None
        return height - pooling.log_determinant / 2

    def _scored(self, working: Working) -> tuple[Point, np.ndarray]:
        """Where a full step leads, and the root of the precision."""
        arrays, point, pooling = self.arrays, working.point, working.pooling
        count, pull = len(arrays.columns), arrays.prior_mean - point.coefficients
        both = np.vstack([working.weighted(arrays.columns), working.target])
        if pooling:
            parts = pooling.blocks.parts(both)
            both = pooling.whiten(both, parts)
        upper = np.zeros((len(pull), len(pull)))
        step, upper[:count, :count] = _ridge(both, pull[:count])
        effects = pooling.effects(parts @ np.append(-step, 1)) if pooling else None
        if arrays.scatter is not None:
            # Residuals after the step, since those before it may be of any size.
            residuals = working.residuals - (step @ both[:-1] if pooling is None else 0)
            share = np.sqrt(2) * (Normal.own_sd(working.given) / working.sd) ** 2
            free = np.maximum(1 - pooling.leverage, 1e-6) if pooling else 1.0
            excess = (residuals**2 / free - 1) / np.sqrt(2)
            scores = np.vstack([arrays.scatter * share, excess]) * np.sqrt(free)
            more, upper[count:, count:] = _ridge(scores, pull[count:])
            step = np.append(step, more / max(1, np.abs(more @ arrays.scatter).max() / _SAFE_MOVE))
        return point._replace(coefficients=point.coefficients + step, effects=effects), upper

    def _toward(self, working: Working, goal: Point, height: float) -> tuple[Point, float, float]:
        """The first point on the way back from the goal that is higher, its height and the gain."""
        start, share, trial = working.point, 1.0, goal
        for _ in range(_HALVINGS):
            if (found := self._objective(trial)) >= height - _GROUP_TOLERANCE / 10:
                return trial, found, found - height
            if share == 1 and self.problem.family.discrete:
                move = np.abs(predictor(self.arrays, goal)[0] - working.f).max()
                share = min(1, 2 * _SAFE_MOVE / move)
            share /= 2
            trial = goal._replace(
                coefficients=start.coefficients + share * (goal.coefficients - start.coefficients),
                effects=start.effects + share * (goal.effects - start.effects)
                if self.n_varying
                else None,
            )
        return start, height, 0.0


def _ridge(both: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress the last column on the others, under standard priors about ``pull``."""
    upper = triangle_of(np.hstack([both, np.vstack([np.eye(len(pull)), pull])]))
    return lapack.dtrtrs(upper[:-1, :-1], upper[:-1, -1])[0], upper[:-1, :-1]
