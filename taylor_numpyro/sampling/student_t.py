"""The Student-t family: the NumPyro model, whitened about each of its modes."""

from collections.abc import Sequence

import jax
import numpy as np

from ..families.parameters import NU
from ..runtime import chunks, cpu, progress_bar, require_memory
from .devices import Threaded
from .folding import choose_modes, folded_target, mode_masses
from .nuts import Target
from .outlier_modes import ModeSearch, OutlierMode
from .problem import Deliver, Draws, Problem, Settings, reductions
from .retries import rung_for_rows, sample_each


def sample_student_t(
    problems: Sequence[Problem],
    rngs: Sequence[np.random.Generator],
    settings: Settings,
    deliver: Deliver,
) -> None:
    """Draw from each posterior."""
    pairs = enumerate(zip(problems, rngs, strict=True))
    sample_each((_OutlierPosterior(at, *pair, settings) for at, pair in pairs), settings, deliver)


class _OutlierPosterior:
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

        self.index, self.problem, self.rng, family = index, problem, rng, problem.family
        self.size = n_terms + len(family.parameters)
        inverse_nu = None if NU.name in family.parameters else family.heaviest
        self.search = ModeSearch(columns, y, plain, problem.min_rss, inverse_nu)
        if settings.sampler == "nuts" and not settings.devices:  # Most have one mode.
            Threaded.compiling(self._target([self.search.blank_mode()]), self.size)
        bar = progress_bar(settings.progress, "Finding modes", None, "step")
        with bar, jax.default_device(cpu()):  # as for NUTS, whose trace it then reuses
            self.modes = self.search.run(rng, bar.update)
        self.target = self._target(self.modes)
        self.least_rung = rung_for_rows(n_rows, self.size)
        self.starts = rng.standard_normal((settings.chains, self.size))

    def _target(self, modes: list[OutlierMode]) -> Target:
        return folded_target(modes, self.search.rows, 4 * self.problem.n_rows * (self.size + 6))

    def draws(self, positions: np.ndarray, sampler: str, stats: dict[str, np.ndarray]) -> Draws:
        search, position = self.search, positions.reshape(self.size, -1).T
        chosen = choose_modes(position, self.target.data, self.rng)
        values = np.empty((self.size, len(chosen)))
        for index, mode in enumerate(self.modes):
            here = chosen == index
            points = mode.unfold(position[here])[0]
            offsets, sigma, inverse_nu, _ = mode.chart.parameters(points)
            coefficients = search.plain.basis @ (mode.chart.center + offsets).T
            inferred = [NU.value(inverse_nu)] if search.inverse_nu is None else []
            values[:, here] = np.vstack([coefficients, sigma, *inferred])

        heaviest = self.modes[np.bincount(chosen).argmax()]
        offsets, *scales, _ = heaviest.chart.parameters(heaviest.origin)
        residuals = search.y - (heaviest.chart.center + offsets) @ search.columns
        robust = reductions([self.problem.without_outliers(residuals, *scales)], progress=False)
        fits = slice(self.index, self.index + 1)
        stacked, samplers = values.reshape(1, *positions.shape), np.array([sampler])
        sigma = stacked[:, len(search.columns)]
        return Draws(fits, stacked, sigma, samplers, stats, robust, [mode_masses(chosen)])
