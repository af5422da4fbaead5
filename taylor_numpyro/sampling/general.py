"""Every model but the plain ones: the NumPyro model, through a map to each mode."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..families.family import Family
from ..model.correlation import times
from ..model.density import Arrays, Point, log_posterior, noise_floor
from ..model.parameters import GROUP_CORR, GROUP_EFFECT, GROUP_SD
from ..runtime import Array, chunks, map_streams, padded_length
from .borders import Borders, borders_of, log_share
from .compression import compressed
from .folding import choose_modes, folded_target, mode_masses
from .laplace import Laplace
from .problem import Deliver, Draws, General, Settings
from .retries import rung_for_rows, sample_each
from .scale_conflict import evidence
from .scale_modes import Summit, find_modes
from .scales import Conditional
from .transport import Transport, transport_of

_UNFOLDED_VALUES = 2**16
_MANY_GROUPS = 15
_START_HALVINGS, _START_DEPTH = 10, 10.0


def sample_general(
    problems: Sequence[General],
    rngs: Sequence[np.random.Generator],
    settings: Settings,
    deliver: Deliver,
) -> None:
    """Draw from each posterior. Without scales a normal model's map is exact, and needs no NUTS."""
    pairs = enumerate(zip(problems, rngs, strict=True))
    posteriors = [_Posterior(index, problem, rng, settings) for index, (problem, rng) in pairs]
    if settings.sampler != "exact":
        return sample_each(posteriors, settings, deliver)
    for each in posteriors:
        shape = each.size, settings.chains, settings.draws
        deliver(each.draws(each.rng.standard_normal(shape), "exact", {}))


def mode_of(problem: General) -> tuple[Point, np.ndarray]:
    """The peak of the heaviest mode, and a root of the coefficients' precision there."""
    laplace = Laplace(compressed(problem))
    center = find_modes(laplace)[0].peak.center
    return laplace.point(center), center.upper


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Rows:
    arrays: Arrays
    y: Array
    min_rss: Array
    family: type[Family] = dataclasses.field(metadata={"static": True})


class _Mode(NamedTuple):
    """What ``folding`` needs of a mode of the scales."""

    transport: Transport
    borders: Borders

    def pull_back(self, position: Array, rows: _Rows) -> tuple[Array, Array]:
        unfolded = self.transport.unfold(rows.arrays, position[:, None])
        point, log_scales, log_jacobian = jax.tree.map(lambda values: values[..., 0], unfolded)
        sites = {"coefficients": point.coefficients, **point.own}
        sites |= {GROUP_SD: point.group_sd, GROUP_CORR: point.partials, GROUP_EFFECT: point.effects}
        density = log_posterior(rows.family, rows.arrays, rows.y, sites)
        noise = jnp.concatenate([log_scales, point.coefficients[len(rows.arrays.columns) :]])
        return density + noise_floor(rows.min_rss, point.own) + log_jacobian, noise

    def claim(self, noise: Array) -> Array:
        return self.borders.claim(noise)


def _modes(laplace: Laplace, summits: list[Summit]) -> list[_Mode]:
    """Each transport follows its own mode's share of the posterior."""
    borders, modes = borders_of(laplace, [each.peak for each in summits]), []
    for index, (peak, profiles) in enumerate(summits):
        share = functools.partial(log_share, laplace, borders, index)
        transport = transport_of(laplace, peak.center, [each.path(share) for each in profiles])
        transport = transport._replace(effects=jax.tree.map(_padded_groups, transport.effects))
        modes.append(_Mode(transport, borders[index]))
    return modes


