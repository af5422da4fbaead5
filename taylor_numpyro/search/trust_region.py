"""The trust region: where the baseline moves, how large its neighborhood is, and what to run in it.

All is in steps ``delta_x`` from the model's own baseline, and lower is better.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..designs.exchange import most_informative
from ..surface.maxima import polynomial_maxima, spread_over
from .surrogate import Surrogate, blank, fitted

_GROWTH = 2.0
_BENT, _ROUGH = 2.0, 0.3  # orders past 2 may reach this many σ, or this share of the descent
_RISE = 50.0  # in σ: a wider neighborhood than one with this much curvature gains little
_SURE = 0.9
_FOCUS = 0.5  # the part of the neighborhood that a design is to inform
_CENTER_EVERY, _NEAR = 10, 0.3  # One run in this many is at the baseline; in half-widths.
_SMALLEST, _WIDEST = 1e-9, 1e6  # times the first neighborhood
_WIDEST_AT_REST = 30.0
_EARLIER_DATA = 2.5  # Runs this many half-widths from the first baseline set the start instead.


class Runs(NamedTuple):
    points: np.ndarray  # (n, M)
    values: np.ndarray  # NaN for a failure
    robust: bool  # whether to weight outliers down


@dataclasses.dataclass(frozen=True)
class TrustRegion:
    center: np.ndarray
    box: np.ndarray  # (2, M), the neighborhood, within the bounds
    unit: np.ndarray  # the half-widths that it has where no bound cuts it
    scale: float  # of `unit` against the first
    sizes: np.ndarray  # the prior that is carried along; see `surrogate`
    ceiling: float = np.inf  # f was surely below this at the last baseline

    def local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.center) / self.unit

    def surrogate(self, runs: Runs) -> Surrogate:
        good = np.isfinite(runs.values)
        if not good.any():
            return blank(self.sizes, len(self.center))
        return fitted(self.local(runs.points[good]), runs.values[good], self.sizes, runs.robust)

    def resized(self, factor: float, bounds: np.ndarray) -> "TrustRegion":
        unit, sizes = self.unit * factor, self.sizes * factor ** np.arange(len(self.sizes))
        box = (self.center + np.outer([-1, 1], unit)).clip(*bounds)
        return dataclasses.replace(self, box=box, unit=unit, scale=self.scale * factor, sizes=sizes)


def advanced(
    path: Sequence[TrustRegion], runs: Runs, n_new: int, bounds: np.ndarray
) -> TrustRegion:
    """The next region, after ``n_new`` more results. Fewer results change its size less."""
    region = path[-1]
    most = _GROWTH ** min(n_new / (len(region.center) + 1), 1)
    good = np.isfinite(runs.values)
    if not good.any():
        return region.resized(min(most, max(_WIDEST_AT_REST / region.scale, 1)), bounds)
    done, here = region.local(runs.points[good]), np.zeros((1, len(region.center)))
    best_run = runs.points[good][runs.values[good].argmin()].clip(*bounds)
    if len(path) == 1 and np.abs(done).max() > _EARLIER_DATA:
        extent = max(np.median(np.ptp(done, axis=0)) / 2, 1)
        region = dataclasses.replace(region, center=best_run).resized(extent, bounds)
    elif _likely_to_fail(region, runs, here)[0] and np.abs(done).max(axis=1).min() > _NEAR:
        retreat = dataclasses.replace(region, center=best_run, ceiling=np.inf)
        return retreat.resized(max(1 / most, _SMALLEST / region.scale), bounds)
    model = region.surrogate(runs)
    margin = 3 * (np.linalg.norm(model.spread[0]) + model.sizes[0])
    if model.mean[0] - margin > region.ceiling:  # The last step made things worse.
        return dataclasses.replace(path[-2], ceiling=np.inf).resized(1 / _GROWTH, bounds)

    step = _step(region, model, runs)
    center = np.select(
        step == region.local(region.box), region.box, region.center + step * region.unit
    )
    factor = _factor(region, model, step, _held(model, step, center, bounds), most)
    inside = np.all((runs.points >= region.box[0]) & (runs.points <= region.box[1]), axis=1)
    if inside.any() and good[inside].mean() < 0.3:
        factor = max(1 / most, _SMALLEST / region.scale)
    moved = {
        "center": center.clip(*region.box),
        "sizes": model.sizes,
        "ceiling": model.mean[0] + margin,
    }
    return dataclasses.replace(region, **moved).resized(factor, bounds)


def _held(model: Surrogate, step: np.ndarray, center: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Which covariates press against a bound."""
    gradient = model.polynomial().gradient(step)
    return ((center <= bounds[0]) & (gradient > 0)) | ((center >= bounds[1]) & (gradient < 0))


def level(region: TrustRegion, model: Surrogate, runs: Runs) -> tuple[float, float]:
    """f at the baseline, and its standard error.

    The remainder can bias the polynomial's level though not its slope, so nearby runs correct it.
    """
    u = region.local(runs.points)
    near = (np.linalg.norm(u, axis=1) <= _NEAR) & np.isfinite(runs.values)
    if not near.any():
        return model.mean[0], np.hypot(np.linalg.norm(model.spread[0]), model.sizes[0])
    residuals = runs.values[near] - model.polynomial()(u[near])
    shift = np.median(residuals) if runs.robust else residuals.mean()
    return model.mean[0] + shift, model.sizes[0] / np.sqrt(near.sum())


