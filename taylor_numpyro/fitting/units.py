"""Between the user's units and the standard ones that the samplers work in."""

from collections.abc import Sequence

import numpy as np

from ..model.families import StudentT
from ..model.table import Table
from ..polynomial.design import monomials
from ..runtime import checksum, chunks, map_threads
from ..sampling.problem import Problem


def standard_columns(table: Table, rows: slice, spare: int = 0) -> np.ndarray:
    """The transposed design of some rows, each term scaled to a standard prior.

    Its shape is (P + spare, n): the spare rows are the caller's to fill.
    """
    model, dx = table.model, table.dx(rows)
    n_terms, scale = len(model.terms), model.priors.sd / model.sigma_scale
    columns = np.empty((len(scale) + spare, dx.shape[1]))
    design = monomials(dx / model.steps[:, None], model.order, out=columns[:n_terms])
    design *= (scale * model.priors.per_step)[:n_terms, None]
    if model.level_terms:
        columns[n_terms : len(scale)] = table.level_columns(rows) * scale[n_terms:, None]
    return columns


class StandardUnits:
    """A table as a ``Problem``. The scales come from the prior, and the posterior is the same.

    A typical y is taken out of the response and the intercept alike, so that a large constant in
    y costs the other terms no digits.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.model = table, table.model
        y = table.y(slice(None, None, max(len(table) // 1000, 1)))
        self.origin = np.zeros(self.model.n_coefficients)
        self.origin[0] = np.partition(y, len(y) // 2)[len(y) // 2]
        if isinstance(self.model.family, StudentT):  # An outlier must not raise the floor.
            magnitude = 4 * np.median(np.abs(y))
        else:
            magnitude = np.abs(table.extent(len(self.model.inputs))).max()
        rounding = np.finfo(float).eps * max(magnitude / self.model.sigma_scale, 1)
        prior_mean = (self.model.priors.mean - self.origin) / self.model.priors.sd
        self.problem = Problem(self._block, len(table), prior_mean, rounding)

    def _block(self, rows: slice) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # The reduction reports it.
            block = standard_columns(self.table, rows, spare=1)
            block[-1] = (self.table.y(rows) - self.origin[0]) / self.model.sigma_scale
        return block

    @property
    def map(self) -> np.ndarray:
        """Each parameter is, in the user's units, ``map[0] + map[1] * standard``."""
        n_terms, n_noise = len(self.origin), len(self.model.family.parameters)
        found = np.array([[0.0], [1.0]]).repeat(n_terms + n_noise, axis=1)
        found[:, :n_terms] = self.origin, self.model.priors.sd
        found[1, n_terms] = self.model.sigma_scale
        return found


def in_user_units(
    values: np.ndarray, units: Sequence[StandardUnits], out: np.ndarray | None = None
) -> np.ndarray:
    """Convert some fits' draws, of shape (fit, parameter, chain, draw)."""
    origin, scale = np.stack([each.map for each in units], axis=1)[..., None, None]
    out = np.multiply(values, scale, out=out)
    out += origin
    return out


def table_checksum(table: Table) -> int:
    """A digest of the offsets, the levels and, if it was read, the response."""
    responses = range(len(table.model.covariates), len(table.columns))

    def digest(rows: slice) -> int:
        return checksum(table.dx(rows), *(table.column(index, rows) for index in responses))

    return checksum(np.array(list(map_threads(digest, chunks(len(table), 2**15)))))
