import dataclasses

import numpy as np
import pytest

import taylor_numpyro as tn
from tests.batches import subset, wave, wave_model

GRID = {"x": [3, 5, 7]}
SHOPS = {"shop": tn.Categorical("a", 1)}


@pytest.mark.parametrize(
    ("change", "cause", "advised"),
    [
        ({"family": "poisson"}, "not the poisson family; give `half_width`", None),
        ({"family": tn.Normal(times="x", timescale=1)}, "`times` makes it serial", None),
        ({"family": tn.Normal(errors="e")}, "`errors`. Choose with family='normal'", {}),
        ({"family": tn.Normal(sigma=0.1)}, "`sigma`. Choose with family='normal'", {}),
        ({"hierarchy": tn.Hierarchy("shop", 1)}, "'shop' among the `cat", {"categoricals": SHOPS}),
        ({"without": [("x", "x")]}, "leaves some out", {}),
    ],
)
def test_each_model_that_is_refused_is_told_its_own_cause(change, cause, advised):
    data = wave(400) | {"e": np.full(400, 0.1), "shop": ["a", "b"] * 200}
    with pytest.raises(ValueError, match=cause):
        tn.choose_half_width(dataclasses.replace(wave_model(), **change), data, baselines=GRID)
    if advised is not None:
        widths = tn.choose_half_width(
            dataclasses.replace(wave_model(), **advised), data, baselines=GRID
        )
        assert np.all((widths["x"] > 0.2) & (widths["x"] < 1.5))


def test_too_few_values_are_told_an_order_that_works():
    data = wave(200)
    data["x"] = np.tile([2.0, 4, 6, 8], 50)
    with pytest.raises(ValueError, match=r"'x' takes only 4 values.*lower the order to 1"):
        tn.choose_half_width(wave_model(), data, baselines=GRID)
    assert np.all(tn.choose_half_width(wave_model(order=1), data, baselines=GRID)["x"] >= 1)


def test_candidates_that_are_all_too_narrow_or_too_wide_are_named():
    def choose(data, *candidates):
        given = {"x": candidates} if candidates else None
        return tn.choose_half_width(wave_model(), data, baselines=GRID, candidates=given)

    data = wave(2000)
    with pytest.raises(ValueError, match="offer wider `candidates`"):
        choose(data, 0.001)
    with pytest.warns(tn.BatchWarning, match="narrowest of the `candidates` is too wide"):
        choose(data, 2.5, 3)
    uneven = subset(data, (data["x"] < 6) | (np.arange(2000) % 12 == 0))
    with pytest.warns(tn.BatchWarning, match=r"1 of 3 baselines \(x=7\) none of the `candidates`"):
        choose(uneven, 0.1, 0.2)
    choose(data)  # Warnings are errors here.
    choose(uneven)


def test_a_bend_within_the_fewest_rows_is_named_and_more_rows_cure_it():
    def choose(n_rows):
        x = np.linspace(0, 10, n_rows)
        y = np.sin(2 * x) + 1e-4 * np.random.default_rng(0).normal(size=n_rows)
        return tn.choose_half_width(wave_model(), {"x": x, "y": y}, baselines=GRID)

    with pytest.warns(tn.BatchWarning, match="Measure more rows"):
        choose(100)
    choose(5000)
