"""The Student-t family: NUTS on the NumPyro model, whitened about each of its modes."""

import jax
import numpy as np

from ..diagnostics.convergence import MIN_ESS
from ..model.families import nu_from_inverse
from ..runtime import chunks, progress_bar, require_memory
from .folding import Folded, choose_modes, potential, stretch
from .modes import Mode, ModeSearch
from .nuts import STEP_SIZES, Chains, Run, Target, compiling, first_rung
from .problem import Draws, Problem, Settings

WARMUP = 100
_THINNING = (1, 4, 16)


def sample_student_t(problem: Problem, rng: np.random.Generator, settings: Settings) -> Draws:
    """Draw from the posterior. Rerun at smaller steps if need be, then with longer chains."""
    n_terms = len(problem.prior_mean)
    require_memory(
        5 * problem.n_rows * (n_terms + 8),
        f"A Student-t fit of {problem.n_rows:,} rows and {n_terms:,} terms",
        "use fewer rows, or the normal family, which streams them",
    )
    plain = problem.reduction(settings.progress)
    # Rotated, the columns are orthogonal, and those that the data cannot see are exactly zero.
    rotation = (plain.basis * (plain.singular > 0)).T
    columns, y = np.empty((n_terms, problem.n_rows)), np.empty(problem.n_rows)
    for rows in chunks(problem.n_rows, 2**20 // n_terms):
        block = problem.block(rows)
        columns[:, rows], y[rows] = rotation @ block[:-1], block[-1]

    search = ModeSearch(columns, y, plain, problem.min_rss, settings.device)
    size, n_rows = n_terms + 2, problem.n_rows

    def target(modes: list[Mode]) -> Target:
        stacked = jax.tree.map(lambda *leaves: np.array(leaves), *modes)
        folded = Folded(stacked, search.rows, np.float64(max(4, n_rows / size)))
        return Target(potential, folded, 4 * len(modes) * n_rows * (n_terms + 8))

    compiling(target([search.blank_mode()]), size, settings.device)  # Most have one mode.
    bar = progress_bar(settings.progress, "Finding modes", None, "step")
    with bar, jax.default_device(settings.device):  # as for NUTS, whose trace it then reuses
        modes = search.run(rng, bar.update)
    chains = Chains(target(modes), size, rng, settings)

    # Fewer rows make the posterior less normal, so they start at a smaller step.
    rung = max(first_rung(size), int(n_rows < 40 * size) + int(n_rows < 8 * size))
    for thin in _THINNING:
        run, rung = _descend_ladder(chains, rung, thin, settings)
        draws = _unfold(run, chains.data, modes, search, problem, rng)
        asked_for_few = settings.chains * settings.draws < 5 * MIN_ESS
        if draws.convergence.ok or asked_for_few or run.troubled(min_acceptance=0.5):
            break
    return draws


def _descend_ladder(chains: Chains, first: int, thin: int, settings: Settings) -> tuple[Run, int]:
    """Sample at the largest step that gives no trouble; also return its rung."""
    warmup = WARMUP if settings.warmup is None else settings.warmup
    for rung in range(first, len(STEP_SIZES)):
        step_size, min_acceptance = STEP_SIZES[rung], min(0.6 + 0.15 * rung, 0.9)
        if warmup:
            trial = chains.run(warmup, step_size, "Warming up")
            if step_size != STEP_SIZES[-1] and trial.troubled(min_acceptance - 0.1):
                continue
        run = chains.run(settings.draws, step_size, "Sampling", thin)
        if not run.troubled(min_acceptance):
            break
    return run, rung


def _unfold(
    run: Run,
    folded: Folded,
    modes: list[Mode],
    search: ModeSearch,
    problem: Problem,
    rng: np.random.Generator,
) -> Draws:
    chosen = choose_modes(run.position, folded, rng)
    whitened = stretch(run.position, float(folded.reach))[0]
    coefficients = np.empty((*chosen.shape, len(search.columns)))
    sigma, inverse_nu = np.empty((2, *chosen.shape))
    for index, mode in enumerate(modes):
        here = chosen == index
        points = mode.origin + whitened[here] @ mode.factor.T
        offsets, sigma[here], inverse_nu[here], _ = mode.chart.parameters(points)
        coefficients[here] = (mode.chart.center + offsets) @ search.plain.basis.T
    masses = np.bincount(chosen.ravel()) / chosen.size
    noise = {"sigma": sigma, "nu": nu_from_inverse(inverse_nu)}

    heaviest = modes[masses.argmax()]
    offsets, *scales, _ = heaviest.chart.parameters(heaviest.origin)
    residuals = search.y - (heaviest.chart.center + offsets) @ search.columns
    robust = problem.without_outliers(residuals, *scales).reduction(progress=False)
    return Draws(coefficients, noise, "nuts", run.stats, robust, -np.sort(-masses))
