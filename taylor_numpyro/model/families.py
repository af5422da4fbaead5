"""The families of noise, and the one NumPyro model that uses them."""

import abc
import dataclasses
import functools
from typing import ClassVar

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ..runtime import Array
from . import arguments
from .prior import HALF_NORMAL_BOUND
from .student_t import FastStudentT, StudentTRows

INVERSE_NU_SCALE = 0.5
INVERSE_NU_FLOOR = 1e-8  # keeps ν finite

_half_normal = functools.partial(dist.HalfNormal, validate_args=False)


@dataclasses.dataclass(frozen=True)
class Family(abc.ABC):
    """How the response scatters about the polynomial."""

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    heaviest: ClassVar[float] = 0.0  # the greatest 1/ν that it allows

    def sample_noise(self, sigma_scale: Array) -> dict[str, Array]:
        """Sample the family's own parameters, inside a NumPyro model."""
        return {"sigma": numpyro.sample("sigma", _half_normal(sigma_scale))}

    @abc.abstractmethod
    def distribution(self, f: Array, noise: dict[str, Array]) -> dist.Distribution:
        """The response's distribution, given the polynomial's value and ``parameters``."""

    def joint(self, f: Array, noise: dict[str, Array], n_rows: Array) -> dist.Distribution:
        """All rows together. Those past ``n_rows`` are padding, where ``f`` and y are both 0."""
        return self.distribution(f, noise).mask(jnp.arange(len(f)) < n_rows).to_event(1)


@dataclasses.dataclass(frozen=True)
class Normal(Family):
    """Normal noise with standard deviation ``sigma``: the object behind ``family="normal"``.

    >>> Normal().parameters
    ('sigma',)
    """

    name = "normal"
    parameters = ("sigma",)

    def distribution(self, f: Array, noise: dict[str, Array]) -> dist.Distribution:
        return dist.Normal(f, noise["sigma"], validate_args=False)


@dataclasses.dataclass(frozen=True)
class StudentT(Family):
    """Heavy-tailed noise with scale ``sigma``: the object behind ``family="student_t"``.

    The degrees of freedom ``nu`` are inferred, with a half-normal(0.5) prior on 1/ν.

    >>> StudentT().parameters
    ('sigma', 'nu')
    """

    name = "student_t"
    parameters = ("sigma", "nu")
    heaviest = HALF_NORMAL_BOUND * INVERSE_NU_SCALE

    def sample_noise(self, sigma_scale: Array) -> dict[str, Array]:
        inverse = numpyro.sample("inverse_nu", _half_normal(INVERSE_NU_SCALE))
        nu = numpyro.deterministic("nu", nu_from_inverse(inverse))
        return super().sample_noise(sigma_scale) | {"nu": nu}

    def distribution(self, f: Array, noise: dict[str, Array]) -> dist.Distribution:
        return FastStudentT(noise["nu"], f, noise["sigma"])

    def joint(self, f: Array, noise: dict[str, Array], n_rows: Array) -> dist.Distribution:
        return StudentTRows(noise["nu"], f, noise["sigma"], n_rows)


def nu_from_inverse(inverse: Array) -> Array:
    """ν, from the value that has the half-normal prior."""
    return 1 / (inverse + INVERSE_NU_FLOOR)


FAMILIES: dict[str, Family] = {family.name: family for family in (Normal(), StudentT())}


def as_family(family: str | Family) -> Family:
    """The family itself, or the default one of that name."""
    if isinstance(family, Family):
        return family
    return FAMILIES[arguments.choice("family", family, FAMILIES)]


def numpyro_model(
    family: Family,
    columns: Array,
    prior_mean: Array,
    prior_sd: Array,
    sigma_scale: Array,
    n_rows: Array,
    y: Array = None,
) -> None:
    """The regression. ``columns`` is the transposed design, padded with zeros past ``n_rows``."""
    prior = dist.Normal(prior_mean, prior_sd, validate_args=False).to_event(1)
    coefficients = numpyro.sample("coefficients", prior)
    f = coefficients @ columns  # In float64 `precision=` adds nothing, and slows a CPU threefold.
    numpyro.sample("y", family.joint(f, family.sample_noise(sigma_scale), n_rows), obs=y)
