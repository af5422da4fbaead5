import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import taylor_numpyro as tn
from taylor_numpyro import datasets
from tests.examples import coefficients

SCENARIOS = [
    datasets.ice_cream,
    datasets.curve,
    functools.partial(datasets.curve, baseline=-1, spread=0.3),
    datasets.heavy_tailed_curve,
    datasets.plane,
    functools.partial(datasets.plane, correlated=True),
    datasets.quadratic,
    functools.partial(datasets.quadratic, correlated=True),
    datasets.heavy_tailed_plane,
    datasets.objective,
    functools.partial(datasets.objective, "cubic", baseline=(-8, 4), spread=1),
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_response_is_the_truth_plus_the_stated_noise(scenario):
    data = scenario(n=5000)
    table = pd.DataFrame(data).to_numpy()
    noise = stats.t(data.nu or np.inf, scale=data.sigma)
    assert stats.kstest(table[:, -1] - data.truth(table[:, :-1]), noise.cdf).pvalue > 0.001
    assert np.array_equal(table, pd.DataFrame(scenario(n=5000)))
    assert not np.any(table == pd.DataFrame(scenario(n=5000, seed=1)).to_numpy())
    value = tn.expand(data.truth, data.baseline, 1).coefficients[0]
    assert_allclose(value, data.truth(data.baseline), rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "least"), [("quadratic", (-4.5, 11.5)), ("cubic", (-8.545, 4.631))]
)
def test_the_objectives_have_the_case_studys_minima(shape, least):
    assert_allclose(optimize.minimize(datasets.objective(shape).truth, [-8, 5]).x, least, atol=1e-3)


def test_the_ice_cream_fit_covers_its_truth(ice_cream):
    data, draws = datasets.ice_cream(), coefficients(ice_cream)
    truth = tn.expand(data.truth, data.baseline, 2).coefficients
    assert_allclose(truth, [2982.75, 16.75, -5, 0.33, -1.5, 0.1, 0, 0, 0, 0], rtol=1e-5)
    assert np.all(np.abs(draws.mean((0, 1)) - np.asarray(truth)) < 3 * draws.std((0, 1)))
