import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from taylor_numpyro.diagnostics.truncation import Truncation
from tests.batches import flags_of, quietly, subset, wave, wave_model
from tests.curves import CURVES, covered, simulated
from tests.examples import reference_data

GRID = {"x": np.linspace(1, 9, 17)}


@pytest.mark.parametrize("order", [2, 3])
def test_intervals_cover_value_and_slope(order):
    """The short form of ``benchmarks.widths``."""
    shares = [
        covered(curve, simulated(curve, 400, 0.2, seed), order, n_baselines=20)[:2]
        for seed, curve in enumerate([*CURVES.values()] * 3)
    ]
    assert np.all(np.mean(shares, axis=0) >= 0.85)


def test_windows_narrow_at_a_sharp_feature_and_with_less_noise():
    def chosen(noise):
        data = wave(3000, noise=noise)
        data["y"] += np.exp(-0.5 * ((data["x"] - 7) / 0.15) ** 2)
        return tn.choose_half_width(wave_model(order=3), data, baselines=GRID)["x"]

    noisy, quiet = chosen(0.1), chosen(0.003)
    assert 3 * noisy[12] < noisy[2]
    assert quiet[2] < noisy[2]


def test_outliers_do_not_widen_the_windows_of_student_t():
    data = wave(1500, noise=0.05)
    clean = tn.choose_half_width(wave_model(order=3), data, baselines=GRID)["x"]
    data["y"][::25] += 20
    robust = tn.choose_half_width(wave_model("student_t", order=3), data, baselines=GRID)["x"]
    assert np.median(robust / clean) == pytest.approx(1, abs=0.21)


def test_the_choice_is_a_candidate_and_ignores_units():
    data, candidates = wave(500), np.array([3, 0.3, 0.6, 1, 2])
    plain = tn.choose_half_width(wave_model(), data, baselines=GRID, candidates={"x": candidates})
    assert set(plain["x"]) <= set(candidates)
    scaled = tn.choose_half_width(
        wave_model(),
        {"x": 1e6 + 1e3 * data["x"], "y": 1e-12 * data["y"]},
        baselines={"x": 1e6 + 1e3 * GRID["x"]},
        candidates={"x": 1e3 * candidates},
    )
    assert_allclose(scaled["x"], 1e3 * plain["x"])


def test_replicated_levels_and_an_open_0_1_covariate():
    rng = np.random.default_rng(0)
    data = {"x": np.repeat(np.linspace(0, 10, 41), 20), "b": rng.integers(0, 2, 820)}
    data["y"] = np.sin(data["x"]) + data["b"] + 0.1 * rng.normal(size=820)
    model = dataclasses.replace(
        wave_model(order=3), covariates={"x": tn.Covariate(5, 1), "b": tn.Covariate(0, 1)}
    )
    widths = tn.choose_half_width(model, data, baselines=GRID | {"b": 1})
    assert list(widths) == ["x"]
    assert np.all((widths["x"] >= 0.5) & (widths["x"] < 2.5))


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="There are 10 rows, and choosing at order 2 takes 11"):
        tn.choose_half_width(wave_model(), wave(10), baselines=GRID)


def test_the_motorcycle_crash_has_its_trough_and_its_rebound():
    frame = reference_data("mcycle")[0]
    prior = tn.ContainmentPrior((-200, 200), 400, sigma=80)
    model = tn.TaylorRegression("accel", {"times": tn.Covariate(30, 5)}, 3, prior)
    grid = {"times": np.array([8, 16, 21, 26, 32])}
    widths = tn.choose_half_width(model, frame, baselines=grid)
    batch = quietly(tn.fit_baselines, model, frame, baselines=grid, half_width=widths)
    assert not any(flags_of(batch))
    table = tn.summary(batch)
    value, slope = (table.xs(term, level="term") for term in ("alpha", "beta1[times]"))
    near = [frame["accel"][(frame["times"] - at).abs() < 1.5].mean() for at in grid["times"]]
    assert_allclose(value["50%"], near, atol=12)
    assert slope.loc[1, "95%"] < 0 < slope.loc[3, "5%"]


def test_few_levels_get_windows_too_narrow_to_test_or_else_a_warning():
    def chosen(step):
        x = np.repeat(np.arange(0, 10.1, step), 40)
        data = {"x": x, "y": np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=len(x))}
        return tn.choose_half_width(wave_model(order=3), data, baselines={"x": [3, 4, 5, 6, 7]})

    assert np.all(chosen(0.5)["x"] < 1.5)  # five levels
    with pytest.warns(tn.BatchWarning, match="even the narrowest"):
        chosen(1)


@pytest.mark.parametrize("count", [51, 2001])
def test_neighbors_cannot_vote_a_window_empty(count):
    data = wave(1000)
    data = subset(data, np.abs(data["x"] - 5) > 2)
    grid = {"x": np.linspace(0, 10, count)}
    widths = tn.choose_half_width(wave_model(order=3), data, baselines=grid)["x"]
    assert (np.abs(data["x"] - grid["x"][:, None]) <= widths[:, None]).sum(axis=1).min() >= 12


def test_crowded_baselines_share_their_work_and_keep_their_windows(monkeypatch):
    judged, choose = [], Truncation.choose
    monkeypatch.setattr(Truncation, "choose", lambda *given: judged.append(1) or choose(*given))
    model, data, crowded = wave_model(order=3), wave(1500), np.linspace(1, 9, 4001)
    widths = tn.choose_half_width(model, data, baselines={"x": crowded})["x"]
    assert len(judged) < 400
    sparse = tn.choose_half_width(model, data, baselines=GRID)["x"]
    assert np.median(widths[::250] / sparse) == pytest.approx(1, abs=0.05)
    order = np.random.default_rng(0).permutation(len(crowded))
    shuffled = tn.choose_half_width(model, data, baselines={"x": crowded[order]})["x"]
    assert_allclose(shuffled, widths[order])
