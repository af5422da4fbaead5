"""A table of a fit, of a batch or of the answers to a question."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from .. import arguments
from ..diagnostics.convergence import convergence
from ..families.parameters import parameter
from ..model.regression import TaylorRegression
from ..runtime import chunks, map_threads
from .arrays import SAMPLE_DIMS, Fit
from .batch import STATISTICS, Batch, percents, read_batch, summarize
from .container import Result
from .layout import is_batch, read_result
from .rounding import Summary, decimals_for

_DIAGNOSTIC_DECIMALS = {"ess_bulk": 0, "ess_tail": 0, "r_hat": 3}
_PROBABILITY_DECIMALS = 3
_ROUNDING_ERROR = 1e-9  # of a solver's answers, relative to their size


def summary(
    idata: Result,
    *,
    form: Literal["beta", "derivative", "lm", "step"] = "beta",
    prob: float = 0.9,
) -> pd.DataFrame:
    """A pandas table of every parameter.

    It holds full values, and prints each row to two digits of its uncertainty. Calculate with the
    values, as in ``table["mean"]``, and not with the printed digits.

    Args:
        idata: A result, a batch, or a Dataset of answers, as from ``stationary_point``.
        form: How to state the coefficients. ``"beta"``: the tensors' entries, as the posterior
            holds them. ``"derivative"``: partial derivatives at the baseline. ``"lm"``: the
            coefficients of the products of Δx, as R's ``lm`` prints them. ``"step"``: the same
            with each Δx in units of its ``delta_x``, as ``rsm`` prints them. All are in
            transformed units where a covariate has a transform.
        prob: The mass of the central interval.

    Returns:
        The mean, the sd, three quantiles and the diagnostics. ν has no mean and no sd. For a batch
        the table is over (baseline or group, term), and has each fit's place, rows and flags in
        place of the diagnostics. For a Dataset it has the quantiles of the draws that are not NaN,
        and a column ``value`` for probabilities and for what does not vary by draw.

    >>> list(tn.summary(idata, form="lm").index[3:6])
    ['bookings', 'temperature^2', 'temperature:price']
    """
    arguments.choice("form", form, ("beta", "derivative", "lm", "step"))
    if not 0 < arguments.number("prob", prob) < 1:
        raise ValueError(f"`prob` must lie between 0 and 1, not {prob}.")
    levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    if isinstance(idata, xr.Dataset):
        return _of_answers(idata, levels)
    if is_batch(idata):
        return _of_batch(read_batch(idata), form, levels)
    return _of_fit(read_result(idata), form, levels)


def _of_fit(fit: Fit, form: str, levels: list[float]) -> Summary:
    names, factors = term_form(fit.model, form)
    draws = fit.flat * factors[:, None]
    statistics = summarize(draws[:, None], levels)
    _blank_endless_moments(fit.model, statistics)
    found = convergence(draws.T.reshape(*fit.sample_shape, -1))
    values = np.column_stack([statistics, *(getattr(found, name) for name in _DIAGNOSTIC_DECIMALS)])
    decimals = np.empty_like(values)
    decimals[:, : statistics.shape[1]] = _row_decimals(statistics, levels)
    decimals[:, statistics.shape[1] :] = list(_DIAGNOSTIC_DECIMALS.values())
    columns = ["mean", "sd", *percents(levels), *_DIAGNOSTIC_DECIMALS]
    return Summary(values, pd.Index(names, name="term"), columns).shown_to(values, decimals)


def _of_batch(batch: Batch, form: str, levels: list[float]) -> Summary:
    table = batch_summary(batch, form, levels)
    statistics = table.iloc[:, -2 - len(levels) :].to_numpy()
    return Summary(table).shown_to(statistics, _row_decimals(statistics, levels))


def _row_decimals(statistics: np.ndarray, levels: list[float]) -> np.ndarray:
    """For rows that end in three quantiles. The shorter side counts, as a tail may be endless."""
    shorter_side = np.diff(statistics[:, -3:]).min(axis=1, keepdims=True)
    return decimals_for(shorter_side / ndtri(levels[-1]))


def _blank_endless_moments(model: TaylorRegression, statistics: np.ndarray) -> None:
    """Such as those of ν. The shape is (..., parameter, statistic)."""
    for name in model.scales:
        if parameter(name).inverted:
            statistics[..., model.parameters.slots[name], :2] = np.nan


def _of_answers(answers: xr.Dataset, levels: list[float]) -> Summary:
    names, values, decimals = [], [], []
    for name, numbers, own_decimals in _answer_rows(answers, levels):
        names.append(name)
        values.append(numbers)
        decimals.append(own_decimals)
    table = Summary(values, names, [*percents(levels), "value"], dtype=float)
    return table.shown_to(table.to_numpy(), np.array(decimals)[:, None])


def _answer_rows(
    answers: xr.Dataset, levels: list[float]
) -> Iterator[tuple[str, list[float], float]]:
    """Each row's name, its quantiles and its single value, and its decimals."""
    blank = [np.nan] * len(levels)
    for name, variable in answers.data_vars.items():
        others = [dim for dim in variable.dims if dim not in SAMPLE_DIMS]
        labels = list(itertools.product(*(variable[dim].values for dim in others)))
        values = variable.transpose(*others, ...).values.reshape(len(labels), -1)
        for label, draws in zip(labels, values, strict=True):
            row = f"{name}[{','.join(map(str, label))}]" if label else str(name)
            if draws.dtype.kind == "b":
                yield f"P({row})", [*blank, draws.mean()], _PROBABILITY_DECIMALS
            elif draws.dtype.kind not in "fiu":
                for kind, share in pd.Series(draws).value_counts(normalize=True).items():
                    yield f"P({row} is {kind})", [*blank, share], _PROBABILITY_DECIMALS
            elif len(others) == variable.ndim or np.isnan(draws).all():
                yield row, [*blank, draws[0]], np.nan
            else:
                ends = np.nanquantile(draws, [*levels, 0.16, 0.84], method="nearest")
                *quantiles, below, above = ends.tolist()
                whole = draws.dtype.kind != "f"
                decimals = 0 if whole else _answer_decimals(quantiles, below, above)
                yield row, [*quantiles, np.nan], decimals


