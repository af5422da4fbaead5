"""Data as people hold it gives the same draws as clean data, or an error that names the cause."""

import datetime
import decimal
import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from tests.examples import coefficients, exact, line_data, line_model

X, Y = line_data()["x"], (line_data()["y"] * 64).round() / 64  # exact in float32
CLEAN = {"x": X, "y": Y}
FRAME = pd.DataFrame(CLEAN)


def with_cell(value):
    return CLEAN | {"x": [*X[:3], value, *X[4:]]}


SAME = {
    "lists": {"x": list(range(10)), "y": Y.tolist()},
    "jax": {"x": jnp.asarray(X), "y": jnp.asarray(Y)},
    "pandas": FRAME,
    "polars": pl.DataFrame(CLEAN),
    "xarray": FRAME.to_xarray(),
    "records": FRAME.to_records(),
    "series": dict(FRAME.items()),
    "uint8": CLEAN | {"x": X.astype(np.uint8)},
    "nullable": FRAME.convert_dtypes(),
    "object": FRAME.astype(object),
    "categorical": FRAME.astype({"x": "category"}),
    "decimal": CLEAN | {"y": [decimal.Decimal(value) for value in Y]},
    "numbers as text": FRAME.astype(str),
    "unused gaps": FRAME.assign(note=np.nan, label="a"),
    "column vector": CLEAN | {"y": Y[:, None]},
    "repeated index": FRAME.set_axis([7, 2, 2, 0, 1, 1, 9, 9, 3, 3]),
    "multi-index": FRAME.set_axis(pd.MultiIndex.from_product([["b", "a"], range(5)])),
    "empty rows": pd.read_csv(io.StringIO(FRAME.to_csv(index=False) + ",\n,\n")),
    "blank cells": {"x": ["", *X], "y": [" ", *Y]},
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_draws(form, tmp_path):
    idata = exact(line_model(), SAME[form])
    assert_array_equal(coefficients(idata), coefficients(exact(line_model(), CLEAN)))
    tn.save(idata, tmp_path / "fit.nc")
    assert_array_equal(tn.load(tmp_path / "fit.nc").observed_data["y"], Y)


def test_small_integers_are_cast_before_arithmetic():
    model, x = line_model(covariate=tn.Covariate(50, 90)), np.array([-90, 0, 50, 90])
    found, expected = (exact(model, {"x": x.astype(t), "y": Y[:4]}) for t in (np.int8, float))
    assert_array_equal(coefficients(found), coefficients(expected))


def test_a_huge_offset_in_x_changes_nothing():
    moved = exact(line_model(covariate=tn.Covariate(1e12 + 4.5, 4.5)), CLEAN | {"x": X + 1e12})
    assert_array_equal(coefficients(moved), coefficients(exact(line_model(), CLEAN)))


def test_true_is_one():
    found, expected = (exact(line_model(), CLEAN | {"y": (Y > 9).astype(t)}) for t in (bool, float))
    assert_array_equal(coefficients(found), coefficients(expected))


@pytest.mark.parametrize(
    "data",
    [
        with_cell(np.nan),
        with_cell(None),
        with_cell(pd.NA),
        CLEAN | {"x": np.ma.masked_equal(X.astype(int), 3)},
        pd.DataFrame(with_cell(None)).convert_dtypes(),
        pl.DataFrame(with_cell(None)),
    ],
)
def test_a_missing_cell_is_an_error_or_is_dropped(data):
    with pytest.raises(ValueError, match=r"1 in 'x', the first at position 3.*missing=\"drop\""):
        exact(line_model(), data)
    idata = exact(line_model(), data, missing="drop")
    assert_array_equal(idata.observed_data["obs"], [0, 1, 2, 4, 5, 6, 7, 8, 9])
    assert_array_equal(coefficients(idata), coefficients(exact(line_model(), FRAME.drop(3))))


DAYS = pd.date_range("2020-01-01", periods=10)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_cell(-np.inf), "'x' holds -inf at position 3"),
        (with_cell("1,5"), "'x' holds '1,5'.*decimal"),
        (with_cell("1_5"), "'x' holds '1_5'"),
        (with_cell(1j), "'x' holds .*j"),
        (with_cell([1, 2]), "'x' is ragged"),
        (with_cell(datetime.date(2020, 1, 1)), "'x' holds dates.*2020-01-01.*elapsed time"),
        (FRAME.assign(x=DAYS), "'x' holds dates.*2020-01-01.*stated unit"),
        (FRAME.assign(x=DAYS.tz_localize("UTC")), "'x' holds dates"),
        (FRAME.assign(x=DAYS - DAYS[0]), "'x' holds dates or durations"),
        (pl.DataFrame(CLEAN | {"x": DAYS.date.tolist()}), "'x' holds dates"),
        ({"X ": X, "y": Y}, "no column 'x'. Did you mean 'X '"),
        ({"x;y": ["1;2"]}, "another separator"),
        (CLEAN | {"y": np.ones((10, 2))}, r"'y' has shape \(10, 2\)"),
        (CLEAN | {"y": Y[:9]}, "'x' has 10, 'y' has 9"),
        (CLEAN | {"y": Y[:1]}, "'x' has 10, 'y' has 1"),
        (CLEAN | {"y": 3.0}, "'y' is a single number"),
        ({"x": [], "y": []}, "no rows"),
        ({"x": [np.nan], "y": [None]}, "no rows"),
        (FRAME[["x", "x", "y"]], "several columns named 'x'"),
        ({"x": FRAME["x"], "y": FRAME["y"][::-1]}, "different indexes"),
        (CLEAN | {"x": X * 1e200}, "overflows"),
        (pl.LazyFrame(CLEAN), "collect"),
        (FRAME.to_numpy(), "must map column names"),
    ],
)
def test_bad_data_is_refused_by_name(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        exact(line_model(), data)


def test_rows_must_suit_the_covariate():
    with pytest.raises(ValueError, match="'x' must be above 0 under a log transform, but has 0"):
        exact(line_model(covariate=tn.Covariate(4, 1, transform="log")), CLEAN)
    with pytest.raises(ValueError, match="'x' is outside its neighborhood, 0 to 7, in 2 of 10"):
        exact(line_model(covariate=tn.Covariate(4, 4, neighborhood=(0, 7))), CLEAN)
    on_the_edge = line_model(covariate=tn.Covariate(0.15, 0.15, neighborhood=(0, 0.3)))
    assert exact(on_the_edge, {"x": 0.1 * X[:4], "y": Y[:4]}).constant_data["n_obs"] == 4
