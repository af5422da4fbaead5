"""Least trimmed squares: fits that ignore up to half the rows, as starts for a mode search."""

import numpy as np

_SUBSETS = 200
_REFINED = 10
_RIDGE = 1e-10  # Subsets of discrete covariates are often singular.


def trimmed_fits(columns: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coefficients of shape (fit, P), the best first. ``columns`` is orthonormal, (P, N), N > P."""
    n_terms, n_rows = columns.shape
    sample = rng.choice(n_rows, min(n_rows, max(256, 6 * n_terms)), replace=False)
    design, y = columns.T[sample], y[sample]
    n_kept = (len(y) + n_terms + 1) // 2
    ridge = _RIDGE * np.eye(n_terms) / n_rows

    def fit(subsets: np.ndarray) -> np.ndarray:
        rows = design[subsets]
        gram, moment = rows.mT @ rows + ridge, rows.mT @ y[subsets][..., None]
        fits = np.linalg.solve(gram, moment)
        if subsets.shape[1] > n_terms:  # Undo the ridge, which would hide an exact fit.
            fits += np.linalg.solve(gram, ridge @ fits)
        return fits[..., 0]

    def ranked(fits: np.ndarray) -> np.ndarray:
        squares = np.partition((y - fits @ design.T) ** 2, n_kept - 1, axis=1)
        return fits[np.argsort(squares[:, :n_kept].sum(axis=1))]

    def closest(residuals: np.ndarray) -> np.ndarray:
        return np.argpartition(np.abs(residuals), n_kept - 1, axis=1)[:, :n_kept]

    n_subsets = int(np.clip(2e7 / n_terms**3, 1, _SUBSETS))
    subsets = np.argpartition(rng.random((n_subsets, len(y))), n_terms, axis=1)[:, :n_terms]
    residuals = y - ranked(fit(subsets))[:_REFINED] @ design.T
    # With many terms few random subsets are clean, so also try the rows with the most usual y.
    fits = fit(closest(np.vstack([residuals, y - np.median(y)])))
    for _ in range(4):
        fits = fit(closest(y - fits @ design.T))
    return ranked(fits)
