"""Which terms a model keeps, and how a user names one."""

import functools
from collections.abc import Sequence
from typing import Any

from .. import arguments
from ..polynomial.terms import Terms, count_terms, terms_of

MAX_TERMS = 2000
MAX_ORDER = 100
_MAX_BEFORE_CHOOSING = 50_000


def read_terms(name: str, given: Any) -> tuple[tuple[str, ...], ...]:
    """A list of terms."""
    if isinstance(given, str) or (isinstance(given, tuple) and given and isinstance(given[0], str)):
        raise TypeError(f"`{name}` must be a list of terms, as [{given!r}].")
    return tuple(arguments.term(name, each) for each in given or ())


def term_indices(what: str, term: Sequence[str], names: list[str], order: int) -> tuple[int, ...]:
    """A term that a user has named, as ``Terms`` holds it."""
    for name in term:
        if name not in names:
            raise ValueError(
                f"`{what}` has the term {term}, but {name!r} is not a covariate. "
                + arguments.suggestion(name, names)
            )
    if len(term) > order:
        raise ValueError(
            f"`{what}` has the term {term} of order {len(term)}, but the model stops at "
            f"order {order}; drop that entry or raise the order."
        )
    return tuple(sorted(map(names.index, term)))


@functools.lru_cache(maxsize=64)
def chosen_terms(
    order: int,
    powers: tuple[int | None, ...],
    interactions: bool,
    without: frozenset[tuple[int, ...]],
) -> Terms:
    """The terms up to an order, given each covariate's highest power, if it has one."""
    if order > MAX_ORDER:
        raise ValueError(f"`order` is {order}, and the limit is {MAX_ORDER}.")
    highest = [order if power is None else power for power in powers]
    whole = interactions and not without and min(highest) >= order
    limit = MAX_TERMS if whole else _MAX_BEFORE_CHOOSING
    if (size := count_terms(len(powers), order)) > limit:
        raise ValueError(
            f"Order {order} in {len(powers)} covariates has {size:,} terms"
            f"{'' if whole else ' before any are left out'}, and the limit is {limit:,}; lower the "
            "order or use fewer covariates."
        )
    every = terms_of(len(powers), order)
    kept = [
        term
        for term in every.indices
        if (interactions or len(set(term)) < 2)
        and term not in without
        and all(term.count(i) <= highest[i] for i in term)
    ]
    return every if len(kept) == len(every) else Terms(len(powers), order, kept)
