import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.__main__ import ice_cream_model
from taylor_numpyro.checks import check as check_module
from tests.examples import exact, fit_and_warnings, line_data, line_model, reference_data
from tests.scenarios import SCENARIOS, about, failure_rates, normal, uniform

NORMAL = [name for name, each in SCENARIOS.items() if each.model.family.name == "normal"]
NOISE_CHECKS = ["tails", "scatter", "independence"]


def checked(model, data, *held_out, **options):
    sampler = "exact" if model.family.name == "normal" else "nuts"
    return tn.check(fit_and_warnings(model, data, sampler=sampler)[0], *held_out, **options)


def scenario_report(name, seed=0):
    return checked(SCENARIOS[name].model, SCENARIOS[name].data(seed))


def plane(n_rows, n_covariates, noise=normal, seed=0, **options):
    scenario = uniform(None, n_rows, n_covariates, noise, **options)
    return scenario.model, scenario.data(seed)


@pytest.mark.parametrize("name", NORMAL)
def test_error_rates_are_within_sampling_error_of_the_goals(name):
    """The short form of ``benchmarks.verdicts``."""
    scenario, count = SCENARIOS[name], 30
    rates = failure_rates(scenario, range(count), sampler="exact", draws=100)
    allowed = stats.binom.isf(0.01, count, 0.1) / count
    assert rates["other"] <= allowed
    assert scenario.fault is None or 1 - rates[scenario.fault] <= allowed


def test_student_t_fits_get_the_same_verdicts():
    assert failure_rates(SCENARIOS["heavy tails (3.1.7), Student-t"], range(20))["any"] <= 0.25
    low = failure_rates(SCENARIOS["order 1 for a curve (3.1.5), Student-t"], range(5))
    assert low["first order"] == 1


def test_tails_can_be_too_heavy_even_for_student_t():
    model, data = plane(100, 1, lambda rng, x: rng.standard_t(0.3, len(x)))
    report = checked(dataclasses.replace(model, family="student_t"), data)
    assert "correct or drop the wild rows" in report["tails"].message


def test_a_failure_names_the_term_and_the_next_step():
    report = scenario_report("order 1 for ice cream (3.3.3)")
    assert report["order"].message.startswith(
        "temperature² is missing: raise the order to 2 or narrow the neighborhood."
    )
    assert report.failed == ["order"]
    assert not report
    assert "fix order first" in repr(report)


@pytest.mark.parametrize(
    ("extra", "named"),
    [(lambda a, b: 3 * a * b, "x1 × x2 is missing"), (lambda a, b: 8 * b**3, "x2³ is missing")],
)
def test_pure_interactions_and_odd_terms_are_found(extra, named):
    model, data = plane(150, 2)
    report = checked(model, data | {"y": data["y"] + extra(data["x1"], data["x2"])})
    assert report.failed == ["order"]
    assert named in report["order"].message


def test_replicates_show_curvature_that_is_aliased_or_too_high():
    x = np.repeat(np.arange(10.0), 4)
    data = {"x": x, "y": 1 + 2 * x + (-1) ** x + 0.2 * np.random.default_rng(0).normal(size=40)}
    report = checked(line_model(order=1), data)
    assert report.failed == ["order"]
    assert "pure error" in report["order"].message


def test_the_tails_verdict_points_at_the_users_row():
    data = line_data(60, seed=1)
    data["y"][[3, 41]] = np.nan, 1e6
    idata, warned = fit_and_warnings(line_model(), data, sampler="exact", missing="drop")
    report = tn.check(idata)
    assert "at position 41" in report["tails"].message
    assert tn.PriorConflictWarning in warned
    assert (report.failed, report["prior"].status) == (["tails"], "skipped")


def test_a_prior_conflict_is_reported_beside_a_missing_term():
    scenario = SCENARIOS["intercept misses, ice cream"]
    report = checked(dataclasses.replace(scenario.model, order=1), scenario.data(0))
    assert report.failed == ["order", "prior"]


def test_scatter_names_its_covariate_and_its_ratio():
    model, data = plane(4000, 2, lambda rng, x: 3 ** (-x / 2) * normal(rng, x))
    message = checked(model, data)["scatter"].message
    assert "changes with x1" in message
    assert float(message.split("It is ")[1].split()[0]) == pytest.approx(3, abs=0.35)
    assert "at the low end as at the high end" in message


def test_correlation_along_a_covariate_is_found_in_shuffled_rows():
    scenario = SCENARIOS["AR(0.5) along x, 100 rows"]
    shuffled = pd.DataFrame(scenario.data(0)).sample(frac=1, random_state=0)
    assert "along x1" in checked(scenario.model, shuffled)["independence"].message


def test_rows_sorted_by_the_response_are_not_taken_for_a_series():
    model, data = plane(200, 2)
    report = checked(model, pd.DataFrame(data).sort_values("y"))
    assert report.ok
    assert "sorted by the response" in report["independence"].message


