"""The marginal density of a model's scales, by Laplace's method.

A hierarchy has no joint mode, but it has one at any scales, and the volume about it gives their
marginal density. A search for modes needs that in hundreds of places, so it takes stacks of them.
"""

from typing import Any

import numpy as np

from ..runtime import chunks, map_threads
from .scales import Conditional
from .scoring import Moving, Scoring

_ITERATIONS, _LEAST_SHARE = 600, 1e-3
# In log density. The volume about many groups' effects is sensitive to where they stand.
_TOLERANCE, _GROUP_TOLERANCE = 0.05, 0.003
_ROUGHNESS = 0.1  # of how far a place lies below a floor: it is added to the tolerance there
_LOWEST, _HIGHEST = -100.0, 60.0  # log scales
_STACK_VALUES = 2**16  # in the columns of one stack, so that they stay in the cache


class Laplace(Scoring):
    """Fisher scoring, run to its end."""

    def first(self, log_scales: np.ndarray) -> Conditional:
        """The mode at one place, without a start."""
        n_groups = len(self.arrays.members) if self.n_varying else 0
        shapes: list[Any] = [
            len(self.arrays.prior_mean),
            (self.n_varying, n_groups),
            (),
            (),
            (),
            (),
        ]
        start = Conditional(log_scales, *map(np.zeros, shapes))
        return self.at(log_scales[None], start.take(np.newaxis), moving="scatter and sigma").take(0)

    def at(
        self,
        log_scales: np.ndarray,
        starts: Conditional,
        floor: np.ndarray | float = -np.inf,
        moving: Moving = "scatter",
        slack: float = 0.0,
    ) -> Conditional:
        """The modes at scales (B, S), from the coefficients and effects of as many starts.

        Where the density is far below ``floor`` it is found only roughly. ``slack`` is a further
        gain in log density that is not worth a step.
        """
        starts = starts._replace(log_scales=log_scales.clip(_LOWEST, _HIGHEST))
        width = len(self.arrays.prior_mean) + 2 * self.n_varying + 1
        parts = chunks(len(log_scales), _STACK_VALUES // (width * len(self.problem.y)))
        tolerance = slack + (_GROUP_TOLERANCE if self.n_varying else _TOLERANCE)

        floors = np.broadcast_to(floor, len(log_scales))

        def modes(part: slice) -> Conditional:
            return self._modes(starts.take(part), moving, tolerance, floors[part])

        found = list(map_threads(modes, parts))
        return found[0] if len(found) == 1 else Conditional.joined(found)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")  # Such a step just fails.
    def _modes(
        self, starts: Conditional, moving: Moving, tolerance: float, floor: np.ndarray
    ) -> Conditional:
        """With a backtracking line search: a step is halved until the objective rises."""
        height, goal, gain, retreat = self.step(starts, moving)
        if self.linear:
            return goal
        here, shares = starts.take(np.arange(len(gain))), np.ones(len(gain))
        for _ in range(_ITERATIONS):
            settled = gain <= tolerance + _ROUGHNESS * np.fmax(floor - goal.log_density, 0)
            if not len(active := np.flatnonzero(~settled & (shares > _LEAST_SHARE * retreat))):
                break
            trial = here.take(active).toward(goal.take(active), shares[active])
            step = self.step(trial, moving)
            rose = step.height > height[active]
            moved, failed = active[rose], active[~rose]
            for field, values in zip(here[:3], trial, strict=False):
                field[moved] = values[rose]
            goal.put(moved, step.goal.take(rose))
            height[moved], gain[moved] = step.height[rose], step.gain[rose]
            retreat[moved], shares[moved] = step.retreat[rose], 1
            shares[failed] = np.minimum(shares[failed] / 2, retreat[failed])
        if not settled.all():  # These are stuck, so their last steps promised too much.
            for field, values in zip(goal[:3], here, strict=False):
                field[~settled] = values[~settled]
            goal.log_density[~settled] -= gain[~settled]
        goal.log_density[np.isnan(goal.log_density)] = -np.inf
        return goal
