import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev, Polynomial
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from tests.batches import draws_of, moved, subset
from tests.pitfalls import RANGE, STATED, logistic, model_of, outcomes, steep


@given(st.integers(1, 7), st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_range_bounds_every_term_of_the_wildest_polynomial_within_it(order, below, above):
    model = moved(model_of(0, 1, order), x=(0, (-below, above)))
    wildest = (4 * Chebyshev.basis(order, domain=(-below, above))).convert(kind=Polynomial)
    assert np.all(np.abs(wildest.coef[1:]) <= 1.05 * model.priors.threshold[1:])


def test_only_a_range_follows_a_narrow_neighborhood_and_only_in_that_covariate():
    covariates = {
        "a": tn.Covariate(1, 1, transform="log", neighborhood=np.exp([-0.1, 0.1])),
        "b": tn.Covariate(0, 2, neighborhood=(-50, 50)),
    }
    ranged, stated = (tn.TaylorRegression("y", covariates, 2, prior) for prior in (RANGE, STATED))
    assert_allclose(ranged.priors.threshold, [4, 80, 4, 800, 20, 2])
    assert_allclose(stated.priors.threshold, [4, 8, 4, 8, 2, 2])
    assert_array_equal(ranged.priors.per_step, stated.priors.per_step)  # as form="step" has it


def test_a_range_survives_copies_and_an_old_model_keeps_its_prior():
    model = model_of(0, 1, 3, dataclasses.replace(RANGE, sigma=1), scatter=tn.Scatter(1, 2))
    model = moved(model, x=(0, (-0.1, 0.1)))
    assert_allclose(model.priors.threshold, [4, 120, 800, 16000])
    assert_allclose(model.scatter_model.priors.threshold[1], 2)
    assert tn.TaylorRegression.from_json(model.to_json()) == model
    old = json.loads(model.to_json())
    del old["prior"]["any_step"]
    assert_allclose(tn.TaylorRegression.from_json(json.dumps(old)).priors.threshold, [4, 8, 8, 8])


def test_a_narrow_window_does_not_trip_the_limit_on_a_link_scale():
    narrow = moved(model_of(0, 1, 2, family="poisson"), x=(0, (-0.01, 0.01)))
    assert narrow.priors.threshold[2] == pytest.approx(8e4)
    with pytest.raises(ValueError, match="on the log scale"):
        model_of(0, 1, 2, tn.ContainmentPrior.from_range(-30, 30), family="poisson")


def test_the_slope_of_a_steep_curve_is_covered():
    found = outcomes(
        model_of(0.5, 0.5, 3), map(steep, range(40)), np.linspace(0.4, 0.6, 3), logistic
    )
    assert found.slope_missed[:, 1].mean() < 0.1 + 3 * 0.047
    assert found.flagged.mean() < 0.05


def test_each_window_has_its_own_prior_as_fit_would_give_it():
    model, data, widths = model_of(0.5, 0.5, 3), steep(0), [0.125, 0.25]
    windows = {"baselines": {"x": [0.5, 0.5]}, "half_width": {"x": widths}}
    batch = tn.fit_baselines(model, data, **windows, sampler="exact", summaries_only=True)
    for index, width in enumerate(widths):
        there = moved(model, x=(0.5, (0.5 - width, 0.5 + width)))
        alone = tn.fit(there, subset(data, np.abs(data["x"] - 0.5) <= width), sampler="exact")
        assert_array_equal(draws_of(tn.select(batch, index)), draws_of(alone))


def test_a_search_finds_a_well_within_a_narrow_first_neighborhood():
    rng, narrow = np.random.default_rng(0), tn.Covariate(0, 1, neighborhood=(-0.01, 0.01))
    prior = tn.ContainmentPrior.from_range(0, 10)
    model = tn.TaylorRegression("y", {"a": narrow, "b": narrow}, 2, prior)

    def well(at):
        return 10 - 10 * np.exp(-((at["a"] - 0.013) ** 2 + (at["b"] + 0.004) ** 2) / 0.02**2)

    assert well(tn.minimize(lambda at: well(at) + 0.05 * rng.normal(), model, budget=60).x) < 0.05
