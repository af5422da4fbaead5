"""How far each covariate, and each term, moves f over the neighborhood."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr

from .. import arguments
from ..data.table import read_setting
from ..model.regression import TaylorRegression
from ..polynomial.terms import Terms
from ..results.arrays import SAMPLE_DIMS, Fit, as_index
from ..results.container import Result
from ..results.layout import read_result
from ..runtime import map_threads, numerics

_GRID = 33
_SETTINGS = 128


def relevance(idata: Result, size: float) -> xr.Dataset:
    """The posterior of how far f moves over the neighborhood, in the response's units.

    A term's move is its greatest value in the neighborhood less its least. A covariate's is the
    same for f, as that covariate crosses its range and the others stand wherever it matters most,
    so that a pure interaction counts. Noise can only add to a move: where the data say little, it
    is large, and the covariate cannot be ruled out. A 0/1 covariate takes no values in between.
    A categorical's move is the widest gap between two of its levels, and a linear column's is over
    its range. Under a link all moves are of f, not of mu.

    Args:
        idata: A result.
        size: The least move that would matter to you, in the response's units.

    Returns:
        ``covariate_move`` over (chain, draw, covariate) and ``term_move`` over (chain, draw,
        term), with ``covariate_probability`` and ``term_probability`` that each exceeds ``size``.

    >>> tn.relevance(idata, size=200)["covariate_probability"].values.round(1)
    array([1., 1., 1.])
    """
    fit, size = read_result(idata), arguments.positive("size", size)
    model, n_terms = fit.model, len(fit.model.terms)
    pairs = zip(model.covariates.values(), fit.neighborhood, strict=True)
    box = np.array([covariate.offset(ends) for covariate, ends in pairs])
    with numerics():
        weights = fit.coefficients[:, :n_terms] * model.terms.multiplicity
        binary = np.array([np.isin(fit.table.column(i), (0, 1)).all() for i in range(len(box))])
        binary &= (fit.neighborhood == (0, 1)).all(axis=1)
        levels = [
            fit.polynomial_at(at).coefficients[:, model.terms.places] for at in _settings(model)
        ]

        def covariate_move(index: int) -> np.ndarray:
            return np.max([_covariate_move(g, model.terms, box, binary, index) for g in levels], 0)

        ranges = [1 if t.covariate is None else np.ptp(box[t.covariate]) for t in model.level_terms]
        ranges += np.ptp(fit.table.named(model.linear), axis=1).tolist()
        others = np.abs(fit.coefficients[:, n_terms:]) * ranges
        linear = others[:, len(model.level_terms) :]
        by_term = (np.abs(weights) * _monomial_ranges(model.terms, box))[:, 1:]
        by_level = (_categorical_move(fit, box, index) for index in range(len(model.categoricals)))
        moves = {
            "covariate": np.column_stack(
                [*map_threads(covariate_move, range(len(box))), *by_level, linear]
            ),
            "term": np.hstack([by_term, others]),
        }
    variables: dict[str, tuple] = {}
    for dim, move in moves.items():
        variables[f"{dim}_move"] = (
            (*SAMPLE_DIMS, dim),
            move.reshape(*fit.sample_shape, move.shape[1]),
        )
        variables[f"{dim}_probability"] = dim, np.mean(move > size, axis=0)
    labels = {
        "covariate": (*model.covariates, *model.categoricals, *model.linear),
        "term": model.parameters.names[1 : model.n_coefficients],
    }
    return xr.Dataset(
        variables, fit.samples | {dim: as_index(each) for dim, each in labels.items()}
    )


def relevance_table(idata: Result, size: float) -> pd.DataFrame:
    """``relevance`` as a table: each move's quantiles, and its probability of exceeding ``size``.

    >>> tn.relevance_table(idata, size=200).loc["covariate"].columns.tolist()
    ['5%', '50%', '95%', 'probability']
    """
    found, tables = relevance(idata, size), {}
    for dim in ("covariate", "term"):
        quantiles = np.quantile(found[f"{dim}_move"].values, [0.05, 0.5, 0.95], axis=(0, 1))
        table = pd.DataFrame(
            np.reshape(quantiles, (3, -1)).T, found.indexes[dim], ["5%", "50%", "95%"]
        )
        table = table.map(lambda move: float(f"{move:.3g}"))
        tables[dim] = table.assign(probability=found[f"{dim}_probability"].values.round(3))
    return pd.concat(tables, names=["kind", "name"])


def _settings(model: TaylorRegression) -> list[np.ndarray]:
    """The combinations of levels that have slopes of their own, or the first of them."""
    codes = [range(len(each.known) if each.slopes else 1) for each in model.categoricals.values()]
    rest = read_setting(model, "", None)[len(model.covariates) + len(codes) :]
    combinations = itertools.islice(itertools.product(*codes), _SETTINGS)
    return [np.r_[model.center, each, rest] for each in combinations]


def _categorical_move(fit: Fit, box: np.ndarray, index: int) -> np.ndarray:
    """The widest gap between two levels, anywhere in the box: (S,)."""
    count = len(list(fit.model.categoricals.values())[index].known)
    planes = np.zeros((count, 1 + len(box), fit.flat.shape[1]))
    for shift, term in zip(fit.level_draws, fit.model.level_terms, strict=True):
        if term.categorical == index:
            planes[term.code, 0 if term.covariate is None else 1 + term.covariate] = shift
    if not planes[:, 1:].any():
        return np.ptp(planes[:, 0], axis=0)
    middle, reach = box.mean(axis=1), np.ptp(box, axis=1) / 2
    gaps = (planes - plane for plane in planes)
    return np.max(
        [(g[:, 0] + middle @ g[:, 1:] + reach @ np.abs(g[:, 1:])).max(0) for g in gaps], 0
    )


def _monomial_ranges(terms: Terms, box: np.ndarray) -> np.ndarray:
    """The greatest value of each monomial in a box of offsets (M, 2), less its least."""
    extremes = np.ones((2, len(terms)))
    for (low, high), powers in zip(box, terms.exponents.T, strict=True):
        candidates = np.array([low, high, np.clip(0, low, high)])[:, None] ** powers
        products = (extremes[:, None] * candidates).reshape(6, -1)
        extremes = np.array([products.min(axis=0), products.max(axis=0)])
    return extremes[1] - extremes[0]


def _covariate_move(
    entries: np.ndarray, terms: Terms, box: np.ndarray, binary: np.ndarray, index: int
) -> np.ndarray:
    """The widest range of f along one covariate, among some settings of the others: (S,)."""
    own = np.flatnonzero(terms.exponents[:, index])
    weights, exponents = entries[:, own] * terms.multiplicity[own], terms.exponents[own]
    along = (
        np.linspace(box[index, 0], box[index, 1], 2 if binary[index] else _GRID)
        ** exponents[:, [index]]
    )
    partners = [[i for i in terms.indices[at] if i != index] for at in own]

    def spread(settings: np.ndarray) -> np.ndarray:
        factors = np.ones((len(settings), len(own)))
        for at, others in enumerate(partners):
            factors[:, at] = settings[:, others].prod(axis=1)
        return np.ptp((weights * factors) @ along, axis=1)

    # Up to order 2 the others only tilt the slope, so one of two opposite corners is the widest.
    pairs = np.flatnonzero(terms.orders[own] == 2)
    rising = weights[:, pairs] @ exponents[pairs] > 0
    settings = [np.where(side, box[:, 1], box[:, 0]) for side in (rising, ~rising)]
    if terms.order > 2 and len(box) > 1:
        places = np.random.default_rng(0).choice(
            [0, 0, 0.25, 0.5, 0.75, 1, 1], (_SETTINGS, len(box))
        )
        places[:, binary] = places[:, binary].round()
        places[:, index] = 0
        settings += list((box[:, 0] + np.unique(places, axis=0) * np.ptp(box, axis=1))[:, None])
    return np.max([spread(setting) for setting in settings], axis=0)
