"""The quantiles that every ribbon is made of."""

import numpy as np

LEVELS = np.arange(1, 10) / 10
COLUMNS = [f"{level:.0%}" for level in LEVELS]


def ribbons(draws: np.ndarray) -> dict[str, np.ndarray]:
    """The columns ``"10%"`` to ``"90%"``, for draws along the first axis."""
    return dict(zip(COLUMNS, np.quantile(draws, LEVELS, axis=0), strict=True))
