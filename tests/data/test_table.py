"""Data as people hold it gives the same draws as clean data, or an error that names the cause."""

import ast
import datetime
import decimal
import io
import re
import subprocess
import sys

import jax.numpy as jnp
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from taylor_numpyro.data.reading import read_table
from tests.examples import coefficients, exact, line_data, line_model

X, Y = line_data()["x"], (line_data()["y"] * 64).round() / 64  # exact in float32
CLEAN = {"x": X, "y": Y}
FRAME = pd.DataFrame(CLEAN)


def with_cell(value):
    return CLEAN | {"x": [*X[:3], value, *X[4:]]}


def along_rows(values, **coords):
    return xr.DataArray(values, {name: ("row", each) for name, each in coords.items()}, "row")


SAME = {
    "lists": {"x": list(range(10)), "y": Y.tolist()},
    "jax": {"x": jnp.asarray(X), "y": jnp.asarray(Y)},
    "pandas": FRAME,
    "polars": pl.DataFrame(CLEAN),
    "pyarrow": pa.table(CLEAN),
    "pyarrow in chunks": pa.concat_tables([pa.table(FRAME[:4]), pa.table(FRAME[4:])]),
    "pyarrow arrays": {name: pa.array(values) for name, values in CLEAN.items()},
    "pandas on pyarrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "narwhals": nw.from_native(pa.table(CLEAN)),
    "data arrays": {"x": along_rows(X, row=-X), "y": along_rows(Y, row=-X)},
    "unused entries": CLEAN | {"about": {"by": "me"}, "unit": "Total", "tags": ["Total"]},
    "unused namesakes": FRAME.assign(note="a")[["x", "note", "y", "note"]],
    "typeset": CLEAN | {"x": ["\N{MINUS SIGN}0", "１．０", *X[2:]]},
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
        pa.table(with_cell(None)),
        pa.table(CLEAN | {"x": pa.array(with_cell(None)["x"]).dictionary_encode()}),
        pd.DataFrame(with_cell(None)).astype({"x": "category"}),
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
        (pa.table(CLEAN | {"x": DAYS}), "'x' holds dates"),
        (FRAME.assign(x=DAYS.to_period()), "'x' holds dates"),
        ({"x;y": ["1;2"]}, "another separator"),
        (CLEAN | {"y": np.ones((10, 2))}, r"'y' has shape \(10, 2\)"),
        (CLEAN | {"y": Y[:9]}, "'x' has 10, 'y' has 9"),
        (CLEAN | {"y": Y[:1]}, "'x' has 10, 'y' has 1"),
        (CLEAN | {"y": 3.0}, "'y' is a single number"),
        (FRAME.assign(x=np.nan), "'x' is empty"),
        ({"x": [], "y": []}, "no rows"),
        ({"x": [np.nan], "y": [None]}, "no rows"),
        (FRAME[["x", "x", "y"]], "several columns named 'x'"),
        ({"x": FRAME["x"], "y": FRAME["y"][::-1]}, "different indexes"),
        ({"x": along_rows(X, row=X), "y": along_rows(Y, row=X)[::-1]}, "'x' and 'y' have diff"),
        ({"x": along_rows(X, site=X), "y": along_rows(Y, site=X)[::-1]}, "coordinates"),
        ({"x": FRAME["x"], "y": along_rows(Y, row=X)[::-1]}, "different indexes"),
        (xr.Dataset({"x": ("a", X), "y": ("b", Y)}, {"a": X, "b": -X}), "different indexes"),
        (pa.table([X, X, Y], names=["x", "x", "y"]), "'x' 2 times"),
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


def test_uint8_below_the_baseline_does_not_wrap():
    model = line_model(covariate=tn.Covariate(9, 9))
    found, expected = (exact(model, CLEAN | {"x": X.astype(t)}) for t in (np.uint8, float))
    assert_array_equal(coefficients(found), coefficients(expected))


@pytest.mark.parametrize("form", ["repeated index", "multi-index", "pyarrow"])
def test_predictions_come_back_in_the_rows_order(form):
    idata = exact(line_model(), CLEAN)
    assert tn.predict(idata, SAME[form]).equals(tn.predict(idata, {"x": X}))


@pytest.mark.parametrize("form", ["pandas", "polars", "pyarrow", "xarray"])
def test_numeric_columns_are_not_copied(form):
    table = read_table(line_model(), SAME[form], response=True)
    assert np.shares_memory(table.y(), np.asarray(SAME[form]["y"]))


def test_an_unused_column_of_a_file_is_never_loaded(tmp_path):
    np.savez(tmp_path / "data.npz", **CLEAN, notes=np.full(10, None))  # which needs pickle
    with np.load(tmp_path / "data.npz") as data:
        assert_array_equal(read_table(line_model(), data, response=True).y(), Y)


def test_arrays_are_read_without_a_frame_library():
    code = (
        "import sys, numpy as np, taylor_numpyro as tn;"
        "from taylor_numpyro.data.reading import read_table;"
        "prior = tn.ContainmentPrior((0, 1), 1, sigma=1);"
        "model = tn.TaylorRegression('y', {'x': tn.Covariate(0, 1)}, 1, prior);"
        "read_table(model, dict.fromkeys('xy', np.arange(5.0)), response=True);"
        "assert not {'pandas', 'narwhals'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def refusal(data, model=None):
    with pytest.raises(ValueError, match=r"[Cc]olumn") as caught:
        exact(model or line_model(), data)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("1,5", "Read the file with decimal=',' in"),
        ("$258.56", "Strip the unit, as `data['x'].str.replace('$', '')`"),
        ("12 %", "Strip the unit, as `data['x'].str.replace(' %', '')`"),
        ("(4.5)", "If it is an accountant's negative"),
        ("#DIV/0!", "If it marks a missing value, read the file with na_values=['#DIV/0!']"),
        ("-", "If it marks a missing value"),
        ("<4.5", "It is censored"),
        ("01.02.2024", "It looks like a date"),
        ("2024-02-01", "It looks like a date"),
        ("X", "That row repeats the header"),
        ("Total", "That looks like a row of totals"),
        ("$", "Correct it, or drop the row"),
        ("kg", "Correct it, or drop the row"),
    ],
)
def test_text_gets_the_advice_that_fits_it_first(text, advice):
    expected = f"'x' holds {text!r} at position 3, which is not a real number. {advice}"
    assert expected in refusal(with_cell(text))


