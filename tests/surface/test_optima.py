import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import fsolve

import taylor_numpyro as tn
from taylor_numpyro.surface.maxima import polynomial_maxima, sphere_maxima
from taylor_numpyro.surface.roots import real_roots
from tests.batches import quietly
from tests.examples import chemreact, exact, line_data, line_model
from tests.references import mcse
from tests.surfaces import fitted, flat, optimum_coverage, polynomials


def test_the_chemical_reaction_has_the_published_maximum_and_eigenvalues():
    idata, published = chemreact()
    point, canonical = tn.stationary_point(idata), tn.canonical_analysis(idata)
    top = published["stationary_point_natural"]
    assert_allclose(point["location"].median(["chain", "draw"]), top, atol=0.015)
    assert_allclose(tn.best_setting(idata)["recommended"], top, atol=0.015)
    assert (point["kind"] == "maximum").mean() > 0.999
    assert point["in_scope"].mean() > 0.999
    assert canonical.attrs["shape"] == "maximum"
    # Sorting the draws' eigenvalues pushes their means apart by under 0.01.
    assert_allclose(
        canonical["eigenvalue"].mean(["chain", "draw"]), published["eigenvalues_coded"], atol=0.012
    )
    assert_allclose(
        abs(canonical["direction"]), np.abs(published["eigenvectors_coded"]), atol=0.005
    )
    second = tn.stationary_point(idata, fixed={"Block": "B2"})["value"] - point["value"]
    assert abs(second.mean() - published["estimates"][1]) < 4 * mcse(second.values) + 1e-4


def test_intervals_for_the_optimum_cover_it():
    """The short form of ``benchmarks.calibration``."""
    assert_allclose(optimum_coverage(range(150)), 0.9, atol=3 * np.sqrt(0.09 / 300))


@pytest.mark.parametrize(
    ("signs", "kind"), [((1, 1), "minimum"), ((-1, -1), "maximum"), ((1, -1), "saddle")]
)
def test_stationary_points_are_level_and_of_their_kind(signs, kind):
    idata = fitted(
        lambda a, b: signs[0] * (a - 1) ** 2 + signs[1] * (b + 3) ** 2 + 0.3 * a * b, draws=10
    )
    found = tn.stationary_point(idata)
    for f, at, value in zip(
        polynomials(idata), flat(found["location"]), flat(found["value"]), strict=True
    ):
        assert_allclose([*f.gradient(at), f(at)], [0, 0, value], atol=1e-9)
    assert (found["kind"] == kind).all()
    assert not found["in_scope"].any()
    assert tn.canonical_analysis(idata).attrs["shape"] == kind


def test_a_conditional_optimum_under_a_log_is_in_the_users_units():
    rng = np.random.default_rng(0)
    data = {"dose": rng.lognormal(4, 1, 200), "heat": rng.uniform(10, 30, 200)}
    data["y"] = -(np.log(data["dose"] / (4 * data["heat"])) ** 2) + 0.01 * rng.normal(size=200)
    covariates = {
        name: tn.Covariate(at, 0.7, transform="log") for name, at in [("heat", 20), ("dose", 50)]
    }
    idata = exact(
        tn.TaylorRegression("y", covariates, 2, tn.ContainmentPrior.from_range(-9, 9)), data
    )
    for function in (tn.stationary_point, tn.best_setting):
        found = function(idata, fixed={"heat": 25})["location"]
        assert found.sel(covariate="dose").median() == pytest.approx(100, rel=0.005)


def test_above_order_2_it_is_the_nearest_or_none():
    idata = fitted(
        lambda a, b: (a - 0.3) ** 3 - 3 * a + (b - 0.5) ** 2 + 0.5 * a * b, order=3, draws=5
    )
    found = tn.stationary_point(idata)
    for f, at in zip(polynomials(idata), flat(found["location"]), strict=True):
        both = [fsolve(f.gradient, [start, 0.5], xtol=1e-12) for start in (-1, 1.5)]
        assert_allclose(at, min(both, key=np.linalg.norm), atol=1e-7)
    rising = tn.stationary_point(fitted(lambda a: a**3 + a, 1, order=3))
    assert (rising["kind"] == "none").all()
    assert rising["location"].isnull().all()
    assert tn.summary(rising).loc["P(kind is none)", "value"] == 1
    with pytest.raises(ValueError, match="order 1 has no curvature"):
        tn.stationary_point(exact(line_model(1), line_data()))


