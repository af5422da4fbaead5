"""The Taylor expansion of a user's own function."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..runtime import Array, cpu, enable_x64
from .arrays import namespace
from .polynomial import Polynomial
from .terms import terms_of


def expand(function: Callable[[Array], Array], baseline: Array, order: int) -> Polynomial:
    """Expand a JAX function about a baseline, by automatic differentiation.

    Only the distinct derivatives are computed, each at a cost of at least 2^order evaluations.
    A JAX baseline, or any tracing, follows JAX's precision; otherwise it runs on the CPU, and the
    result is NumPy float64.

    Args:
        function: Maps a vector of shape (M,) to one number.
        baseline: Shape (M,).
        order: The highest order.

    >>> print(expand(lambda x: jnp.exp(x[0]), [0.0], order=2).coefficients)
    [1.  1.  0.5]
    """
    if namespace(baseline) is jnp:
        return _expand(function, _checked(function, baseline)[0], order)
    # Not under `jit`: the function may branch in Python, and JAX 0.12 would hold the NumPy arrays
    # that it reads in float64 from then on. Single operations are cheap only on a CPU.
    with jax.default_device(cpu()):
        point, value = _checked(function, baseline)
        if isinstance(value, jax.core.Tracer):
            return _expand(function, point, order)
        with enable_x64(True):
            point = jnp.asarray(baseline, float).reshape(-1)
            return jax.device_get(_expand(function, point, order))


def _checked(function: Callable[[Array], Array], baseline: Array) -> tuple[Array, Array]:
    """The baseline as a vector, and the function's value there."""
    point = jnp.atleast_1d(jnp.asarray(baseline, dtype=float))
    if point.ndim != 1:
        raise ValueError(f"`baseline` must be one point, not shape {point.shape}.")
    value = jnp.asarray(function(point))
    if value.size != 1:
        raise ValueError(f"`function` must return one number, not shape {value.shape}.")
    return point, value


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
    factorials = terms.factorial.copy()  # JAX 0.12 ties an array to its first trace's precision.
    return Polynomial(jnp.concatenate(derivatives) / factorials, len(baseline), order)
