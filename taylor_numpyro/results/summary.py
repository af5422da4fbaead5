"""A table of a fit, rounded to its uncertainty."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..diagnostics.convergence import convergence
from ..model import arguments
from ..model.regression import TaylorRegression
from ..runtime import chunks, map_threads
from .arrays import SAMPLE_DIMS
from .batch import STATISTICS, Batch, percents, read_batch, summarize
from .container import Result
from .layout import is_batch, read_result

_MAX_PRINTED = 200
_DIAGNOSTIC_FORMATS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}


class Summary(pd.DataFrame):
    """A numeric frame that prints each row to its own precision, not each column to one."""

    def _as_text(self) -> pd.DataFrame:
        decimals = self.attrs.get("decimals", {})
        cells = [
            [_cell(value, column, decimals.get(name)) for column, value in row.items()]
            for name, row in self.iterrows()
        ]
        return pd.DataFrame(cells, self.index, self.columns)

    def __repr__(self) -> str:
        return self._as_text().to_string(max_rows=_MAX_PRINTED)

    def _repr_html_(self) -> str:
        # The classes keep notebooks from reading a name with `$` as mathematics.
        classes = "tex2jax_ignore mathjax_ignore"
        return self._as_text().to_html(escape=True, classes=classes, max_rows=_MAX_PRINTED)


def summary(
    idata: Result,
    *,
    form: Literal["beta", "derivative", "lm", "step"] = "beta",
    prob: float = 0.9,
) -> pd.DataFrame:
    """A pandas table of every parameter, rounded to two digits of its uncertainty.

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
        the table is over (baseline or group, term), is not rounded, and has each fit's place, rows
        and flags in place of the diagnostics. For a Dataset it has the quantiles of the draws that
        are not NaN, and a column ``value`` for probabilities and for what does not vary by draw.

    >>> list(tn.summary(idata, form="lm").index[3:6])
    ['bookings', 'temperature^2', 'temperature:price']
    """
    arguments.choice("form", form, ("beta", "derivative", "lm", "step"))
    if not 0 < arguments.number("prob", prob) < 1:
        raise ValueError(f"`prob` must lie between 0 and 1, not {prob}.")
    levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    if isinstance(idata, xr.Dataset):
        return _answers(idata, levels)
    if is_batch(idata):
        return batch_summary(read_batch(idata), form, levels)
    fit = read_result(idata)
    names, factors = term_form(fit.model, form)
    draws = fit.flat.T * factors

    *quantiles, below, above = np.quantile(draws, [*levels, 0.16, 0.84], axis=0)
    moments = np.array([draws.mean(axis=0), draws.std(axis=0)])
    spread = (above - below) / 2
    if "nu" in fit.noise:  # Its upper tail is endless, so the lower side sets the digits.
        moments[:, -1], spread[-1] = np.nan, quantiles[1][-1] - below[-1]
    decimals = list(map(_decimals, spread, quantiles[1]))
    rows = np.vstack([moments, quantiles]).T.tolist()
    table = Summary(
        [[round(value, n) + 0.0 for value in row] for row, n in zip(rows, decimals, strict=True)],
        index=pd.Index(names, name="term"),
        columns=["mean", "sd", *percents(levels)],
    )
    found = convergence(draws.reshape(*fit.sample_shape, -1))
    table["ess_bulk"], table["ess_tail"] = found.ess_bulk.round(), found.ess_tail.round()
    table["r_hat"] = found.r_hat.round(3)
    table.attrs["decimals"] = dict(zip(names, decimals, strict=True))
    return table


def _decimals(spread: float, middle: float) -> int:
    """As many as show two digits of a spread."""
    return 1 - int(np.floor(np.log10(max(spread, np.spacing(abs(middle))))))


def _answers(answers: xr.Dataset, levels: list[float]) -> pd.DataFrame:
    rows: dict[str, list[float]] = {}
    decimals, blank = {}, [np.nan] * len(levels)
    for name, variable in answers.data_vars.items():
        others = [dim for dim in variable.dims if dim not in SAMPLE_DIMS]
        labels = list(itertools.product(*(variable[dim].values for dim in others)))
        values = variable.transpose(*others, ...).values.reshape(len(labels), -1)
        for label, draws in zip(labels, values, strict=True):
            row = f"{name}[{','.join(map(str, label))}]" if label else str(name)
            if draws.dtype.kind == "b":
                rows[f"P({row})"] = [*blank, round(draws.mean(), 3)]
            elif draws.dtype.kind not in "fiu":
                shares = pd.Series(draws).value_counts(normalize=True).round(3)
                rows |= {f"P({row} is {kind})": [*blank, share] for kind, share in shares.items()}
            elif len(others) == variable.ndim or np.isnan(draws).all():
                rows[row] = [*blank, float(f"{draws[0]:.7g}")]
            else:
                ends = np.nanquantile(draws, [*levels, 0.16, 0.84], method="nearest")
                *found, below, above = ends.tolist()  # As floats, infinity less itself is quiet.
                spreads = (
                    min(above - found[1], found[1] - below),
                    (found[-1] - found[0]) / 2,
                    abs(found[1]) / 1e4,
                    1,
                )
                spread = next(
                    each for each in spreads if 1e-9 * abs(found[0]) < each < np.inf or each == 1
                )
                decimals[row] = _decimals(spread, np.nan_to_num(found[1], posinf=0, neginf=0))
                rows[row] = [*np.round(found, decimals[row]), np.nan]
    table = Summary(list(rows.values()), list(rows), [*percents(levels), "value"])
    table.attrs["decimals"] = decimals
    return table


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
    if "nu" in batch.model.family.parameters:
        found[:, -1, :2] = np.nan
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
        names[: len(terms)] = [
            ":".join(said[i] + f"^{t.count(i)}" * (t.count(i) > 1) for i in dict.fromkeys(t))
            or "(Intercept)"
            for t in terms.indices
        ]
        own = terms.multiplicity if form == "lm" else model.priors.per_step
        factors[: len(own)] = own
    if scatter := model.scatter_model:
        factors[layout.scatter] = term_form(scatter, form)[1][1:]
    if model.hierarchy:
        layout.by_varying(factors, factors[model.varying])
    return names, factors


def _cell(value: Any, column: Any, decimals: int | None) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float) or decimals is None:
        return str(value)
    if column in _DIAGNOSTIC_FORMATS:
        return format(value, _DIAGNOSTIC_FORMATS[column])
    if -6 <= decimals <= 8 or value == 0:
        return f"{value:.{max(decimals, 0) * (decimals <= 8)}f}"
    return f"{value:.{min(max(decimals + int(np.floor(np.log10(abs(value)))), 0), 16)}e}"
