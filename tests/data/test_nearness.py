import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import taylor_numpyro as tn
from taylor_numpyro.data.boxes import Boxes
from taylor_numpyro.data.nearness import Nearness
from tests.batches import flags_of, quietly, wave
from tests.pitfalls import RANGE, gapped, model_of, whole_numbers

QUICK = {"sampler": "exact", "chains": 1, "draws": 400}


def blank(model, data, baselines, half_width=None):
    half_width = half_width or quietly(tn.choose_half_width, model, data, baselines=baselines)
    batch = quietly(
        tn.fit_baselines, model, data, baselines=baselines, half_width=half_width, **QUICK
    )
    return batch.posterior["alpha"].isnull().values[0, 0]


@pytest.mark.parametrize("half_width", [None, {"x": 2.5}, {"x": 100}])
@pytest.mark.parametrize("order", [1, 3])
def test_baselines_in_a_gap_or_past_the_ends_have_no_estimate(order, half_width):
    data = gapped(0)
    x = np.array([data["x"].min(), 2.9, 7.1, data["x"].max(), -4, 4.5, 5, 5.5, 14])
    assert blank(model_of(5, 1, order), data, {"x": x}, half_width).tolist() == [0] * 4 + [1] * 5


def test_a_gap_is_flagged_blank_and_out_of_scope_though_windows_reach_it():
    windows = {"baselines": {"x": [1, 2.9, 5, 7.1, 9]}, "half_width": {"x": [1, 2.2, 2.5, 2.2, 1]}}
    with pytest.warns(tn.BatchWarning, match=r"1 unsupported \(2\): no estimate"):
        batch = tn.fit_baselines(model_of(5, 1, 3), gapped(0), **windows, **QUICK)
    assert flags_of(batch)[2] == {"unsupported"}
    assert len(tn.plot_baselines(batch)[1].collections) == 2
    assert tn.slopes(batch)["baseline"].values.tolist() == [0, 1, 3, 4]
    with pytest.raises(ValueError, match="2 has no rows near it"):
        tn.select(batch, 2)
    x = np.linspace(0.05, 9.95, 199)
    for ask in (tn.predict, tn.slopes):
        with pytest.warns(tn.ExtrapolationWarning, match="far from its rows"):
            in_scope = ask(batch, {"x": x})["in_scope"].values
        assert in_scope[np.abs(x - 5) >= 2].all()
        assert not in_scope[np.abs(x - 5) < 1.5].any()


def test_without_windows_a_gap_is_out_of_scope_as_for_one_fit():
    data, points = gapped(0) | {"shop": ["a", "b"] * 150}, {"x": [1, 5, 9], "shop": "a"}
    with pytest.warns(tn.BatchWarning, match=r"1 out of scope \(1\)"):
        whole = tn.fit_baselines(model_of(5, 5, 3), data, baselines={"x": [2, 5, 8]}, **QUICK)
    shops = quietly(tn.fit_groups, model_of(5, 5, 3), data, group="shop", **QUICK)
    for result in (whole, shops, tn.select(shops, "a")):
        assert quietly(tn.predict, result, points)["in_scope"].values.tolist() == [1, 0, 1]


def test_extrapolating_on_purpose_is_advised_and_served():
    far = {"baselines": {"x": [15]}, **QUICK}
    with pytest.raises(ValueError, match="leave out `half_width`"):
        tn.fit_baselines(model_of(5, 5, 1), wave(), half_width={"x": 9}, **far)
    with pytest.warns(tn.BatchWarning, match="out of scope"):
        batch = tn.fit_baselines(model_of(5, 5, 1), wave(), **far)
    assert np.isfinite(batch.posterior["alpha"]).all()


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_baselines_between_regular_levels_keep_their_estimates_but_not_in_a_gap(jitter):
    data, grid = whole_numbers(0), {"x": np.linspace(0, 10, 41)}
    data["x"] = data["x"] + jitter * np.random.default_rng(1).normal(size=220)
    assert not blank(model_of(5, 1, 1), data, grid, {"x": 1}).any()
    data["x"] = np.where(data["x"] > 5.5, data["x"] + 4, data["x"])
    assert blank(model_of(5, 1, 2), data, {"x": [4.5, 7.5, 10.5]}).tolist() == [0, 1, 0]


def test_a_map_is_blank_far_from_every_row_and_only_there():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (2, 1500))
    x = x[:, np.hypot(*x) > 0.6]
    data = {"a": np.exp(x[0]), "b": x[1], "y": np.sin(2 * x[0]) + 0.1 * rng.normal(size=len(x.T))}
    covariates = {"a": tn.Covariate(1, 1, transform="log"), "b": tn.Covariate(0, 1)}
    model = tn.TaylorRegression("y", covariates, 2, RANGE)
    grid = tn.baseline_grid(model, data, 9)
    radius, found = np.hypot(np.log(grid["a"]), grid["b"]), blank(model, data, grid)
    assert found[radius < 0.3].all()
    assert not found[radius > 0.6].any()


@given(st.integers(0, 99), st.integers(1, 3), st.floats(-6, 6))
def test_rows_spread_at_random_support_themselves_and_nearly_all_their_window(seed, size, log_unit):
    rng, half_width, center = (
        np.random.default_rng(seed),
        np.full(size, 10**log_unit),
        np.zeros(size),
    )
    sites, points = (rng.uniform(-1, 1, (count, size)) * 10**log_unit for count in (40, 200))
    nearness, rows = Nearness(Boxes(sites.T, half_width)), np.arange(40)
    assert nearness.holds(rows, center, half_width, sites).all()
    assert nearness.holds(rows, center, half_width, points).mean() > 0.85
    assert not nearness.holds(rows, center, half_width, 2 * half_width[None])[0]
