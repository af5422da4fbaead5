import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from tests.batches import quietly
from tests.surfaces import flat, helicopters, in_scope, polynomials, simplex_centroid, undeclared

GAPPED = np.r_[np.linspace(0, 3, 30), np.linspace(7, 10, 30)]


def blend(x, **options):
    """Its best is 0.4167 of a and 0.5833 of b."""
    a, b, c = x
    return undeclared(x, 10 * a + 12 * b + 7 * c + 12 * a * b, **options)


def test_the_best_helicopter_is_on_rsms_ridge():
    idata, rsm = helicopters()
    best, ridge = tn.best_setting(idata), tn.ascent_path(idata, distances=[2, 2.5])
    assert best["value"].mean() == pytest.approx(rsm["ridge_maximum_at_radius_2"], abs=0.2)
    assert_allclose(best["recommended"], [11.8924, 2.7818, 1.4363, 1.3455], atol=0.003)
    assert_allclose(best["location"], ridge["location"].sel(distance=2), atol=1e-3)
    assert best["in_scope"]
    assert best["on_edge"].all()
    assert best["edge_probability"] == 1
    assert_array_equal(ridge["in_scope"], [True, False])
    rounded = best["recommended"].round(2).to_series().to_dict()
    assert tn.predict(idata, rounded | {"block": 1})["in_scope"]


def test_an_optimum_names_its_levels():
    idata, _ = helicopters()
    few = idata.isel(draw=slice(10))
    for function in (tn.best_setting, tn.stationary_point, tn.ascent_path, tn.canonical_analysis):
        assert function(few)["level"].to_series().to_dict() == {"block": "1"}
        printed = repr(tn.summary(function(few, fixed={"block": 2})))
        assert "level[block] is 2" in printed


def test_bounds_narrow_the_search_or_past_the_range_free_it():
    idata = helicopters()[0].isel(draw=slice(10))
    narrowed = tn.best_setting(idata, bounds={"A": (12.2, 13)})
    assert narrowed["in_scope"]
    assert narrowed["recommended"][0] == 12.2
    assert_allclose(
        narrowed["recommended"][1:],
        tn.best_setting(idata, fixed={"A": 12.2})["recommended"],
        atol=1e-5,
    )
    wide = {"A": (11, 14), "R": (1.9, 3.1), "W": (0.7, 1.8), "L": (0.9, 3.1)}
    corner = {"A": (11.2, 11.4), "R": (2.9, 3.04)}
    for bounds, first in [(wide, 11), (corner, 11.2)]:
        with pytest.warns(tn.ExtrapolationWarning, match="recommended"):
            best = tn.best_setting(idata, bounds=bounds)
        assert not best["in_scope"]
        assert best["recommended"][0] == first


def test_fixed_values_leave_what_the_rows_support_beside_them():
    idata = helicopters()[0].isel(draw=slice(10))
    axial = tn.best_setting(idata, fixed={"A": 13.6})
    assert_allclose(axial["recommended"], [2.52, 1.25, 2], atol=0.003)
    for function in (tn.best_setting, tn.stationary_point):
        with pytest.warns(tn.ExtrapolationWarning, match="`fixed` lies outside"):
            assert not function(idata, fixed={"A": 13.6, "R": 3.04})["in_scope"].any()


@pytest.mark.parametrize("digits", [16, 3])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [5 / 12, 7 / 12, 0]),
        ({"goal": "minimum"}, [0, 0, 1]),
        ({"bounds": dict.fromkeys("abc", (0.1, 0.45))}, [0.45, 0.45, 0.1]),
        ({"bounds": dict.fromkeys("ab", (0, 2))}, [5 / 12, 7 / 12, 0]),
        ({"utility": lambda v: v["y"] - 8 * v["b"]}, [0.75, 0.25, 0]),
    ],
)
def test_the_best_blend_sums_to_one(digits, options, expected):
    best = tn.best_setting(blend(simplex_centroid(digits)), **options)
    assert_allclose(best["recommended"], expected, atol=0.02)
    assert_allclose(best["location"].sum("covariate"), 1, atol=1e-6)
    assert best["in_scope"]


def test_next_runs_that_are_no_blends_say_so():
    with pytest.warns(tn.ExtrapolationWarning, match="'a', 'b', 'c' in a fixed relation"):
        tn.next_runs(blend(simplex_centroid()), 3)


def test_a_blend_sums_to_one_under_logs_and_beside_a_fixed_share():
    x = np.random.default_rng(0).dirichlet([4, 4, 4], 40).T
    assert_allclose(
        tn.best_setting(blend(x, transform="log"))["location"].sum("covariate"), 1, atol=1e-6
    )
    rest = tn.best_setting(blend(x), fixed={"c": 0.3})
    assert_allclose(rest["location"].sum("covariate"), 0.7, atol=1e-6)
    assert rest["edge_probability"] == 0


@pytest.mark.parametrize("kind", ["normal", "lognormal", "uniform"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_draws_optimum_is_in_scope_and_beats_a_grid_of_the_scope(kind, order):
    x = getattr(np.random.default_rng(order), kind)(size=(2, 40))
    x[1] += x[0]
    idata = undeclared(x, order=order, draws=25)
    grid = np.reshape(np.meshgrid(*np.linspace(x.min(axis=1), x.max(axis=1), 80).T), (2, -1))
    # Scope has a little slack, which an optimum does not use. Its middle is near the rows' mean.
    grid = grid[:, in_scope(idata, grid)].T
    grid = x.mean(axis=1) + 0.97 * (grid - x.mean(axis=1))
    grid = grid[in_scope(idata, grid.T)] - np.median(x, axis=1)
    for utility in (None, lambda v: v["y"]):
        found = flat(tn.best_setting(idata, utility=utility)["location"])
        assert in_scope(idata, found.T).all()
        for f, at in zip(polynomials(idata), found - np.median(x, axis=1), strict=True):
            assert f(at) >= f(grid).max() - 0.01 * np.ptp(f(grid))


def test_nothing_is_answered_from_the_middle_of_a_gap():
    hill = undeclared([GAPPED], -((GAPPED - 4.8) ** 2))
    best = tn.best_setting(hill)
    assert 3 <= best["recommended"] < 4
    assert best["in_scope"]
    assert best["edge_probability"] == 1
    assert not tn.stationary_point(hill)["in_scope"].any()
    with pytest.warns(tn.ExtrapolationWarning, match="readings 5,"):
        found = tn.inverse_predict(undeclared([GAPPED], GAPPED, order=1), [2, 5])
    assert (found["status"] == np.array(["ok", "out of scope"])).all()


def test_several_fits_share_the_scope_of_all():
    x = np.random.default_rng(0).normal(size=(2, 100))
    made = undeclared(x, x[0] - x[1], order=1)
    data = {"a": np.exp(x[0] / 4), "b": np.exp(x[0] / 4 + x[1] / 40), "cost": 0.1 * x[1]}
    covariates = dict.fromkeys("ab", tn.Covariate(1, 1, transform="log"))
    model = tn.TaylorRegression("cost", covariates, 1, tn.ContainmentPrior.from_range(-9, 9))
    cost = quietly(tn.fit, model, data, sampler="exact", draws=50)
    best = tn.best_setting([made, cost], utility=lambda v: v["y"] - v["cost"])
    assert best["in_scope"]
    assert best["edge_probability"] == 1
    assert all(in_scope(each, flat(best["location"]).T).all() for each in (made, cost))
