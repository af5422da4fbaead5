import dataclasses
import re

import numpy as np
import pytest

import taylor_numpyro as tn
from tests.examples import fit_and_warnings, line_data, line_model

NUMBER = r"(-?[\d.]+(?:e[+-]\d+)?)"
ADVICE = {
    "delta_f": ({"delta_f": 2}, rf"`delta_f` is 2 .*beta1\[x\].* delta_f={NUMBER} would do"),
    "sigma": ({"sigma": 0.1}, rf"`sigma` is 0.1.* sigma={NUMBER} would do"),
    "delta_x": ({"covariate": tn.Covariate(4.5, 45)}, rf"`delta_x` of {NUMBER} for 'x'"),
    "intercept": ({"intercept": (-30, -20)}, rf"`intercept` .*\({NUMBER}, {NUMBER}\) would do"),
    "thresholds": ({"thresholds": {("x",): 0.2}}, rf"`thresholds.*\({NUMBER}, {NUMBER}\) would do"),
}


@pytest.mark.parametrize("family", ["normal", "student_t"])
@pytest.mark.parametrize("n", [10, 60])
@pytest.mark.parametrize("argument", ADVICE)
def test_a_conflict_names_the_argument_and_a_value_that_ends_it(argument, n, family):
    wrong, pattern = ADVICE[argument]
    text = fit_and_warnings(line_model(family=family, **wrong), line_data(n))[1][
        tn.PriorConflictWarning
    ]
    assert text.count("would do") == 1
    values = tuple(map(float, re.search(pattern, text).groups()))
    mended = {
        "delta_x": {"covariate": tn.Covariate(4.5, abs(values[0]))},
        "intercept": {"intercept": values},
        "thresholds": {"thresholds": {("x",): values}},
    }.get(argument, {argument: values[0]})
    assert not fit_and_warnings(line_model(family=family, **mended), line_data(n))[1]


def test_eight_noisy_rows_can_conflict():
    x = np.linspace(0, 9, 8)
    y = 1 + x / 2.25 + np.random.default_rng(2).normal(0, 0.6, 8)
    warned = fit_and_warnings(line_model(1, delta_f=0.01, sigma=5), {"x": x, "y": y})[1]
    assert "`delta_f`" in warned[tn.PriorConflictWarning]


def test_one_row_can_conflict():
    warned = fit_and_warnings(line_model(), {"x": [6], "y": [500]}, sampler="exact")[1]
    assert "`intercept`" in warned[tn.PriorConflictWarning]


@pytest.mark.parametrize("n", [3, 5, 100])
def test_truths_from_the_prior_rarely_raise_an_alarm(n):
    model, rng, alarms = line_model(), np.random.default_rng(n), 0
    for _ in range(300):
        x, truth = rng.uniform(0, 9, n), rng.normal(model.priors.mean, model.priors.sd)
        y = np.polyval(truth[::-1], x - 4.5) + rng.normal(0, abs(rng.normal(0, 2 / 2.58)), n)
        warned = fit_and_warnings(model, {"x": x, "y": y}, sampler="exact", draws=4)[1]
        alarms += tn.PriorConflictWarning in warned
    assert alarms <= 8  # The two tests allow 4.2 on average.


@pytest.mark.parametrize(
    ("z", "terms"),
    [
        (np.arange(10), "beta1[x], beta1[z], beta2[x,x], beta2[x,z], beta2[z,z]"),
        (
            np.arange(10) + 1e-5 * np.cos(range(10)),
            "beta1[x], beta1[z], beta2[x,x], beta2[x,z], beta2[z,z]",
        ),
        (np.full(10, 4.5), "beta1[z], beta2[x,z], beta2[z,z]"),
        (4.5 + np.arange(10) % 2, "beta1[z], beta2[z,z]"),
    ],
)
@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_terms_that_rest_on_the_prior_are_named(z, terms, family):
    warned = fit_and_warnings(line_model(family=family, names=("x", "z")), line_data() | {"z": z})[
        1
    ]
    assert f"prior: {terms}." in warned[tn.UnidentifiedWarning]


@pytest.mark.parametrize(("draws", "message"), [(30, "effective draws"), (2, "too short")])
def test_short_chains_say_so_at_the_callers_line(draws, message):
    with pytest.warns(tn.ConvergenceWarning, match=message) as caught:
        tn.fit(line_model(), line_data(), draws=draws)
    assert caught[0].filename == __file__


def test_the_square_of_a_truth_value_gets_advice_that_works():
    data = line_data(20) | {"holiday": np.arange(20) % 2 == 0}
    covariates = {"x": tn.Covariate(4.5, 4.5), "holiday": tn.Covariate(0, 1)}
    model = dataclasses.replace(line_model(), covariates=covariates)
    said = fit_and_warnings(model, data, sampler="exact")[1][tn.UnidentifiedWarning]
    assert said.endswith("values. 'holiday' takes only 2 values: give its Covariate `order=1`.")
    covariates["holiday"] = tn.Covariate(0, 1, order=1)
    tn.fit(dataclasses.replace(model, covariates=covariates), data, sampler="exact")
