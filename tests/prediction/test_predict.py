import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.__main__ import ice_cream_model
from tests.batches import quietly
from tests.examples import coefficients, exact, fit_and_warnings, line_data, line_model
from tests.references import plain_problem

DAYS = pd.DataFrame(tn.datasets.ice_cream()).iloc[[7, 2, 2, 0]]


@pytest.fixture(scope="module", params=["normal", "student_t"])
def line(request):
    return tn.fit(line_model(family=request.param), line_data())


def noise_distribution(idata, mu):
    nu = idata.posterior["nu"].values[..., None] if "nu" in idata.posterior else np.inf
    return stats.t(nu, mu, idata.posterior["sigma"].values[..., None])


def test_mu_is_the_polynomial_in_the_rows_order(ice_cream):
    found = tn.predict(ice_cream, DAYS[DAYS.columns[::-1]].assign(note="hot"))
    assert found["mu"].dims == found["y"].dims == ("chain", "draw", "obs")
    assert_allclose(
        found["mu"], coefficients(ice_cream) @ plain_problem(ice_cream_model(), DAYS)[0].T
    )
    assert found.equals(tn.predict(ice_cream, DAYS))


def test_a_row_does_not_depend_on_the_others(line):
    alone, among = tn.predict(line, {"x": [3]}), tn.predict(line, {"x": [3, 8, 9]})
    assert_allclose(alone["mu"][..., 0], among["mu"][..., 0], rtol=1e-14)


def test_y_has_the_familys_noise_independently_in_each_row(line):
    found = tn.predict(line, {"x": np.linspace(0, 9, 40)})
    uniform = noise_distribution(line, found["mu"].values).cdf(found["y"].values).reshape(-1, 40)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(uniform.T) - np.eye(40)).max() < 5 / np.sqrt(4000)


def test_noise_repeats_only_for_the_same_seed_fit_and_rows():
    def noise(fit_seed=0, x=3, seed=0):
        found = tn.predict(exact(line_model(), line_data(50, fit_seed)), {"x": x}, seed=seed)
        return (found["y"] - found["mu"]).values.ravel()

    assert_array_equal(noise(), noise())
    for other in (noise(seed=1), noise(fit_seed=1), noise(x=4)):
        assert abs(np.corrcoef(noise(), other)[0, 1]) < 0.07


def test_points_outside_the_neighborhood_are_flagged():
    with pytest.warns(tn.ExtrapolationWarning, match=r"2 of 4 .*'x' \(0 to 9\)") as caught:
        found = tn.predict(exact(line_model(), line_data()), {"x": [-1, 0, 9, 10]})
    assert caught[0].filename == __file__
    assert_array_equal(found["in_scope"], [False, True, True, False])
    declared = line_model(covariate=tn.Covariate(4.5, 4.5, neighborhood=(-5, 15)))
    assert tn.predict(exact(declared, line_data()), {"x": [-1, 10]})["in_scope"].all()


def test_leverage_is_the_hat_value_and_sees_inside_the_box():
    model, data = line_model(1, names=("x", "z"), delta_f=1e6, intercept=(-1e6, 1e6)), line_data(30)
    data["z"] = data["x"] + 0.3 * np.cos(7 * data["x"])
    points = {"x": [4, 1], "z": [4, 8], "y": [0, 0]}
    design, new = plain_problem(model, data)[0], plain_problem(model, points)[0]
    hats = [np.sum((rows @ np.linalg.pinv(design)) ** 2, axis=1) for rows in (new, design)]
    with pytest.warns(tn.ExtrapolationWarning, match="'x', 'z' together"):
        found = tn.predict(exact(model, data), points)
    assert_allclose(found["leverage"], hats[0] / hats[1].max())
    assert_array_equal(found["in_scope"], [True, False])
    assert found["leverage"][0] < 1 < found["leverage"][1]

    twins = fit_and_warnings(model, data | {"z": data["x"]}, sampler="exact")[0]
    leverage = quietly(tn.predict, twins, points)["leverage"]
    assert leverage[0] < 1 < leverage[1]


