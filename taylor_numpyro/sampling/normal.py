"""The normal family: NUTS or exact draws, both from one pass over the data.

Both draw a vector that is standard normal, or nearly. Its first entry gives log σ through the
quantiles of σ's marginal, and the others give the coefficients, non-centered on σ.
"""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from ..linear.reduction import Reduction
from ..runtime import Array, chunks, map_threads
from .chains import Chains, Run
from .marginal import Marginal, tabulate_each
from .nuts import STEP_SIZES, Target, first_rung
from .problem import Deliver, Draws, Problem, Settings, reductions
from .splines import LEVELS, PIECES, spline_at, splines_through

# The depth of a U-turn is known on this target, so trees are capped there. A shorter step then
# costs no more leapfrogs, and gives a tenth more effective draws.
_SHORTENED = 0.88
_CACHED_VALUES, _FINISHED_VALUES = 48_000, 2**18


def sample_normal(
    problems: Sequence[Problem],
    rngs: Sequence[np.random.Generator],
    settings: Settings,
    deliver: Deliver,
) -> None:
    """Draw from each posterior. Where NUTS cannot be trusted, draw exactly and say so."""
    stack = reductions(problems, settings.progress)
    marginals = tabulate_each(stack)
    shape = (stack.singular.shape[1] + 1, settings.chains, settings.draws)

    run = None
    if settings.sampler == "nuts":
        targets, splines = whitened_targets(stack, marginals)
        run = _nuts(targets, shape[0], rngs, settings)

    def finish(fits: slice) -> None:
        exact = np.array([run is None or len(each.modes) > 1 for each in marginals[fits]])
        stats = {}
        if run is None:
            position = np.empty((len(exact), *shape))
        else:
            own = run.take(fits)
            exact |= own.troubled(min_acceptance=0.3)  # Nor would NUTS cross between modes.
            position, stats = own.position, own.stats
        values = np.empty(position.shape)
        for at, fit in enumerate(range(fits.start, fits.stop)):
            if exact[at]:
                rngs[fit].standard_normal(out=position[at, 1:])
                marginals[fit].draw(rngs[fit], out=values[at, -1].ravel())
            else:
                values[at, -1] = spline_at(position[at, 0], splines[fit])[0]
        np.exp(values[:, -1], out=values[:, -1])
        _fill_coefficients(stack.take(fits), position[:, 1:], values)
        masses = [each.masses for each in marginals[fits]]
        samplers = np.where(exact, "exact", "nuts")
        deliver(Draws(fits, values, values[:, -1], samplers, stats, stack.take(fits), masses))

    list(map_threads(finish, chunks(len(problems), _FINISHED_VALUES // int(np.prod(shape)))))


def _fill_coefficients(stack: Reduction, scores: np.ndarray, values: np.ndarray) -> None:
    """Undo the non-centering of standard normals, given σ in the last row of each fit's values."""
    n_fits, n_terms = scores.shape[:2]
    scores, values = scores.reshape(n_fits, n_terms, -1), values.reshape(n_fits, n_terms + 1, -1)

    def fill(part: tuple[slice, slice]) -> None:
        fits, draws = part
        mean, sd = stack.take(fits).conditional(values[fits, -1, draws])
        rotated = np.multiply(sd.mT, scores[fits, :, draws], out=sd.mT)
        rotated += mean.mT
        np.matmul(stack.basis[fits], rotated, out=values[fits, :-1, draws])

    some_fits = chunks(n_fits, _CACHED_VALUES // scores[0].size)
    some_draws = chunks(scores.shape[-1], _CACHED_VALUES // n_terms)
    list(map_threads(fill, list(itertools.product(some_fits, some_draws))))


def _nuts(
    targets: list[Target], size: int, rngs: Sequence[np.random.Generator], settings: Settings
) -> Run:
    """Chains start in the posterior, so they need no warm-up."""
    starts = [rng.standard_normal((settings.chains, size)) for rng in rngs]
    chains, fits = Chains(targets, starts, rngs, settings), np.arange(len(targets))
    step_sizes = np.full(len(fits), _SHORTENED * STEP_SIZES[first_rung(size)])
    if settings.warmup:
        chains.run(fits, settings.warmup, step_sizes, "Warming up")
    return chains.run(fits, settings.draws, step_sizes, "Sampling")


def whitened_targets(
    stack: Reduction, marginals: list[Marginal]
) -> tuple[list[Target], np.ndarray]:
    """The densities for NUTS, and the splines from a normal score to log σ."""
    n_terms = stack.singular.shape[1]
    splines = splines_through(np.array([each.quantile(LEVELS) for each in marginals]))
    fields = stack.rss, stack.n_rows, stack.singular, stack.surprise
    packed = np.column_stack([splines.reshape(len(splines), -1), *fields])
    depth = first_rung(n_terms + 1) + 2
    return [Target(_potential, each, 100 * n_terms, depth) for each in packed], splines


def _potential(position: Array, packed: Array) -> Array:
    """The NumPyro model's negative log density in these coordinates, up to a constant.

    The data come as one array, because a transfer to the device costs as much as many draws.
    """
    n_spline, n_terms = PIECES.size, len(position) - 1
    spline, (rss, n_rows), singular, surprise = jnp.split(packed, np.cumsum([n_spline, 2, n_terms]))
    log_sigma, slope = spline_at(position[0], spline.reshape(-1, 4))
    marginal = Reduction(None, singular, surprise, 0.0, rss, n_rows).log_marginal(log_sigma)
    return 0.5 * jnp.sum(position[1:] ** 2) - marginal - jnp.log(slope)
