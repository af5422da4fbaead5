"""A Taylor polynomial, or a batch of them, as a pytree."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np

from ..runtime import Array
from .arrays import as_float, contract, namespace
from .design import design_matrix
from .tensors import from_tensor, to_tensor
from .terms import count_terms, terms_of


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False)
class Polynomial:
    """f = α + β₁·Δx + Δxᵀ β₂ Δx + ..., where βₖ is the k-th derivative divided by k!.

    It takes offsets Δx, not x: subtract the baseline in float64 first. A batch of shape
    ``batch`` evaluated at ``dx`` of shape ``(*points, M)`` gives ``(*batch, *points)``.

    Args:
        coefficients: The distinct entries of orders 0 to ``order``, shape ``(*batch, P)``, in
            the order of the columns of ``design_matrix``.
        n_covariates: M.
        order: The highest order.

    >>> f = Polynomial([1.0, 2.0, 3.0], n_covariates=1, order=2)  # 1 + 2 Δx + 3 Δx²
    >>> f([[0.0], [1.0]]), f.gradient([1.0]), f.hessian([1.0])
    (array([1., 6.]), array([8.]), array([[6.]]))
    >>> f.shift([1.0]).coefficients
    array([6., 8., 3.])
    """

    coefficients: Array
    n_covariates: int
    order: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", as_float(self.coefficients))
        if self.coefficients.shape[-1:] != (size := count_terms(self.n_covariates, self.order),):
            raise ValueError(
                f"Order {self.order} in {self.n_covariates} covariates has {size} coefficients, "
                f"but `coefficients` has shape {self.coefficients.shape}."
            )

    @classmethod
    def from_tensors(cls, tensors: Sequence[Array]) -> Self:
        """Build from ``[α, β₁, β₂, ...]``, of shapes ``(*batch)``, ``(*batch, M)``, ..."""
        if len(tensors) < 2:
            raise ValueError("`tensors` needs two or more: the second counts the covariates.")
        entries = [from_tensor(tensor, k) for k, tensor in enumerate(tensors)]
        coefficients = namespace(entries).concatenate(entries, axis=-1)
        return cls(coefficients, entries[1].shape[-1], len(tensors) - 1)

    def entries(self, order: int) -> Array:
        """The distinct entries of one order's tensor, shape ``(*batch, T)``."""
        if not 0 <= order <= self.order:
            raise ValueError(f"`order` must be between 0 and {self.order}, not {order}.")
        return self.coefficients[..., terms_of(self.n_covariates, self.order).blocks[order]]

    def tensor(self, order: int) -> Array:
        """One order's full symmetric tensor, shape ``(*batch, M, ..., M)``."""
        return to_tensor(self.entries(order), self.n_covariates, order)

    def __call__(self, dx: Array) -> Array:
        """The value, shape ``(*batch, *points)``."""
        return contract(self.coefficients, design_matrix(self._offsets(dx), self.order))

    def gradient(self, dx: Array) -> Array:
        """The first derivatives, shape ``(*batch, *points, M)``."""
        values = self.partials()(dx)
        return namespace(values).moveaxis(values, self.coefficients.ndim - 1, -1)

    def hessian(self, dx: Array) -> Array:
        """The second derivatives, shape ``(*batch, *points, M, M)``."""
        values = self.partials().gradient(dx)
        return namespace(values).moveaxis(values, self.coefficients.ndim - 1, -1)

    def shift(self, dx: Array) -> "Polynomial":
        """The same function about the baseline moved by ``dx``, of shape (M,)."""
        dx = self._offsets(dx)
        if dx.ndim != 1:
            raise ValueError(f"`dx` must be one point, not shape {dx.shape}; use `jax.vmap`.")
        xp = namespace(self.coefficients, dx)
        total, derivative = self.coefficients, self
        for k in range(1, self.order + 1):  # f(dx + ·) = Σ (dx·∇)ᵏ f / k!
            along = contract(xp.swapaxes(derivative.partials().coefficients, -1, -2), dx)
            derivative = Polynomial(along, self.n_covariates, self.order - k)
            padding = [(0, 0)] * (along.ndim - 1) + [(0, total.shape[-1] - along.shape[-1])]
            total = total + xp.pad(along, padding) / float(math.factorial(k))
        return Polynomial(total, self.n_covariates, self.order)

    def partials(self) -> "Polynomial":
        """The M first derivatives, as a batch of shape ``(*batch, M)``."""
        xp, terms = namespace(self.coefficients), terms_of(self.n_covariates, self.order)
        if self.order == 0:
            zeros = xp.zeros_like(self.coefficients[..., np.zeros((self.n_covariates, 1), int)])
            return Polynomial(zeros, self.n_covariates, 0)
        orders = xp.broadcast_to(terms.orders, self.coefficients.shape)
        weighted = self.coefficients * orders.astype(self.coefficients.dtype)
        return Polynomial(weighted[..., terms.raised.T], self.n_covariates, self.order - 1)

    def _offsets(self, dx: Array) -> Array:
        dx = as_float(dx)
        if dx.shape[-1:] != (self.n_covariates,):
            raise ValueError(
                f"`dx` needs a last axis of length {self.n_covariates}, one value for each "
                f"covariate, but has shape {dx.shape}."
            )
        return dx

    def tree_flatten(self) -> tuple[tuple[Array], tuple[int, int]]:
        return (self.coefficients,), (self.n_covariates, self.order)

    @classmethod
    def tree_unflatten(cls, static: tuple[int, int], leaves: tuple[Array]) -> Self:
        self = object.__new__(cls)  # JAX also passes placeholders, which must skip the checks.
        vars(self).update(coefficients=leaves[0], n_covariates=static[0], order=static[1])
        return self
