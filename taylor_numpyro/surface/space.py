"""Where a search for the best setting may go: the scope that some fits share, within bounds."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ..diagnostics.support import Limit
from ..model.covariate import Covariate, within
from ..prediction.scope import support_of
from .landscape import Landscape, as_steps, from_steps, from_steps_within, read_bounds
from .maxima import spread_over
from .region import Cut, Region

Search = Callable[[Region, np.ndarray, np.ndarray], np.ndarray]
"""The best point in a region for each of some draws, given some of its points."""


@dataclasses.dataclass(frozen=True)
class Space:
    """The free covariates of all fits. Points u are in the steps of the first fit that has each."""

    landscapes: list[Landscape]
    bounds: Mapping[str, Any] | None = None

    @functools.cached_property
    def covariates(self) -> dict[str, Covariate]:
        found: dict[str, Covariate] = {}
        for landscape in self.landscapes:
            found |= {n: c for n, c in landscape.covariates.items() if n not in found}
        return found

    @functools.cached_property
    def _shared(self) -> np.ndarray:
        """What all the fits' ranges share, in the user's units: (2, F)."""
        ends = np.tile([[-np.inf], [np.inf]], len(self.covariates))
        for landscape in self.landscapes:
            at, (low, high) = self._places(landscape), landscape.fit.neighborhood[landscape.free].T
            ends[:, at] = np.maximum(ends[0, at], low), np.minimum(ends[1, at], high)
        return ends

    @functools.cached_property
    def ends(self) -> np.ndarray:
        """The bounds in the user's units, (2, F): those given, or else the shared ranges."""
        ends = read_bounds(self.covariates, self.bounds, self._shared)
        for at in np.flatnonzero(ends[0] >= ends[1]).tolist():
            raise ValueError(
                f"The neighborhood leaves {list(self.covariates)[at]!r} no room; put it in "
                "`bounds` or `fixed`."
            )
        return ends

    @functools.cached_property
    def box(self) -> np.ndarray:
        return as_steps(self.covariates.values(), self.ends)

    def values(self, u: np.ndarray) -> np.ndarray:
        """In the user's units, with the bounds exact."""
        return from_steps_within(self.covariates.values(), u, self.box, self.ends)

    def _places(self, landscape: Landscape) -> list[int]:
        return [list(self.covariates).index(name) for name in landscape.covariates]

    def own(self, landscape: Landscape, values: np.ndarray) -> np.ndarray:
        """The columns that one fit has."""
        return np.moveaxis(np.moveaxis(values, -1, 0)[self._places(landscape)], 0, -1)

    def maxima(
        self, search: Search, draws: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's best point (S, F) from about ``count`` starts, and what holds it at an edge.

        A limit that no start lies on seldom holds an optimum. So a first search leaves those out,
        and a draw that then breaks one is searched again.
        """
        spread = spread_over(self.box, count, np.random.default_rng(0))
        region, points = next(self._regions(spread))
        first = region.touched_by(points)
        u = search(first, draws, points)
        if len(strayed := np.flatnonzero(~region.contains(u))):
            u[strayed] = search(region, draws[strayed], points)
        return u, region.on_edge(u)

    def _regions(self, spread: np.ndarray) -> Iterator[tuple[Region, np.ndarray]]:
        """The regions that are not empty, the strictest first, each with some of its points.

        Bounds past a covariate's range free it, as a declared neighborhood does. If that leaves no
        setting, the others go where the rows would have them, given the user's values. The last
        resort is the box.
        """
        inside = within(self.ends, *self._shared).all(axis=0)
        widened = {name for name, kept in zip(self.covariates, inside, strict=True) if not kept}
        held = {
            name
            for each in self.landscapes
            for name in each.fit.model.covariates
            if name not in each.covariates
        }
        for exempt in (widened, held | set(self.bounds or ())):
            if not (region := Region(self.box, list(self._cuts(exempt)))).cuts:
                break
            points, arrived = region.pulled(np.vstack([spread, *self._rows()]))
            if arrived.any():
                yield region, points[arrived]
        yield Region(self.box), spread

    def _rows(self) -> Iterator[np.ndarray]:
        """The outermost rows as points, since a thin region may be hard to find from elsewhere."""
        for landscape in self.landscapes:
            rows = support_of(landscape.fit).outermost
            x = np.tile(self.ends.mean(axis=0), (len(rows), 1))
            x[:, self._places(landscape)] = rows.x()[landscape.free].T
            yield as_steps(self.covariates.values(), x.clip(*self.ends))

    def _cuts(self, exempt: Collection[str]) -> Iterator[Cut]:
        """The limits on the free covariates. No bounds lift a plane: a blend has its total."""
        for landscape in self.landscapes:
            others = [each for each in support_of(landscape.fit, exempt).limits if not each.plane]
            for limit in (*support_of(landscape.fit).planes, *others):
                if set(limit.covariates) & set(landscape.free):
                    yield self._cut(landscape, limit)

    def _cut(self, landscape: Landscape, limit: Limit) -> Cut:
        def excess(u: np.ndarray) -> np.ndarray:
            points = landscape.table(self.own(landscape, from_steps(self.covariates.values(), u)))
            return limit.at(points).reshape(u.shape[:-1]) - (0 if limit.plane else 1)

        tied = [landscape.fit.model.inputs[index] for index in limit.covariates]
        alike = all(
            self.covariates[n].transform == c.transform for n, c in landscape.covariates.items()
        )
        return Cut(
            excess, np.isin(list(self.covariates), tied), limit.plane, limit.quadratic and alike
        )
