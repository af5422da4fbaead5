"""A normal model whose rows keep their relative weights, as a few rows with the same likelihood."""

import dataclasses

import numpy as np

from ..families.continuous import Normal
from ..linear.blocks import Blocks
from ..linear.reduction import triangle_of
from .problem import General


def compressed(problem: General) -> General:
    """K rows for each group and P + 1 more, however many it had. Others are left as they are."""
    arrays, given = problem.arrays, problem.arrays.given
    known = "sigma" in given
    reweighted = (
        "series" in given or arrays.scatter is not None or ("errors" in given and not known)
    )
    if not issubclass(problem.family, Normal) or reweighted:
        return problem
    weights = 1 / Normal.sd(given) if known else 1.0
    both = np.vstack([arrays.columns, problem.y]) * weights
    parts = np.empty((0, len(both), 0))
    if arrays.varying is not None:
        blocks = Blocks(arrays.varying * weights, arrays.codes, len(arrays.members))
        parts = blocks.parts(both)
        both -= blocks.rows(parts)
    within = triangle_of(both)
    rows = np.hstack([_by_group(parts), within.T])
    if arrays.varying is not None:
        size, spare = len(arrays.varying), (0, len(within))
        varying = np.pad(_by_group(blocks.upper), [(0, 0), spare])
        arrays = arrays._replace(
            varying=varying, codes=np.pad(np.arange(blocks.count).repeat(size), spare)
        )
    count = problem.n_rows * np.eye(1, rows.shape[1])[0]
    given = {"count": count} | ({"sigma": np.float64(1)} if known else {})
    arrays = arrays._replace(columns=np.ascontiguousarray(rows[:-1]), given=given)
    return dataclasses.replace(problem, arrays=arrays, y=rows[-1].copy())


def _by_group(parts: np.ndarray) -> np.ndarray:
    """Parts (K, C, G) as columns with K rows for each group."""
    return parts.transpose(1, 2, 0).reshape(parts.shape[1], -1)