def standing(region: TrustRegion, model: Surrogate, bounds: np.ndarray) -> str:
    """Whether a minimum is surely near the baseline: "converged", "flat" or "searching"."""
    origin, box = 0 * region.center, region.local(region.box)
    f = model.polynomial(np.random.default_rng(0).standard_normal((400, len(model.mean))))
    slopes, held = f.gradient(origin), _held(model, origin, region.center, bounds)
    pressed = np.mean(slopes * np.sign(slopes.mean(axis=0)) > 0, axis=0) > _SURE
    free = ~(held & pressed)
    if not free.any():
        return "converged"
    curvatures, axes = np.linalg.eigh(f.hessian(origin)[:, free][..., free])
    along = np.vecdot(axes.mT, slopes[:, None, free])
    near = np.abs(along) < 0.5 * curvatures * np.ptp(box, axis=0).max() / 2
    if near.all(axis=1).mean() > _SURE:
        return "converged"
    sloped = np.abs(slopes.mean(axis=0)) > 3 * slopes.std(axis=0)
    return "searching" if sloped[free].any() or curvatures[:, 0].max() < 0 else "flat"


def _step(region: TrustRegion, model: Surrogate, runs: Runs) -> np.ndarray:
    """The point of the neighborhood whose gain is greatest, less any doubt beyond the noise."""
    box, f = region.local(region.box), model.polynomial()
    good = np.isfinite(runs.values)
    tried = region.local(runs.points[good])
    tried = tried[np.all((tried >= box[0]) & (tried <= box[1]), axis=1)][-200:]
    downhill = dataclasses.replace(f, coefficients=-f.coefficients[None])
    ends = [polynomial_maxima(downhill, box * share)[0] for share in (1, 0.4)]
    shares = np.linspace(0, 1, 11)[:, None]
    points = np.vstack([*(shares * end for end in ends), tried])
    if not good.all():  # The way down may be barred, so also look to the sides.
        around = spread_over(box, 300, np.random.default_rng(len(good)))
        points = np.vstack([points, around, around / 3])
    change = model.columns(points) - model.columns(0 * points[:1])
    doubt = np.sqrt(
        np.sum((change @ model.spread) ** 2, axis=1) + model.variances(points)[1:].sum(axis=0)
    )
    score = change @ model.mean + np.maximum(doubt - model.sizes[0], 0)
    return points[np.lexsort((score, _likely_to_fail(region, runs, points)))[0]]


def _factor(
    region: TrustRegion, model: Surrogate, step: np.ndarray, held: np.ndarray, most: float
) -> float:
    """The largest change of size at which a quadratic holds, and which is still of use."""
    gradient, sigma = model.polynomial().gradient(step), model.sizes[0]
    factors = np.geomspace(1 / most, most, 9)
    reach = factors * len(step) ** 0.25
    sizes = model.sizes * reach[:, None] ** np.arange(len(model.sizes))
    descent = np.linalg.norm(gradient[~held]) * reach
    bent = np.hypot(np.linalg.norm(sizes[:, 3:], axis=1), model.roughness * reach**3)
    fine = bent <= np.maximum(_BENT * sigma, _ROUGH * descent)
    fine &= sizes[:, 2] <= np.maximum(_RISE * sigma, descent)
    widest = np.where(descent > 3 * sigma, _WIDEST, max(_WIDEST_AT_REST, region.scale))
    fine &= region.scale * factors <= widest
    if np.all(region.unit > 2 * np.ptp(region.box, axis=0)):
        fine &= factors <= 1
    return max(factors[fine].max(initial=factors[0]), _SMALLEST / region.scale)


def _likely_to_fail(
    region: TrustRegion, runs: Runs, points: np.ndarray, wary: bool = False
) -> np.ndarray:
    """Whether most of the three runs nearest to each local point failed or, if wary, the first."""
    failed = ~np.isfinite(runs.values)
    if failed.sum() < 2 or failed.all():
        return np.zeros(len(points), bool)
    from scipy.spatial import KDTree  # only here, since importing it is slow

    nearest = failed[KDTree(region.local(runs.points)).query(points, 3)[1]]
    return (nearest.sum(axis=1) >= 2) | (nearest[:, 0] & wary)


def proposed(
    region: TrustRegion,
    model: Surrogate,
    runs: Runs,
    pending: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The runs in the neighborhood that tell most about differences of f near the baseline."""
    box, size = region.local(region.box), len(region.center)
    directions = rng.standard_normal((100 + 20 * size, size))
    lengths = rng.uniform(0, size**0.5, len(directions)) / np.linalg.norm(directions, axis=1)
    points = np.vstack(
        [spread_over(box, 100, rng), 0 * box[:1], (directions * lengths[:, None]).clip(*box)]
    )
    if (safe := ~_likely_to_fail(region, runs, points, wary=True)).any():
        points = points[safe]

    def rows(u: np.ndarray) -> np.ndarray:
        return model.columns(u) @ model.spread / np.sqrt(model.variances(u).sum(axis=0))[:, None]

    near = _FOCUS * rng.uniform(box[0], box[1], (300, size))
    targets = (model.columns(near) - model.columns(0 * near[:1])) @ model.spread
    before = len(runs.values) + len(pending)
    centers = np.zeros(((before + count) // _CENTER_EVERY - before // _CENTER_EVERY, size))
    planned = rows(np.vstack([region.local(pending), centers]))
    picks = most_informative(rows(points), targets, planned, count - len(centers), passes=0)
    chosen = rng.permutation(np.vstack([points[picks], centers]))
    return (region.center + chosen * region.unit).clip(*region.box)
