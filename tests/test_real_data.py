"""Public data fitted, checked, batched, plotted and saved, beside least squares."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from tests.batches import quietly
from tests.examples import coefficients, reference_data
from tests.references import mcse

FRAMES = pytest.mark.parametrize(
    "frame_type", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"]
)


def assert_centered_on(draws, estimates):
    """Under bounds far wider than the data, the posterior's mean is that of least squares."""
    assert np.all(np.abs(draws.mean((0, 1)) - estimates) < 4.5 * mcse(draws))


@FRAMES
def test_senate_incumbency_is_fitted_checked_and_saved(frame_type, tmp_path):
    frame, about = reference_data("senate")
    near = frame[frame["margin"].abs() < about["recomputed"]["bandwidth"]]
    near = near.assign(won=(near["margin"] > 0).astype(float))
    model = tn.TaylorRegression(
        "vote",
        {"margin": tn.Covariate(0, 18)},
        1,
        tn.ContainmentPrior((-1000, 1000), 1000, sigma=50),
        linear={"won": 1000},
    )
    idata = tn.fit(model, frame_type(near.to_dict("list")), missing="drop")
    assert idata.attrs["sampler"] == "nuts"

    known = near.dropna(subset="vote")
    design = np.column_stack([np.ones(len(known)), known["margin"], known["won"]])
    estimates = np.linalg.lstsq(design, known["vote"])[0]
    mu = tn.predict(idata, {"margin": [0, 0, 10], "won": [0, 1, 1]})["mu"].values
    assert_centered_on(mu, np.array([[1, 0, 0], [1, 0, 1], [1, 10, 1]]) @ estimates)
    low, high = about["recomputed"]["robust_95_percent_interval"]
    assert low < (mu[..., 1] - mu[..., 0]).mean() < high

    report = tn.check(idata)
    assert report["order"].status == "pass"
    assert "tails" in report.failed  # Some seats are not contested.
    tn.save(idata, tmp_path / "senate.nc")
    assert str(tn.check(tn.load(tmp_path / "senate.nc"))) == str(report)


@FRAMES
def test_a_motorcycle_crash_fails_as_one_fit_and_is_mapped_by_a_batch(frame_type, tmp_path):
    frame = reference_data("mcycle")[0]
    data = frame_type(frame.to_dict("list"))
    prior = tn.ContainmentPrior((-1e5, 1e5), 1e5, sigma=100)
    model = tn.TaylorRegression("accel", {"times": tn.Covariate(30, 5)}, 2, prior)
    assert "order" in tn.check(tn.fit(model, data)).failed

    places, reach = np.arange(10.0, 45, 5), 4.9
    windows = {"baselines": {"times": places}, "half_width": {"times": reach}}
    batch = quietly(tn.fit_baselines, model, data, **windows)
    expected = []
    for index, place in enumerate(places):
        rows = frame[(frame["times"] - place).abs() <= reach]
        expected.append(np.polyfit(rows["times"] - place, rows["accel"], 2)[::-1])
        assert_centered_on(coefficients(tn.select(batch, index)), expected[-1])

    ribbon = tn.plot_baselines(batch)[0].collections[0].get_paths()[0]
    assert ribbon.contains_points(np.column_stack([places, np.array(expected)[:, 0]])[1:-1]).all()
    tn.save(batch, tmp_path / "crash.nc")
    assert_array_equal(tn.load(tmp_path / "crash.nc").posterior["alpha"], batch.posterior["alpha"])
