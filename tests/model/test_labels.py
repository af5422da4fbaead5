"""One rule for labels serves categoricals, hierarchies and ``fit_groups``."""

import dataclasses
import datetime
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from taylor_numpyro.data.reading import read_table
from tests.examples import exact, line_model

MODEL = line_model(1, intercept=(-50, 50))
POOLED = dataclasses.replace(MODEL, hierarchy=tn.Hierarchy("g", 50))
CODES, X = np.arange(48) % 4, np.linspace(0, 9, 48)
SHIFTS = np.array([0, 5, 10, 15])
ROWS = {"x": X, "y": SHIFTS[CODES] + X + np.random.default_rng(0).normal(0, 0.1, 48)}

IDS = [1234567890123456789 + step for step in range(4)]
OSLO = pd.date_range("2020-03-27", periods=4, tz="Europe/Oslo")  # Its clocks change on the 29th.
HOURS = pd.date_range("2020-10-25 01:00", periods=4, freq="h", tz="Europe/Oslo")  # 02:00 twice
DAYS = pd.to_timedelta([1, 2, 3, 10], unit="D")
TENTHS = [0.1, 0.2, 0.3, 0.7]


def with_categorical(reference, **options):
    return dataclasses.replace(MODEL, categoricals={"g": tn.Categorical(reference, 50, **options)})


def pooled_codes(data, model=POOLED, **options):
    """The groups as a hierarchy sees them. Reading alone tells, and compiles nothing."""
    table = read_table(model, data, response="y" in data, **options)
    return table.groups(), table.model


def both_fits(data, reference):
    alone = tn.fit_groups(MODEL, data, group="g", sampler="exact")
    return exact(with_categorical(reference), data), alone


def shifts(idata, labels):
    return tn.predict(idata, {"x": 4, "g": labels})["mu"].mean(("chain", "draw")) - 4


def padded(labels):
    """The rows with these labels, and an empty one."""
    return {name: [*values, None] for name, values in ROWS.items()} | {
        "g": [*(labels[code] for code in CODES), None]
    }


@pytest.mark.parametrize(
    "holder",
    [
        dict,
        pl.DataFrame,
        pa.table,
        lambda data: pa.table(data | {"g": pa.array(data["g"]).dictionary_encode()}),
        lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
        lambda data: pd.DataFrame(data | {"g": pd.array(data["g"], "Int64")}),
        lambda data: pd.DataFrame(data | {"g": pd.array(data["g"], "UInt64").astype("category")}),
        lambda data: data | {"g": pa.array(data["g"])},
        lambda data: data | {"g": pl.Series(data["g"])},
        lambda data: data | {"g": np.ma.masked_equal([each or 0 for each in data["g"]], 0)},
    ],
)
def test_long_ids_beside_a_blank_stay_apart(holder, tmp_path):
    data = holder(padded(IDS))
    assert_array_equal(read_table(POOLED, data, response=True).groups(), CODES)
    for idata in both_fits(data, IDS[0]):
        tn.save(idata, tmp_path / "fit.nc")
        assert_allclose(shifts(tn.load(tmp_path / "fit.nc"), IDS), SHIFTS, atol=0.2)


@pytest.mark.parametrize("ids", [IDS, [10**18 + step for step in range(4)]])
def test_ids_that_pandas_has_already_merged_are_refused_with_a_cure(ids):
    text = pl.DataFrame(padded(ids)).write_csv()
    with pytest.raises(ValueError, match=r"lost its last digits.*dtype=\{'g': str\}"):
        tn.fit_groups(MODEL, pd.read_csv(io.StringIO(text)), group="g")
    assert_array_equal(pooled_codes(pd.read_csv(io.StringIO(text), dtype={"g": str}))[0], CODES)


def test_huge_round_quantities_are_labels():
    doping = np.array([1e16, 2.5e17, 1e18, 3e19])
    assert_array_equal(pooled_codes(ROWS | {"g": doping[CODES]})[0], CODES)


