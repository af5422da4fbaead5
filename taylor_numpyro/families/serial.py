"""Noise whose correlation decays as exp(−|Δt| / timescale), at a cost linear in the rows.

Given the row before it in time, a row is independent of all earlier ones. Rows lie along the last
axis here, in any order.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist

from ..polynomial.arrays import namespace
from ..runtime import Array


class Series(NamedTuple):
    """Each row's link to the one before it. Zeros, as in padding, mean that there is none."""

    linked: Array  # 1 or 0
    previous: Array
    gaps: Array  # in time

    def decay(self, timescale: Array) -> tuple[Array, Array]:
        """Each row's correlation with the one before it, and the variance that this leaves."""
        lost = namespace(self.gaps, timescale).expm1(-self.gaps / timescale)
        return self.linked * (1 + lost), (1 - self.linked) - self.linked * lost * (2 + lost)

    def innovations(self, scores: Array, timescale: Array) -> tuple[Array, Array]:
        """Independent standard normals from correlated ones, and the log of each divisor."""
        xp, (correlation, left) = namespace(scores, timescale), self.decay(timescale)
        rows = (np.newaxis,) * (scores.ndim - left.ndim)
        fresh = scores - correlation[rows] * xp.take(scores, self.previous, axis=-1, mode="clip")
        return fresh / xp.sqrt(left)[rows], 0.5 * xp.log(left)

    def correlated(self, fresh: Array, timescale: Array) -> Array:
        """The inverse of ``innovations``. Each pass doubles how far back a row has looked."""
        xp, (correlation, left) = namespace(fresh, timescale), self.decay(timescale)
        correlation, left = (xp.broadcast_to(each, fresh.shape) for each in (correlation, left))
        scores, previous = fresh * xp.sqrt(left), self.previous
        for _ in range(len(previous).bit_length()):
            scores = scores + correlation * scores[..., previous]
            correlation, previous = correlation * correlation[..., previous], previous[previous]
            if xp is np and correlation.max() < 1e-12:
                break
        return scores

    def left_out(self, scores: np.ndarray, timescale: np.ndarray) -> np.ndarray:
        """The log density of each score (S, n) given all the others, for timescales (S, 1)."""
        correlation, left = self.decay(timescale)
        later = np.flatnonzero(self.linked)
        pull = (scores - correlation * scores[:, self.previous]) / left
        precision = 1 / left
        pull[:, self.previous[later]] -= (correlation * pull)[:, later]
        precision[:, self.previous[later]] += (correlation**2 / left)[:, later]
        return 0.5 * (np.log(precision / (2 * np.pi)) - pull**2 / precision)


def series_of(times: np.ndarray, groups: np.ndarray) -> Series:
    """A series for each group."""
    order = np.lexsort((times, groups))
    previous = np.empty_like(order)
    previous[order] = np.roll(order, 1)
    linked = groups == groups[previous]
    linked[order[0]] = False
    return Series(linked.astype(float), previous, (times - times[previous]) * linked)


class SerialNormal(dist.Distribution):
    """All rows of a ``Series`` as one event."""

    support = dist.constraints.real_vector
    pytree_data_fields = ("loc", "scale", "series", "timescale")

    def __init__(self, loc: Array, scale: Array, series: Series, timescale: Array) -> None:
        self.loc, self.scale, self.series, self.timescale = loc, scale, series, timescale
        super().__init__(event_shape=jnp.shape(loc), validate_args=False)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> Array:
        fresh = jax.random.normal(key, (*sample_shape, *self.event_shape))
        return self.loc + self.scale * self.series.correlated(fresh, self.timescale)

    def log_prob(self, value: Array) -> Array:
        fresh, log_sd = self.series.innovations((value - self.loc) / self.scale, self.timescale)
        return dist.Normal().log_prob(fresh).sum(axis=-1) - jnp.sum(log_sd + jnp.log(self.scale))
