import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import taylor_numpyro as tn
from tests.batches import quietly
from tests.surfaces import helicopters, in_scope, simplex_centroid, undeclared

GAPPED = np.r_[np.linspace(0, 3, 30), np.linspace(7, 10, 30)]


def factorial(levels, count):
    return np.array(list(itertools.product(levels, repeat=count)), float).T


def correlated(seed=0, n=100):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    return np.array([a, a + 0.2 * b])


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 4), st.sampled_from([1, 2, 3, 8, 40, 300, 6000])),
    order=st.integers(0, 3),
    kind=st.sampled_from(["normal", "lognormal", "standard_cauchy", "poisson"]),
    tied=st.booleans(),
)
def test_every_fitted_row_is_in_scope(seed, shape, order, kind, tied):
    x = getattr(np.random.default_rng(seed), kind)(size=shape).astype(float)
    if tied:
        x[0] = (1 - x[1:].sum(axis=0)).round(2)
    assert in_scope(undeclared(x, order=order, draws=1), x).all()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("levels", [(-1, 1), (-1, 0, 1), (-1, -0.5, 1)])
def test_all_between_the_levels_of_a_factorial_is_in_scope(levels, order):
    idata = undeclared(factorial(levels, 3), order=order)
    assert in_scope(idata, factorial(np.linspace(-1, 1, 9), 3)).all()


def test_levels_that_leave_the_polynomial_uncertain_do_not_support_it():
    assert in_scope(undeclared([[0, 1, 50] * 2], order=1), [[25]])
    assert not in_scope(undeclared([[0, 1, 50] * 2], order=2), [[25]])


def test_levels_that_were_measured_and_doses_that_double_leave_no_gap():
    measured = np.repeat([-1, 1], 20) + 0.01 * np.random.default_rng(0).normal(size=40)
    assert in_scope(undeclared([measured], order=1), [[0]])
    assert in_scope(undeclared([np.repeat(2.0 ** np.arange(8), 5)], order=1), [[96]])


@pytest.mark.parametrize("center", [0, 1, 5])
def test_the_scope_of_a_composite_design_is_its_ball(center):
    covariates = dict.fromkeys("ab", tn.Covariate(0, 1))
    model = tn.TaylorRegression("y", covariates, 2, tn.ContainmentPrior.from_range(-1, 1))
    idata = undeclared(tn.composite_design(model, center=center).to_numpy().T)
    grid = factorial(np.linspace(-1.4, 1.4, 15), 2)
    radius = np.hypot(*grid)
    clear = np.abs(radius - 2**0.5) > 0.02
    assert_array_equal(in_scope(idata, grid)[clear], radius[clear] < 2**0.5)


def test_the_corners_of_the_helicopters_box_are_flagged():
    idata, _ = helicopters()
    points = {"A": [11.2, 11.9], "R": [3.04, 2.7], "W": [1.75, 1.4], "L": [1, 1.4], "block": 1}
    for function in (tn.predict, tn.slopes, tn.contrast):
        with pytest.warns(tn.ExtrapolationWarning, match="1 of 2 points"):
            assert_array_equal(function(idata, points)["in_scope"], [False, True])


@pytest.mark.parametrize("kind", ["uniform", "normal", "lognormal"])
def test_new_rows_like_the_fitted_ones_are_nearly_always_in_scope(kind):
    fitted, new = np.split(getattr(np.random.default_rng(0), kind)(size=(3, 2300)), [300], axis=1)
    assert in_scope(undeclared(fitted), new).mean() > 0.95


@pytest.mark.parametrize("digits", [16, 3, 2])
@pytest.mark.parametrize("order", [1, 2])
def test_a_mixture_has_its_simplex_however_its_shares_are_rounded(digits, order):
    idata = undeclared(simplex_centroid(digits), order=order)
    blends = np.random.default_rng(0).dirichlet([1, 1, 1], 200).T
    assert in_scope(idata, blends).all()
    assert not in_scope(idata, 0.95 * blends).any()
    with pytest.warns(tn.ExtrapolationWarning, match="'a', 'b', 'c' in a fixed relation"):
        tn.predict(idata, {"a": 1, "b": 1, "c": 0})


@pytest.mark.parametrize("order", [1, 2, 5])
def test_the_middle_of_a_long_gap_is_out_of_scope(order):
    idata = undeclared([GAPPED], order=order)
    assert_array_equal(in_scope(idata, [[1.51, 3.1, 5, 6.9]]), [True, True, False, True])
    with pytest.warns(tn.ExtrapolationWarning, match="no rows from 3 to 7"):
        tn.predict(idata, {"a": 5})
    assert not in_scope(undeclared([[*np.linspace(0, 1, 50), 100]], order=order), [[50]])


def test_the_space_between_two_arms_is_out_of_scope_if_it_needs_their_interaction():
    along, across = np.linspace(-1, 1, 30), 0.02 * np.cos(np.arange(30))
    arms, between = np.hstack([[along, across], [across, along]]), [[0.6], [0.6]]
    assert not in_scope(undeclared(arms), between)
    assert in_scope(undeclared(arms, interactions=False), between)


def test_a_declared_neighborhood_is_in_scope_and_the_other_covariates_follow_it():
    x, points = correlated(), [[1, 1], [1, -1]]
    assert_array_equal(in_scope(undeclared(x), points), [True, False])
    assert_array_equal(in_scope(undeclared(x, declared={"a": (-9, 9)}), points), [True, False])
    assert in_scope(undeclared(x, declared=dict.fromkeys("ab", (-9, 9))), points).all()
    unrelated = undeclared(np.random.default_rng(0).normal(size=(3, 50)), declared={"a": (-99, 99)})
    assert in_scope(unrelated, [[99], [0], [0]])


def test_a_level_with_its_own_slope_needs_its_own_rows():
    x = np.linspace(-1, 1, 100)
    for slopes, expected in [(None, [True] * 3), (10, [False, True, True])]:
        sides = {"side": tn.Categorical(False, 10, slopes=slopes)}
        idata = undeclared([x], order=1, categoricals=sides, columns={"side": x > 0})
        assert_array_equal(in_scope(idata, [[-0.5, 0, 0.5]], side=True), expected)


def test_a_prior_has_its_ranges_and_a_fit_from_a_batch_its_own_rows():
    x, points = correlated(n=200), [[1, 1], [1, -1]]
    model = tn.TaylorRegression.from_json(undeclared(x).attrs["model"])
    data = {"a": x[0], "b": x[1] * np.resize([1, -1], 200), "y": np.cos(np.arange(200))}
    assert in_scope(tn.sample_prior(model, {"a": x[0], "b": x[1]}), points).all()
    batch = quietly(tn.fit_groups, model, data | {"g": [0, 1] * 100}, group="g", sampler="exact")
    assert_array_equal(in_scope(tn.select(batch, 0), points), [True, False])
    assert_array_equal(in_scope(tn.select(batch, 1), points), [False, True])
