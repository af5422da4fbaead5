"""Index tables for the distinct entries of symmetric tensors."""

import functools
import itertools
import math
from collections import Counter

import numpy as np

MAX_ENTRIES = 1_000_000


def count_terms(n_covariates: int, order: int) -> int:
    """How many distinct entries orders 0 to ``order`` have together."""
    return math.comb(n_covariates + order, order)


class Terms:
    """The terms of a polynomial: by order, then as ``combinations_with_replacement`` lists them.

    A term is the sorted tuple of its covariates' indices: ``(0, 0, 2)`` is Δx₀² Δx₂. Given some
    of them as ``indices``, it holds only those, and has no ``runs`` or ``raised``.
    """

    def __init__(
        self, n_covariates: int, order: int, indices: list[tuple[int, ...]] | None = None
    ) -> None:
        if order < 0 or n_covariates < 1:
            raise ValueError(
                "A polynomial needs an order of at least 0 and at least one covariate, "
                f"not order {order} in {n_covariates}."
            )
        if (size := count_terms(n_covariates, order)) > MAX_ENTRIES:
            raise ValueError(
                f"Order {order} in {n_covariates} covariates has {size:,} distinct entries, and "
                f"the limit is {MAX_ENTRIES:,}; lower the order or use fewer covariates."
            )
        self.n_covariates, self.order = n_covariates, order
        self.complete = indices is None
        self.indices = indices or [
            term
            for k in range(order + 1)
            for term in itertools.combinations_with_replacement(range(n_covariates), k)
        ]
        self.position = {term: place for place, term in enumerate(self.indices)}
        self.orders = np.array([len(term) for term in self.indices])
        ends = np.searchsorted(self.orders, range(order + 2)).tolist()
        self.blocks = [slice(*pair) for pair in itertools.pairwise(ends)]

    def __len__(self) -> int:
        return len(self.indices)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Where each term stands among all those of its order and below."""
        every = terms_of(self.n_covariates, self.order)
        return np.array([every.position[term] for term in self.indices])

    @functools.cached_property
    def exponents(self) -> np.ndarray:
        """Each covariate's power in each term, shape (P, M)."""
        counts = [np.bincount(np.array(t, int), minlength=self.n_covariates) for t in self.indices]
        return np.array(counts)

    @functools.cached_property
    def multiplicity(self) -> np.ndarray:
        """How often each entry appears in its tensor: k! / (c₁! ··· c_M!)."""
        return np.array(
            [
                math.factorial(len(term)) / math.prod(map(math.factorial, Counter(term).values()))
                for term in self.indices
            ]
        )

    @functools.cached_property
    def factorial(self) -> np.ndarray:
        """k! for each entry: the factor from the entry to its partial derivative."""
        return np.array([float(math.factorial(len(term))) for term in self.indices])

    @functools.cached_property
    def runs(self) -> list[tuple[slice, int, slice]]:
        """The terms past the constant, in runs: (terms, covariate, the terms that it multiplies).

        Those of one order that start with Δxᵢ are Δxᵢ times the tail of the order below.
        """
        runs = []
        for k, below in enumerate(self.blocks[:-1]):
            for i in range(self.n_covariates):
                source, start = self.position[(i,) * k], self.position[(i,) * (k + 1)]
                products = slice(start, start + below.stop - source)
                runs.append((products, i, slice(source, below.stop)))
        return runs

    @functools.cached_property
    def raised(self) -> np.ndarray:
        """``raised[t, i]`` is the place of term t times Δxᵢ, for each t below the top order."""
        return np.array(
            [
                [self.position[tuple(sorted((*term, i)))] for i in range(self.n_covariates)]
                for term in self.indices[: self.blocks[-1].start]
            ],
            dtype=int,
        ).reshape(-1, self.n_covariates)


terms_of = functools.lru_cache(maxsize=64)(Terms)
