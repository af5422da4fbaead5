"""``sample_prior``: what a model says before any response exists."""

import functools
from typing import Any, Literal

import jax
import numpy as np
from numpyro import handlers

from ..keys import as_key, key_bits
from ..model import arguments
from ..model.families import Family, numpyro_model
from ..model.regression import TaylorRegression, require_levels, require_model
from ..model.table import Table, fitted_neighborhood, read_table
from ..results.arrays import PRIOR, Fit
from ..results.container import Result
from ..results.layout import build_result
from ..runtime import Array, numerics, random_stream, require_memory

_POINTS = 500


def sample_prior(
    model: TaylorRegression,
    data: Any = None,
    *,
    seed: int = 0,
    draws: int = 4000,
    missing: Literal["raise", "drop"] = "raise",
) -> Result:
    """Draw from the prior, to see with ``plot_prior`` whether it says what you believe.

    Args:
        model: The model.
        data: Covariates to look at the prior on. It needs no response, and ignores one. By
            default, 500 points spread evenly over the neighborhood or, where none is declared,
            over one step to either side of the baseline.
        seed: The same seed gives the same draws.
        draws: How many independent draws, as one chain.
        missing: ``"drop"`` leaves incomplete rows out.

    Returns:
        ArviZ's container, with a ``prior`` group laid out like a fit's ``posterior``. It also
        works with ``summary``, ``predict``, ``slopes``, ``with_predictive`` and ``save``.

    >>> tn.sample_prior(model).prior["beta1"].shape
    (1, 4000, 3)
    """
    require_model(model)
    n_draws = arguments.integer("draws", draws, 1)
    require_memory(4 * n_draws * (model.n_coefficients + 2), f"{n_draws:,} draws", "ask for fewer")
    rng = random_stream(arguments.integer("seed", seed, 0))
    keys = key_bits(rng, n_draws)
    if data is None:
        require_levels(model)
        neighborhood = np.array([c.neighborhood or c.one_step for c in model.covariates.values()])
        table = _spread_over(model, neighborhood, rng)
    else:
        table = read_table(model, data, response=False, missing=missing)
        neighborhood = fitted_neighborhood(table)
    with numerics():
        priors = table.model.priors
        sites = _draw(model.family, keys, priors.mean, priors.sd, model.sigma_scale)
        values = np.column_stack([sites[n] for n in ("coefficients", *model.family.parameters)])
    return build_result(Fit(table, table.positions, neighborhood, values.T[:, None], {}, PRIOR))


@functools.partial(jax.jit, static_argnums=0)
def _draw(family: Family, keys: Array, mean: Array, sd: Array, sigma_scale: Array) -> Any:
    def one(bits: Array) -> dict[str, Array]:
        seeded = handlers.trace(handlers.seed(numpyro_model, as_key(bits)))
        no_rows = np.zeros((len(mean), 0))
        sites = seeded.get_trace(family, no_rows, mean, sd, sigma_scale, 0, no_rows[0])
        return {name: sites[name]["value"] for name in ("coefficients", *family.parameters)}

    return jax.vmap(one)(keys)


def _spread_over(model: TaylorRegression, box: np.ndarray, rng: np.random.Generator) -> Table:
    """A Latin hypercube, even in transformed units."""
    columns = [
        rng.permutation(covariate.spaced(ends, _POINTS))
        for covariate, ends in zip(model.covariates.values(), box, strict=True)
    ]
    columns += [rng.permutation(_POINTS) % len(each.known) for each in model.categoricals.values()]
    return Table(model, columns)