def test_quantiles_match_the_draws(line):
    points, levels = {"x": np.linspace(0, 9, 1100)}, np.array([0, 0.05, 0.5, 0.975, 1])
    found, mu = tn.predict(line, points, quantiles=levels), tn.predict(line, points)["mu"].values
    assert found["y"].dims == ("quantile", "obs")
    assert_allclose(found["mu"], np.quantile(mu, levels, axis=(0, 1)), atol=1e-5)
    for level, y in zip(levels[1:-1], found["y"].values[1:-1, ::200], strict=True):
        mass = noise_distribution(line, mu[..., ::200]).cdf(y).mean((0, 1))
        assert_allclose(mass, level, atol=4 * np.sqrt(level * (1 - level) / 4000))


def test_quantiles_stream_and_draws_are_refused(ice_cream):
    idata = exact(line_model(), line_data())
    tracemalloc.start()
    try:
        tn.predict(idata, {"x": np.linspace(0, 9, 20_000)}, quantiles=0.5, progress=False)
        assert tracemalloc.get_traced_memory()[1] < 64e6  # One array of draws takes 640e6.
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError, match=r"the limit is .* pass `quantiles`"):
        tn.predict(exact(line_model(), line_data(), draws=100_000), {"x": np.ones(10**6)})
    with pytest.raises(ValueError, match="between 0 and 1"):
        tn.predict(ice_cream, DAYS, quantiles=[5, 95])


def test_incomplete_points(ice_cream):
    points = {"temperature": [80, None, 76], "price": 300, "bookings": 1200}
    with pytest.raises(ValueError, match="1 in 'temperature'"):
        tn.predict(ice_cream, points)
    assert_array_equal(tn.predict(ice_cream, points, missing="drop")["obs"], [0, 2])


@pytest.mark.parametrize("transform", [None, "log", "logit"])
def test_slopes_are_differences_of_predictions(transform):
    data, x = line_data(30) | {"x": np.linspace(0.1, 0.9, 30)}, np.array([0.4, 0.7])
    data["z"] = np.cos(data["y"])
    covariates = {"z": tn.Covariate(0, 1), "x": tn.Covariate(0.4, 0.5, transform=transform)}
    idata = exact(
        tn.TaylorRegression("y", covariates, 3, tn.ContainmentPrior.from_range(-20, 40)), data
    )
    down, mu, up = (tn.predict(idata, {"x": x + h, "z": 0})["mu"].values for h in (-1e-6, 0, 1e-6))
    expected = (up - down) / 2e-6

    def slope(*arguments, **options):
        return tn.slopes(idata, *arguments, **options)["slope"].sel(covariate="x").values

    assert_allclose(slope({"x": x, "z": 0}), expected, rtol=1e-6)
    assert_allclose(slope({"x": x, "z": 0}, elasticity=True), expected * x / mu, rtol=1e-6)
    assert_allclose(slope(), expected[..., :1], rtol=1e-6)


def test_log_likelihood_matches_scipy_and_leaves_the_result_alone(line):
    mu = tn.predict(line, line_data())["mu"].values
    found = tn.with_log_likelihood(line).log_likelihood["y"]
    assert_allclose(found, noise_distribution(line, mu).logpdf(line_data()["y"]), atol=1e-9)
    assert not hasattr(line, "log_likelihood")


def test_a_thinned_result_still_predicts(ice_cream):
    thin = ice_cream.isel(draw=slice(0, None, 100)).sel(chain=[1, 3])
    expected = tn.predict(ice_cream, DAYS)["mu"].sel(chain=[1, 3], draw=slice(0, None, 100))
    assert_allclose(tn.predict(thin, DAYS)["mu"], expected)
    with pytest.raises(ValueError, match="cut or reordered along 'term1'"):
        tn.predict(ice_cream.isel(term1=[2, 1, 0]), DAYS)
    with pytest.raises(TypeError, match="result of `fit`"):
        tn.predict(ice_cream_model(), DAYS)
