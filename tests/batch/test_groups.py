import dataclasses
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from tests.batches import draws_of, flags_of, subset, wave, wave_model

MODEL = wave_model()
CODES = np.arange(200) % 3
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]


def stores(labels=("a", "b", "c")):
    return wave() | {"store": [labels[code] for code in CODES]}


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_each_group_has_the_very_draws_of_fit_on_its_rows(family):
    model = wave_model(family)
    batch = tn.fit_groups(model, stores(("c", "a", "b")), group="store", intercept={"c": (-1, 1)})
    assert batch.posterior["alpha"].dims == ("chain", "draw", "group")
    assert_array_equal(
        draws_of(tn.select(batch, "a")), draws_of(tn.fit(model, subset(wave(), CODES == 1)))
    )
    tight = dataclasses.replace(model, prior=dataclasses.replace(model.prior, intercept=(-1, 1)))
    assert_array_equal(
        draws_of(tn.select(batch, "c")), draws_of(tn.fit(tight, subset(wave(), CODES == 0)))
    )


@pytest.mark.parametrize(
    ("labels", "holder"),
    [
        ((7, 10, 2**60 + 1), dict),
        ((0.5, 1.5, 2.5), pd.DataFrame),
        (("$a$", "é", "ü"), pl.DataFrame),
        (("a", "b", "c"), lambda data: pd.DataFrame(data).astype({"store": "category"})),
        ((1, 2, 3), lambda data: pd.DataFrame(data).astype({"store": "Int64"})),
        ((1, "b", "c"), dict),
        (DAYS, dict),
        (DAYS, pl.DataFrame),
        (list(pd.to_datetime(DAYS)), pd.DataFrame),
        (list(pd.to_datetime(DAYS, utc=True)), pd.DataFrame),
    ],
)
def test_labels_of_any_type_select_predict_and_save(labels, holder, tmp_path):
    data = holder(stores(labels))
    tn.save(tn.fit_groups(MODEL, data, group="store", sampler="exact"), tmp_path / "batch.nc")
    batch, last = tn.load(tmp_path / "batch.nc"), subset(wave(), CODES == 2)
    alone = tn.fit(MODEL, last, sampler="exact")
    assert_array_equal(draws_of(tn.select(batch, labels[2])), draws_of(alone))
    assert_array_equal(
        tn.predict(batch, data)["mu"][..., CODES == 2], tn.predict(alone, last)["mu"]
    )


def test_a_cut_batch_knows_only_its_groups():
    batch = tn.fit_groups(MODEL, stores(), group="store").sel(group=["c", "a"])
    assert tn.check(batch)["n_obs"].to_dict() == {"c": 66, "a": 67}
    assert tn.predict(batch, {"x": [4, 5], "store": "a"})["group"].values.tolist() == ["a", "a"]
    assert tn.predict(batch, {"x": 4, "store": ["a", "c"]})["group"].values.tolist() == ["a", "c"]
    with pytest.raises(ValueError, match=r"no group 'b'\. The known ones are 'c', 'a'"):
        tn.predict(batch, {"x": [4], "store": ["b"]})


@pytest.mark.parametrize("blank", [None, np.nan, " "])
def test_rows_without_a_label_are_missing_values(blank):
    data = stores()
    data["store"][5] = blank
    with pytest.raises(ValueError, match="no label in 1 rows, the first at position 5"):
        tn.fit_groups(MODEL, data, group="store")
    batch = tn.fit_groups(MODEL, data, group="store", missing="drop")
    assert batch.constant_data["n_obs"].values.tolist() == [67, 67, 65]


def test_a_group_whose_rows_were_all_dropped_is_reported_as_empty():
    data = stores()
    data["y"][CODES == 1] = np.nan
    with pytest.warns(tn.BatchWarning, match=r"1 empty \('b'\)"):
        batch = tn.fit_groups(MODEL, data, group="store", missing="drop")
    assert flags_of(batch) == [set(), {"empty"}, set()]
    with pytest.raises(ValueError, match="'b' has no estimate"):
        tn.predict(batch, {"x": [4], "store": ["b"]})


def test_a_number_and_its_text_are_one_label():
    batch = tn.fit_groups(MODEL, stores((1, "1", "b")), group="store", sampler="exact")
    assert tn.check(batch)["n_obs"].to_dict() == {"1": 134, "b": 66}


def test_the_labels_must_pair_with_every_other_column():
    data = stores()
    data |= {"y": pd.Series(data["y"]), "store": pd.Series(data["store"])[::-1]}
    with pytest.raises(ValueError, match="'store' and 'y' have different indexes"):
        tn.fit_groups(MODEL, data, group="store")


def test_labels_keep_their_order_and_lose_spaces_and_false_decimals():
    def labels(column):
        batch = tn.fit_groups(MODEL, wave() | {"s": column}, group="s", missing="drop")
        return list(map(repr, batch.posterior["group"].values.tolist()))

    assert labels(pd.cut(pd.Series(CODES), 2, labels=["low", "high"])) == ["'low'", "'high'"]
    assert labels(["a", "a ", " b", "b"] * 50) == ["'a'", "'b'"]
    assert labels([3, 1, np.nan, 1] * 50) == ["1", "3"]


def test_a_group_far_from_the_baseline_is_flagged():
    with pytest.warns(tn.BatchWarning, match=r"1 out of scope \(True\)"):
        tn.fit_groups(MODEL, wave() | {"left": wave()["x"] < 3}, group="left")
