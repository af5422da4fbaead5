"""Distinct entries to symmetric tensors, and back."""

import numpy as np

from ..runtime import Array, require_memory
from .arrays import as_float, namespace
from .terms import terms_of


def to_tensor(entries: Array, n_covariates: int, order: int) -> Array:
    """Spread one order's distinct entries over its symmetric tensor.

    Args:
        entries: Shape (..., T), ordered as ``itertools.combinations_with_replacement``.

    Returns:
        Shape (..., M, ..., M), with ``order`` axes of length M = ``n_covariates``.

    >>> to_tensor([1.0, 2.0, 3.0], n_covariates=2, order=2)
    array([[1., 2.],
           [2., 3.]])
    """
    entries, terms = as_float(entries), terms_of(n_covariates, order)
    block = terms.blocks[order]
    if entries.shape[-1:] != (size := block.stop - block.start,):
        raise ValueError(
            f"Order {order} in {n_covariates} covariates has {size} distinct entries, "
            f"but `entries` has shape {entries.shape}."
        )
    n_floats = (entries.size // size + 1) * n_covariates**order
    require_memory(n_floats, "The full tensor", "work with the distinct entries")
    places = np.array(0)
    for _ in range(order):
        places = terms.raised[places]
    return entries[..., places - block.start]


def from_tensor(tensor: Array, order: int) -> Array:
    """The distinct entries of a tensor's symmetric part, which gives the same polynomial.

    Args:
        tensor: Shape (..., M, ..., M), with ``order`` axes of length M.

    Returns:
        Shape (..., T), ordered as ``itertools.combinations_with_replacement``.

    >>> from_tensor([[1.0, 4.0], [0.0, 3.0]], order=2)
    array([1., 2., 3.])
    """
    tensor = as_float(tensor)
    if order == 0:
        return tensor[..., None]
    if tensor.ndim < order or len(set(tensor.shape[-order:])) > 1:
        raise ValueError(f"`tensor` needs {order} equal last axes, but has shape {tensor.shape}.")
    xp = namespace(tensor)
    for k in range(2, order + 1):  # The last k - 1 axes are symmetric; bring in one more.
        tensor = tensor + sum(xp.swapaxes(tensor, -k, -j) - tensor for j in range(1, k)) / k
    terms = terms_of(tensor.shape[-1], order)
    return tensor[(..., *np.transpose(terms.indices[terms.blocks[order]]))]
