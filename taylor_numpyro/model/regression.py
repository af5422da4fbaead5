"""The model: a frozen description without data."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..polynomial.terms import Terms, count_terms, terms_of
from . import arguments
from .categorical import Categorical, LevelTerm, level_terms
from .covariate import Covariate
from .families import Family, as_family
from .printing import describe
from .prior import HALF_NORMAL_BOUND, ContainmentPrior
from .term_priors import TermPriors, term_priors

MAX_TERMS = 2000
MAX_ORDER = 100


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class TaylorRegression:
    """A response modeled as a Taylor polynomial in its covariates, plus noise.

    Print a model to see each step in the columns' units, and each term's bounds and prior.

    Args:
        response: The name of the response's column.
        covariates: A ``Covariate`` for each column name. Their order is the order of the terms.
        order: The polynomial's highest order, from 0.
        prior: A ``ContainmentPrior``.
        family: ``"normal"``, ``"student_t"``, or a family object.
        categoricals: A ``Categorical`` for each column of labels, such as a block.

    >>> prior = ContainmentPrior(intercept=(0, 10), delta_f=4, sigma=2)
    >>> print(TaylorRegression("y", {"x": Covariate(5, 2)}, 2, prior))
    y ~ normal, a Taylor polynomial of order 2
    <BLANKLINE>
    covariate  one step   delta_x  neighborhood
    x          3 ← 5 → 7  2        the data's range
    <BLANKLINE>
    term        bounds   prior
    alpha       0 to 10  normal(5, 2.146)
    beta1[x]    ±2       normal(0, 0.8584)
    beta2[x,x]  ±1       normal(0, 0.4292)
    sigma       below 2  half-normal(0.7752)
    """

    response: str
    covariates: Mapping[str, Covariate]
    order: int
    prior: ContainmentPrior
    family: Family
    categoricals: Mapping[str, Categorical]

    def __init__(
        self,
        response: str,
        covariates: Mapping[str, Covariate],
        order: int,
        prior: ContainmentPrior,
        *,
        family: str | Family = "normal",
        categoricals: Mapping[str, Categorical] | None = None,
    ) -> None:
        categoricals = {} if categoricals is None else categoricals
        _check_columns(response, covariates, categoricals)
        if not isinstance(prior, ContainmentPrior):
            raise TypeError(f"`prior` must be a ContainmentPrior, not {prior!r}.")
        vars(self).update(
            response=response,
            covariates=arguments.FrozenDict(covariates),
            order=_checked_order(order, len(covariates)),
            prior=prior,
            family=as_family(family),
            categoricals=arguments.FrozenDict(categoricals),
        )
        if self.order == 0 and any(each.slopes for each in categoricals.values()):
            raise ValueError("At order 0 there are no `slopes` to shift; raise the order.")
        if self.n_coefficients > MAX_TERMS:
            raise ValueError(
                f"With the levels of {arguments.listing(map(repr, categoricals))} the model has "
                f"{self.n_coefficients:,} terms, and the limit is {MAX_TERMS:,}; merge some levels."
            )
        if prior.sigma is None:
            raise ValueError(
                f"The {self.family.name} family needs `sigma` in its ContainmentPrior: "
                "the most that the noise's scale could be."
            )
        if not np.all(np.isfinite(self.priors.sd) & (self.priors.sd > 0)):
            raise ValueError(
                f"`delta_x` to the power {order} is beyond float64; change the covariates' units."
            )

    @property
    def terms(self) -> Terms:
        return terms_of(len(self.covariates), self.order)

    @functools.cached_property
    def level_terms(self) -> list[LevelTerm]:
        """The coefficients that follow the polynomial's."""
        return level_terms(self.categoricals, list(self.covariates))

    @property
    def n_coefficients(self) -> int:
        return len(self.terms) + len(self.level_terms)

    @property
    def baseline(self) -> dict[str, Any]:
        """Each covariate's baseline, and each categorical's reference level."""
        references = {name: each.reference for name, each in self.categoricals.items()}
        return {name: each.baseline for name, each in self.covariates.items()} | references

    @property
    def inputs(self) -> tuple[str, ...]:
        """The covariates' columns, then the categoricals'."""
        return (*self.covariates, *self.categoricals)

    @functools.cached_property
    def steps(self) -> np.ndarray:
        """Each covariate's ``delta_x``, shape (M,)."""
        return np.array([covariate.delta_x for covariate in self.covariates.values()])

    @functools.cached_property
    def term_labels(self) -> tuple[str, ...]:
        """Each term's covariates, as in ``"temperature,price"``. For people; never parsed."""
        names = list(self.covariates)
        return tuple(",".join(names[i] for i in term) for term in self.terms.indices)

    @functools.cached_property
    def variables(self) -> dict[str, tuple[str, tuple[str, ...]]]:
        """The coefficients past ``alpha`` in their order, as name: (dimension, labels)."""
        blocks = enumerate(self.terms.blocks[1:], start=1)
        found = {f"beta{k}": (f"term{k}", self.term_labels[block]) for k, block in blocks}
        for name, dim, of_slope in (("shift", "level", False), ("slope_shift", "level_term", True)):
            if labels := [
                t.label for t in self.level_terms if (t.covariate is not None) == of_slope
            ]:
                found[name] = dim, tuple(labels)
        return found

    @functools.cached_property
    def coefficient_names(self) -> tuple[str, ...]:
        """The names that ArviZ prints: ``alpha``, ``beta1[price]``, ..."""
        pairs = self.variables.items()
        return ("alpha", *(f"{name}[{label}]" for name, (_, labels) in pairs for label in labels))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Those of the coefficients, then the family's own."""
        return (*self.coefficient_names, *self.family.parameters)

    @property
    def sigma_scale(self) -> float:
        """The scale of σ's half-normal prior."""
        assert self.prior.sigma is not None
        return self.prior.sigma / HALF_NORMAL_BOUND

    @functools.cached_property
    def priors(self) -> TermPriors:
        """The prior of each coefficient."""
        return term_priors(self)

    def to_json(self) -> str:
        """The model as text, which ``from_json`` reads back."""
        thresholds = list((self.prior.thresholds or {}).items())
        return json.dumps(
            {
                "response": self.response,
                "covariates": [[name, vars(each)] for name, each in self.covariates.items()],
                "order": self.order,
                "prior": vars(self.prior) | {"thresholds": thresholds},
                "family": {"name": self.family.name},
                "categoricals": [
                    [name, each.as_json()] for name, each in self.categoricals.items()
                ],
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The model that ``to_json`` wrote, such as ``idata.attrs["model"]``."""
        fields = json.loads(text)
        thresholds = {tuple(term): bound for term, bound in fields["prior"]["thresholds"]}
        return cls(
            fields["response"],
            {name: Covariate(**each) for name, each in fields["covariates"]},
            fields["order"],
            ContainmentPrior(**fields["prior"] | {"thresholds": thresholds}),
            family=fields["family"]["name"],
            categoricals={name: Categorical(**v) for name, v in fields.get("categoricals", [])},
        )

    def _key(self) -> tuple[Any, ...]:
        columns = (*self.covariates.items(), *self.categoricals.items())
        return self.response, columns, self.order, self.prior, self.family

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TaylorRegression) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return describe(self)


def require_model(model: object) -> None:
    """Refuse anything else in the place of a model."""
    if not isinstance(model, TaylorRegression):
        raise TypeError(f"`model` must be a TaylorRegression, not {type(model).__name__}.")


def require_levels(model: TaylorRegression) -> None:
    """Refuse a model whose levels only data could tell."""
    for name, each in model.categoricals.items():
        if each.levels is None:
            raise ValueError(f"Without data, the Categorical {name!r} needs its `levels`.")


def _check_columns(response: object, covariates: object, categoricals: object) -> None:
    names = [response]
    roles = ("covariates", covariates, Covariate), ("categoricals", categoricals, Categorical)
    for role, given, kind in roles:
        if not isinstance(given, Mapping):
            raise TypeError(f"`{role}` must map column names to {kind.__name__}s, not {given!r}.")
        for name, each in given.items():
            if not isinstance(each, kind):
                hint = " It belongs in `categoricals`." * isinstance(each, Categorical)
                raise TypeError(
                    f"`{role}[{name!r}]` must be a {kind.__name__}, not {each!r}.{hint}"
                )
        names += given
    if not covariates:
        raise ValueError("`covariates` is empty; a model needs at least one.")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"Column names must be strings, not {name!r}.")
        if names.count(name) > 1:
            first = "the response" if name == response else "a categorical"
            raise ValueError(f"{name!r} is both {first} and a covariate; keep one role.")


def _checked_order(order: object, n_covariates: int) -> int:
    order = arguments.integer("order", order, 0)
    if order > MAX_ORDER:
        raise ValueError(f"`order` is {order}, and the limit is {MAX_ORDER}.")
    if (size := count_terms(n_covariates, order)) > MAX_TERMS:
        raise ValueError(
            f"Order {order} in {n_covariates} covariates has {size:,} terms, and the limit is "
            f"{MAX_TERMS:,}; lower the order or use fewer covariates."
        )
    return order
