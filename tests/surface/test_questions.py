import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.batches import quietly
from tests.examples import exact, line_data, line_model, reference_data
from tests.surfaces import fitted


def test_a_contrast_is_the_difference_of_predictions(ice_cream):
    found = tn.contrast(ice_cream, {"price": [300, 320], "temperature": 80}, {"price": 280})
    mu = tn.predict(ice_cream, {"price": [300, 320, 280], "temperature": 80, "bookings": 1000})[
        "mu"
    ].values
    assert_allclose(found["difference"], mu[..., :2] - mu[..., 2:], atol=1e-9)
    with pytest.warns(tn.ExtrapolationWarning):
        assert not tn.contrast(ice_cream, {"price": 300}, {"price": 900})["in_scope"]
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        tn.contrast(ice_cream, {"prise": 300, "temperature": 80})


def test_a_discontinuity_is_the_shift_at_the_cutoff():
    data = line_data(200)
    data["side"] = data["x"] > 4.5
    data["y"] += data["side"] * (3 + data["x"] - 4.5)
    model = dataclasses.replace(
        line_model(1), categoricals={"side": tn.Categorical(False, 10, slopes=10)}
    )
    jump = tn.contrast(exact(model, data), {"side": True})["difference"]
    assert abs(jump.mean() - 3) < 3 * jump.std() < 0.5


def test_the_load_cell_gives_the_load_behind_a_reading():
    prior = tn.ContainmentPrior((0, 3), 3, sigma=0.01)
    model = tn.TaylorRegression("y", {"x": tn.Covariate(1.5e6, 1.5e6)}, 2, prior)
    found = tn.inverse_predict(tn.fit(model, reference_data("nist_pontius")[0]), 1.0)
    assert found["location"].median() == pytest.approx(1_373_240, abs=30)
    assert found["location"].std() == pytest.approx(300, abs=20)
    assert (found["status"] == "ok").all()


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_inverse_intervals_cover_the_true_values(family):
    rng = np.random.default_rng(1)
    x = rng.uniform(2, 7, 500)
    readings = 1 + 2 * x + 0.5 * rng.normal(size=500)
    found = tn.inverse_predict(tn.fit(line_model(3, family), line_data(2000), draws=500), readings)
    low, high = found["location"].quantile([0.05, 0.95], ["chain", "draw"]).values
    assert np.mean((low < x) & (x < high)) == pytest.approx(0.9, abs=0.045)


def test_no_root_several_roots_and_out_of_scope_are_flagged():
    idata = fitted(lambda a: (a - 1) ** 2, 1, noise=0.01)
    with pytest.warns(tn.TaylorWarning) as caught:
        found = tn.inverse_predict(idata, [4, 0.25, -1, 16])
    assert [str(each.message).split(",")[0][-4:] for each in caught] == ["s -1", "0.25", "s 16"]
    for at, status in enumerate(["ok", "several", "no root", "out of scope"]):
        assert (found["status"][..., at] == status).all()
    ends = found["location"].quantile([0.2, 0.8], ["chain", "draw"], skipna=False).T
    assert_allclose(ends, [[-1, -1], [0.5, 1.5], [np.nan] * 2, [-3, -3]], atol=0.03)
    assert quietly(tn.inverse_predict, idata, [4, 0.25, -1, 16]).equals(found)
    with pytest.raises(ValueError, match="all but one"):
        tn.inverse_predict(fitted(lambda a, b: a), 1)
