"""The marginal density of a model's log scales: its peak, and a path through it along each."""

import numpy as np

from ..runtime import Array
from .laplace import Conditional, Laplace

_ITERATIONS, _MAX_MOVE = 60, 2.0
_STRIDE, _DEPTH, _MAX_POINTS = 1.1, 4.6, 25  # in normal scores
_FOLLOWS = 0.5  # The last scale follows the others' paths if its sd is below this.
_TIED = 0.25  # Otherwise one follows another if that moves it by this share of its sd.
_LOWEST, _HIGHEST = -100.0, 60.0


def peak(laplace: Laplace) -> tuple[Conditional, np.ndarray]:
    """The highest point that was found, and a lower triangular root of the covariance there."""
    found, spread = _climb(laplace, laplace.first(-1.0 * laplace.logged))
    surprise = found.point.coefficients - laplace.arrays.prior_mean
    beyond = found.log_scales[laplace.logged] > 1
    strained = surprise @ surprise > 2 * len(surprise) + 10 or beyond.any()
    if laplace.n_scales and strained:  # Either the prior is wrong, or the noise is huge.
        last = np.eye(laplace.n_scales)[-1]
        others = [laplace.at(found.log_scales + d * last, found.point) for d in range(-12, 9)]
        best = max(others, key=lambda each: each.log_density)
        if best.log_density > found.log_density + 1:
            return _climb(laplace, best)
    return found, spread


def _moved(laplace: Laplace, start: Conditional, step: np.ndarray) -> Conditional:
    return laplace.at((start.log_scales + step).clip(_LOWEST, _HIGHEST), start.point)


def _climb(laplace: Laplace, here: Conditional) -> tuple[Conditional, np.ndarray]:
    """Newton's method by differences. Without correlations, only the last scale has ties."""
    sds, tied = np.full(laplace.n_scales, 0.1), not laplace.logged.all()

    def gains(steps: np.ndarray) -> np.ndarray:
        return np.array([_moved(laplace, here, s).log_density - here.log_density for s in steps])

    for _ in range(_ITERATIONS * bool(len(sds))):
        nudges = np.diag(sds.clip(1e-4, 0.3) / (1 + tied))
        sizes, up, down = nudges.diagonal(), gains(nudges), gains(-nudges)
        curvature = np.diag(-(up + down))
        if tied:
            i, j = np.tril_indices(len(sds), -1)
            both, bends = nudges[i] + nudges[j], up + down
            curvature[i, j] = (bends[i] + bends[j] - gains(both) - gains(-both)) / 2
        else:
            curvature[-1, :-1] = up[:-1] + up[-1] - gains(nudges[:-1] + nudges[-1])
        eigenvalues, vectors = np.linalg.eigh(curvature / sizes / sizes[:, None])
        slopes = (up - down) / (2 * sizes) @ vectors
        step = vectors @ (
            slopes / np.maximum(np.abs(eigenvalues), np.abs(slopes) / _MAX_MOVE + 0.1)
        )
        sds = (np.abs(curvature.diagonal()) / sizes**2 + 0.25) ** -0.5
        trials = (_moved(laplace, here, step / 3**k) for k in range(5))
        better = next((each for each in trials if each.log_density > here.log_density), here)
        here, gain = better, better.log_density - here.log_density
        if gain < 0.1:
            break
    if tied:
        return here, np.linalg.cholesky(vectors / (np.abs(eigenvalues) + 0.5) @ vectors.T)
    return here, np.diag(sds)


def path(laplace: Laplace, center: Conditional, spread: np.ndarray, axis: int) -> list[Conditional]:
    """Points in rising order of one scale, out to where the density is negligible."""
    sds = spread.diagonal()
    lean = spread[:, axis] / sds[axis] * (np.abs(spread[:, axis]) > _TIED * sds)
    lean[axis] = 0

    def side(length: float) -> list[Conditional]:
        points, drift, score, top = [center], lean, 0.0, center.log_density
        while score < _DEPTH and len(points) < _MAX_POINTS:
            here = along(laplace, points[-1], sds, axis, length, drift)
            top = max(top, here.log_density)
            stride = np.sqrt(2 * (top - here.log_density)) - score
            if stride > 3 * _STRIDE and abs(length) > 1e-6:  # a wall
                length /= 3
                continue
            if here.log_scales[axis] == points[-1].log_scales[axis]:
                break
            # Ties fade in a flat tail. The last scale goes on as it has just done.
            drift = lean * (abs(here.log_scales - center.log_scales)[axis] < 4 * sds[axis])
            if axis < len(sds) - 1 and sds[-1] < _FOLLOWS:
                drift[-1] = (here.log_scales - points[-1].log_scales)[-1] / length
            points.append(here)
            score += stride
            length *= _STRIDE / max(stride, _STRIDE / 2)
        return points[1:]

    return [*side(-_STRIDE * sds[axis])[::-1], center, *side(_STRIDE * sds[axis])]


def along(
    laplace: Laplace,
    start: Conditional,
    sds: np.ndarray,
    axis: int,
    length: float,
    drift: Array = 0,
) -> Conditional:
    """Move one log scale. The others ``drift`` by so much for each unit, and the last follows."""
    unit, last = np.eye(len(sds))[[axis, -1]]
    here = _moved(laplace, start, length * (unit + drift))
    follows = axis < len(sds) - 1 and sds[-1] < _FOLLOWS
    return _on_ridge(laplace, here, sds[-1] * last) if follows else here


def _on_ridge(laplace: Laplace, here: Conditional, sd: np.ndarray) -> Conditional:
    """Move the last scale to its best value, given about how well it is known."""
    for _ in range(12):
        beside = _moved(laplace, here, sd)
        move = beside.log_density - here.log_density + 0.5
        if not abs(move) > 0.15:
            break
        moved = _moved(laplace, here, np.clip(move * sd, -1, 1))
        if moved.log_density < here.log_density:  # It is known better here.
            sd = sd / 2
            continue
        here = moved
        if abs(move) < 1:
            break
    return here
