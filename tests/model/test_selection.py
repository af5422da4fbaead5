import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.examples import exact
from tests.variants import BASE, inputs

PRIOR = tn.ContainmentPrior((-50, 50), 50, sigma=1)


def test_each_way_of_choosing_names_its_terms():
    capped = {"x": tn.Covariate(1, 2), "z": tn.Covariate(0, 1, order=1)}
    for changes, labels in [
        ({"covariates": capped}, ["x", "z", "x,x", "x,z"]),
        ({"interactions": False}, ["x", "z", "x,x", "z,z"]),
        ({"without": [("z", "x"), "z"]}, ["x", "x,x", "z,z"]),
    ]:
        assert list(dataclasses.replace(BASE, **changes).term_labels[1:]) == labels
    with pytest.raises(TypeError, match="list of terms"):
        dataclasses.replace(BASE, without=("x", "z"))


@given(st.sets(st.sampled_from([("x",), ("z",), ("x", "x"), ("x", "z"), ("z", "z")])))
def test_leaving_terms_out_is_pinning_them_at_zero(without):
    data = inputs(40) | {"y": np.random.default_rng(0).normal(0, 0.3, 40)}
    pinned = dataclasses.replace(PRIOR, thresholds=dict.fromkeys(without, 1e-9))
    fits = [
        exact(dataclasses.replace(BASE, **changes), data)
        for changes in ({"prior": PRIOR, "without": list(without)}, {"prior": pinned})
    ]
    ours, theirs = (tn.posterior_polynomial(each).coefficients for each in fits)
    error = 4.5 * theirs.std((0, 1)) * np.sqrt(2 / 4000) + 1e-9
    assert np.all(np.abs(ours.mean((0, 1)) - theirs.mean((0, 1))) < error)


def test_a_sinusoid_of_known_frequency_is_a_linear_column():
    x = np.linspace(0, 9, 200)
    y = 1 + 2 * x + 3 * np.sin(4 * x) + np.random.default_rng(0).normal(0, 0.1, 200)
    data = {"x": x, "wave": np.sin(4 * x), "y": y}
    model = tn.TaylorRegression("y", {"x": tn.Covariate(4, 4)}, 1, PRIOR, linear={"wave": 10})
    idata = exact(model, data)
    assert_allclose(idata.posterior["linear"].sel(linear_term="wave").mean(), 3, atol=0.04)
    assert_allclose(tn.contrast(idata, {"wave": 1})["difference"].mean(), 3, atol=0.04)
    best = tn.best_setting(idata, fixed={"wave": -1})["value"]
    assert_allclose(best, tn.predict(idata, {"x": 9, "wave": -1})["mu"][..., 0])
    with pytest.warns(tn.ExtrapolationWarning, match="'wave'"):
        tn.predict(idata, {"x": 1, "wave": 1000})
    far = exact(model, data | {"wave": data["wave"] + 5})
    assert tn.plot_prediction(far).get_title("right") == "at wave 4"
    with pytest.warns(tn.ExtrapolationWarning, match="'wave'"):
        tn.best_setting(far)
    with pytest.warns(tn.PriorConflictWarning, match=r"`linear\['wave'\]` is -0.1 to 0.1"):
        exact(dataclasses.replace(model, linear={"wave": 0.1}), data)


def test_many_covariates_fit_without_their_interactions():
    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(30)]
    data = {name: rng.uniform(-1, 1, 600) for name in names}
    data["y"] = data["x3"] ** 3 + rng.normal(0, 0.1, 600)
    covariates = dict.fromkeys(names, tn.Covariate(0, 1))
    model = tn.TaylorRegression("y", covariates, 3, PRIOR, interactions=False)
    idata = exact(model, data, draws=200)
    assert_allclose(idata.posterior["beta3"].sel(term3="x3,x3,x3").mean(), 1, atol=0.15)
    data["y"] += data["x1"] * data["x2"]
    message = tn.check(exact(model, data, draws=200))["order"].message
    assert message.startswith("x1 × x2 is missing: stop leaving it out")
