"""``compare``: rank fits to the same rows by how well they predict a row that is left out."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..results.arrays import Fit
from ..results.container import Result
from ..results.layout import read_result
from ..results.loo import leave_one_out, ranking
from .pairing import paired_rows
from .pointwise import informative_rows, with_log_likelihood


def compare(fits: Mapping[Any, Result]) -> pd.DataFrame:
    """Rank fits by leave-one-out cross-validation: ``az.compare``, with the log likelihoods added.

    The fits must be to the same rows, in any order, and to the same values of the response. To try
    its log, use ``family="lognormal"``, whose density is in the response's own units. Families of
    counts are compared only with one another.

    Args:
        fits: Two or more results of ``fit``, by name.

    Returns:
        A table of full values, best first, which ``az.plot_compare`` takes. ``elpd`` is the
        expected log predictive density, ``se`` its standard error and ``p`` the effective number
        of parameters. ``elpd_diff`` is ``elpd`` less the best, and ``dse`` its standard error.
        ``weight`` is for stacking. ``warning`` marks a fit that hangs on single rows, so that its
        ``elpd`` is unreliable.

    >>> import dataclasses
    >>> plane = tn.fit(dataclasses.replace(model, order=1), tn.datasets.ice_cream())
    >>> list(tn.compare({"order 1": plane, "order 2": idata}).index)
    ['order 2', 'order 1']
    """
    if not isinstance(fits, Mapping) or hasattr(fits, "attrs"):  # A result is a mapping too.
        raise TypeError("`fits` must be a dict of results by name, as {'a': first, 'b': second}.")
    if len(fits) < 2:
        raise ValueError(f"`fits` must hold two or more results, not {len(fits)}.")
    read = {name: _read(name, idata) for name, idata in fits.items()}
    _require_one_kind(read)
    rows = paired_rows(read)
    # One fit's draws by rows are in memory at a time.
    scores = {name: leave_one_out(with_log_likelihood(idata)) for name, idata in fits.items()}
    return ranking(scores, rows)


def _read(name: Any, idata: Result) -> Fit:
    try:
        return informative_rows(read_result(idata, prior=False))
    except (TypeError, ValueError) as error:
        error.add_note(f"This concerns `fits[{name!r}]`.")
        raise


def _require_one_kind(fits: Mapping[Any, Fit]) -> None:
    """A density changes with the response's unit, and a probability does not."""
    by_kind = {fit.model.family.discrete: name for name, fit in fits.items()}
    if len(by_kind) > 1:
        raise ValueError(
            f"{by_kind[True]!r} gives probabilities of counts and {by_kind[False]!r} gives "
            "densities, which are not on one scale. Compare each kind by itself, and use `check` "
            "to see which suits the response."
        )
