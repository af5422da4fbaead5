"""Groups whose polynomials differ, and are pooled toward a typical one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .. import arguments
from .correlation import pairs_of
from .labels import Levels, listed_labels
from .prior import by_term

TYPICAL = -1  # the code of a group that has no effects
MAX_VARYING, MAX_CORRELATED = 10, 5


@dataclasses.dataclass(frozen=True)
class Hierarchy:
    """Terms that vary by group, normally about their typical values.

    The polynomial describes the typical group. Labels are compared as in a ``Categorical``.

    Args:
        group: The column of labels, such as a store or a patient.
        intercept: The most that the sd among groups of f at the baseline could be, in the
            response's units or on the link scale. None keeps it the same for all.
        terms: Other terms that vary, as in ``{("price",): 100}``. Each bound is for the sd among
            groups of how far that term moves f over one step ``delta_x``, in the same units.
        correlated: Whether the terms may vary together, as when groups that start higher also rise
            faster. Their correlations are then inferred, each with a nearly uniform prior.
        levels: All the labels. By default, those of the fitted rows.

    >>> Hierarchy("store", 500, terms={"price": 100}).varying
    {(): 500.0, ('price',): 100.0}
    """

    group: str
    intercept: float | None = None
    _: dataclasses.KW_ONLY
    terms: Mapping[Any, float] | None = None
    correlated: bool = True
    levels: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.group, str):
            raise TypeError(f"A Hierarchy takes the name of one column, not {self.group!r}.")
        if self.intercept is not None:
            vars(self).update(intercept=arguments.positive("intercept", self.intercept))
        vars(self).update(
            terms=by_term("terms", self.terms, arguments.positive),
            levels=None if self.levels is None else tuple(listed_labels(self.levels)),
        )
        if not 0 < len(self.varying) <= MAX_VARYING:
            raise ValueError(
                f"From 1 to {MAX_VARYING} terms may vary by group, not {len(self.varying)}. Give "
                "`intercept`, or some `terms`, a bound on how much the groups differ."
            )
        if (
            arguments.choice("correlated", self.correlated, (True, False))
            and len(self.varying) > MAX_CORRELATED
        ):
            raise ValueError(
                f"Up to {MAX_CORRELATED} terms may vary together, not {len(self.varying)}; name "
                "fewer, or pass correlated=False."
            )

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The places among ``varying`` of each pair that has a correlation."""
        return pairs_of(len(self.varying)) if self.correlated else []

    @property
    def varying(self) -> dict[tuple[str, ...], float]:
        """Each term that varies, with its bound."""
        return ({} if self.intercept is None else {(): self.intercept}) | dict(self.terms or {})

    @property
    def known(self) -> Sequence[str]:
        """The labels so far."""
        return self.levels or ()

    @functools.cached_property
    def lookup(self) -> Levels:
        return Levels(self.known)

    def code(self, what: str, label: Any) -> int:
        """A label's place among the levels."""
        advice = " To predict for a new group, pass new_groups=True to `predict`."
        return self.lookup.place(what, label, advice)
