"""The shape of a quadratic surface in words, from the draws that its canonical analysis shows.

The words account for every axis. Where the 90% interval that ``summary`` prints excludes 0 and
the axis still counts as level, they quote the interval and say why.
"""

import numpy as np

from ..arguments import listing
from ..model.printing import span
from .landscape import Landscape

_SLIGHT = 0.1  # of the strongest curvature, as in rsm
_TAIL = 0.05  # beyond each end of the interval that `summary` prints
_WAYS = {1: "up", -1: "down"}


def shape_of(
    landscape: Landscape, axes: np.ndarray, curvatures: np.ndarray, slopes: np.ndarray
) -> tuple[str, str]:
    """The shape's name and the verdict, for draws (S, F) along some axes (F, F)."""
    # Bonferroni's bound: the axes were chosen as the extremes among this many curvatures.
    n_curvatures = len(axes) * (len(axes) + 1) / 2
    sure = _signs(curvatures, _TAIL / n_curvatures)
    sizes = np.abs(curvatures.mean(axis=0))
    signs = np.where(sizes >= _SLIGHT * sizes.max(), sure, 0)
    shape, meaning = _meaning(landscape, axes, curvatures, slopes, signs)
    return shape, f"{_bends(curvatures, sure, signs)} {meaning}"


def _ends(draws: np.ndarray, tail: float) -> np.ndarray:
    """Those of a central interval, found as ``summary`` finds them."""
    return np.quantile(draws, [tail, 1 - tail], axis=0, method="nearest")


def _signs(draws: np.ndarray, tail: float) -> np.ndarray:
    """Each column's sign, or 0 if its interval without two such tails holds 0."""
    low, high = _ends(draws, tail)
    return np.select([low > 0, high < 0], [1, -1], 0)


def _interval(draws: np.ndarray) -> str:
    return f"90% interval {span(*_ends(draws, _TAIL))}"


def _named(axes: np.ndarray) -> str:
    numbers = [str(axis + 1) for axis in axes]
    if len(numbers) == 1:
        return f"axis {numbers[0]}"
    return f"axes {', '.join(numbers[:-1])} and {numbers[-1]}"


def _bends(curvatures: np.ndarray, sure: np.ndarray, signs: np.ndarray) -> str:
    """What the eigenvalues show, axis by axis."""
    printed, sentences = _signs(curvatures, _TAIL), []
    clear = [
        f"{way} along {_named(np.flatnonzero(signs == sign))}"
        for sign, way in _WAYS.items()
        if sign in signs
    ]
    if clear:
        sentences.append(f"The surface bends {', and '.join(clear)}.")
    for axis in np.flatnonzero((printed != 0) & (signs == 0)):
        bend = f"{_WAYS[printed[axis]]} ({_interval(curvatures[:, axis])})"
        if sure[axis]:
            sentences.append(
                f"Axis {axis + 1} bends {bend}, but under a tenth as much as the strongest, so it "
                "counts as level."
            )
        else:
            sentences.append(
                f"Axis {axis + 1} seems to bend {bend}, but the axes are picked for their extreme "
                "bends, so noise could give as much."
            )
    if len(unsigned := np.flatnonzero(printed == 0)):
        sentences.append(f"Along {_named(unsigned)} the bend could go either way.")
    return " ".join(sentences)


def _meaning(
    landscape: Landscape,
    axes: np.ndarray,
    curvatures: np.ndarray,
    slopes: np.ndarray,
    signs: np.ndarray,
) -> tuple[str, str]:
    """The shape that those signs make, and what to do about it."""
    if not signs.any():
        return "flat", (
            "So the runs do not rule out a plane, and the stationary point could be anywhere. "
            "Follow `ascent_path`, or add runs farther apart."
        )
    if signs.max() - signs.min() == 2:
        return "saddle", (
            "So the stationary point is no optimum. Follow `ascent_path`, or take `best_setting`."
        )
    if signs.all():
        shape = "minimum" if signs[0] > 0 else "maximum"
        center = landscape.values(-(slopes.mean(axis=0) / curvatures.mean(axis=0) / 2) @ axes)
        where = "in scope" if landscape.in_scope(center) else "out of scope"
        return shape, f"So it has a {shape}, which is {where}."

    def along(axis: int) -> str:
        pairs = zip(landscape.covariates, axes[axis], strict=True)
        steps = listing(f"{step:+.2f} {name}" for name, step in pairs)
        return f"axis {axis + 1} ({steps}, in steps)"

    level = np.flatnonzero(signs == 0)
    if len(tilted := level[_signs(slopes[:, level], _TAIL / len(level)) != 0]):
        return "rising ridge", (
            f"The surface slopes along {along(tilted[0])}, so it keeps improving one way, and the "
            "stationary point means little. Follow `ascent_path`."
        )
    if len(hinted := level[_signs(slopes[:, level], _TAIL) != 0]):
        return "stationary ridge", (
            f"The surface seems to slope along {along(hinted[0])}, with the "
            f"{_interval(slopes[:, hinted[0]])}, but among {len(level)} level axes noise could "
            "give as much. Add runs along it to tell."
        )
    return "stationary ridge", (
        f"The surface has no clear slope along {along(level[0])}. Settings along it do about "
        "equally well, so choose among them on other grounds."
    )
