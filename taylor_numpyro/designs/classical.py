"""Classical designs in the user's units. Coded ±1 is one step ``delta_x`` from the baseline."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pyDOE3

from .. import arguments
from ..model.covariate import within
from ..model.printing import span
from ..model.regression import TaylorRegression, require_model
from ..runtime import random_stream
from ..surface.landscape import from_steps

MAX_FULL, MAX_FACTORS, MAX_CENTER = 12, 31, 10_000


def factorial_design(
    model: TaylorRegression, *, resolution: int | None = None, center: int = 0, seed: int = 0
) -> pd.DataFrame:
    """A two-level design, for slopes and interactions. It cannot tell curvatures apart.

    Args:
        model: Its covariates are the factors.
        resolution: Ask for a fraction. At 3, slopes are clear of one another; at 4, also of the
            interactions of two; at 5, so are those. By default, every corner.
        center: Runs to add at the baseline, which show noise and whether there is curvature.
        seed: For the run order.

    Returns:
        A column for each covariate, and a row for each run, in random order.

    >>> len(tn.factorial_design(model, resolution=3, center=2))
    6
    """
    require_model(model)
    size = len(model.covariates)
    if resolution is None or arguments.integer("resolution", resolution, 3) > size:
        coded = pyDOE3.ff2n(_size(model, 1, MAX_FULL, "A full factorial"))
    else:
        coded = _fraction(_size(model, 3, MAX_FACTORS, "A fraction"), resolution)
    return _runs(model, [np.vstack([coded, np.zeros((_center(center), size))])], seed)


def composite_design(
    model: TaylorRegression,
    *,
    alpha: Literal["rotatable", "face", "orthogonal"] = "rotatable",
    blocks: bool = False,
    center: int = 3,
    seed: int = 0,
) -> pd.DataFrame:
    """A central composite design for order 2: every corner, a star along the axes, and the center.

    Args:
        model: Its covariates are the factors.
        alpha: How far the star reaches. ``"rotatable"`` predicts equally well in all directions,
            ``"face"`` stays within one step, and ``"orthogonal"`` keeps the blocks from
            disturbing any other estimate.
        blocks: Run the corners first and the star second, with a column ``block`` of 1 and 2. It
            takes the name and the levels of the model's categorical, if it has just one.
        center: Runs at the baseline, with the corners and again with the star.
        seed: For the run order, which is random within each block.

    >>> tn.composite_design(model, blocks=True)["block"].value_counts().tolist()
    [11, 9]
    """
    require_model(model)
    size, count = _size(model, 2, MAX_FULL, "A composite design"), _center(center)
    arguments.choice("alpha", alpha, ("rotatable", "face", "orthogonal"))
    shape = {"face": "faced"} if alpha == "face" else {"alpha": alpha}
    coded = pyDOE3.ccdesign(size, (count, count), **shape)
    split = arguments.choice("blocks", blocks, (False, True))
    return _runs(model, np.split(coded, [2**size + count] * split), seed)


def box_behnken_design(model: TaylorRegression, *, center: int = 3, seed: int = 0) -> pd.DataFrame:
    """A three-level design for order 2 that avoids the corners. See ``factorial_design``.

    >>> len(tn.box_behnken_design(model))
    15
    """
    require_model(model)
    size = _size(model, 3, MAX_FACTORS, "A Box-Behnken design")
    return _runs(model, [pyDOE3.bbdesign(size, _center(center))], seed)


def _fraction(size: int, resolution: int) -> np.ndarray:
    """pyDOE3's own search for a resolution can return less, so the generators are chosen here.

    Each factor is a product of basic ones, held as bits. It is the first such product that no
    ``resolution - 2`` earlier factors multiply to.
    """
    words: list[int] = []
    fewest = np.full(2**MAX_FULL, resolution)  # how many factors it takes to make each product
    fewest[0] = 0
    for _ in range(size):
        if not (word := int(np.argmax(fewest > resolution - 2))):
            raise ValueError(f"This takes over {2**MAX_FULL:,} runs; ask for a lower `resolution`.")
        words.append(word)
        fewest = np.minimum(fewest, 1 + fewest[np.arange(len(fewest)) ^ word])
    basic = pyDOE3.ff2n(max(words).bit_length())
    bits = np.array(words)[:, None] >> np.arange(basic.shape[1]) & 1
    return np.prod(basic[:, None] ** bits, axis=-1)


def _size(model: TaylorRegression, least: int, most: int, what: str) -> int:
    if not least <= (size := len(model.covariates)) <= most:
        raise ValueError(f"{what} takes {least} to {most} covariates, not {size}; try `next_runs`.")
    return size


def _center(count: int) -> int:
    if arguments.integer("center", count, 0) > MAX_CENTER:
        raise ValueError(f"`center` is {count:,}, and the limit is {MAX_CENTER:,}.")
    return int(count)


def _runs(model: TaylorRegression, blocks: list[np.ndarray], seed: int) -> pd.DataFrame:
    rng = random_stream(arguments.integer("seed", seed, 0))
    coded = np.vstack([rng.permutation(block) for block in blocks])
    runs = pd.DataFrame(
        from_steps(model.covariates.values(), coded), columns=list(model.covariates)
    )
    for name, covariate in model.covariates.items():
        if covariate.neighborhood and not within(runs[name], *covariate.neighborhood).all():
            raise ValueError(
                f"This design takes {name!r} from {span(runs[name].min(), runs[name].max())}, out "
                "of its neighborhood. Shorten `delta_x`, widen that, or use `next_runs`."
            )
    if len(blocks) > 1:
        name, levels = "block" + "_" * ("block" in runs), list[Any]([1, 2])
        if len(model.categoricals) == 1:
            ((name, categorical),) = model.categoricals.items()
            second = "2" if categorical.reference != "2" else "1"
            levels = [*categorical.known, second][:2]
        runs[name] = np.repeat(levels, list(map(len, blocks)))
    return runs
