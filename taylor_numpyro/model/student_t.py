"""NumPyro's Student-t distribution, without its gamma functions."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from ..runtime import Array

_SHIFT = 8  # enough for the series below to be right to 1e-12
_SERIES = (-1 / 8, 1 / 192, -1 / 640, 17 / 14336, -31 / 18432)


class FastStudentT(dist.StudentT):
    """The same distribution, several times faster, and still accurate at huge ν.

    One call of ``gammaln`` keeps XLA from compiling the sampler's loop into a single kernel, and
    JAX's gamma variates need a rejection loop.
    """

    def __init__(self, df: Array, loc: Array, scale: Array) -> None:
        super().__init__(df, loc, scale, validate_args=False)
        self.df, self.scale = df, scale  # Unbroadcast, so their functions are computed once.

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Bailey's polar formula."""
        u, turn = jax.random.uniform(key, (2, *sample_shape, *self.batch_shape))
        radius = jnp.sqrt(self.df * jnp.expm1(-2 * jnp.log1p(-u) / self.df))
        return self.loc + self.scale * radius * jnp.cos(2 * jnp.pi * turn)

    def log_prob(self, value: Array) -> Array:
        precision = 1 / (self.df * self.scale**2)
        return self._log_density(precision, 1, jnp.log1p(precision * (value - self.loc) ** 2))

    def _log_density(self, precision: Array, count: Array, log_kernel: Array) -> Array:
        peak = _log_gamma_ratio(self.df / 2) + 0.5 * jnp.log(precision / math.pi)
        return count * peak - 0.5 * (self.df + 1) * log_kernel


class StudentTRows(FastStudentT):
    """Rows that share ν and σ, whose ``log_prob`` is the total. See ``Family.joint``."""

    pytree_data_fields = ("n_rows",)

    def __init__(self, df: Array, loc: Array, scale: Array, n_rows: Array) -> None:
        super().__init__(df, loc, scale)
        self.n_rows = n_rows

    def log_prob(self, value: Array) -> Array:
        precision = 1 / (self.df * self.scale**2)
        return self._log_density(precision, self.n_rows, _sum_log1p(precision, value - self.loc))


@jax.custom_jvp
def _sum_log1p(precision: Array, residuals: Array) -> Array:
    """Σ log(1 + precision · r²). Logarithms are most of a gradient's cost, so rows share them."""
    terms = precision * residuals**2
    for _ in range(2):  # More would overflow on outliers of 1e20 σ.
        if len(terms) % 2 == 0:
            a, b = jnp.split(terms, 2)
            terms = a + b + a * b
    return jnp.log1p(terms).sum()


@_sum_log1p.defjvp
def _sum_log1p_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    (precision, residuals), (d_precision, d_residuals) = primals, tangents
    pull = residuals / (1 + precision * residuals**2)
    tangent = d_precision * (pull @ residuals) + (2 * precision * pull) @ d_residuals
    return _sum_log1p(precision, residuals), tangent


def _log_gamma_ratio(a: Array) -> Array:
    """log Γ(a + ½) − log Γ(a), by recurrence to a larger argument and an asymptotic series."""
    b = a + _SHIFT
    steps = jnp.expand_dims(a, -1) + jnp.arange(_SHIFT).reshape(*(1,) * jnp.ndim(a), -1)
    series: Array = 0.0
    for coefficient in reversed(_SERIES):
        series = coefficient + series / b**2
    return 0.5 * jnp.log(b) + series / b - jnp.log1p(0.5 / steps).sum(axis=-1)
