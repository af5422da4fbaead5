"""The Student-t family: NUTS on the NumPyro model, whitened about each of its modes."""

from collections import defaultdict
from collections.abc import Sequence

import jax
import numpy as np

from ..diagnostics.convergence import MIN_ESS
from ..model.families import nu_from_inverse
from ..runtime import chunks, cpu, map_threads, progress_bar, require_memory
from .chains import Chains, Run
from .devices import Threaded
from .folding import Folded, choose_modes, potential, stretch
from .modes import Mode, ModeSearch
from .nuts import STEP_SIZES, Target, first_rung
from .problem import Deliver, Draws, Problem, Settings, reductions

WARMUP = 100
_THINNING = (1, 4, 16)


def sample_student_t(
    problems: Sequence[Problem],
    rngs: Sequence[np.random.Generator],
    settings: Settings,
    deliver: Deliver,
) -> None:
    """Draw from each posterior. Those whose targets have the same shapes are run together."""
    alike = defaultdict(list)
    for index, (problem, rng) in enumerate(zip(problems, rngs, strict=True)):
        posterior = _Posterior(index, problem, rng, settings)
        alike[len(posterior.modes), posterior.search.rows.columns.shape].append(posterior)
    for posteriors in alike.values():
        _sample(posteriors, settings, deliver)


class _Posterior:
    """One problem, its modes, and the way back from the target that folds them."""

    def __init__(
        self, index: int, problem: Problem, rng: np.random.Generator, settings: Settings
    ) -> None:
        n_terms, n_rows = len(problem.prior_mean), problem.n_rows
        require_memory(
            5 * n_rows * (n_terms + 8),
            f"A Student-t fit of {n_rows:,} rows and {n_terms:,} terms",
            "use fewer rows, or the normal family, which streams them",
        )
        plain = problem.reduction(settings.progress)
        # Rotated, the columns are orthogonal, and those that the data cannot see are exactly zero.
        rotation = (plain.basis * (plain.singular > 0)).T
        columns, y = np.empty((n_terms, n_rows)), np.empty(n_rows)
        for rows in chunks(n_rows, 2**20 // n_terms):
            block = problem.block(rows)
            columns[:, rows], y[rows] = rotation @ block[:-1], block[-1]

        self.index, self.problem, self.rng, self.size = index, problem, rng, n_terms + 2
        self.search = ModeSearch(columns, y, plain, problem.min_rss)
        if not settings.devices:  # Most have one mode.
            Threaded.compiling(self._target([self.search.blank_mode()]), self.size)
        bar = progress_bar(settings.progress, "Finding modes", None, "step")
        with bar, jax.default_device(cpu()):  # as for NUTS, whose trace it then reuses
            self.modes = self.search.run(rng, bar.update)
        self.target = self._target(self.modes)
        # Fewer rows make the posterior less normal, so they start at a smaller step.
        few = int(n_rows < 40 * self.size) + int(n_rows < 3 * self.size)
        self.rung = max(first_rung(self.size), few)

    def _target(self, modes: list[Mode]) -> Target:
        n_rows = self.problem.n_rows
        stacked = jax.tree.map(lambda *leaves: np.array(leaves), *modes)
        folded = Folded(stacked, self.search.rows, np.float64(max(4, n_rows / self.size)))
        return Target(potential, folded, 4 * len(modes) * n_rows * (self.size + 6))

    def unfold(self, run: Run) -> Draws:
        """The draws behind a run of this fit alone."""
        search, folded = self.search, self.target.data
        position = np.moveaxis(run.position[0], 0, -1)
        chosen = choose_modes(position, folded, self.rng)
        whitened = stretch(position, float(folded.reach))[0]
        values = np.empty((self.size, *chosen.shape))
        for index, mode in enumerate(self.modes):
            here = chosen == index
            points = mode.origin + whitened[here] @ mode.factor.T
            offsets, sigma, inverse_nu, _ = mode.chart.parameters(points)
            coefficients = search.plain.basis @ (mode.chart.center + offsets).T
            values[:, here] = np.vstack([coefficients, sigma, nu_from_inverse(inverse_nu)])
        masses = np.bincount(chosen.ravel()) / chosen.size

        heaviest = self.modes[masses.argmax()]
        offsets, *scales, _ = heaviest.chart.parameters(heaviest.origin)
        residuals = search.y - (heaviest.chart.center + offsets) @ search.columns
        robust = reductions([self.problem.without_outliers(residuals, *scales)], progress=False)
        fits = slice(self.index, self.index + 1)
        return Draws(fits, values[None], np.zeros(1, bool), run.stats, robust, [-np.sort(-masses)])


def _sample(posteriors: list[_Posterior], settings: Settings, deliver: Deliver) -> None:
    """Each fit runs at the largest step without trouble, then with longer chains if need be."""
    targets, rngs = [each.target for each in posteriors], [each.rng for each in posteriors]
    chains = Chains(targets, posteriors[0].size, rngs, settings)
    rungs = np.array([each.rung for each in posteriors])
    asked_for_few = settings.chains * settings.draws < 5 * MIN_ESS

    def finished(item: tuple[int, Run]) -> bool:
        draws = posteriors[item[0]].unfold(item[1])
        in_vain = thin == _THINNING[-1] or asked_for_few or item[1].troubled(0.5)[0]
        if done := bool(draws.convergence.ok[0] or in_vain):
            deliver(draws)
        return done

    fits = np.arange(len(posteriors))
    for thin in _THINNING:
        runs = _descend_ladder(chains, fits, rungs, thin, settings)
        done = list(map_threads(finished, runs))
        fits = np.sort([fit for (fit, _), over in zip(runs, done, strict=True) if not over])
        if not len(fits):
            break


def _descend_ladder(
    chains: Chains, fits: np.ndarray, rungs: np.ndarray, thin: int, settings: Settings
) -> list[tuple[int, Run]]:
    """A run for each of the fits, without trouble if any step allows. It updates ``rungs``."""
    warmup = WARMUP if settings.warmup is None else settings.warmup
    steps, runs = np.array(STEP_SIZES), []

    def passed(run: Run, fits: np.ndarray, allowance: float) -> np.ndarray:
        min_acceptance = np.minimum(0.6 + 0.15 * rungs[fits], 0.9) - allowance
        return ~run.troubled(min_acceptance) | (rungs[fits] == len(steps) - 1)

    while len(ready := fits):
        if warmup:
            ready = fits[
                passed(chains.run(fits, warmup, steps[rungs[fits]], "Warming up"), fits, 0.1)
            ]
        run = chains.run(ready, settings.draws, steps[rungs[ready]], "Sampling", thin)
        good = np.flatnonzero(passed(run, ready, 0))
        runs += [(ready[at], run.take(slice(at, at + 1))) for at in good]
        fits = np.setdiff1d(fits, ready[good])
        rungs[fits] += 1
    return runs
