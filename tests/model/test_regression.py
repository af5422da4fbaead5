import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.examples import line_model
from tests.references import plain_problem


def rich_model():
    covariates = {
        "a,$": tn.Covariate(90, np.log(110 / 90), transform="log", neighborhood=(50, 200)),
        "b": tn.Covariate(0.5, 1, transform="logit"),
    }
    thresholds = {("b",): (-20, 0), ("b", "a,$"): 1}
    prior = tn.ContainmentPrior((0, 10), [3, 2, 1], sigma=1, thresholds=thresholds)
    return tn.TaylorRegression("y", covariates, 3, prior, family="student_t")


def test_priors_follow_their_definition():
    model = rich_model()
    _, _, mean, sd, sigma_scale = plain_problem(model, {"a,$": [90], "b": [0.5], "y": [0]})
    assert_allclose([model.priors.mean, model.priors.sd], [mean, sd])
    assert model.sigma_scale == sigma_scale


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=3), st.integers(1, 4))
def test_each_term_at_its_threshold_moves_f_by_delta_f(steps, order):
    covariates = {f"x{i}": tn.Covariate(0, step) for i, step in enumerate(steps)}
    model = tn.TaylorRegression("y", covariates, order, tn.ContainmentPrior((0, 1), 7, sigma=1))
    assert_allclose(tn.Polynomial(np.diag(model.priors.threshold), len(steps), order)(steps)[1:], 7)


def test_printing_shows_steps_in_the_users_units_and_every_prior():
    lines = [" ".join(line.split()) for line in str(rich_model()).splitlines()]
    assert "a,$ 73.64 <- 90 -> 110 0.2007 (log) 50 to 200" in lines
    assert "b 0.2689 <- 0.5 -> 0.7311 1 (logit) the data's range" in lines
    assert "beta1[b] -20 to 0 normal(-10, 4.292)" in lines
    assert "beta2[a,$,b] ±1 normal(0, 0.4292)" in lines
    assert "1/nu half-normal(0.5)" in lines
    far = line_model(covariate=tn.Covariate(1e12, 5))
    assert "999999999995 <- 1000000000000 -> 1000000000005" in str(far)


def test_a_model_is_a_frozen_value():
    model = rich_model()
    for twin in (tn.TaylorRegression.from_json(model.to_json()), pickle.loads(pickle.dumps(model))):
        assert twin == model
        assert hash(twin) == hash(model)
    assert dataclasses.replace(model, family=tn.Normal()) != model
    assert line_model(names=("a", "b")) != line_model(names=("b", "a"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.order = 1
    with pytest.raises(TypeError):
        model.covariates["c"] = tn.Covariate(0, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tn.Covariate(0, 0), "`delta_x` must be positive"),
        (lambda: tn.Covariate(np.nan, 1), "`baseline` must be finite"),
        (lambda: tn.Covariate("3", 1), "`baseline` must be a number"),
        (lambda: tn.Covariate(0, 1, neighborhood=(1, -1)), "low < high"),
        (lambda: tn.Covariate(5, 1, neighborhood=(0, 1)), "outside its `neighborhood`"),
        (lambda: tn.Covariate(0, 1, transform="log"), "above 0"),
        (lambda: tn.Covariate(0.5, 1, transform="logit", neighborhood=(0.1, 2)), "between 0 and 1"),
        (lambda: tn.Covariate(275, 50, transform="log"), "in log units"),
        (lambda: tn.Covariate(1, 1, transform="sqrt"), "'log', 'logit'"),
        (lambda: line_model(delta_f=-1), "`delta_f` must be positive"),
        (lambda: line_model(delta_f=[1, 2, 3]), "length 3, but the order is 2"),
        (lambda: line_model(sigma=0), "`sigma` must be positive"),
        (lambda: line_model(sigma=None), "needs `sigma`"),
        (lambda: line_model(intercept=(3, 1)), "`intercept` must be .* low < high"),
        (lambda: line_model(intercept=3), "`intercept` must be a pair"),
        (lambda: line_model(thresholds={("X ",): 1}), "Did you mean 'x'"),
        (lambda: line_model(thresholds={("x",) * 3: 1}), "stops at order 2"),
        (lambda: line_model(thresholds={("x",): 0}), "must be positive"),
        (lambda: line_model(thresholds={("x", "z"): 1, ("z", "x"): 2}), "twice"),
        (lambda: line_model(order=-1), "at least 0"),
        (lambda: line_model(order=1.5), "must be an integer"),
        (lambda: line_model(names=()), "at least one"),
        (lambda: line_model(names=("y",)), "both the response and a covariate"),
        (lambda: line_model(family="student"), "'student_t'"),
        (lambda: line_model(covariate=tn.Covariate(0, 1e-200)), "beyond float64"),
        (lambda: line_model(12, names=map(str, range(30))), "limit is 2,000"),
    ],
)
def test_a_bad_model_is_refused_when_it_is_made(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
