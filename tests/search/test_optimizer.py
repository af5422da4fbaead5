import dataclasses
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.objectives import TUNED, Objective

BOWL = Objective(lambda x: (x[0] - 3) ** 2 + 2 * (x[1] + 1) ** 2, (0, 0), 0.5, 0.1, (3, -1))


def position(search):
    return np.array(list(search.x.values()))


def measured(runs, seed=0):
    return runs.assign(y=list(map(BOWL.noisy(seed), runs.to_numpy())))


def started(rounds=2, **options):
    search = tn.Optimizer(BOWL.model(), goal="minimum", **options)
    for seed in range(rounds):
        search.tell(measured(search.ask(), seed))
    return search


@pytest.mark.parametrize(
    ("name", "minimum"), [("quadratic (3.2.6)", (-4.5, 11.5)), ("cubic (3.2.6)", (-8.545, 4.631))]
)
@pytest.mark.parametrize("seed", range(2))
def test_the_case_studys_searches_reach_their_minima_within_the_budget(name, minimum, seed):
    objective = TUNED[name]
    search = tn.minimize(objective.on_dicts(seed), objective.model(), budget=300, seed=seed)
    assert len(search.runs) == 300
    assert_allclose(position(search), minimum, atol=0.06)
    assert search.status == "converged"
    assert search.value == pytest.approx(objective.f(np.array(minimum)), abs=4 * 0.5 / 25**0.5)


def test_no_step_or_run_leaves_its_neighborhood():
    search = started(0)
    for seed in range(12):
        before, runs = search.path.iloc[-1], search.ask()
        search.tell(measured(runs, seed))
        places = np.vstack([runs.to_numpy(), position(search)])
        assert np.all((before["low"].values <= places) & (places <= before["high"].values))
    assert np.ptp(search.path["high"] - search.path["low"], axis=0).min() > 1


def test_a_saddle_is_left_even_from_its_very_middle():
    saddle = Objective(lambda x: x[0] ** 2 + (x[1] ** 2 - 4) ** 2 / 8, (0, 0), 0.3, 0.05, (0, 2))
    search = tn.Optimizer(saddle.model(), goal="minimum")
    objective = saddle.on_dicts(0)
    for _ in range(20):
        search.run(objective, 5)
        assert search.status != "converged" or abs(search.x["x2"]) > 1.2
    assert_allclose(abs(position(search)), [0, 2], atol=0.06)


def test_noise_alone_never_converges_or_runs_away():
    level = Objective(lambda x: 0.0, (0, 0), 1, 1, (0, 0))
    search = tn.minimize(level.on_dicts(0), level.model(), budget=150)
    assert search.status != "converged"
    assert np.abs(position(search)).max() < 1000


def test_hard_bounds_hold_and_can_be_the_optimum():
    bounds = {"x1": (None, 1.7), "x2": (-0.3, np.inf)}
    search = tn.minimize(BOWL.on_dicts(0), BOWL.model(), budget=50, bounds=bounds)
    assert (search.runs["x1"].max(), search.runs["x2"].min()) == (1.7, -0.3)
    assert (search.x, search.status) == ({"x1": 1.7, "x2": -0.3}, "converged")


def test_maximize_under_transforms_and_without_noise():
    covariates = {
        "dose": tn.Covariate(1, 0.3, transform="log"),
        "share": tn.Covariate(0.5, 0.3, transform="logit"),
    }
    model = dataclasses.replace(BOWL.model(), covariates=covariates)
    search = tn.maximize(
        lambda v: 1e6 - np.log(v["dose"] / 500) ** 2 - 30 * (v["share"] - 0.9) ** 2,
        model,
        budget=150,
    )
    assert_allclose(position(search), [500, 0.9], rtol=1e-3)
    assert search.value == pytest.approx(1e6, abs=1e-3)


@pytest.mark.parametrize(
    "fails", [lambda v, rng: rng.random() < 0.3, lambda v, rng: v["x2"] < -1.6]
)
def test_failed_runs_are_tolerated(fails):
    noisy, rng = BOWL.on_dicts(0), np.random.default_rng(0)
    search = tn.minimize(lambda v: None if fails(v, rng) else noisy(v), BOWL.model(), budget=120)
    assert 0 < (search.runs["status"] == "failed").mean() < 0.4
    assert_allclose(position(search), [3, -1], atol=0.08)


def test_student_t_shrugs_off_wild_results():
    noisy, rng = BOWL.on_dicts(0), np.random.default_rng(0)

    def wild(setting):
        return noisy(setting) + (rng.random() < 0.08) * rng.normal(0, 100)

    assert_allclose(
        position(tn.minimize(wild, BOWL.model("student_t"), budget=150)), [3, -1], atol=0.05
    )


def test_a_prior_that_is_far_too_tight_is_outgrown():
    model = dataclasses.replace(
        BOWL.model(), prior=tn.ContainmentPrior((100, 101), 0.001, sigma=1e-4)
    )
    assert_allclose(position(tn.minimize(BOWL.on_dicts(0), model, budget=100)), [3, -1], atol=0.05)