@pytest.mark.parametrize(
    "holder", [pa.table, lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_a_null_in_an_arrow_dictionary_is_no_label(holder):
    labels = pa.array([None, *np.array(list("abcd"))[CODES[1:]]]).dictionary_encode()
    with pytest.raises(ValueError, match="1 in 'g', the first at position 0"):
        exact(with_categorical("a"), holder(ROWS | {"g": labels}))


SAME = {
    "arithmetic": (TENTHS, [1 - 0.9, 0.2, 0.1 + 0.2, 0.1 * 7]),
    "whole numbers": ([7, 29, 57, 58], [0.07 * 100, 0.29 * 100, 57.0, "58"]),
    "float32": (TENTHS, np.float32(TENTHS)),
    "cast from float32": (TENTHS, np.float32(TENTHS).astype(float)),
    "zones": (OSLO, OSLO.tz_convert("UTC")),
    "polars": (OSLO, pl.from_pandas(OSLO.to_series())),
    "pyarrow": (OSLO.tz_convert("Asia/Tokyo"), pa.chunked_array([pa.array(OSLO)])),
    "ISO text": (OSLO, OSLO.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")),
    "NumPy's UTC": (OSLO, OSLO.tz_convert(None).to_numpy()),
    "local dates": (OSLO, OSLO.date),
    "a repeated hour": (HOURS, HOURS.tz_convert("UTC")),
    "durations": (DAYS, [datetime.timedelta(days) for days in (1, 2, 3, 10)]),
    "accents": (["a", "b", "c", "\u00e9"], [" a", "b\t", "c\xa0", "e\u0301"]),
}


def spread(labels):
    if isinstance(labels, list):
        return [labels[code] for code in CODES]
    return labels.gather(CODES) if isinstance(labels, pl.Series) else labels.take(CODES)


def one_by_one(labels):
    return labels.to_pylist() if isinstance(labels, pa.ChunkedArray) else list(labels)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("case", SAME)
def test_what_means_the_same_is_found_everywhere(case, step):
    fitted, asked = SAME[case][::step]
    data, singles = ROWS | {"g": spread(fitted)}, one_by_one(asked)
    idata, batch = both_fits(data, singles[0])
    assert_allclose([shifts(idata, asked), shifts(batch, asked)], [SHIFTS] * 2, atol=0.2)
    assert tn.select(batch, singles[2]).posterior["alpha"].mean() == pytest.approx(14.5, abs=0.2)
    line = tn.prediction_table(idata, "x", at={"g": singles[3]})
    assert line.equals(tn.prediction_table(idata, "x", at={"g": one_by_one(fitted)[3]}))

    model = pooled_codes(data)[1]
    assert_array_equal(pooled_codes({"x": 4, "g": asked}, model, new_groups=True)[0], range(4))


@pytest.mark.parametrize("case", ["arithmetic", "whole numbers", "float32", "zones", "accents"])
def test_what_means_the_same_in_one_column_is_one_label(case):
    first, second = (spread(one_by_one(each)) for each in SAME[case])
    data = ROWS | {"g": first[:24] + second[24:]}
    assert_array_equal(pooled_codes(data)[0], CODES)
    idata, batch = both_fits(data, first[0])
    assert_allclose(idata.posterior["shift"].mean(("chain", "draw")), SHIFTS[1:], atol=0.2)
    assert_array_equal(batch.constant_data["n_obs"], [12] * 4)


def test_bounds_and_listed_levels_follow_the_rule():
    each = tn.Categorical(0.1, {0.1 + 0.2: 5}, levels=[np.float32(0.1), 0.3, 0.1 + 0.2])
    assert (each.levels, dict(each.delta_f)) == (("0.1", "0.3"), {"0.3": 5})


ALIKE = [
    (7, "007"),
    ("010", 10),
    ("1.1", "1.10"),
    (True, "1"),
    ("north", "North"),
    ("north", "nor\u200bth"),
    ("north", "\ufeffnorth"),
    ("north", "north\ufe0f"),
    ("north", "north\x1a"),
    ("far north", "far\xa0north"),
    ("far north", "far  north"),
]


def assert_shows_both(pair, call, *args, **options):
    with pytest.raises(ValueError, match=r"looks? like") as caught:
        call(*args, **options)
    assert all(ascii(str(label)) in str(caught.value) for label in pair)


@pytest.mark.parametrize("pair", ALIKE, ids=ascii)
def test_what_only_looks_the_same_is_refused_in_a_fit(pair):
    data = ROWS | {"g": spread(["a", "b", *pair])}
    assert_shows_both(pair, exact, with_categorical("a"), data)
    assert_shows_both(pair, tn.fit, POOLED, data)
    assert_shows_both(pair, tn.fit_groups, MODEL, data, group="g")
    listed = with_categorical("a", levels=["a", "b", *map(str, pair)])
    assert_allclose(shifts(exact(listed, data), list(pair)), SHIFTS[2:], atol=0.2)


@pytest.mark.parametrize("pair", ALIKE[:6], ids=ascii)
def test_what_only_looks_like_a_known_label_is_refused(pair):
    data, point = ROWS | {"g": spread(["a", "b", "c", pair[0]])}, {"x": 4, "g": pair[1]}
    idata, batch = both_fits(data, "a")
    assert_shows_both(pair, tn.predict, idata, point)
    assert_shows_both(pair, tn.predict, batch, point)
    assert_shows_both(pair, tn.select, batch, pair[1])
    assert_shows_both(pair, tn.prediction_table, idata, "x", at={"g": pair[1]})
    assert_shows_both(pair, pooled_codes, point, pooled_codes(data)[1], new_groups=True)


def test_a_time_without_a_zone_is_refused_where_its_two_readings_differ():
    idata = exact(with_categorical(HOURS[0]), ROWS | {"g": spread(HOURS)})
    with pytest.raises(ValueError, match=r"could be the known '.*01:00:00\+02:00' or '.*02:00:00"):
        tn.predict(idata, {"x": 4, "g": "2020-10-25 01:00"})


def test_labels_that_truly_differ_stay_apart():
    labels = ["12E3", "120E2", "a b", "ab", "-1", "1", "1-2", 1e-20, 0, 100000.125, 100000.12]
    labels += [1700000000.001, 1700000000.002, "2020-13-45", "é", "e", *HOURS, 10**30, 10**30 + 1]
    codes, _ = pooled_codes({"x": 4, "g": labels})
    assert len(set(codes)) == len(labels)


@given(st.integers(-(10**6), 10**6), st.integers(0, 8))
def test_a_decimal_is_itself_after_rounding_and_never_its_neighbor(digits, places):
    value, neighbor = digits / 10**places, (digits + 1) / 10**places
    labels = [value, digits * 10.0**-places, np.float32(value), neighbor]
    assert_array_equal(pooled_codes({"x": 4, "g": labels})[0], [0, 0, 0, 1])


# Each file's labels, as the version that wrote it was given them. Never rewrite the files.
SAVED = {
    "labels_2.nc": {"g": ["a", "A", "e\u0301", "\u00e9\u00e9"]},
    "labels_3.nc": {
        "pandas": OSLO,
        "polars": SAME["polars"][1],
        "sum": [0.1, 0.3, 0.1 + 0.2, 0.7],
        "wait": DAYS.to_numpy(),
    },
    "groups_3.nc": {"g": ["7", "007", "a", "A"]},
}


@pytest.mark.parametrize("file", SAVED)
def test_saved_labels_still_match_the_same_data(file):
    idata = tn.load(Path(__file__).with_name(file))
    mu = tn.predict(idata, {"x": 4} | SAVED[file])["mu"]
    assert_allclose(mu.mean(("chain", "draw")) - 4, SHIFTS, atol=0.3)
