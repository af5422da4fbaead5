import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from taylor_numpyro.diagnostics.serial_noise import _durbin_watson, correlated_noise
from tests.curves import CURVES
from tests.pitfalls import SHARP, autoregressive, model_of, outcomes, refused, series


def share_found(sets, hints=False):
    def found(x, y):
        x = np.atleast_2d(x)
        source = correlated_noise(x, y, np.ones(len(x), bool), np.zeros((0, len(y))), 3)
        return source is not None and (source.sure or hints)

    return np.mean([found(data["x"], data["y"]) for data in sets])


def about(curves, rho, count):
    return [series(seed, rho, curves[seed % len(curves)]) for seed in range(count)]


@pytest.mark.parametrize("rho", [0.5, 0.8])
@pytest.mark.parametrize("curves", [[np.zeros_like], list(CURVES.values())])
def test_correlation_is_found_nine_times_in_ten(curves, rho):
    assert share_found(about(curves, rho, 210)) >= 0.9


def test_curves_jumps_and_outliers_rarely_pass_for_it():
    assert share_found(about(list(CURVES.values()), 0, 210)) < 0.02
    assert share_found(about(list(SHARP.values()), 0, 210)) < 0.05
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    assert share_found({"x": x, "y": rng.standard_t(2, 200)} for _ in range(100)) < 0.04
    assert share_found({"x": x, "y": curve(x)} for curve in [*CURVES.values(), np.ones_like]) == 0


def test_a_short_series_gets_a_warning_where_it_hints_at_correlation():
    none, strong = ([series(seed, rho, n_rows=62) for seed in range(200)] for rho in (0, 0.8))
    assert share_found(none, hints=True) < 0.1
    assert share_found(strong, hints=True) > 0.8
    hinting = next(data for data in strong if share_found([data], True) > share_found([data]))
    with pytest.warns(tn.BatchWarning, match="looks correlated along 'x', though the series"):
        tn.choose_half_width(model_of(0.5, 0.1, 3), hinting, baselines={"x": [0.5]})


LAYOUTS = {
    "replicates": lambda rng: np.repeat(np.linspace(0, 1, 50), 4),
    "sweeps": lambda rng: np.tile(np.linspace(0, 1, 50), 4),
    "two covariates": lambda rng: np.array([np.linspace(0, 1, 200), rng.uniform(0, 1, 200)]),
    "shuffled": lambda rng: rng.uniform(0, 1, 200),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_correlation_in_time_counts_unless_x_is_shuffled(layout):
    def rows(rho, rng):
        x = LAYOUTS[layout](rng)
        f = np.sin(5 * np.atleast_2d(x)).sum(axis=0)
        return {"x": x, "y": f + 0.1 * autoregressive(rng, 200, rho)}

    rng = np.random.default_rng(0)
    none, strong = (share_found(rows(rho, rng) for _ in range(40)) for rho in (0, 0.8))
    assert none <= 0.05
    assert strong <= 0.05 if layout == "shuffled" else strong >= 0.9


def test_a_table_sorted_by_its_response_is_not_taken_for_a_series():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 40, 400) / 40
    y = 3 * x + 0.2 * rng.normal(size=400)
    assert share_found({"x": x[at], "y": y[at]} for at in (y.argsort(), np.lexsort((y, x)))) == 0


def test_the_scores_moments_are_exact():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.vander(np.sort(rng.uniform(-1, 1, 25)), 6))[0].T
    scores, variances = np.transpose(
        [_durbin_watson(basis, y) for y in rng.normal(size=(4000, 25))]
    )
    assert abs(scores.mean()) < 4 * np.sqrt(variances[0] / 4000)
    assert_allclose(scores.var(), variances[0], rtol=4 * np.sqrt(2 / 4000))


@pytest.mark.parametrize("repeats", [1, 4])
def test_the_advised_family_gives_no_more_significant_slopes_than_chance(repeats):
    sets = [series(6 * seed + 2, 0.8) for seed in range(4)]
    for data in sets:
        data |= {"x": np.linspace(0, 1, 200 // repeats).repeat(repeats), "row": np.arange(200)}
    with pytest.raises(ValueError, match="The noise is correlated") as caught:
        tn.choose_half_width(model_of(0.5, 0.1, 3), sets[0], baselines={"x": [0.5]})
    times, timescale = re.search(
        r"Normal\(times='(\w+)', timescale=(\w+)\)", str(caught.value)
    ).groups()
    assert times == ("x" if repeats == 1 else "row")
    advised = model_of(0.5, 0.1, 3, family=tn.Normal(times=times, timescale=float(timescale)))
    options = {"x": np.linspace(0.2, 0.8, 5), "curve": np.zeros_like, "half_width": 0.199}
    assert outcomes(advised, sets, **options, sampler="nuts", draws=300).slope_missed.mean() <= 0.2
    assert outcomes(model_of(0.5, 0.1, 3), sets, **options).slope_missed.mean() > 0.3


def test_the_user_can_vouch_for_independence():
    data, model = series(0, 0.8), model_of(0.5, 0.1, 3)
    assert refused(data)
    assert (
        tn.choose_half_width(model, data, baselines={"x": [0.5]}, assume_independent=True)["x"] > 0
    )
