"""The covariance of a group's effects, from their sds and their partial correlations.

Each partial correlation is the tanh of a normal with the variance that LKJ(1) gives it, so every
correlation is nearly uniform. Arrays may have further axes of draws.
"""

import numpy as np
from scipy.special import polygamma

from ..polynomial.arrays import namespace
from ..runtime import Array

Root = dict[tuple[int, int], Array]
"""The entries of a lower triangular root of the covariance that are not 0."""


def pairs_of(count: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(count) for j in range(i)]


def _spread(count: int, column: int) -> float:
    return float(np.sqrt(polygamma(1, (count - column) / 2) / 2))


def root_of(sds: Array, scores: Array) -> Root:
    """Given a standard normal score for each pair, or none for independent effects."""
    xp, root = namespace(sds), {(k, k): sds[k] for k in range(len(sds))}
    for (i, j), score in zip(pairs_of(len(sds)), scores, strict=False):
        angle = _spread(len(sds), j) * score
        root[i, j], root[i, i] = root[i, i] * xp.tanh(angle), root[i, i] / xp.cosh(angle)
    return root


def times(root: Root, scores: Array) -> Array:
    """Effects (K, G, ...) from independent standard normals."""
    rows = range(len(scores))
    xp, shape = namespace(scores), scores.shape[1:]
    parts = [
        sum(xp.broadcast_to(root[i, j], shape) * scores[j] for j in rows if (i, j) in root)
        for i in rows
    ]
    return namespace(parts).stack(parts)


def standard_scores(root: Root, effects: np.ndarray) -> np.ndarray:
    """The inverse of ``times``, by forward substitution."""
    scores: list[np.ndarray] = []
    for i, effect in enumerate(effects):
        earlier = sum(root[i, j] * scores[j] for j in range(i) if (i, j) in root)
        scores.append((effect - earlier) / root[i, i])
    return np.array(scores)


def correlations(count: int, scores: Array) -> Array:
    """Those of each pair."""
    if not len(scores):
        return scores
    xp = namespace(scores)
    root = root_of(xp.ones((count, *scores.shape[1:])), scores)
    pairs = pairs_of(count)
    return xp.stack([sum(root[i, k] * root[j, k] for k in range(j + 1)) for i, j in pairs])


def scores_of(count: int, values: np.ndarray) -> np.ndarray:
    """The inverse of ``correlations``."""
    if not len(values):
        return values
    matrix, (i, j) = (
        np.tile(np.eye(count), (*values.shape[1:], 1, 1)),
        np.transpose(pairs_of(count)),
    )
    matrix[..., i, j] = np.moveaxis(values, 0, -1) * (1 - 1e-12)
    root = np.linalg.cholesky(matrix)
    later = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1))[..., ::-1]
    angles = np.arcsinh(root[..., i, j] / later[..., i, j + 1])
    return np.moveaxis(angles / [_spread(count, column) for column in j], -1, 0)


def log_density(count: int, values: np.ndarray) -> np.ndarray:
    """The joint log prior density of the pairs' correlations, which lie along the first axis.

    It is that of their scores, with the Jacobians of tanh and of the step from partial to plain
    correlations (Lewandowski, Kurowicka and Joe, 2009).
    """
    total = np.zeros(values.shape[1:])
    for (_, column), score in zip(pairs_of(count), scores_of(count, values), strict=True):
        spread = _spread(count, column)
        total -= 0.5 * score**2 + np.log(spread * np.sqrt(2 * np.pi))
        total += (count - column) * np.log(np.cosh(spread * score))
    return total