@given(
    roots=st.lists(st.integers(-50, 50), min_size=1, max_size=4, unique=True), pair=st.booleans()
)
def test_real_roots_are_found_and_complex_ones_are_not(roots, pair):
    coefficients = np.polynomial.polynomial.polyfromroots([*roots, *[1j, -1j] * pair]).real
    found = real_roots(coefficients)
    assert_allclose(np.sort(found[~np.isnan(found)]), sorted(roots), atol=1e-6)


def exact_maximum(f, box):
    """A quadratic's greatest value, from the stationary point of every face."""
    best, matrix, slope = -np.inf, 2 * f.tensor(2), f.tensor(1)
    for face in itertools.product((0, 1, None), repeat=f.n_covariates):
        free = np.array([side is None for side in face])
        u = np.array([0 if side is None else box[side, i] for i, side in enumerate(face)], float)
        u[free] = -np.linalg.solve(matrix[np.ix_(free, free)], (slope + matrix @ u)[free])
        if np.all((u >= box[0]) & (u <= box[1])):
            best = max(best, f(u))
    return best


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_box_maxima_of_random_quadratics_are_global(size):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(100, (size + 1) * (size + 2) // 2))
    rows[:, 1 + size :] -= rng.uniform(0, 3, (100, 1)) * tn.from_tensor(np.eye(size), 2)
    box = np.array([rng.uniform(-2, -0.5, size), rng.uniform(0.5, 2, size)])
    for row, u in zip(rows, polynomial_maxima(tn.Polynomial(rows, size, 2), box), strict=True):
        f = tn.Polynomial(row, size, 2)
        assert f(u) == pytest.approx(exact_maximum(f, box), abs=1e-8)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_maxima_beat_a_fine_grid_in_a_box_and_on_circles(order):
    f = tn.Polynomial(
        np.random.default_rng(order).normal(size=(60, (order + 1) * (order + 2) // 2)), 2, order
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 101)] * 2), axis=-1).reshape(-1, 2)
    found = polynomial_maxima(f, np.array([[-1.0, -1], [1, 1]]))
    assert np.all(f(found).diagonal() >= f(grid).max(axis=1) - 1e-9)
    angles = np.linspace(0, 2 * np.pi, 2000)
    found = sphere_maxima(f, np.array([0, 1.5]))
    assert_allclose(np.linalg.norm(found, axis=-1), [[0, 1.5]] * 60)
    circle = f(1.5 * np.column_stack([np.cos(angles), np.sin(angles)]))
    assert np.all(f(found[:, 1]).diagonal() >= circle.max(axis=1) - 1e-8)


def test_the_best_price_of_ice_cream_is_on_the_edge_and_the_forecast_is_flagged(ice_cream):
    best = tn.best_setting(ice_cream, fixed={"temperature": 75, "bookings": 1000})
    assert best["edge_probability"] > 0.8
    assert best["recommended"] == tn.datasets.ice_cream()["price"].min()
    assert best["in_scope"]
    assert_allclose(
        best["gain"],
        tn.contrast(ice_cream, {"price": best["recommended"].item()})["difference"][..., 0],
    )
    for function in (tn.best_setting, tn.stationary_point):
        with pytest.warns(tn.ExtrapolationWarning, match="'bookings'") as caught:
            found = function(ice_cream, fixed={"temperature": 90, "bookings": 2000})
        assert not found["in_scope"].any()
        assert caught[0].filename == __file__


def test_a_utility_of_the_response_alone_changes_nothing():
    idata = fitted(lambda a, b, c: (a - 1) ** 2 + (b - 3) ** 2 + c**2 + a * c, 3, noise=1, draws=50)
    plain = tn.best_setting(idata, goal="minimum")
    same = tn.best_setting(idata, goal="minimum", utility=lambda v: v["y"])
    for name in ("location", "recommended", "gain", "on_edge"):
        assert_allclose(same[name], plain[name], atol=1e-4)
    assert (plain["gain"] > 0).all()


