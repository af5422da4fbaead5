"""Whether residuals are correlated: between neighbors in some order, or within groups."""

import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr

from .order import Whitening
from .residuals import Residuals, outside

_ALARM = 0.015  # the chance of a false alarm
_LEAST_NARROWING = 1.03  # With enough rows any correlation is significant.


class Dependence(NamedTuple):
    """The test of one way in which rows could share their noise."""

    p: float
    source: Literal["group", "rows"] | int  # or a covariate
    correlation: float
    narrowing: float  # the most that it makes an interval too narrow by
    whiten: Whitening

    @property
    def found(self) -> bool:
        return bool(self.p < _ALARM and abs(np.log(self.narrowing)) > np.log(_LEAST_NARROWING))


def dependence(
    fit: Residuals, u: np.ndarray, row_order: bool, groups: np.ndarray | None
) -> list[Dependence]:
    """Every test that can be made, the likeliest cause first: a group, else the strongest."""
    scores = outside(fit.basis, fit.clipped[None])[0]
    named = [] if groups is None else list(_within_groups(fit, scores, groups))
    along = []
    # Ties are shuffled, or else the order along a covariate would repeat that of the rows.
    shuffle = np.random.default_rng(0).permutation(len(scores))
    for index, values in enumerate(u):
        if np.ptp(values):
            order = shuffle[np.argsort(values[shuffle], kind="stable")]
            along.append(_serial(fit, scores, order, index))
    if row_order:
        named.append(_serial(fit, scores, np.arange(len(scores)), "rows"))
    shares = len(named) + bool(along)
    tests = [test._replace(p=min(test.p * shares * len(along), 1)) for test in along]
    tests += [test._replace(p=min(test.p * shares, 1)) for test in named]
    return sorted(tests, key=lambda t: (not t.found, t.source != "group", -abs(t.correlation)))


def _serial(
    fit: Residuals, scores: np.ndarray, order: np.ndarray, source: Literal["rows"] | int
) -> Dependence:
    """The lag-1 correlation, less the part that fitting causes, as in Durbin and Watson's test."""
    previous = np.empty_like(order)
    previous[order] = np.roll(order, 1)

    def lagged(values: np.ndarray) -> float:
        return values @ values[previous] - values[order[0]] * values[order[-1]]

    observed, expected = lagged(scores), -sum(map(lagged, fit.basis)) / fit.spare
    z = (observed - expected) * np.sqrt(len(scores))
    # Rows may also alternate, but neighbors along a covariate have no way to.
    p = min(ndtr(-z) / 0.8, ndtr(z) / 0.2) if source == "rows" else ndtr(-z)
    # A smooth fit hides more of a strong correlation than of none.
    rho = float(np.clip(observed - expected * (1 + max(observed, 0)), -0.98, 0.98))
    whiten = functools.partial(_innovations, previous=previous, first=order[0], rho=rho)
    return Dependence(p, source, rho, np.sqrt((1 + rho) / (1 - rho)), whiten)


def _innovations(values: np.ndarray, previous: np.ndarray, first: int, rho: float) -> np.ndarray:
    innovations = values - rho * values[..., previous]
    innovations[..., first] = np.sqrt(1 - rho**2) * values[..., first]
    return innovations


def _within_groups(fit: Residuals, scores: np.ndarray, groups: np.ndarray) -> Iterator[Dependence]:
    """An analysis of variance, less the degrees of freedom that the fit took from the groups."""
    counts = np.bincount(groups)

    def between(values: np.ndarray) -> float:
        return np.sum(np.bincount(groups, values) ** 2 / counts)

    n_between = len(counts) - sum(map(between, fit.basis))
    n_within, share = fit.spare - n_between, min(between(scores), 1 - 1e-12)
    if min(n_between, n_within) < 0.5:
        return
    ratio = max(share / (1 - share) * n_within / n_between, 1)
    variance = (ratio - 1) / counts.mean()  # of the groups' effects, against the noise within
    removed = 1 - (1 + counts * variance) ** -0.5

    def whiten(values: np.ndarray) -> np.ndarray:
        sums = np.apply_along_axis(lambda row: np.bincount(groups, row), -1, values)
        return values - (sums * removed / counts)[..., groups]

    p, correlation = fdtrc(n_between, n_within, ratio), variance / (1 + variance)
    yield Dependence(float(p), "group", correlation, np.sqrt(ratio / (1 + variance)), whiten)