@pytest.mark.parametrize(
    "held",
    [
        lambda runs: [runs.iloc[[row]] for row in (3, 0, 5, 1, 4, 2)],
        lambda runs: [runs[["y"]][::-1]],
        lambda runs: [pl.DataFrame(runs.reset_index(drop=True)[::-1].to_dict("list"))],
        lambda runs: [pd.read_csv(io.StringIO(runs[::-1].to_csv()))] * 2,
        lambda runs: [runs[:2].assign(y=np.nan), runs.assign(y=7), runs],
    ],
)
def test_results_may_come_in_any_order_and_form(held):
    plain, other = started(), started()
    runs = measured(plain.ask(6))
    other.ask(6)
    plain.tell(runs)
    for part in held(runs):
        other.tell(part)
        repr(other)  # Looking changes nothing.
    pd.testing.assert_frame_equal(other.runs, plain.runs, rtol=1e-12)
    pd.testing.assert_frame_equal(other.ask(), plain.ask(), rtol=1e-6)


def test_real_settings_and_runs_of_ones_own_are_kept():
    search = started(0)
    runs = search.ask(2)
    search.tell({"run": [1, None], "x1": [0.25, 0.1], "x2": 0.0, "y": [9.5, 10]})
    assert search.runs["status"].tolist() == ["pending", "done", "done"]
    assert search.runs["x1"].tolist() == [runs["x1"][0], 0.25, 0.1]
    for results, message in [
        ({"run": [9], "y": [1]}, "no run 9"),
        ({"run": [0, 0], "y": [1, 2]}, "told twice"),
        ({"run": [1], "y": [None]}, "would erase"),
        ({"x1": [0.1], "x2": [0], "y": [10]}, "repeats the setting and the result of run 2"),
        ({"run": [1], "x1": [3], "y": [2]}, "another setting and another result"),
        ({"Run": [0], "x1": [0], "x2": [0], "y": [2]}, "Did you mean 'Run'"),
        ({"run": [0], "Y": [1]}, "Did you mean 'Y'"),
    ]:
        with pytest.raises(ValueError, match=message):
            search.tell(results)
    assert len(search.runs) == 3


def test_pending_runs_are_not_proposed_again():
    search = started(0)
    first = np.vstack([search.ask(1) for _ in range(5)])
    assert len(np.unique(first, axis=0)) == 5


def test_a_saved_search_resumes_exactly(tmp_path):
    search = started(3, bounds={"x1": (-1, None)}, seed=4)
    runs = measured(search.ask(5))
    search.tell(runs[:3].assign(y=[np.nan, *runs["y"][1:3]]))
    search.save(tmp_path / "search.json")
    resumed = tn.Optimizer.load(tmp_path / "search.json")
    assert repr(resumed) == repr(search)
    for each in (search, resumed):
        each.tell(runs[3:])
        each.run(BOWL.on_dicts(0), 20)
    assert resumed.runs.equals(search.runs)
    assert resumed.path.equals(search.path)
    (tmp_path / "other.json").write_text("[]")
    with pytest.raises(ValueError, match="not a saved Optimizer"):
        tn.Optimizer.load(tmp_path / "other.json")


def test_the_carried_model_fits_without_a_conflict_and_agrees():
    search = tn.minimize(BOWL.on_dicts(0), BOWL.model(), budget=60)
    assert search.model.covariates["x1"].baseline == search.x["x1"]
    idata = search.fit()
    assert_allclose(
        tn.stationary_point(idata)["location"].median(["chain", "draw"]), [3, -1], atol=0.03
    )
    assert_allclose(search.runs["y"][idata.observed_data["obs"].values], idata.observed_data["y"])


def test_an_exception_keeps_the_runs_so_far():
    calls = iter(range(9))
    with pytest.raises(StopIteration) as caught:
        tn.minimize(lambda v: next(calls), BOWL.model(), budget=50)
    assert caught.value.optimizer.runs["y"].count() == 9
    with pytest.raises(ValueError, match="All 20 runs failed"):
        tn.minimize(lambda v: np.nan, BOWL.model(), budget=20)
    with pytest.raises(TypeError, match="one number"):
        tn.minimize(lambda v: [1, 2], BOWL.model(), budget=20)
    with pytest.raises(ValueError, match="outside its bounds"):
        tn.minimize(lambda v: 1, BOWL.model(), budget=20, bounds={"x1": (1, 2)})


def test_a_design_told_to_a_search_adds_runs_and_erases_none():
    search = started()
    before = search.runs
    search.tell(measured(tn.composite_design(BOWL.model())))
    assert search.runs[: len(before)].equals(before)
    assert len(search.runs) == len(before) + 14


def test_rounded_pending_and_canceled_runs_and_true_repeats():
    search = started(0)
    runs = search.ask(4)
    search.tell(measured(runs[:2].round(1)).reset_index(drop=True))
    search.cancel(3)
    search.tell(search.runs)
    search.tell(search.runs[:1].reset_index().assign(run=None))
    assert search.runs["status"].tolist() == ["done", "done", "pending", "canceled", "done"]
    with pytest.raises(ValueError, match="Only a pending run"):
        search.cancel([0])


def test_earlier_data_from_far_off_set_the_start():
    search = started(0)
    earlier = np.random.default_rng(0).uniform([2, -3], [6, 0], (40, 2))
    search.tell(measured(pd.DataFrame(earlier, columns=BOWL.names)))
    assert_allclose(position(search), [3, -1], atol=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_a_search_comes_back_from_where_every_run_fails(seed):
    noisy = BOWL.on_dicts(seed)
    search = tn.minimize(
        lambda v: None if v["x1"] > 2 else noisy(v), BOWL.model(), budget=100, seed=seed
    )
    assert_allclose(position(search), [2, -1], atol=0.35)
