"""Between the user's units and the standard ones that the samplers work in."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.table import Table
from ..families.parameters import parameter
from ..families.serial import Series
from ..linear.working import Working
from ..model.density import Arrays, Point
from ..model.parameters import GROUP_SD, priors_of
from ..model.printing import show
from ..runtime import checksum, chunks, map_threads, require_memory
from ..sampling.problem import General, Problem, require_moderate

_GRADIENT_ROUNDING = 1e3 * np.finfo(float).eps  # Without a reduction, each gradient rounds anew.


class StandardUnits:
    """A table as a sampler's problem. The scales come from the prior; the posterior is the same.

    A typical y is taken out of a continuous response and the intercept alike, so that a large
    constant in y costs the other terms no digits.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.model = table, (model := table.model)
        priors = priors_of(model)
        self.origin, self.scale = np.zeros(model.parameters.size), priors.scale
        self.rounding = 0.0
        if not model.family.discrete:
            y = table.outcome(slice(None, None, max(len(table) // 1000, 1)))
            self.origin[0] = np.partition(y, len(y) // 2)[len(y) // 2]
            if model.family.heaviest:  # An outlier must not raise the floor.
                magnitude = 4 * np.median(np.abs(y))
            else:
                ends = np.array(table.extent(len(table.columns) - 1))
                magnitude = np.abs(model.family.transformed(ends)).max()
            self.rounding = np.finfo(float).eps * max(magnitude / model.sigma_scale, 1)
        self.prior_mean = (priors.mean - self.origin) / priors.scale
        for name in model.scales:
            if parameter(name).inverted:  # A sampler gives the parameter itself.
                self.scale[model.parameters.slots[name]] = 1

    @functools.cached_property
    def problem(self) -> Problem | General:
        return self.streamed if self.model.plain else self.general

    @property
    def streamed(self) -> Problem:
        """For a plain model."""
        prior_mean = self.prior_mean[: self.model.n_coefficients]
        return Problem(self._block, len(self.table), prior_mean, self.rounding, self.model.family)

    def _block(self, rows: slice) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # The reduction reports it.
            block = self.table.standard_columns(rows, self.model.sigma_scale, spare=1)
            block[-1] = (self.table.outcome(rows) - self.origin[0]) / self.model.sigma_scale
        return block

    @property
    def general(self) -> General:
        """For any model."""
        table, family = self.table, self.model.family
        y = table.outcome() - self.origin[0]
        arrays = standard_arrays(table, self.origin)
        arrays.given.update(family.tallies(y))
        require_moderate(arrays.columns, y)
        spread = max(np.abs(y).max() / self.model.sigma_scale, 1)
        rounding = max(self.rounding, _GRADIENT_ROUNDING * spread) * ("sigma" in family.parameters)
        return General(type(family), arrays, y, family.parameters, len(table), rounding)

    def working(self, means: np.ndarray, tested: bool = False) -> Working:
        """The working model at some parameters in the user's units."""
        problem = self.general
        point = Point.from_flat((means - self.origin) / self.scale, problem.arrays, problem.own)
        return Working(problem.family, problem.arrays, problem.y, point, tested)


def standard_arrays(table: Table, origin: np.ndarray | float = 0.0) -> Arrays:
    """Rows for the NumPyro model, whose parameters are measured from ``origin``."""
    model, layout, every = table.model, table.model.parameters, slice(None)
    priors = priors_of(model)
    prior_mean = (priors.mean - origin) / priors.scale
    width = layout.n_shared + 2 * len(model.varying)
    require_memory(
        6 * len(table) * (width + 8),
        f"This model, on {len(table):,} rows and {model.n_coefficients:,} terms,",
        "use fewer rows, or the plain normal or lognormal family, which streams them",
    )
    with np.errstate(over="ignore", invalid="ignore"):
        columns = table.standard_columns(every)
    given: dict[str, Any] = table.given() | model.family.constants
    if given.pop("times", None) is not None:
        given["series"] = _untied(table)
    means = np.append(prior_mean[: model.n_coefficients], prior_mean[layout.scatter])
    arrays = Arrays(columns, means, dict(model.scales), given)
    if model.scatter:
        arrays = arrays._replace(scatter=table.for_scatter().standard_columns(every)[1:])
    if model.hierarchy:
        scales = priors.scale[layout.slots[GROUP_SD]]
        varying = columns[model.varying] * (scales / model.priors.sd[model.varying])[:, None]
        members, pairs = np.zeros(len(model.hierarchy.known)), np.zeros(len(model.hierarchy.pairs))
        arrays = arrays._replace(
            varying=varying, codes=table.groups(), members=members, pairs=pairs
        )
    return arrays


def _untied(table: Table) -> Series:
    series, model = table.series(), table.model
    assert series is not None
    if (tied := (series.linked > 0) & (series.gaps == 0)).any():
        where = f" within one {model.hierarchy.group}" if model.hierarchy else ""
        raise ValueError(
            f"Column {model.family.columns['times']!r} has the time "
            f"{show(table.given()['times'][tied][0], 1)} more than once{where}, and such rows "
            "would have the very same noise. Average them or, if they are of different series, "
            "name those in a `Hierarchy`."
        )
    return series


def in_user_units(
    values: np.ndarray, units: Sequence[StandardUnits], out: np.ndarray | None = None
) -> np.ndarray:
    """Convert some fits' draws, of shape (fit, parameter, chain, draw)."""
    origin, scale = np.array([(each.origin, each.scale) for each in units]).swapaxes(0, 1)
    out = np.multiply(values, scale[..., None, None], out=out)
    out += origin[..., None, None]
    return out


def table_checksum(table: Table) -> int:
    """A digest of the offsets and of all the other columns that were read."""
    others = range(len(table.model.covariates), len(table.columns))

    def digest(rows: slice) -> int:
        return checksum(table.dx(rows), *(table.column(index, rows) for index in others))

    return checksum(np.array(list(map_threads(digest, chunks(len(table), 2**15)))))
