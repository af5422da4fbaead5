"""Least trimmed squares: fits that ignore the worst rows, as starts for a mode search."""

import math

import numpy as np

_SUBSETS = 200
_REFINED = 10
_RIDGE = 1e-10  # Subsets of discrete covariates are often singular.


def n_kept(n_rows: int, n_terms: int, share: float) -> int:
    """The rows that any fit can interpolate, and a share of the others."""
    return min(n_terms + math.ceil(share * (n_rows - n_terms)), n_rows)


def trimmed_fits(
    design: np.ndarray, y: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Coefficients (fit, P), the best first. The N > P rows have entries of order 1."""
    n_terms = design.shape[1]
    kept, ridge = n_kept(len(y), n_terms, share), _RIDGE * np.eye(n_terms)

    def fit(subsets: np.ndarray) -> np.ndarray:
        rows = design[subsets]
        gram, moment = rows.mT @ rows + ridge, rows.mT @ y[subsets][..., None]
        fits = np.linalg.solve(gram, moment)
        if subsets.shape[1] > n_terms:  # Undo the ridge, which would hide an exact fit.
            fits += np.linalg.solve(gram, ridge @ fits)
        return fits[..., 0]

    def ranked(fits: np.ndarray) -> np.ndarray:
        squares = np.partition((y - fits @ design.T) ** 2, kept - 1, axis=1)
        return fits[np.argsort(squares[:, :kept].sum(axis=1))]

    def closest(residuals: np.ndarray) -> np.ndarray:
        return np.argpartition(np.abs(residuals), kept - 1, axis=1)[:, :kept]

    n_subsets = int(np.clip(2e7 / n_terms**3, 1, _SUBSETS))
    subsets = np.argpartition(rng.random((n_subsets, len(y))), n_terms, axis=1)[:, :n_terms]
    residuals = y - ranked(fit(subsets))[:_REFINED] @ design.T
    # With many terms few random subsets are clean, so also try the rows with the most usual y.
    fits = fit(closest(np.vstack([residuals, y - np.median(y)])))
    for _ in range(4):
        fits = fit(closest(y - fits @ design.T))
    return ranked(fits)