def test_groups_may_be_text_with_gaps_beside_dropped_rows():
    scenario = SCENARIOS["10 groups, 200 rows"]
    frame = pd.DataFrame(scenario.data(0)).astype({"store": "string"})
    frame.loc[5, "store"], frame.loc[7, "y"] = None, np.nan
    idata = exact(scenario.model, frame, missing="drop")
    assert tn.check(idata).ok
    report = tn.check(idata, frame, group="store", missing="drop")
    assert "within store" in report["independence"].message
    assert "199 fitted rows" in repr(report)
    with pytest.raises(ValueError, match="pass the table that has it as `data`"):
        tn.check(idata, group="store")


def test_held_out_rows_pass_nearby_and_fail_far_away():
    near = tn.datasets.curve()
    idata = exact(about(near, 1, 1, 5), near)
    assert tn.check(idata, tn.datasets.curve(seed=1)).ok
    report = tn.check(idata, tn.datasets.curve(baseline=2.5, seed=1))  # case study 3.1.6
    assert report.failed == ["order"]
    assert "100 of them lie outside the neighborhood of 'x'" in report["order"].message
    assert tn.check(idata, {"x": [0.1], "y": [3.0]}).failed == ["order"]


def test_held_out_rows_with_more_noise_fail_scatter():
    model, data = plane(300, 1)
    noisier = plane(300, 1, lambda rng, x: 1.6 * normal(rng, x), seed=1)[1]
    assert checked(model, data, noisier).failed == ["scatter"]


@pytest.mark.parametrize("n_rows", [1, 3, 5])
def test_too_few_rows_are_skipped_with_the_reason(n_rows):
    report = checked(line_model(), line_data(n_rows))
    for name in ["order", *NOISE_CHECKS]:
        assert report[name].status == "skipped"
        assert "Too few rows" in report[name].message
    assert report.ok


def test_data_without_noise_have_only_an_order():
    x = np.linspace(0, 9, 30)
    for order, status in [(2, "pass"), (1, "fail")]:
        report = checked(line_model(order=order, sigma=9), {"x": x, "y": x**2 / 4})
        assert report["order"].status == status
        assert {report[name].status for name in NOISE_CHECKS} == {"skipped"}


def test_a_two_level_covariate_cannot_show_curvature():
    x = np.tile([0.0, 9.0], 15)
    report = checked(line_model(order=1), {"x": x, "y": 2 * x + line_data(30)["y"] % 1})
    assert report["order"] == (
        "skipped",
        "The covariates take too few values to show order 2. Lack of fit has no test, as the model "
        "has a term for each setting that was run.",
    )


@given(
    shift=st.sampled_from([0, 1e9]), unit=st.sampled_from([1e-12, 1, 1e12]), seed=st.integers(0, 9)
)
def test_verdicts_do_not_depend_on_units(shift, unit, seed):
    data = line_data(50, seed)
    data["y"] += seed / 60 * data["x"] ** 2
    plain = checked(line_model(order=1), data)
    bounds = {"intercept": (-10 * unit, 30 * unit), "delta_f": 20 * unit, "sigma": 2 * unit}
    model = line_model(order=1, covariate=tn.Covariate(4.5 + shift, 4.5), **bounds)
    moved = checked(model, {"x": data["x"] + shift, "y": data["y"] * unit})
    assert [v.status for v in moved.values()] == [v.status for v in plain.values()]


def test_terms_left_at_the_prior_and_what_wider_bounds_do():
    data = line_data(40) | {"z": np.full(40, 4.5)}
    message = checked(line_model(order=1, names=("x", "z")), data)["prior"].message
    assert "They left beta1[z] at the prior" in message
    assert message.endswith("beta1[z] is 10 times as uncertain.")

    tight, wide = (line_model(1, intercept=(10 - w, 10 + w), delta_f=w, sigma=w) for w in (1, 10))
    fits = [
        fit_and_warnings(m, line_data(), sampler="exact", draws=20_000)[0] for m in (tight, wide)
    ]
    before, after = (each.posterior["beta1"].values for each in fits)
    stated = float(tn.check(fits[0])["prior"].message.split("beta1[x] moves by ")[1].split()[0])
    assert stated == pytest.approx((after.mean() - before.mean()) / before.std(), rel=0.05)


