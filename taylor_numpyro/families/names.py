"""The families by name."""

from typing import Any

from .. import arguments
from .continuous import LogNormal, Normal, StudentT
from .counts import Bernoulli, Binomial, NegativeBinomial, Poisson
from .family import Family

FAMILIES: dict[str, Any] = {
    kind.name: kind
    for kind in (Normal, StudentT, LogNormal, Bernoulli, Binomial, Poisson, NegativeBinomial)
}


def as_family(family: str | Family) -> Family:
    """The family itself, or the default one of that name."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        raise TypeError(f"`family` takes an object, so call the class: tn.{family.__name__}(...).")
    if family == Binomial.name:
        raise ValueError('A binomial needs its column of trials: family=tn.Binomial("trials").')
    return FAMILIES[arguments.choice("family", family, FAMILIES)]()
