"""The scenarios of Michael Betancourt's case study on Taylor regression, simulated from a seed.

The true functions and the settings are his. Each function names its section, and takes a
``seed`` and a number of rows ``n``.

>>> data = ice_cream(seed=1)
>>> list(data), data["sales"].shape
(['temperature', 'price', 'bookings', 'sales'], (230,))
>>> print(tn.expand(data.truth, data.baseline, order=1).coefficients.round(2)[:3])
[2982.75   16.75   -5.  ]
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from . import arguments
from .polynomial.arrays import as_float
from .polynomial.polynomial import Polynomial
from .runtime import Array


class Scenario(dict[str, np.ndarray]):
    """Columns by name, the response last, with the truth behind them.

    Attributes:
        truth: The response without noise, as a function of the covariates in the columns'
            order, shape (..., M). It takes NumPy or JAX arrays.
        baseline: Where the case study expands it.
        sigma: The scale of the noise.
        nu: Its degrees of freedom, or None if it is normal.
    """

    truth: Callable[[Array], Array]
    baseline: tuple[float, ...]
    sigma: float
    nu: float | None


def ice_cream(*, seed: int = 0, n: int = 230) -> Scenario:
    """Daily sales in dollars, by temperature (°F), price (cents) and hotel bookings (3.3)."""
    rng, (a, b, c) = _normals(seed, n, 3)
    temperature = 78 + 4 * a
    bookings = 1000 + 50 * (temperature - 75) + 200 * c
    x = {"temperature": temperature, "price": 300 + 15 * b, "bookings": bookings}
    return _observe(rng, x, _sales, (75, 275, 1000), sigma=100, response="sales")


def curve(*, baseline: float = 0, spread: float = 0.15, seed: int = 0, n: int = 100) -> Scenario:
    """(x³ − 2x) / (1 + x²/4), with x normal about the baseline (3.1).

    A line is adequate at the defaults (3.1.3) and at ``baseline=2.5`` (3.1.4). It is not at
    ``baseline=-1, spread=0.3`` (3.1.5).
    """
    rng, (a,) = _normals(seed, n, 1)
    return _observe(rng, {"x": baseline + spread * a}, _rational, (baseline,), sigma=0.1)


def heavy_tailed_curve(*, seed: int = 0, n: int = 100) -> Scenario:
    """The same curve near x = 1, with Student-t noise (3.1.7)."""
    rng, (a,) = _normals(seed, n, 1)
    return _observe(rng, {"x": 1 + 0.05 * a}, _rational, (1,), sigma=0.25, nu=2)


def plane(*, correlated: bool = False, seed: int = 0, n: int = 100) -> Scenario:
    """A linear function of three covariates (3.2.1), which may depend on one another (3.2.3)."""
    rng, (a, b, c) = _normals(seed, n, 3)
    dx = [2 * a, 3 * np.sin(2 * a) + 1.25 * b, 2 * a + c] if correlated else [2 * a, 2 * b, 2 * c]
    return _observe(rng, _numbered(dx, (0, 2, -1)), _plane, (0, 2, -1), sigma=0.5)


def quadratic(*, correlated: bool = False, seed: int = 0, n: int = 100) -> Scenario:
    """A quadratic in three covariates (3.2.2), which may depend on one another (3.2.3)."""
    rng, (a, b, c) = _normals(seed, n, 3)
    dx = [2 * a, 3 * np.cos(2 * a) + 1.25 * b, c - 2 * a] if correlated else [2 * a, 2 * b, 2 * c]
    return _observe(rng, _numbered(dx, (0, 2, -1)), _quadratic, (0, 2, -1), sigma=0.5)


def heavy_tailed_plane(*, spread: float = 0.25, seed: int = 0, n: int = 1000) -> Scenario:
    """A linear function with Student-t noise, which ``spread=2`` hides in a histogram (3.2.4)."""
    rng, normals = _normals(seed, n, 3)
    x = _numbered(spread * normals, (1, -1, 3))
    return _observe(rng, x, _other_plane, (1, -1, 3), sigma=2, nu=2)


def objective(
    shape: Literal["quadratic", "cubic"] = "quadratic",
    *,
    baseline: Sequence[float] = (0, 0),
    spread: float = 0.1,
    seed: int = 0,
    n: int = 250,
) -> Scenario:
    """One round of measurements of a function to minimize, about a baseline (3.2.6).

    The quadratic is least at (−4.5, 11.5). The cubic has a local minimum at (−8.545, 4.631).
    """
    truth = (
        _bowl if arguments.choice("shape", shape, ("quadratic", "cubic")) != "cubic" else _tilted
    )
    rng, normals = _normals(seed, n, 2)
    return _observe(rng, _numbered(spread * normals, baseline), truth, baseline, sigma=0.5)


def _sales(x: Array) -> Array:
    temperature, price, bookings = (as_float(x)[..., i] for i in range(3))
    weather = 0.75 * temperature - 1.5 * (temperature - 82) ** 2
    return (
        2875 + weather + (0.2 * (temperature - 75) - 5) * (price - 300) + 0.33 * (bookings - 1000)
    )


def _rational(x: Array) -> Array:
    x = as_float(x)[..., 0]
    return (x**3 - 2 * x) / (1 + x**2 / 4)


def _plane(x: Array) -> Array:
    return _about(x, (-1, 3, 0), 1, [10, 2, -3, 1])


def _other_plane(x: Array) -> Array:
    return _about(x, (2, -2, 1), 1, [10, 2, -3, 1])


def _quadratic(x: Array) -> Array:
    return _about(x, (3, 1, -2), 2, [10, 2, -3, 1, 0.5, -0.5, -2, 0.25, -1, 1])


def _bowl(x: Array) -> Array:
    return _about(x, (-5, 8), 2, [-7, 4, -6, 3, -1, 1])


def _tilted(x: Array) -> Array:
    x = as_float(x)
    return _bowl(x) + (x[..., 0] / 2.75) ** 3 + (x[..., 1] / 2.25) ** 3


def _about(x: Array, center: Sequence[float], order: int, coefficients: list[float]) -> Array:
    x = as_float(x)
    return Polynomial(coefficients, len(center), order)(x - np.broadcast_to(center, x.shape))


def _normals(seed: int, n: int, n_covariates: int) -> tuple[np.random.Generator, np.ndarray]:
    rng = np.random.default_rng(arguments.integer("seed", seed, 0))
    return rng, rng.standard_normal((n_covariates, arguments.integer("n", n, 1)))


def _numbered(dx: Array, baseline: Sequence[float]) -> dict[str, np.ndarray]:
    pairs = zip(baseline, dx, strict=True)
    return {f"x{i}": center + offsets for i, (center, offsets) in enumerate(pairs, start=1)}


def _observe(
    rng: np.random.Generator,
    x: dict[str, np.ndarray],
    truth: Callable[[Array], Array],
    baseline: Sequence[float],
    *,
    sigma: float,
    nu: float | None = None,
    response: str = "y",
) -> Scenario:
    f = truth(np.column_stack(list(x.values())))
    noise = rng.standard_normal(len(f)) if nu is None else rng.standard_t(nu, len(f))
    scenario = Scenario(x | {response: f + sigma * noise})
    vars(scenario).update(truth=truth, baseline=tuple(map(float, baseline)), sigma=sigma, nu=nu)
    return scenario
