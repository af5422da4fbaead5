"""Design matrices."""

from ..runtime import Array
from .arrays import as_float, namespace
from .terms import terms_of


def monomials(dx: Array, order: int) -> list[Array]:
    """∏ Δxᵢ^cᵢ at one product an entry: (M, ...) gives (T, ...) for each order's T terms."""
    blocks = [namespace(dx).ones_like(dx[:1]), dx][: order + 1]
    for below, covariate in terms_of(len(dx), order).factors[1:]:
        blocks.append(blocks[-1][below] * dx[covariate])
    return blocks


def design_matrix(dx: Array, order: int) -> Array:
    """The columns that multiply a polynomial's distinct entries.

    Each is m · ∏ Δxᵢ^cᵢ, where m counts the entry's appearances in its symmetric tensor.

    Args:
        dx: Offsets from the baseline, shape (..., M).
        order: The highest order, from 0.

    Returns:
        Shape (..., P), the constant first.

    >>> design_matrix([2.0, 3.0], order=2)
    array([ 1.,  2.,  3.,  4., 12.,  9.])
    """
    dx = as_float(dx)
    if dx.ndim == 0:
        raise ValueError("`dx` needs a last axis over covariates; write [dx] for a single one.")
    xp = namespace(dx)
    columns = xp.moveaxis(xp.concatenate(monomials(xp.moveaxis(dx, -1, 0), order)), 0, -1)
    multiplicity = terms_of(dx.shape[-1], order).multiplicity.astype(dx.dtype)
    return columns * xp.broadcast_to(multiplicity, columns.shape)