@pytest.mark.parametrize(
    ("group", "name", "change", "said"),
    [
        ("posterior", "alpha", lambda v: v + 20 * np.arange(4)[:, None], "R-hat of alpha"),
        ("posterior", "sigma", lambda v: v[:, np.arange(1000) // 50], "sigma has"),
        ("sample_stats", "diverging", lambda v: np.eye(4, 1000, dtype=bool), "4 transitions div"),
        ("sample_stats", "n_steps", lambda v: v * 0 + 1023, "greatest tree depth"),
        ("sample_stats", "energy", lambda v: (v - v.mean()).cumsum(axis=1), "E-FMI"),
    ],
)
def test_each_sign_of_poor_sampling_fails_convergence(ice_cream, group, name, change, said):
    spoiled = ice_cream.copy(deep=True) if hasattr(ice_cream, "children") else ice_cream.copy()
    values = spoiled[group][name].values
    values[:] = change(values)
    report = tn.check(spoiled)
    assert report.failed == ["convergence"]
    assert said in report["convergence"].message


def test_a_sample_of_many_rows_keeps_the_one_outlier(monkeypatch):
    monkeypatch.setattr(check_module, "_MAX_ROWS", 2000)
    model, data = plane(20_000, 1)
    data["y"][12_345] += 500
    report = checked(model, data)
    assert "at position 12345" in report["tails"].message
    assert "of 20,000 fitted rows" in repr(report)


def test_a_saved_fit_gets_the_same_report(ice_cream, tmp_path):
    tn.save(ice_cream, tmp_path / "fit.nc")
    assert dict(tn.check(tn.load(tmp_path / "fit.nc"))) == dict(tn.check(ice_cream))


def test_names_stay_text_in_the_notebook_table():
    data, name = line_data(50), "<b>$x$"
    report = checked(
        line_model(order=0, names=(name,), sigma=20), {name: data["x"], "y": data["y"]}
    )
    assert "&lt;b&gt;$x$ is missing" in report._repr_html_()


def test_a_prior_cannot_be_checked():
    with pytest.raises(ValueError, match="needs a result of `fit`"):
        tn.check(tn.sample_prior(ice_cream_model()))


def test_a_motorcycle_crash_is_no_quadratic_and_a_load_cell_is():
    frame = reference_data("mcycle")[0]
    prior = tn.ContainmentPrior.from_range(-200, 200)
    model = tn.TaylorRegression("accel", {"times": tn.Covariate(30, 10)}, 2, prior)
    assert checked(model, frame).failed[0] == "order"

    frame = reference_data("nist_pontius")[0]
    prior = tn.ContainmentPrior.from_range(0, 3)
    for order, status in [(1, "fail"), (2, "pass")]:
        model = tn.TaylorRegression("y", {"x": tn.Covariate(1.5e6, 1.5e6)}, order, prior)
        assert checked(model, frame)["order"].status == status


def test_a_shift_of_held_out_rows_is_not_blamed_on_one_that_is_out_of_scope():
    (model, data), other = plane(100, 1), plane(100, 1, seed=1)[1]
    other["x1"][0], other["y"] = 1.01, other["y"] + 2
    message = checked(model, data, other)["order"].message
    assert "neighborhood" not in message
    assert float(message.split("They lie ")[1].split(" above")[0]) == pytest.approx(2, abs=0.45)


def test_one_mistyped_covariate_is_named_and_not_taken_for_curvature():
    model, data = plane(60, 1, lambda rng, x: 0.5 * normal(rng, x))
    data["x1"][7] = 30
    assert "position 7 alone calls for x1²" in checked(model, data)["order"].message


def test_one_wild_response_is_named_but_real_curvature_is_not_blamed_on_a_row():
    model, wild, curved = line_model(names=("x", "z", "w")), [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = dict(zip("xzw", rng.normal(4.5, 1.5, (3, 110)), strict=True))
        y, edge = 1 + 2 * data["x"] + rng.normal(0, 0.5, 110), np.argsort(data["x"])[2]
        verdict = checked(model, data | {"y": y - 6 * (np.arange(110) == edge)})["order"]
        if verdict.status == "fail":
            wild.append(f"position {edge} alone" in verdict.message)
        bend = 0.04 * (data["x"] - 4.5) ** 3
        curved.append(checked(model, data | {"y": y + bend})["order"].message)
    assert len(wild) >= 3
    assert np.mean(wild) > 0.5
    assert not any("its response lies far" in message for message in curved)


def test_the_fitted_table_may_lack_the_rows_that_the_fit_dropped():
    data = line_data(60) | {"batch": np.arange(60) % 6}
    data["y"][3] = np.nan
    idata = tn.fit(line_model(), data, missing="drop", sampler="exact")
    assert "on 59 fitted rows" in repr(tn.check(idata, data, group="batch"))
    for other in (data | {"y": data["y"] + 0.1}, data | {"x": [np.nan, *data["x"][1:]]}):
        with pytest.raises(ValueError, match="missing values"):
            tn.check(idata, other)


def test_fitted_rows_in_another_order_are_not_held_out():
    model, data = plane(100, 1)
    frame = pd.DataFrame(data)
    assert "on 100 fitted rows" in repr(checked(model, data, frame.sample(frac=1, random_state=0)))
    assert "100 held-out rows, 60 of which equal" in repr(checked(model, frame[:60], frame))
