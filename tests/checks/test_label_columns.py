import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest

import taylor_numpyro as tn
from tests.examples import exact, line_data, line_model

CODES = np.random.default_rng(0).permutation(np.arange(80) % 4)
DATA = line_data(80)
DATA["y"] = DATA["y"] + CODES
IDS = [None, *(1234567890123456789 + int(code) for code in CODES[1:])]
PLAIN = [None, *("abcd"[code] for code in CODES[1:])]


def spelled(first, second):
    """The labels of ``PLAIN``, in two spellings by turns."""
    return [None, *((first, second)[row % 2][code] for row, code in enumerate(CODES[1:]))]


@pytest.fixture(scope="module")
def idata():
    return exact(line_model(1), DATA)


@pytest.mark.parametrize(
    "labels",
    [
        IDS,
        [np.nan, *IDS[1:]],
        pd.array(IDS, "Int64"),
        pl.Series(IDS),
        ["", *map(str, IDS[1:])],
        spelled("abcd", [" a", "b ", " c ", "d"]),
        pd.Categorical(spelled("abcd", ["a ", "b ", "c ", "d "])),
        spelled([1, 2, 3, "x"], ["1", 2.0, "3", "x"]),
        spelled([0.1, 0.3, 0.6, 0.8], [0.1, 0.1 + 0.2, 0.2 * 3, 0.7 + 0.1]),
    ],
)
def test_checks_and_bins_read_labels_by_the_one_rule(idata, labels):
    table = tn.binned_table(idata, "g", DATA | {"g": labels})
    expected = pd.Series(DATA["y"]).groupby(pd.Series(PLAIN)).agg(["count", "median"])
    np.testing.assert_allclose(table[["count", "observed"]], expected)
    given, plain = (tn.check(idata, DATA | {"g": g}, group="g") for g in (labels, PLAIN))
    assert "within g" in plain["independence"].message
    assert given["independence"].status == "fail"
    assert given["independence"].message == plain["independence"].message


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["7", "007"] * 40, "'7' and '007'"),
        (["North", "north"] * 40, "'North' and 'north'"),
        (np.array(IDS, float), "lost its last digits"),
    ],
)
def test_labels_that_may_have_merged_or_split_are_refused(idata, labels, said):
    with pytest.raises(ValueError, match=said):
        tn.binned_table(idata, "g", DATA | {"g": labels})
    with pytest.raises(ValueError, match=said):
        tn.check(idata, DATA | {"g": labels}, group="g")


def test_listed_levels_may_look_alike():
    levels = ["7", "007", "A", "a"]
    model = dataclasses.replace(
        line_model(1), categoricals={"g": tn.Categorical("7", 9, levels=levels)}
    )
    idata = exact(model, DATA | {"g": np.array(levels)[CODES]})
    assert tn.binned_table(idata, "g")["level"].tolist() == levels
    assert "absorb" in tn.check(idata, group="g")["independence"].message


def test_many_long_integers_are_binned_as_numbers(idata):
    nanoseconds = 1_700_000_000_000_000_000 + 10**12 * np.arange(80)
    assert len(tn.binned_table(idata, "t", DATA | {"t": nanoseconds}, bins=5)) == 5
