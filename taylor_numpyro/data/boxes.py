"""Which points lie in a box, without looking at them all."""

import numpy as np

from ..model.covariate import EDGE_SLACK


class Boxes:
    """An index of points (M, n), for boxes of about the shape of ``typical``.

    Half-widths have shape (M,), and are infinite where a box is open. Edges count as inside.
    """

    def __init__(self, points: np.ndarray, typical: np.ndarray) -> None:
        self.closed = np.flatnonzero(np.isfinite(typical))
        self.points, self.scale = points[self.closed], typical[self.closed]
        if len(self.closed) == 1:
            self.order = self.points[0].argsort()
            self.ascending = self.points[0, self.order]
        elif len(self.closed):
            from scipy.spatial import KDTree  # only here, since importing it slows a first fit

            self.tree = KDTree(self.points.T / self.scale)

    def inside(self, center: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        """The positions of the points in a box, ascending."""
        center, reach = center[self.closed], half_width[self.closed] * (1 + EDGE_SLACK)
        if len(self.closed) == 0:
            return np.arange(self.points.shape[1])
        if len(self.closed) == 1:
            first = self.ascending.searchsorted(center[0] - reach[0])
            last = self.ascending.searchsorted(center[0] + reach[0], "right")
            return np.sort(self.order[first:last])
        radius = 1.01 * np.max(reach / self.scale)
        near = self.tree.query_ball_point(center / self.scale, radius, np.inf, return_sorted=True)
        near = np.array(near, int)
        return near[(np.abs(self.points[:, near].T - center) <= reach).all(axis=1)]
