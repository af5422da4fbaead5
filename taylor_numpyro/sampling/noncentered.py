"""Coordinates in which one mode of a Student-t posterior is nearly a standard normal.

Each set of them is a chart, in which a point is (log σ, t, z). The coefficients are non-centered on
σ by z, in the basis of the normal model that has the outliers weighted down; this removes the
funnel at few rows. And 1/ν is a softplus of t, which keeps the curvature bounded where normal data
push it toward 0.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..families.continuous import INVERSE_NU_SCALE, StudentT
from ..families.parameters import NU
from ..linear.reduction import Reduction
from ..model.density import Arrays, log_posterior, noise_floor
from ..polynomial.arrays import namespace
from ..runtime import Array


class PaddedRows(NamedTuple):
    """The data, padded so that a new row count rarely compiles."""

    columns: Array  # (P, padded N)
    n_rows: Array
    min_rss: Array


class Noncentered(NamedTuple):
    """Coefficients are offsets from ``center``, so the density stays smooth at any small σ."""

    center: Array  # (P,)
    residuals: Array  # at the center, (padded N,)
    prior_mean: Array  # as an offset
    reduction: Reduction  # of the weighted residuals
    inverse_nu: Array = None  # if it is fixed; a point then has no t

    @property
    def n_scales(self) -> int:
        return 2 if self.inverse_nu is None else 1

    @property
    def _tail_unit(self) -> Array:
        """About the posterior sd of 1/ν on normal data."""
        return (self.reduction.n_rows + 4.0) ** -0.5

    def parameters(self, point: Array) -> tuple[Array, Array, Array, Array]:
        """The offsets, σ, 1/ν and the log Jacobian, at points (size,) or (S, size)."""
        xp = namespace(point)
        sigma = xp.exp(point[..., 0])
        mean, sd = self.reduction.conditional(sigma)
        offsets = (mean + sd * point[..., self.n_scales :]) @ self.reduction.basis.T
        log_jacobian = point[..., 0] + xp.log(sd).sum(axis=-1)
        if self.inverse_nu is not None:
            return offsets, sigma, self.inverse_nu, log_jacobian
        softplus = xp.logaddexp(t := point[..., 1], 0)
        return offsets, sigma, self._tail_unit * softplus, log_jacobian + t - softplus

    def locate(self, offsets: Array, point: Array) -> Array:
        """The point that has these offsets, and the σ and ν of a point of any other chart."""
        xp = namespace(point)
        mean, sd = self.reduction.conditional(xp.exp(point[..., 0]))
        scores = (offsets @ self.reduction.basis - mean) / sd
        return xp.concatenate([point[..., : self.n_scales], scores], -1)

    def start(self, sigma: float, inverse_nu: float) -> np.ndarray:
        """The point with this noise, and the coefficients of weighted least squares."""
        softplus = inverse_nu / self._tail_unit
        t = softplus + np.log(-np.expm1(-softplus))
        return np.concatenate([[np.log(sigma), t][: self.n_scales], np.zeros(len(self.center))])


@jax.jit  # so that the mode search and NUTS share one trace
def log_density(point: Array, chart: Noncentered, rows: PaddedRows) -> Array:
    """The NumPyro model's log density at a point of a chart."""
    offsets, sigma, inverse_nu, log_jacobian = chart.parameters(point)
    scales, given = {"sigma": 1.0}, {"n_rows": rows.n_rows}
    sites = {"coefficients": offsets, "sigma": sigma}
    if chart.inverse_nu is None:
        scales[NU.name], sites[NU.name] = INVERSE_NU_SCALE, inverse_nu / INVERSE_NU_SCALE
    else:
        given[NU.name] = 1 / inverse_nu
    arrays = Arrays(rows.columns, chart.prior_mean, scales, given)
    floor = noise_floor(rows.min_rss, sites)
    return log_posterior(StudentT, arrays, chart.residuals, sites) + floor + log_jacobian


# A mode search needs a hundredth of the gradients that NUTS does, so compiling is its main cost.
@functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def gradients_at(points: Array, count: int, chart: Noncentered, rows: PaddedRows) -> Array:
    """The density, then its gradient, at the first ``count`` points: (n, d) gives (n, 1 + d)."""

    def fill(index: Array, output: Array) -> Array:
        row = jnp.hstack(jax.value_and_grad(log_density)(points[index], chart, rows))
        return jax.lax.dynamic_update_index_in_dim(output, row, index, axis=0)

    return jax.lax.fori_loop(0, count, fill, jnp.zeros((len(points), points.shape[1] + 1)))
