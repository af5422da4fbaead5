"""Algebra on the rows of each group, for all groups at once and at a cost linear in the rows."""

from typing import NamedTuple

import numpy as np

_ALIASED = 1e-10  # what is left of a group's column that its other columns express


class Blocks:
    """A QR of each group's rows of some columns (K, N). Parts have shape (G, K, C)."""

    def __init__(self, varying: np.ndarray, codes: np.ndarray, count: int) -> None:
        self.codes, self.count, self.basis = codes, count, varying[:0]
        for column, size in zip(varying, self._sums(varying**2), strict=True):
            rest = column[None]
            for _ in range(2 * bool(len(self.basis))):  # twice, to remove the rounding errors
                rest = rest - self.rows(self.parts(rest))
            left = self._sums(rest**2)[0]
            factor = np.where(left > _ALIASED**2 * size, left, np.inf) ** -0.5
            self.basis = np.vstack([self.basis, rest * factor[codes]])
        self.upper = self.parts(varying)

    def _sums(self, columns: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.codes, each, self.count) for each in columns])

    def parts(self, columns: np.ndarray) -> np.ndarray:
        """The coordinates of some columns (C, N) in each group's basis."""
        return np.array([self._sums(columns * each) for each in self.basis]).transpose(2, 0, 1)

    def rows(self, parts: np.ndarray) -> np.ndarray:
        """The columns (C, N) that have these coordinates."""
        pairs = zip(parts.transpose(1, 2, 0), self.basis, strict=True)
        return np.sum([part.take(self.codes, axis=1) * each for part, each in pairs], axis=0)

    def pooled(self, root: np.ndarray) -> "Pooling":
        """With effects on the columns whose covariance has this root, beside noise of sd 1."""
        left, singular, right = np.linalg.svd(self.upper @ root)
        return Pooling(self, left, singular[..., None], root @ right.mT)


class Pooling(NamedTuple):
    """The covariance that the groups' effects add to the noise."""

    blocks: Blocks
    left: np.ndarray
    singular: np.ndarray
    right: np.ndarray

    @property
    def log_determinant(self) -> float:
        return np.log1p(self.singular**2).sum()

    @property
    def leverage(self) -> np.ndarray:
        """The share of each row's own noise that its group's effects take up, shape (N,)."""
        loads = self.left * (self.singular / np.sqrt(1 + self.singular**2)).mT
        return np.sum(self.blocks.rows(loads) ** 2, axis=0)

    def whiten(self, columns: np.ndarray, parts: np.ndarray | None = None) -> np.ndarray:
        """Make it the identity, while changing each row as little as possible."""
        parts = self.blocks.parts(columns) if parts is None else parts
        removed = 1 - (1 + self.singular**2) ** -0.5
        return columns - self.blocks.rows(self.left @ (removed * (self.left.mT @ parts)))

    def effects(self, parts: np.ndarray) -> np.ndarray:
        """Their conditional means, (K, G), given the parts (G, K) of the residuals."""
        weights = self.singular / (1 + self.singular**2)
        return (self.right @ (weights * (self.left.mT @ parts[..., None])))[..., 0].T
