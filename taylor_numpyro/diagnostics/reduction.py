"""A normal linear model reduced to a size that does not depend on its rows.

The units make the prior standard: y = Zθ + σ·noise, with θ ~ normal(mean, I) and σ ~
half-normal(1). In the basis of Z's right singular vectors, the coefficients are independent
given σ. Zᵀ Z is never formed, since it squares the condition number.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..polynomial.arrays import namespace
from ..runtime import Array, chunks, map_threads

_BLOCK_ROWS = 2048  # one QR, within the cache
_TASK_VALUES = 2**19  # one thread's turn
_GRADED = 1e6  # past this condition number, a plain SVD may lose the small singular values
_CANCELLED = 1e-13  # a combination of columns this much smaller than they are is rounding error


class Reduction(NamedTuple):
    """Sufficient statistics. Vectors have shape (P,), and are coordinates in ``basis``."""

    basis: Array  # (P, P), orthonormal columns
    singular: Array  # exactly 0 where the data see nothing
    projected: Array  # y along each left singular vector
    prior_mean: Array
    rss: Array  # what no coefficient can explain
    n_rows: Array

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.singular))

    @property
    def surprise(self) -> Array:
        """``projected`` less its expectation under the prior."""
        return self.projected - self.singular * self.prior_mean

    def conditional(self, sigma: Array) -> tuple[Array, Array]:
        """The posterior mean and sd of each coordinate given σ: () or (S,) gives (P,) or (S, P)."""
        singular, projected, prior_mean = (
            _column(vector, sigma) for vector in (self.singular, self.projected, self.prior_mean)
        )
        weight = 1 / (singular**2 + sigma**2)
        mean = (singular * projected + sigma**2 * prior_mean) * weight
        return mean.T, (sigma * weight**0.5).T

    def log_marginal(self, log_sigma: Array) -> Array:
        """The log posterior density of log σ, up to a constant, for shape () or (S,)."""
        xp = namespace(log_sigma)
        variance = xp.exp(2 * log_sigma)
        spread = _column(self.singular, variance) ** 2 + variance
        misfit = (xp.log(spread) + _column(self.surprise, variance) ** 2 / spread).sum(axis=0)
        power = len(self.singular) + 1 - self.n_rows
        return power * log_sigma - 0.5 * (variance + self.rss / variance + misfit)


def _column(vector: Array, values: Array) -> Array:
    """Terms go along the first axis, which leaves NumPy the long one for its inner loops."""
    return vector[:, None] if np.ndim(values) else vector


def triangle(
    block: Callable[[slice], np.ndarray],
    n_rows: int,
    n_columns: int,
    advance: Callable[[int], object] = lambda rows: None,
) -> np.ndarray:
    """R of a QR decomposition, in one pass. ``block(rows)`` gives those rows, transposed."""
    block_rows = max(_BLOCK_ROWS, 2 * n_columns)
    tasks = chunks(n_rows, block_rows * max(_TASK_VALUES // (block_rows * n_columns), 1))
    empty = np.zeros((n_columns, n_columns))

    def run(task: slice) -> np.ndarray:
        upper = empty
        for rows in chunks(task.stop, block_rows, task.start):
            upper = _absorb(upper, block(rows))
        return upper

    total = empty
    for task, upper in zip(tasks, map_threads(run, tasks), strict=True):
        total = _absorb(total, upper.T) if task.start else upper
        advance(task.stop - task.start)
    return total


def _absorb(upper: np.ndarray, columns: np.ndarray) -> np.ndarray:
    size = len(upper)
    stacked = np.empty((size, columns.shape[1] + size))
    stacked[:, :-size], stacked[:, -size:] = columns, upper.T
    return np.triu(lapack.dgeqrf(stacked.T, lwork=64 * size, overwrite_a=True)[0][:size])


def reduce(upper: np.ndarray, prior_mean: np.ndarray, n_rows: int, min_rss: float) -> Reduction:
    """Reduce the triangle of the design beside y."""
    design = upper[:-1, :-1]
    left, singular, basis = _svd(design)
    projected = upper[:-1, -1] @ left
    unseen = singular <= _CANCELLED * (np.linalg.norm(design, axis=0) @ np.abs(basis))
    rss = upper[-1, -1] ** 2 + np.sum(projected[unseen] ** 2)
    singular[unseen] = projected[unseen] = 0
    return Reduction(basis, singular, projected, prior_mean @ basis, max(rss, min_rss), n_rows)


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, singular, right = np.linalg.svd(matrix)
    if singular[0] < _GRADED * singular[-1]:
        return left, singular, right.T
    # Jacobi's method is slower, but accurate however the columns are scaled.
    singular, left, basis, work, _, _ = lapack.dgejsv(matrix, joba=0, jobu=1, jobr=0, jobp=0)
    return left, singular * (work[0] / work[1]), basis
