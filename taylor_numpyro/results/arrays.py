"""One fit as plain arrays, which is how every function but ArviZ's reads a result."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..model.regression import TaylorRegression
from ..model.table import Table
from ..polynomial.polynomial import Polynomial
from ..runtime import checksum

SAMPLE_DIMS = ("chain", "draw")
PRIOR = "prior"  # the sampler, and the group, of draws from the prior


def as_index(values: Any) -> pd.Index:
    """Positions, or a tuple of names, as a coordinate."""
    return pd.Index(values, dtype=object if isinstance(values, tuple) else None)


@dataclasses.dataclass(frozen=True)
class Fit:
    """One fit as arrays. Its properties have flat draws: S = chains × draws."""

    table: Table  # the fitted rows, or those that the prior was drawn for, without a response
    rows: Any  # where each of them stood in the user's table
    neighborhood: np.ndarray  # each covariate's (low, high) in the user's units
    values: np.ndarray  # (parameter, chain, draw): the coefficients, then the family's own
    stats: Mapping[str, np.ndarray]
    sampler: str
    coords: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # if a user has cut them

    def thinned(self, count: int) -> "Fit":
        """One chain of exactly ``count`` evenly spaced draws, which repeat if there are fewer."""
        picked = self.flat[:, None, np.arange(count) * self.flat.shape[1] // count]
        return dataclasses.replace(self, values=picked, stats={}, coords={})

    @property
    def model(self) -> TaylorRegression:
        return self.table.model

    @property
    def is_prior(self) -> bool:
        return self.sampler == PRIOR

    @property
    def positions(self) -> pd.Index:
        return as_index(self.rows)

    @property
    def samples(self) -> dict[str, Any]:
        """The coordinates of chain and draw."""
        sizes = zip(SAMPLE_DIMS, self.sample_shape, strict=True)
        return dict(self.coords) or {dim: as_index(range(size)) for dim, size in sizes}

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @functools.cached_property
    def flat(self) -> np.ndarray:
        """Shape (parameter, S)."""
        return np.ascontiguousarray(self.values).reshape(len(self.values), -1)

    @functools.cached_property
    def polynomial(self) -> Polynomial:
        """That of the reference levels, as a batch of shape (S,)."""
        model = self.model
        return Polynomial(self.flat[: len(model.terms)].T, len(model.covariates), model.order)

    @property
    def coefficients(self) -> np.ndarray:
        """The polynomial's, then the levels': shape (S, P + E)."""
        return self.flat[: self.model.n_coefficients].T

    @property
    def level_draws(self) -> np.ndarray:
        """Shape (E, S)."""
        return self.flat[len(self.model.terms) : self.model.n_coefficients]

    def polynomial_at(self, codes: Sequence[int]) -> Polynomial:
        """The polynomial of one level of each categorical."""
        coefficients = self.polynomial.coefficients.copy()
        for shift, term in zip(self.level_draws, self.model.level_terms, strict=True):
            if codes[term.categorical] == term.code:
                coefficients[:, 0 if term.covariate is None else 1 + term.covariate] += shift
        return dataclasses.replace(self.polynomial, coefficients=coefficients)

    @functools.cached_property
    def digest(self) -> int:
        """A checksum of the draws, which tells one fit from another."""
        return checksum(self.flat[0])

    @property
    def noise(self) -> dict[str, np.ndarray]:
        """The family's own parameters, each of shape (S,)."""
        draws = self.flat[self.model.n_coefficients :]
        return dict(zip(self.model.family.parameters, draws, strict=True))
