"""The Taylor expansion of a user's own function."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..runtime import Array, enable_x64
from .arrays import namespace
from .polynomial import Polynomial
from .terms import terms_of


def expand(function: Callable[[Array], Array], baseline: Array, order: int) -> Polynomial:
    """Expand a JAX function about a baseline, by automatic differentiation.

    Only the distinct derivatives are computed, each at a cost of at least 2^order evaluations.
    A JAX baseline, or any tracing, follows JAX's precision; otherwise the result is NumPy float64.

    Args:
        function: Maps a vector of shape (M,) to one number.
        baseline: Shape (M,).
        order: The highest order.

    >>> print(expand(lambda x: jnp.exp(x[0]), [0.0], order=2).coefficients)
    [1.  1.  0.5]
    """
    point = jnp.atleast_1d(jnp.asarray(baseline, dtype=float))
    if point.ndim != 1:
        raise ValueError(f"`baseline` must be one point, not shape {point.shape}.")
    value = jnp.asarray(function(point))
    if value.size != 1:
        raise ValueError(f"`function` must return one number, not shape {value.shape}.")
    if namespace(baseline) is jnp or isinstance(value, jax.core.Tracer):
        return _expand(function, point, order)
    with enable_x64(True):
        return jax.device_get(_expand(function, jnp.asarray(baseline, float).reshape(-1), order))


def _expand(function: Callable[[Array], Array], baseline: Array, order: int) -> Polynomial:
    terms = terms_of(len(baseline), order)

    def derivative(x: Array, term: Array) -> Array:
        if len(term) == 0:
            return jnp.reshape(function(x), ())
        direction = jax.nn.one_hot(term[0], len(x), dtype=x.dtype)
        return jax.jvp(lambda x: derivative(x, term[1:]), (x,), (direction,))[1]

    derivatives = [jnp.reshape(function(baseline), 1)] + [
        jax.vmap(derivative, (None, 0))(baseline, np.array(terms.indices[block]))
        for block in terms.blocks[1:]
    ]
    return Polynomial(jnp.concatenate(derivatives) / terms.factorial, len(baseline), order)