class _Posterior:
    """One problem, its modes, and the way back from the target that folds them."""

    def __init__(
        self, index: int, problem: General, rng: np.random.Generator, settings: Settings
    ) -> None:
        self.index, self.rng, self.problem = index, rng, compressed(problem)
        self.laplace = laplace = Laplace(self.problem)
        summits = find_modes(laplace)
        self.modes, self.center = _modes(laplace, summits), summits[0].peak.center
        self.reduction, self.sigma, self.scale_conflicts = evidence(laplace, summits)

        arrays, varying = self.problem.arrays, laplace.n_varying
        shared, self.full_size = len(arrays.prior_mean) + laplace.n_scales, self.modes[0][0].size
        # Where rows can be compressed the effects are exactly normal, so NUTS need not see them.
        self.size = self.full_size if self.problem is problem else shared
        rows = _padded(self.problem)
        cost = 4 * len(rows.y) * (shared + 10 + varying) + self.full_size * (shared + 20)
        self.target = folded_target(self.modes, rows, cost)
        exact = laplace.linear and not laplace.n_scales
        bent = varying > 1 or (varying == 1 and len(arrays.members) < _MANY_GROUPS)
        self.least_rung = 0 if exact else max(rung_for_rows(problem.n_rows, shared), bent)
        self.starts = self._starts(settings.chains)

    def _points(self, mode: _Mode, position: np.ndarray) -> tuple[Point, np.ndarray]:
        """Points and their log scales, without the groups that pad them or the effects' scores."""
        point, log_scales, _ = mode.transport.unfold(self.problem.arrays, position)
        if point.effects is not None:
            scores = point.effects[:, : len(self.problem.arrays.members)]
            point = point._replace(effects=times(point.root, scores))
        return point, log_scales

    def _starts(self, count: int) -> np.ndarray:
        """Random positions, drawn in until they are clear of any wall, as behind counts of 0."""
        positions = self.rng.standard_normal((count, self.size))
        if self.laplace.linear:
            return positions
        places: Conditional = self.center.repeated(count)
        lowest = self.laplace.height(places)[0] - _START_DEPTH - self.size
        for _ in range(_START_HALVINGS):
            point, log_scales = self._points(self.modes[0], positions.T)
            places.log_scales[:], places.coefficients[:] = log_scales.T, point.coefficients.T
            if point.effects is not None:
                places.effects[:] = np.moveaxis(point.effects, -1, 0)
            if not (low := self.laplace.height(places) < lowest).any():
                break
            positions[low] /= 2
        return positions

    def draws(self, positions: np.ndarray, sampler: str, stats: dict[str, np.ndarray]) -> Draws:
        problem, flat = self.problem, positions.reshape(len(positions), -1)
        layout = len(problem.arrays.columns), problem.own
        values = np.empty((len(self.laplace.point(self.center).flat(*layout)), flat.shape[1]))
        chosen = choose_modes(flat.T, self.target.data, self.rng)

        def fill(part: slice, rng: np.random.Generator) -> None:
            rest = rng.standard_normal((self.full_size - len(flat), part.stop - part.start))
            whole = np.vstack([flat[:, part], rest])
            for index in (present := np.unique(chosen[part])):
                own = chosen[part] == index if len(present) > 1 else slice(None)
                point = self._points(self.modes[index], whole[:, own])[0]
                values[:, part][:, own] = point.flat(*layout)

        parts = chunks(flat.shape[1], max(_UNFOLDED_VALUES // self.full_size, 16))
        list(map_streams(fill, parts, self.rng))
        values = values.reshape(1, -1, *positions.shape[1:])
        sigma, reduction = np.full(values[:, 0].shape, self.sigma), self.reduction.take(np.newaxis)
        fits, samplers = slice(self.index, self.index + 1), np.array([sampler])
        masses, modes = [mode_masses(chosen)], chosen.reshape(sigma.shape)
        conflicts = self.scale_conflicts[None]
        return Draws(fits, values, sigma, samplers, stats, reduction, masses, conflicts, modes)


def _padded(problem: General) -> _Rows:
    """With rows and groups of zeros added up to a few sizes, so that new data rarely compile."""
    own = problem.arrays
    arrays = jax.tree.map(_padded_rows, own)._replace(prior_mean=own.prior_mean, pairs=own.pairs)
    if own.varying is not None:
        arrays = arrays._replace(members=_padded_groups(own.members))
    return _Rows(arrays, _padded_rows(problem.y), np.float64(problem.min_rss), problem.family)


def _padded_rows(values: Any, least: int = 32) -> Any:
    if not np.ndim(values):
        return np.float64(values)
    *others, length = values.shape
    padded = np.zeros((*others, padded_length(length, least)), values.dtype)
    padded[..., :length] = values
    return padded


_padded_groups = functools.partial(_padded_rows, least=8)