def _answer_decimals(quantiles: list[float], below: float, above: float) -> float:
    """From the first spread that is real: draws may pile up on an edge, or be infinite.

    ``below`` and ``above`` are the quantiles at one sd. As Python floats, infinities are quiet.
    """
    low, middle, high = quantiles
    for spread in (min(above - middle, middle - below), (high - low) / 2):
        if _ROUNDING_ERROR * abs(middle) < spread < np.inf:
            return float(decimals_for(spread))
    return np.nan


def batch_summary(batch: Batch, form: str, levels: Sequence[float]) -> pd.DataFrame:
    """The mean, the sd and some quantiles of each parameter of each fit."""
    columns = ["mean", "sd", *percents(levels)]
    if batch.summaries is None:
        parts = chunks(len(batch), 2**19 // batch.draws(0).size)
        found = np.concatenate(
            list(map_threads(lambda at: summarize(batch.draws(at), levels), parts))
        )
    elif set(columns) <= set(STATISTICS):
        found = batch.summaries[..., [STATISTICS.index(name) for name in columns]]
    else:
        raise ValueError("With summaries only, `prob` must be 0.2, 0.4, 0.6, 0.8, 0.9 or 0.95.")
    names, factors = term_form(batch.model, form)
    found *= factors[:, None]
    _blank_endless_moments(batch.model, found)
    index = pd.MultiIndex.from_product([batch.labels, names], names=[batch.dim, "term"])
    places = batch.places().iloc[np.arange(len(batch)).repeat(len(names))].set_axis(index)
    return pd.concat([places, pd.DataFrame(found.reshape(len(index), -1), index, columns)], axis=1)


def term_form(model: TaylorRegression, form: str) -> tuple[list[str], np.ndarray]:
    """The names of all parameters, and their factors from the tensors' entries."""
    layout, terms = model.parameters, model.terms
    names, factors = list(layout.names), np.ones(layout.size)
    if form == "beta":
        return names, factors
    if form == "derivative":
        labels = zip(terms.orders[1:], model.term_labels[1:], strict=True)
        names[: len(terms)] = ["f", *(f"d{order}f[{label}]" for order, label in labels)]
        factors[: len(terms)] = terms.factorial
    else:
        said = [f"`{name}`" if name in model.scales else name for name in model.covariates]
        names[: len(terms)] = [_product_name(said, term) for term in terms.indices]
        own = terms.multiplicity if form == "lm" else model.priors.per_step
        factors[: len(own)] = own
    if scatter := model.scatter_model:
        factors[layout.scatter] = term_form(scatter, form)[1][1:]
    if model.hierarchy:
        layout.by_varying(factors, factors[model.varying])
    return names, factors


def _product_name(names: list[str], term: tuple[int, ...]) -> str:
    """A term as R names it, such as ``x^2:z``."""
    powers = collections.Counter(term).items()
    factors = (names[i] if power == 1 else f"{names[i]}^{power}" for i, power in powers)
    return ":".join(factors) or "(Intercept)"
