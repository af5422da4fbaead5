"""``fit``: a model and a table to a labeled posterior."""

import warnings
from typing import TYPE_CHECKING, Any, Literal

import jax

from ..model import arguments
from ..model.families import Normal
from ..model.regression import TaylorRegression, require_model
from ..model.table import fitted_neighborhood, read_table
from ..runtime import numerics, random_stream, require_memory
from ..sampling.normal import sample_normal
from ..sampling.problem import Settings
from ..sampling.student_t import sample_student_t
from .doubts import doubts
from .units import StandardUnits, table_checksum

if TYPE_CHECKING:
    from ..results.container import Result


def fit(
    model: TaylorRegression,
    data: Any,
    *,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    sampler: Literal["nuts", "exact"] = "nuts",
    missing: Literal["raise", "drop"] = "raise",
    device: Any = "cpu",
    progress: bool | None = None,
) -> "Result":
    """Draw from the posterior, and warn of anything that makes it doubtful.

    The prior's numbers are bounds, not estimates. Too tight a bound gives a confident wrong
    answer, so ``fit`` warns where the data contradict one.

    Args:
        model: What to fit.
        data: Columns by name: a dict, or a pandas or polars frame. Others are ignored.
        seed: The same seed and data give the same draws. Other data give independent ones.
        chains: How many chains. They share the CPU's cores.
        draws: How many draws each chain keeps.
        warmup: Iterations that each chain discards first. By default 100 for Student-t, and
            none for the normal family, whose chains start in the posterior.
        sampler: ``"exact"`` gives independent draws and compiles nothing; normal family only.
            ``"nuts"`` falls back on it where NUTS would be wrong: ``attrs["sampler"]`` tells.
        missing: ``"drop"`` leaves incomplete rows out; the ``obs`` coordinate records the
            positions of the others. Rows that are empty throughout are always skipped.
        device: Where NUTS runs: ``"cpu"``, ``"gpu"`` or a ``jax.Device``.
        progress: Whether to show progress. By default a stage shows it after two seconds.

    Returns:
        ArviZ's container. ``posterior`` holds ``alpha``, ``beta1``, ``beta2``, ..., ``sigma``
        and, for Student-t, ``nu``, in the user's units and over (chain, draw, term<k>).

    >>> idata = tn.fit(model, tn.datasets.ice_cream(), seed=1)
    >>> idata.posterior["beta2"].shape
    (4, 1000, 6)
    """
    require_model(model)
    seed = arguments.integer("seed", seed, 0)
    settings = Settings(
        chains=arguments.integer("chains", chains, 1),
        draws=arguments.integer("draws", draws, 1),
        warmup=None if warmup is None else arguments.integer("warmup", warmup, 0),
        sampler=arguments.choice("sampler", sampler, ("nuts", "exact")),
        device=_device(device),
        progress=arguments.choice("progress", progress, (None, True, False)),
        meanwhile=_import_results,
    )
    normal = isinstance(model.family, Normal)
    if sampler == "exact" and not normal:
        raise ValueError(
            f'The {model.family.name} family has no exact sampler; use sampler="nuts".'
        )
    iterations = max(settings.draws, settings.warmup or 0)
    require_memory(
        6 * settings.chains * iterations * (len(model.terms) + 6),
        f"{chains:,} chains of {iterations:,} draws",
        "ask for fewer",
    )
    table = read_table(model, data, response=True, missing=missing)
    neighborhood = fitted_neighborhood(table)

    with numerics():
        units = StandardUnits(table)
        rng = random_stream(seed, table_checksum(table))
        found = (sample_normal if normal else sample_student_t)(units.problem, rng, settings)
        coefficients, noise = units.coefficients(found.coefficients), units.noise(found.noise)
        found_doubts = doubts(model, units.problem, found)
    from ..results.layout import build_result

    result = build_result(table, neighborhood, coefficients, noise, found.stats, found.sampler)
    for doubt in found_doubts:
        warnings.warn(doubt, stacklevel=2)
    return result


def _import_results() -> None:
    """Importing xarray, and ArviZ 0.x, takes long, so a first fit does it while it compiles."""
    from ..results import layout

    layout.pack({}, {})


def _device(device: Any) -> Any:
    if isinstance(device, jax.Device):
        return device
    try:
        return jax.local_devices(backend=arguments.choice("device", device, ("cpu", "gpu")))[0]
    except RuntimeError as error:
        raise ValueError(f"`device` is {device!r}, but JAX finds none: {error}") from None
