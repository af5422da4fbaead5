"""Smooth objectives with known minima. Each search starts from ``start ± step``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import taylor_numpyro as tn


class Objective(NamedTuple):
    f: Callable  # of a vector
    start: tuple
    step: float
    sigma: float
    minimum: tuple  # to start a polish from

    @property
    def names(self):
        return [f"x{i + 1}" for i in range(len(self.start))]

    def model(self, family="normal"):
        """A prior whose bounds are all far too wide."""
        start = np.array(self.start, float)
        moves = [self.f(start + self.step * row) - self.f(start) for row in np.eye(len(start))]
        reach = 10 * (np.abs(moves).max() + self.sigma)
        prior = tn.ContainmentPrior(
            (self.f(start) - reach, self.f(start) + reach), reach, sigma=10 * self.sigma
        )
        covariates = {
            n: tn.Covariate(at, self.step) for n, at in zip(self.names, start, strict=True)
        }
        return tn.TaylorRegression("y", covariates, 2, prior, family=family)

    def noisy(self, seed):
        rng = np.random.default_rng(seed)
        return lambda x: float(self.f(np.asarray(x, float))) + self.sigma * rng.standard_normal()

    def on_dicts(self, seed):
        noisy = self.noisy(seed)
        return lambda setting: noisy([setting[name] for name in self.names])

    def regret(self, x):
        from scipy.optimize import minimize

        best = minimize(self.f, self.minimum, tol=1e-12).fun
        return abs(float(self.f(np.asarray(x, float))) - best)


def rotated(size, seed):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]


_R4, _R6 = rotated(4, 4), rotated(6, 6)

TUNED = {
    "quadratic (3.2.6)": Objective(tn.datasets.objective().truth, (0, 0), 0.25, 0.5, (-4.5, 11.5)),
    "cubic (3.2.6)": Objective(
        tn.datasets.objective("cubic").truth, (0, 0), 0.25, 0.5, (-8.5, 4.6)
    ),
    "Branin": Objective(
        lambda x: (x[1] - 0.1292 * x[0] ** 2 + 1.592 * x[0] - 6) ** 2 + 9.602 * np.cos(x[0]) + 10,
        (2, 8),
        1,
        0.5,
        (3.14, 2.27),
    ),
    "Gaussian well": Objective(
        lambda x: -10 * np.exp(-np.sum((x - 1) ** 2 * [1, 2, 0.5]) / 8),
        (-1, 0, 3),
        0.5,
        0.2,
        (1, 1, 1),
    ),
    "rotated log-cosh": Objective(
        lambda x: np.log(np.cosh(_R4 @ (x - 1))) @ [1, 2, 4, 8], (-1, 3, 0, 2), 0.5, 0.1, (1,) * 4
    ),
    "rotated exponentials": Objective(
        lambda x: (np.exp(_R6 @ x / 2) - _R6 @ x / 2) @ [2, 3, 4, 6, 8, 12],
        (1.5,) * 6,
        0.5,
        0.1,
        (0,) * 6,
    ),
    "reaction yield": Objective(
        lambda x: (
            100 * (np.exp(-np.exp(x[0] + x[1] / 2)) - np.exp(-0.2 * np.exp(x[0] + x[1])))
            + 2 * x[1] ** 2
        ),
        (-1.5, 1),
        0.3,
        1,
        (1.5, -1.5),
    ),
}

_R5 = rotated(5, 5)
_HARTMANN = (
    np.array([1, 1.2, 3, 3.2]),
    np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]),
    np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4,
)

# Nothing in the search was tuned to these.
UNSEEN = {
    "Rosenbrock": Objective(
        lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, (-1.2, 1), 0.2, 0.1, (1, 1)
    ),
    "Himmelblau": Objective(
        lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2,
        (1, 0.5),
        0.3,
        2,
        (3, 2),
    ),
    "Hartmann": Objective(
        lambda x: -_HARTMANN[0] @ np.exp(-np.sum(_HARTMANN[1] * (x - _HARTMANN[2]) ** 2, axis=1)),
        (0.5, 0.4, 0.7),
        0.08,
        0.05,
        (0.11, 0.56, 0.85),
    ),
    "Powell's quartic": Objective(
        lambda x: (
            (x[0] + 10 * x[1]) ** 2
            + 5 * (x[2] - x[3]) ** 2
            + (x[1] - 2 * x[2]) ** 4
            + 10 * (x[0] - x[3]) ** 4
        ),
        (3, -1, 0, 1),
        0.3,
        0.5,
        (0,) * 4,
    ),
    "rotated pseudo-Huber": Objective(
        lambda x: np.sqrt(1 + (_R5 @ (x - 2)) ** 2) @ [1, 2, 3, 5, 10], (0,) * 5, 0.5, 0.3, (2,) * 5
    ),
    "Trid": Objective(
        lambda x: np.sum((x - 1) ** 2) - x[1:] @ x[:-1], (0,) * 6, 1, 2, (6, 10, 12, 12, 10, 6)
    ),
    "six-hump camel": Objective(
        lambda x: (
            (4 - 2.1 * x[0] ** 2 + x[0] ** 4 / 3) * x[0] ** 2
            + x[0] * x[1]
            + 4 * (x[1] ** 4 - x[1] ** 2)
        ),
        (0.6, 1.2),
        0.1,
        0.1,
        (-0.09, 0.71),
    ),
    "log-sum-exp": Objective(
        lambda x: 5 * np.log(np.sum(np.exp(_R4 @ x) + np.exp(-_R4 @ x / 2))),
        (2, -2, 1, 3),
        0.5,
        0.2,
        (0,) * 4,
    ),
}