def test_yield_against_purity_ends_on_the_constraint():
    made = fitted(lambda a, b: a + 2 * b, noise=0.001, response="yield")
    dirt = fitted(lambda a, b, c: a**2 + b**2 + c, 3, noise=0.001, response="dirt")

    def utility(v):
        return v["yield"] - 100 * np.maximum(v["dirt"] - 2, 0)

    best = tn.best_setting([made, dirt], utility=utility, fixed={"c": 1})
    assert_allclose(best["recommended"], np.array([1, 2]) / 5**0.5, atol=0.03)
    assert_allclose(best["location"].median(["chain", "draw"]), best["recommended"], atol=0.03)
    assert best["edge_probability"] == 0


def test_the_recommendation_maximizes_the_mean_utility():
    idata = fitted(lambda a: a, 1, order=1, noise=2, n_rows=10)
    best = tn.best_setting(idata, utility=lambda v: -np.exp(-v["y"]) - v["a"] ** 2 / 4)
    grid = np.linspace(-2, 2, 2001)
    mean = (-np.exp(-tn.predict(idata, {"a": grid})["mu"]) - grid**2 / 4).mean(["chain", "draw"])
    assert best["recommended"].item() == pytest.approx(grid[mean.values.argmax()], abs=0.002)


def test_bounds_past_the_neighborhood_warn():
    with pytest.warns(tn.ExtrapolationWarning, match="recommended"):
        best = tn.best_setting(fitted(lambda a, b: a + b, order=1), bounds={"a": (0, 5)})
    assert best["recommended"].values.tolist() == [5, 2]
    assert not best["in_scope"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "max"}, "'maximum', 'minimum'"),
        ({"fixed": {"A": 1}}, "Did you mean 'a'"),
        ({"fixed": {"a": 1, "b": 1}}, "leave one free"),
        ({"bounds": {"a": (1, 0)}}, "low < high"),
        ({"utility": lambda v: v["y"].sum()}, "elementwise"),
        ({"utility": lambda v: v["y"] * np.nan}, "finite penalty"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tn.best_setting(fitted(lambda a, b: a * b, draws=5), **options)


@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda a, b: -((a - b) ** 2), "stationary ridge"),
        (lambda a, b: a + b - (a - b) ** 2, "rising ridge"),
        (lambda a, b: a, "flat"),
    ],
)
def test_ridges_get_their_verdicts(f, shape):
    found = [
        tn.canonical_analysis(fitted(f, noise=0.5, seed=seed)).attrs["shape"] for seed in range(30)
    ]
    assert found.count(shape) >= 23


def test_eigenvalues_and_paths_are_in_steps():
    data = {"a": [0, 1, 2] * 6, "b": np.repeat([0, 10, 20], 6)}
    data["y"] = np.multiply(data["a"], 3) + data["b"] * 0.4 - (data["b"] - 10) ** 2 / 50
    data["y"] += 1e-4 * np.random.default_rng(0).normal(size=18)
    model = dataclasses.replace(
        line_model(), covariates={"a": tn.Covariate(1, 1), "b": tn.Covariate(10, 10)}
    )
    idata = exact(model, data)
    assert_allclose(
        tn.canonical_analysis(idata)["eigenvalue"].mean(["chain", "draw"]), [0, -2], atol=1e-3
    )
    down = tn.ascent_path(idata, kind="steepest", goal="minimum", distances=[1, 5])
    assert_allclose(down["recommended"], [[0.4, 2], [-2, -30]], atol=0.01)
    assert down["in_scope"].values.tolist() == [True, False]
    assert_allclose(
        down["value"], quietly(tn.predict, idata, down["recommended"].to_pandas())["mu"]
    )
    ridge = tn.ascent_path(idata, distances=[100])
    assert_allclose(ridge["location"].median(["chain", "draw"]), [[101, 20]], atol=0.2)
