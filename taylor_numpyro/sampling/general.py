"""Every model but the plain ones: NUTS on the NumPyro model, through a ``Transport``."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..model.correlation import times
from ..model.density import Arrays, Point, log_posterior, noise_floor
from ..model.family import Family
from ..model.parameters import GROUP_CORR, GROUP_EFFECT, GROUP_SD
from ..runtime import Array, chunks, map_streams, padded_length
from .chains import Run
from .compression import compressed
from .ladder import rung_for_rows, sample_each
from .laplace import Conditional, Laplace
from .nuts import Target
from .problem import Deliver, Draws, General, Settings
from .profiles import peak
from .strain import strains
from .transport import Effects, Transport, transport_of

_UNFOLDED_VALUES = 2**16
_MANY_GROUPS = 15


def sample_general(
    problems: Sequence[General],
    rngs: Sequence[np.random.Generator],
    settings: Settings,
    deliver: Deliver,
) -> None:
    """Draw from each posterior. Without scales a normal model's map is exact, and needs no NUTS."""
    pairs = enumerate(zip(problems, rngs, strict=True))
    posteriors = [_Posterior(index, problem, rng, settings) for index, (problem, rng) in pairs]
    if settings.sampler == "nuts":
        return sample_each(posteriors, settings, deliver)
    for each in posteriors:
        shape = each.transport.size, settings.chains, settings.draws
        deliver(each.draws(each.rng.standard_normal(shape), {}))


def mode_of(problem: General) -> Conditional:
    """The mode at the peak of the scales' marginal density."""
    return peak(Laplace(compressed(problem)))[0]


def strains_of(problem: General) -> np.ndarray:
    """``strains``, as sampling would find them."""
    laplace = Laplace(compressed(problem))
    return strains(laplace, *peak(laplace))


class _Data(NamedTuple):
    transport: Transport
    arrays: Arrays
    y: Array
    min_rss: Array


@dataclasses.dataclass(frozen=True)
class _Potential:
    family: type[Family]

    def __call__(self, position: Array, data: _Data) -> Array:
        unfolded = data.transport.unfold(data.arrays, position[:, None])
        point, log_jacobian = jax.tree.map(lambda values: values[..., 0], unfolded)
        sites = {"coefficients": point.coefficients, **point.own}
        sites |= {GROUP_SD: point.group_sd, GROUP_CORR: point.partials, GROUP_EFFECT: point.effects}
        density = log_posterior(self.family, data.arrays, data.y, sites)
        return -(density + noise_floor(data.min_rss, point.own) + log_jacobian)


class _Posterior:
    def __init__(
        self, index: int, problem: General, rng: np.random.Generator, settings: Settings
    ) -> None:
        self.index, self.rng, self.problem = index, rng, compressed(problem)
        self.laplace = Laplace(self.problem)
        self.peak, spread = peak(self.laplace)
        transport = transport_of(self.laplace, self.peak, spread)
        self.strains = strains(self.laplace, self.peak, spread)
        arrays, shared = self.problem.arrays, len(transport.center) + len(transport.curves)
        data = _padded(_Data(transport, arrays, self.problem.y, np.float64(problem.min_rss)))
        self.transport, varying = data.transport, self.laplace.n_varying
        # Where rows can be compressed the effects are exactly normal, so NUTS need not see them.
        self.size = self.transport.size if self.problem is problem else shared
        cost = 4 * len(data.y) * (shared + 10 + varying) + self.transport.size * (shared + 20)
        self.target = Target(_Potential(problem.family), data, cost)
        exact = self.laplace.linear and not self.laplace.n_scales
        bent = varying > 1 or (varying == 1 and len(arrays.members) < _MANY_GROUPS)
        self.least_rung = 0 if exact else max(rung_for_rows(problem.n_rows, shared), bent)
        self.starts = np.array([self._start() for _ in range(settings.chains)])

    def _points(self, position: np.ndarray) -> Point:
        """Without the groups that pad it, and with the effects in the units of a ``Point``."""
        point = self.transport.unfold(self.problem.arrays, position)[0]
        if point.effects is not None:
            scores = point.effects[:, : len(self.problem.arrays.members)]
            point = point._replace(effects=times(point.root, scores))
        return point

    def _start(self) -> np.ndarray:
        """A random position, drawn in until it is clear of any wall, as behind counts of 0."""
        position = self.rng.standard_normal(self.size)
        if not self.laplace.linear:
            lowest = self.laplace.height(self.peak.point) - 10 - len(position)
            for _ in range(10):
                point = self._points(position[:, None])
                if self.laplace.height(jax.tree.map(lambda each: each[..., 0], point)) > lowest:
                    break
                position /= 2
        return position

    def unfold(self, run: Run) -> Draws:
        return self.draws(run.position[0], run.stats)

    def draws(self, position: np.ndarray, stats: dict[str, np.ndarray]) -> Draws:
        """Those at positions of shape (size, chain, draw)."""
        problem, flat = self.problem, position.reshape(len(position), -1)
        layout = len(problem.arrays.columns), problem.own
        values = np.empty((len(self.peak.point.flat(*layout)), flat.shape[1]))

        def fill(part: slice, rng: np.random.Generator) -> None:
            own = flat[:, part]
            rest = rng.standard_normal((self.transport.size - len(own), own.shape[1]))
            values[:, part] = self._points(np.vstack([own, rest])).flat(*layout)

        parts = chunks(flat.shape[1], max(_UNFOLDED_VALUES // self.transport.size, 16))
        list(map_streams(fill, parts, self.rng))
        typical = Point.from_flat(values.mean(axis=1), problem.arrays, problem.own)
        working, values = self.laplace.working(typical), values.reshape(1, -1, *position.shape[1:])
        sigma = values[:, layout[0]] if working.sigma else np.ones(values[:, 0].shape)
        reduction = working.reduction(problem.n_rows).take(np.newaxis)
        fits, exact = slice(self.index, self.index + 1), np.array([not stats])
        return Draws(fits, values, sigma, exact, stats, reduction, [np.ones(1)], self.strains[None])


def _padded(data: _Data) -> _Data:
    """With rows and groups of zeros added up to a few sizes, so that new data rarely compile."""

    def pad(values: Any, least: int = 32) -> Any:
        if not np.ndim(values):
            return np.float64(values)
        widths = np.zeros((values.ndim, 2), int)
        widths[-1, 1] = padded_length(values.shape[-1], least) - values.shape[-1]
        return np.pad(values, widths)

    transport, arrays = data.transport, data.arrays
    arrays = jax.tree.map(pad, arrays)._replace(prior_mean=arrays.prior_mean, pairs=arrays.pairs)
    if effects := transport.effects:
        arrays = arrays._replace(members=pad(data.arrays.members, least=8))
        padded = (pad(each, 8) for each in effects)
        transport = transport._replace(effects=Effects(*padded))
    return _Data(transport, arrays, pad(data.y), data.min_rss)
