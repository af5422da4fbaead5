"""A row of totals is refused by name, and rows that only resemble one are fitted."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import taylor_numpyro as tn
from taylor_numpyro.data.reading import read_table
from tests.examples import exact, line_data, line_model

ROWS = pd.DataFrame(line_data()).assign(shop=list("ababababab"))
SUMS = {"x": ROWS["x"].sum(), "y": ROWS["y"].sum(), "shop": "Total"}


def with_rows(*rows):
    return pd.concat([ROWS, *(pd.DataFrame([row]) for row in rows)], ignore_index=True)


def n_rows(data):
    return len(read_table(line_model(), data, response=True, missing="drop"))


@pytest.mark.parametrize(
    "holder",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.table,
        pd.DataFrame.to_xarray,
        pd.DataFrame.to_records,
        lambda frame: frame.to_dict("list"),
        lambda frame: dict(frame.items()),
        lambda frame: pl.from_pandas(frame).to_dict(),
        lambda frame: pa.table(frame.astype({"shop": "category"})),
        lambda frame: frame.set_index("shop"),
        lambda frame: frame.set_index("shop", append=True),
        lambda frame: {name: frame.set_index("shop")[name] for name in "xy"},
    ],
)
def test_a_total_is_named_though_the_model_does_not_use_its_label(holder):
    with pytest.raises(ValueError, match=r"position 10 is labeled 'Total' .*'y' is the sum"):
        exact(line_model(), holder(with_rows(SUMS)))


@pytest.mark.parametrize(
    "parts",
    [{"categoricals": {"shop": tn.Categorical("a", 5)}}, {"hierarchy": tn.Hierarchy("shop", 5)}],
)
def test_a_total_is_no_level_and_no_group(parts):
    with pytest.raises(ValueError, match="position 10 is labeled 'Total' in column 'shop'"):
        tn.fit(dataclasses.replace(line_model(), **parts), with_rows(SUMS))


def test_a_total_is_refused_in_a_batch_and_in_held_out_rows():
    with pytest.raises(ValueError, match="position 10 is labeled 'Total'"):
        tn.fit_groups(line_model(), with_rows(SUMS), group="shop")
    with pytest.raises(ValueError, match="position 10 is labeled 'Total'"):
        tn.check(exact(line_model(), ROWS), with_rows(SUMS))


def with_subtotals():
    parts = (rows for _, rows in ROWS.groupby("shop"))
    sums = (pd.concat([rows, rows[["x", "y"]].agg(["sum"]).assign(shop="Sum")]) for rows in parts)
    return pd.concat(sums, ignore_index=True)


@pytest.mark.parametrize(
    ("data", "position"),
    [
        (with_rows(SUMS | {"shop": " GRAND TOTAL:"}), 10),
        (with_rows(SUMS | {"shop": "Summe"}), 10),
        (with_rows(SUMS | {"shop": "All"}), 10),
        (with_rows(SUMS | {"x": np.nan}), 10),
        (with_rows(SUMS | {"x": 4.5}), 10),
        (with_rows(SUMS | {"y": ROWS["y"].mean()}), 10),
        (with_rows(SUMS).round(1), 10),
        (with_rows(SUMS).astype({"y": np.float32}), 10),
        (with_rows({"x": np.nan}, SUMS, {"x": np.nan}, {"shop": "Source: us"}), 11),
        (with_rows(SUMS)[::-1], 0),
        (with_subtotals(), 11),
        (pd.concat([with_subtotals(), pd.DataFrame([SUMS])]), 12),
    ],
)
def test_totals_as_spreadsheets_hold_them(data, position):
    with pytest.raises(ValueError, match=f"row at position {position} is labeled"):
        n_rows(data)


@given(st.integers(0, 999), st.integers(3, 300), st.sampled_from([0, 50]))
def test_the_sum_of_unrounded_values_is_seen_among_rounded_ones(seed, count, mean):
    y = np.random.default_rng(seed).normal(mean, 10, count)
    data = {"x": 1, "y": np.append(y, y.sum()).round(2), "name": [*range(count), "Total"]}
    with pytest.raises(ValueError, match=f"position {count} is labeled"):
        n_rows(data)


@pytest.mark.parametrize(
    "data",
    [
        with_rows({"x": 10, "y": 21.2, "shop": "Total"}),  # an oil company
        with_rows(SUMS | {"shop": "c"}),
        with_rows(SUMS | {"shop": "Sumatra"}),
        with_rows(SUMS).assign(shop="total"),  # what was measured
        {"x": [1, 2, 3, 6], "y": [4, 5, 7, 9], "shop": ["a", "b", "c", "Total"]},
        {"x": [1, 2, 3, 4], "y": [1, 2, 3, 6], "shop": ["a", "b", "c", "Total"]},
        {"x": [1, 2, 3, 4], "y": [0, 1, 0, 1], "shop": ["a", "b", "c", "Total"]},
        {"x": [1, 1, 1, 1, 1, 5], "y": [2, 3, 2, 4, 3, 9], "added": [*"abcde", "All"]},
        {"x": [5, 5, 5], "y": [1, 2, 3], "added": ["a", "b", "All"]},
        {"x": [-1, 1, -1, 1, 1, 1], "y": [2, 3, 2, 4, 3, 5], "shop": [*"abcde", "Total"]},
        {"x": [-2, -1, 1, 2, -3, 3, 0], "y": [2, 3, 2, 4, 3, 5, 4], "shop": [*"abcdef", "Total"]},
    ],
)
def test_honest_rows_are_kept(data):
    assert n_rows(data) == len(data["y"])
