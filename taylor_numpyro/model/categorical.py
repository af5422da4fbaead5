"""A column of labels, such as a block or a machine, whose levels shift the polynomial."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import arguments
from .labels import Levels, label_text, listed_labels

Bound = float | Mapping[Any, float]


@dataclasses.dataclass(frozen=True)
class Categorical:
    """Levels that each shift f, and optionally its slopes, against a reference level.

    The polynomial describes the reference level. Labels are kept as text without the spaces
    around it. Those that mean the same are one, such as 2.0 and 2, or an instant in two zones.

    Args:
        reference: The level that the others are measured against.
        delta_f: The most that a level shifts f at the baseline. One number, or one for each level.
        slopes: The most that a level's slope differs, as a move of f over one step ``delta_x``.
            One number, or one for each level. By default all levels share their slopes.
        levels: All the labels that may occur. By default, those of the fitted rows.

    >>> Categorical("old", delta_f=5, levels=["new", "old"]).levels
    ('old', 'new')
    """

    reference: Any
    delta_f: Bound
    _: dataclasses.KW_ONLY
    slopes: Bound | None = None
    levels: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.reference) or self.reference is None or not label_text(self.reference):
            raise TypeError(f"`reference` must be one label, not {self.reference!r}.")
        vars(self).update(
            reference=label_text(self.reference),
            delta_f=_bound("delta_f", self.delta_f),
            slopes=None if self.slopes is None else _bound("slopes", self.slopes),
        )
        if self.levels is None:
            return
        levels = Levels(listed_labels(self.levels))
        if (place := levels.find("`reference`", self.reference)) is None:
            known = arguments.listing(map(repr, levels.texts))
            raise ValueError(f"`reference` is {self.reference!r}, but the levels are {known}.")
        others = list(levels.texts)
        reference = others.pop(place)
        vars(self).update(
            reference=reference,
            levels=(reference, *others),
            delta_f=_for_levels("delta_f", self.delta_f, others),
            slopes=None if self.slopes is None else _for_levels("slopes", self.slopes, others),
        )

    @property
    def known(self) -> Sequence[str]:
        """The levels so far, the reference first."""
        return self.levels or (self.reference,)

    @functools.cached_property
    def lookup(self) -> Levels:
        return Levels(self.known)

    def code(self, what: str, label: Any) -> int:
        """A label's place among the levels."""
        return self.lookup.place(what, label)


class LevelTerm(NamedTuple):
    """A coefficient that acts on the rows of one level."""

    categorical: int
    code: int
    covariate: int | None  # whose slope it shifts; None if it shifts f itself
    move: float  # its bound, as a move of f
    label: str


def level_terms(categoricals: Mapping[str, Categorical], covariates: list[str]) -> list[LevelTerm]:
    """All shifts of f, then all shifts of slopes."""
    shifts, slopes = [], []
    for index, (name, each) in enumerate(categoricals.items()):
        for code, level in enumerate(each.known[1:], start=1):
            label = f"{name}={level}"
            shifts.append(LevelTerm(index, code, None, _of(each.delta_f, level), label))
            if each.slopes is not None:
                slopes += [
                    LevelTerm(index, code, i, _of(each.slopes, level), f"{label},{covariate}")
                    for i, covariate in enumerate(covariates)
                ]
    return shifts + slopes


def _of(bound: Bound, level: str) -> float:
    return bound[level] if isinstance(bound, Mapping) else bound


def _bound(name: str, bound: Any) -> Bound:
    if not isinstance(bound, Mapping):
        return arguments.positive(name, bound)
    checked = {label_text(k): arguments.positive(f"{name}[{k!r}]", v) for k, v in bound.items()}
    return arguments.FrozenDict(checked)


def _for_levels(name: str, bound: Bound, others: list[str]) -> Bound:
    """A bound whose keys, if it has any, are spelled as the levels are."""
    if not isinstance(bound, Mapping):
        return bound
    levels = Levels(others)
    by_place = {levels.find(f"`{name}`", label): value for label, value in bound.items()}
    if len(bound) != len(others) or set(by_place) != set(range(len(others))):
        raise ValueError(
            f"`{name}` has bounds for {arguments.listing(map(repr, bound))}, but needs one "
            f"for each level but the reference: {arguments.listing(map(repr, others))}."
        )
    return arguments.FrozenDict({level: by_place[place] for place, level in enumerate(others)})
