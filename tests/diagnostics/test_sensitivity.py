import dataclasses

import numpy as np
import pytest

import taylor_numpyro as tn
from tests.batches import flags_of, quietly, wave, wave_model
from tests.pitfalls import STATED, model_of, steep

WINDOWS = {
    "baselines": {"x": np.linspace(0.1, 0.9, 17)},
    "half_width": {"x": np.linspace(0.08, 0.3, 17)},
}


def batch_of(prior, seed=0):
    model = model_of(0.5, 0.5, 3, prior)
    return quietly(tn.fit_baselines, model, steep(seed), **WINDOWS, sampler="exact")


def sensitive(batch):
    return np.array(["prior sensitive" in each for each in flags_of(batch)])


@pytest.mark.parametrize("seed", range(3))
def test_the_flag_marks_the_fits_that_a_refit_with_wider_bounds_moves(seed):
    tight = batch_of(STATED, seed)
    wide = batch_of(tn.ContainmentPrior((-400, 400), 800, sigma=4), seed)
    before, after = (tn.summary(each).loc[:, ["alpha", "beta1[x]"], :] for each in (tight, wide))
    moves = ((after["mean"] - before["mean"]).abs() / before["sd"]).groupby("baseline").max()
    stretches = (after["sd"] / before["sd"]).groupby("baseline").max()
    assert sensitive(tight)[(moves > 1.45) | (stretches > 1.65)].all()
    assert not sensitive(tight)[(moves < 1.1) & (stretches < 1.35)].any()
    assert 0 < sensitive(tight).sum() < 17


def test_one_fits_check_agrees_and_the_advice_clears_the_flag():
    batch = batch_of(STATED)
    verdicts = [tn.check(tn.select(batch, index))["prior"] for index in range(17)]
    assert ["wider bounds would move" in each.message for each in verdicts] == list(
        sensitive(batch)
    )
    assert [each.status == "fail" for each in verdicts] == list(sensitive(batch))
    assert "any_step=True" in verdicts[sensitive(batch).argmax()].message
    assert not any(flags_of(batch_of(dataclasses.replace(STATED, any_step=True))))


@pytest.mark.parametrize("family", ["student_t", "poisson"])
def test_other_families_are_flagged_too(family):
    data = steep(0)
    if family == "poisson":
        data["y"] = np.random.default_rng(0).poisson(np.exp(1 + 2 * np.tanh(20 * data["x"] - 10)))
    windows = {"baselines": {"x": [0.48, 0.5, 0.52]}, "half_width": {"x": 0.11}, "draws": 300}
    for any_step in (False, True):
        model = model_of(0.5, 0.5, 3, dataclasses.replace(STATED, any_step=any_step), family=family)
        assert sensitive(quietly(tn.fit_baselines, model, data, **windows)).any() != any_step


def test_honest_priors_are_rarely_flagged():
    windows = {"baselines": {"x": np.linspace(0, 10, 200)}, "half_width": {"x": 0.8}}
    batch = quietly(tn.fit_baselines, wave_model(order=3), wave(1000), **windows, sampler="exact")
    assert sensitive(batch).mean() < 0.03

    # The hardest case: so few rows that the prior does real work, and truths that fill it.
    rng, model = (
        np.random.default_rng(0),
        model_of(0, 1, 3, tn.ContainmentPrior((-3, 3), 2, sigma=1)),
    )
    x, truths = rng.uniform(-1, 1, (10, 400)), rng.normal(size=(400, 4)) * model.priors.sd
    y = np.polyval(truths.T[::-1], x) + np.abs(rng.normal(size=400)) / 2.58 * rng.normal(
        size=x.shape
    )
    data = {"x": x.ravel(), "y": y.ravel(), "set": np.tile(np.arange(400), 10)}
    batch = quietly(tn.fit_groups, model, data, group="set", sampler="exact", chains=1)
    assert sensitive(batch).mean() < 0.08
