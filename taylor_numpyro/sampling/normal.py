"""The normal family: NUTS or exact draws, both from one pass over the data.

Both draw a vector that is standard normal, or nearly. Its first entry gives log σ through the
quantiles of σ's marginal, and the others give the coefficients, non-centered on σ.
"""

import jax.numpy as jnp
import numpy as np

from ..diagnostics.reduction import Reduction
from ..polynomial.arrays import namespace
from ..runtime import Array, chunks, map_threads
from .marginal import Marginal, tabulate
from .nuts import STEP_SIZES, Chains, Run, Target, first_rung
from .problem import Draws, Problem, Settings

# The depth of a U-turn is known on this target, so trees are capped there. A shorter step then
# costs no more leapfrogs, and gives a tenth more effective draws.
_SHORTENED = 0.88
_SPACING = 0.25
_REACH = 5.5  # Past this normal score the spline goes on as a straight line.
_KNOTS = np.arange(-_REACH - _SPACING, _REACH + 2.5 * _SPACING, _SPACING)
_B_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def sample_normal(problem: Problem, rng: np.random.Generator, settings: Settings) -> Draws:
    """Draw from the posterior. Where NUTS cannot be trusted, draw exactly and say so."""
    reduction = problem.reduction(settings.progress)
    marginal = tabulate(reduction)
    size = len(reduction.singular) + 1

    run = None
    if settings.sampler == "nuts" and len(marginal.modes) == 1:  # NUTS would not cross modes.
        target, spline = whitened_target(reduction, marginal)
        run = _nuts(target, size, rng, settings)
    if run is None:
        position = rng.standard_normal((settings.chains, settings.draws, size))
        sampler, stats, log_sigma = "exact", {}, marginal.quantile(position[..., 0])
    else:
        position = run.position
        sampler, stats, log_sigma = "nuts", run.stats, log_sigma_at(position[..., 0], spline)[0]

    sigma = np.exp(log_sigma)
    coefficients = _coefficients(reduction, sigma.ravel(), position.reshape(-1, size)[:, 1:])
    coefficients = coefficients.reshape(*sigma.shape, -1)
    return Draws(coefficients, {"sigma": sigma}, sampler, stats, reduction, marginal.masses)


def _coefficients(reduction: Reduction, sigma: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Undo the non-centering: σ of shape (S,) and standard normals (S, P) give (S, P)."""
    output = np.empty(scores.shape[::-1])

    def fill(draws: slice) -> None:
        mean, sd = reduction.conditional(sigma[draws])
        np.matmul(reduction.basis, mean.T + sd.T * scores[draws].T, out=output[:, draws])

    list(map_threads(fill, chunks(len(sigma), 48_000 // len(output))))
    return output.T


def _nuts(target: Target, size: int, rng: np.random.Generator, settings: Settings) -> Run | None:
    """A run without trouble, if there is one. Chains start in the posterior, so need no warm-up."""
    chains = Chains(target, size, rng, settings)
    step_size = _SHORTENED * STEP_SIZES[first_rung(size)]
    if settings.warmup:
        chains.run(settings.warmup, step_size, "Warming up")
    run = chains.run(settings.draws, step_size, "Sampling")
    return None if run.troubled(min_acceptance=0.3) else run


def whitened_target(reduction: Reduction, marginal: Marginal) -> tuple[Target, np.ndarray]:
    """The density for NUTS, and the spline to log σ as a cubic on each interval.

    It is a B-spline with the quantiles as its control points, so it rises wherever they do, and
    has two continuous derivatives.
    """
    spline = marginal.quantile(_KNOTS)[np.arange(len(_KNOTS) - 3)[:, None] + range(4)] @ _B_SPLINE.T
    scalars = [reduction.rss, reduction.n_rows]
    packed = np.concatenate([spline.ravel(), scalars, reduction.singular, reduction.surprise])
    n_terms = len(reduction.singular)
    return Target(_potential, packed, 100 * n_terms, first_rung(n_terms + 1) + 2), spline


def log_sigma_at(score: Array, spline: Array) -> tuple[Array, Array]:
    """The spline's value and slope."""
    xp = namespace(score)
    inside = xp.clip(score, -_REACH, _REACH)
    place = (inside + _REACH) / _SPACING
    interval = place.astype(int)
    t = place - interval
    a, b, c, d = xp.moveaxis(spline.take(interval, axis=0, mode="clip"), -1, 0)
    slope = (b + t * (2 * c + 3 * t * d)) / _SPACING
    return a + t * (b + t * (c + t * d)) + slope * (score - inside), slope


def _potential(position: Array, packed: Array) -> Array:
    """The NumPyro model's negative log density in these coordinates, up to a constant.

    The data come as one array, because a transfer to the device costs as much as many draws.
    """
    n_spline, n_terms = 4 * (len(_KNOTS) - 3), len(position) - 1
    spline, (rss, n_rows), singular, surprise = jnp.split(packed, np.cumsum([n_spline, 2, n_terms]))
    log_sigma, slope = log_sigma_at(position[0], spline.reshape(-1, 4))
    marginal = Reduction(None, singular, surprise, 0.0, rss, n_rows).log_marginal(log_sigma)
    return 0.5 * jnp.sum(position[1:] ** 2) - marginal - jnp.log(slope)
