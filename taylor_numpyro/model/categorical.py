"""A column of labels, such as a block or a machine, whose levels shift the polynomial."""

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import arguments

Bound = float | Mapping[Any, float]


@dataclasses.dataclass(frozen=True)
class Categorical:
    """Levels that each shift f, and optionally its slopes, against a reference level.

    The polynomial describes the reference level. Labels are compared as text without the spaces
    around it, and 2.0 counts as 2.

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
        levels = distinct_labels(self.levels)
        known = arguments.listing(map(repr, levels))
        if self.reference not in levels:
            raise ValueError(f"`reference` is {self.reference!r}, but the levels are {known}.")
        levels.remove(self.reference)
        for name, bound in (("delta_f", self.delta_f), ("slopes", self.slopes)):
            if isinstance(bound, Mapping) and set(bound) != set(levels):
                raise ValueError(
                    f"`{name}` has bounds for {arguments.listing(map(repr, bound))}, but needs one "
                    f"for each level but the reference: {arguments.listing(map(repr, levels))}."
                )
        vars(self).update(levels=(self.reference, *levels))

    @property
    def known(self) -> Sequence[str]:
        """The levels so far, the reference first."""
        return self.levels or (self.reference,)

    def code(self, what: str, label: Any) -> int:
        """A label's place among the levels."""
        if (text := label_text(label)) not in self.known:
            raise ValueError(unseen_label(what, text, self.known))
        return self.known.index(text)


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


def label_text(label: Any) -> str:
    """One spelling for each label, however a table happens to hold it."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    if isinstance(label, float | np.floating) and label % 1 == 0:
        return str(int(label))
    return unicodedata.normalize("NFC", str(label)).strip().removesuffix(" 00:00:00")


def distinct_labels(levels: Any) -> list[str]:
    """A user's list of ``levels``."""
    if isinstance(levels, str):
        raise TypeError(f"`levels` must be a list of labels, not {levels!r}.")
    return list(dict.fromkeys(map(label_text, levels)))


def unseen_label(what: str, text: str, known: Sequence[str]) -> str:
    return (
        f"{what} has the level {text!r}, which the model has not seen. The known ones are "
        f"{arguments.listing(map(repr, known), 20)}."
    )


def require_distinct(known: Sequence[str], others: Sequence[str]) -> None:
    """Refuse a new label that may be a known one, or another new one, in another spelling."""

    def loose(label: str) -> str:
        return unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").removesuffix(".")

    spellings = {loose(label): label for label in known}
    for label in sorted(set(others) - set(known)):
        if (like := spellings.setdefault(loose(label), label)) == label:
            continue
        if like in known:
            raise ValueError(
                f"{label!r} is new, but looks like the known {like!r}; spell it so, or give it "
                "another name."
            )
        step = "rename one" if known else "list all the labels in `levels`"
        raise ValueError(
            f"{like!r} and {label!r} look like one label. Spell them alike or, if they do differ, "
            f"{step}."
        )


def in_order(labels: Sequence[str]) -> list[str]:
    """Sorted as numbers if they all are, or else as text."""
    try:
        return sorted(labels, key=float)
    except ValueError:
        return sorted(labels)
