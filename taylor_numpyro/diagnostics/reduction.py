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

_BLOCK_VALUES = 2**18  # in one QR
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
        return mean.T, (sigma * namespace(weight).sqrt(weight)).T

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


def outlier_roots(residuals: np.ndarray, sigma: float, inverse_nu: float) -> np.ndarray:
    """Factors for the rows that make a normal model act like a Student-t one near a fit."""
    return np.sqrt((1 + inverse_nu) / (1 + inverse_nu * (residuals / sigma) ** 2))


def triangle(
    block: Callable[[slice], np.ndarray],
    n_rows: int,
    n_columns: int,
    advance: Callable[[int], object] = lambda rows: None,
) -> np.ndarray:
    """R of a QR, in one pass. ``block(rows)`` gives those rows as a new, transposed array."""
    parts = chunks(n_rows, max(_BLOCK_VALUES // n_columns, 4 * n_columns))
    total = np.zeros((n_columns, n_columns))
    for rows, upper in zip(parts, map_threads(lambda rows: _qr(block(rows)), parts), strict=True):
        total = _qr(np.hstack([total.T, upper.T])) if rows.start else upper
        advance(rows.stop - rows.start)
    return total


def _qr(columns: np.ndarray) -> np.ndarray:
    size = len(columns)
    factored = lapack.dgeqrf(columns.T, lwork=64 * size, overwrite_a=True)[0][:size]
    upper = np.zeros((size, size))
    upper[: len(factored)] = np.triu(factored)
    return upper


def reduce(upper: np.ndarray, prior_mean: np.ndarray, n_rows: int, min_rss: float) -> Reduction:
    """Reduce the triangle of the design beside y."""
    design = upper[:-1, :-1]
    left, singular, basis = _svd(design)
    projected = upper[:-1, -1] @ left
    unseen = singular <= _CANCELLED * (np.linalg.norm(design, axis=0) @ np.abs(basis))
    rss = upper[-1, -1] ** 2 + np.sum(projected[unseen] ** 2)
    singular[unseen] = projected[unseen] = 0
    scalars = np.maximum(rss, min_rss), np.int64(n_rows)
    return Reduction(basis, singular, projected, prior_mean @ basis, *scalars)


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, singular, right = np.linalg.svd(matrix)
    if singular[0] < _GRADED * singular[-1]:
        return left, singular, right.T
    # Jacobi's method is slower, but accurate however the columns are scaled.
    singular, left, basis, work, _, _ = lapack.dgejsv(matrix, joba=0, jobu=1, jobr=0, jobp=0)
    return left, singular * (work[0] / work[1]), basis
