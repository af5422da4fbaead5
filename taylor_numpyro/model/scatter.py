"""A Taylor model for the size of the noise."""

import dataclasses
from collections.abc import Mapping, Sequence

from .. import arguments
from .prior import ContainmentPrior, Threshold


@dataclasses.dataclass(frozen=True)
class Scatter:
    """log σ as a second polynomial about the same baseline. ``sigma`` is then σ at the baseline.

    Args:
        order: Its highest order: 1 for a trend, 2 for a bend.
        delta_f: The most that any one term moves log σ over one step ``delta_x``; 0.7 is a factor
            of 2. One number, or one for each order.
        covariates: The covariates that σ depends on, by default all. It may also name categoricals,
            whose levels then each shift log σ by at most the first ``delta_f``.
        thresholds: Overrides for single entries, as in ``ContainmentPrior``.

    >>> Scatter(2, delta_f=[1.5, 0.5]).prior.delta_f
    (1.5, 0.5)
    """

    order: int
    delta_f: float | Sequence[float]
    _: dataclasses.KW_ONLY
    covariates: Sequence[str] | None = None
    thresholds: Mapping[tuple[str, ...], Threshold] | None = None

    def __post_init__(self) -> None:
        prior = self.prior
        vars(self).update(
            order=arguments.integer("order", self.order, 1),
            delta_f=prior.delta_f,
            covariates=None if self.covariates is None else arguments.names(self.covariates),
            thresholds=prior.thresholds,
        )
        if self.covariates == ():
            raise ValueError("`covariates` of a Scatter is empty; name at least one.")

    @property
    def prior(self) -> ContainmentPrior:
        """That of its terms. The intercept is a placeholder, since σ has its own prior."""
        return ContainmentPrior((-1, 1), self.delta_f, thresholds=self.thresholds)