def test_a_comma_is_judged_by_the_other_cells():
    assert "may mark decimals or thousands" in refusal(CLEAN | {"x": ["1,234", "7"] * 5})
    assert "file with thousands=',' in" in refusal(CLEAN | {"x": ["1,234", "7.5"] * 5})
    assert "file with decimal=',' in" in refusal(CLEAN | {"x": ["1,234", "7,5"] * 5})


def test_a_column_of_words_is_sent_to_categoricals():
    assert "number. Put an input that is a label in" in refusal(CLEAN | {"x": ["lo", "hi"] * 5})


def read_as_advised(text, model, **options):
    """The file read again with the options that its refusal names."""
    message = refusal(pd.read_csv(io.StringIO(text), **options), model)
    advised = re.findall(
        r"(sep|decimal|thousands|header|na_values)=(\d+|\[.*?\]|'.+?'|\"'\")", message
    )
    options |= {name: ast.literal_eval(value) for name, value in advised}
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize("marks", [("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")])
def test_the_advice_on_digits_reads_them(marks):
    model, y = line_model(intercept=(-1e4, 3e4), delta_f=2e4, sigma=2e3), 1000 * Y
    cells = [
        f"{value:,}".translate(str.maketrans(dict(zip(",.", marks, strict=True)))) for value in y
    ]
    text = pd.DataFrame({"x": X.astype(int), "y": cells}).to_csv(sep=";")
    assert_array_equal(read_as_advised(text, model, sep=";")["y"], y)


@pytest.mark.parametrize(
    "cells",
    [["$258.56", "$1,200.50"], ["258,56 €", "1.200,50 €"], ["258.56kg", "1200.5kg"]],
)
def test_the_advice_on_units_reads_them(cells):
    data = pd.DataFrame({"x": [0, 1], "y": cells})
    stripped = eval(re.search(r"`(.*?)`", refusal(data))[1], {"data": data})
    table = read_table(line_model(), data.assign(y=stripped), response=True)
    assert_array_equal(table.y(), [258.56, 1200.5])


CSV = FRAME.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Yield of x,\n" + CSV, "title row"),
        ("Trial 7\n" + CSV, "title row"),
        ("Trial 7,\n\n,\nby Ann,\n" + CSV, "title row"),
        (CSV.replace(",", ";"), "another separator"),
        (CSV.replace(",", "\t"), "another separator"),
        (CSV.replace(",", "  "), "another separator"),
        (CSV + "10,#DIV/0!\n", "missing value"),
    ],
)
def test_a_misread_file_is_named_and_the_advice_reads_it(text, cause):
    assert cause in refusal(pd.read_csv(io.StringIO(text)))
    idata = exact(line_model(), read_as_advised(text, line_model()), missing="drop")
    assert_array_equal(coefficients(idata), coefficients(exact(line_model(), CLEAN)))


def test_a_title_row_is_seen_in_any_frame():
    assert "title row" in refusal(pl.read_csv(io.StringIO("Trial 7,\n" + CSV)))
    assert "header=0" in refusal(pd.read_csv(io.StringIO(CSV), header=None))
    assert "no header" in refusal(pd.read_csv(io.StringIO(CSV), skiprows=1))


@pytest.mark.parametrize("t", [DAYS.to_numpy(), pd.Series(DAYS), pl.Series(DAYS.to_numpy())])
def test_the_advice_on_dates_gives_days(t):
    code = re.search(r"`(.*?)`", refusal(CLEAN | {"x": t}))[1]
    assert_array_equal(eval(code, {"np": np, "t": t, "start": t[0]}), X)
    with pytest.raises(ValueError, match=r"Covariate holds dates.*elapsed time"):
        tn.Covariate(t[0], 1)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", tn.Binomial("n")])
def test_a_count_may_miss_a_whole_number_by_rounding(family):
    model = line_model(1, family, intercept=(-5, 5), delta_f=2, sigma=None)
    data = {
        "x": X[:4],
        "n": [100, 0.57 * 100, 9, 9],
        "y": [0.29 * 100, 0.07 * 100, 0, 0.3 - 0.1 * 3],
    }
    table = read_table(model, data, response=True)
    assert_array_equal(table.y(), [29, 7, 0, 0])
    if table.given():
        assert_array_equal(table.given()["trials"], [100, 57, 9, 9])
    for near in (29.001, 1e-7, 1e12 + 0.5):
        with pytest.raises(ValueError, match=r"'y' holds .* at position 0"):
            read_table(model, data | {"n": 1e13, "y": [near, 1, 1, 1]}, response=True)
