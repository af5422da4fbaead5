import dataclasses
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from tests.batches import quietly, subset
from tests.examples import chemreact, exact, fit_and_warnings, line_data, line_model
from tests.references import mcse

CODES = np.arange(90) % 3


def machines(labels=("a", "b", "c"), slope=0.0, noise=(0.5, 0.5, 0.5)):
    x, rng = np.linspace(0, 9, 90), np.random.default_rng(0)
    y = 1 + 2 * x + np.array([0, 3, -2])[CODES] + slope * (CODES == 1) * (x - 4.5)
    y += np.array(noise)[CODES] * rng.normal(size=90)
    return {"x": x, "machine": [labels[code] for code in CODES], "y": y}


def model(reference="a", delta_f=10, family="normal", order=1, **options):
    machine = tn.Categorical(reference, delta_f, **options)
    return dataclasses.replace(line_model(order, family), categoricals={"machine": machine})


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_the_posterior_is_that_of_0_1_covariates_with_the_same_bounds(family):
    data = machines(slope=0.5)
    found = tn.fit(model(delta_f={"b": 4, "c": 3}, slopes=3, family=family), data)
    dummies = {"b": CODES == 1, "c": CODES == 2}
    dummies |= {f"{name}x": rows * (data["x"] - 4.5) for name, rows in dummies.items()}
    covariates = dict(line_model().covariates) | dict.fromkeys(dummies, tn.Covariate(0, 1))
    bounds = {("b",): 4, ("c",): 3, ("bx",): 3 / 4.5, ("cx",): 3 / 4.5}
    plain = dataclasses.replace(line_model(1, family), covariates=covariates)
    plain = dataclasses.replace(plain, prior=dataclasses.replace(plain.prior, thresholds=bounds))
    ours, theirs = (
        np.concatenate([each.posterior[name].values for name in names], axis=-1)
        for each, names in [
            (found, ["beta1", "shift", "slope_shift"]),
            (tn.fit(plain, data | dummies), ["beta1"]),
        ]
    )
    gap = ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))
    assert np.all(np.abs(gap) < 4 * np.hypot(mcse(ours), mcse(theirs)))
    assert_allclose(ours.std(axis=(0, 1)), theirs.std(axis=(0, 1)), rtol=0.1)


def test_predictions_slopes_and_relevance_follow_the_levels():
    idata = exact(model(slopes=6), machines(slope=1))
    draws = {name: idata.posterior[name].values for name in idata.posterior.data_vars}
    points = {"x": 6.5, "machine": ["a", "b"]}
    own = draws["beta1"][..., 0] + draws["slope_shift"][..., 0]
    mu = tn.predict(idata, points)["mu"].values
    assert_allclose(mu[..., 0], draws["alpha"] + 2 * draws["beta1"][..., 0])
    assert_allclose(mu[..., 1], draws["alpha"] + draws["shift"][..., 0] + 2 * own)
    assert_allclose(
        tn.predict(idata, points, quantiles=0.5)["mu"][0], np.median(mu, axis=(0, 1)), rtol=1e-6
    )
    assert_allclose(
        tn.slopes(idata, points, elasticity=True)["slope"][..., 1, 0], 6.5 * own / mu[..., 1]
    )
    table = tn.relevance_table(idata, 1).loc["covariate", "50%"]
    assert_allclose(table[["x", "machine"]], [27, 9.5], atol=0.8)
    assert tn.summary(idata, form="step").loc["slope_shift[machine=b,x]", "mean"] == pytest.approx(
        4.5, abs=0.6
    )
    with pytest.raises(ValueError, match=r"level 'd'.* known ones are 'a', 'b', 'c'"):
        tn.predict(idata, {"x": [1], "machine": ["d"]})


DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("labels", "reference", "holder"),
    [
        ((" a", "b ", "c"), "a", pl.DataFrame),
        (("a", "b", "c"), "a", lambda data: pd.DataFrame(data).astype({"machine": "category"})),
        ((2.0, 10.0, 11.0), 2, pd.DataFrame),
        ((2, 10, 11), "2", lambda data: pd.DataFrame(data).astype({"machine": "Int64"})),
        (DAYS, "2020-01-01", pl.DataFrame),
        (list(pd.to_datetime(DAYS)), DAYS[0], pd.DataFrame),
    ],
)
def test_labels_as_people_hold_them_fit_and_save(labels, reference, holder, tmp_path):
    data, plain = holder(machines(labels)), exact(model(), machines())
    tn.save(exact(model(reference), data), tmp_path / "fit.nc")
    found = tn.load(tmp_path / "fit.nc")
    assert_array_equal(found.posterior["shift"], plain.posterior["shift"])
    assert_array_equal(tn.predict(found, data)["mu"], tn.predict(plain, machines())["mu"])
    assert "90 fitted rows" in repr(tn.check(found, data))


def test_a_blank_label_is_missing_and_a_dropped_row_adds_no_level():
    data = machines()
    data["machine"][3:5], data["y"][4] = ["", "typo"], np.nan
    with pytest.raises(ValueError, match="1 in 'machine'"):
        exact(model(), data)
    assert exact(model(), data, missing="drop").posterior["level"].values.tolist() == [
        "machine=b",
        "machine=c",
    ]


def test_the_checks_allow_for_the_levels_and_test_their_noise():
    assert tn.check(exact(model(), machines())).ok
    curved = machines()
    curved["y"] += 0.1 * curved["x"] ** 2
    assert tn.check(exact(model(), curved)).failed == ["order"]
    report = tn.check(exact(model(), machines(noise=(0.3, 0.3, 1.2))))
    assert report.failed == ["scatter"]
    assert "differs at machine=c" in report["scatter"].message


def test_a_bound_that_is_too_tight_is_named():
    warned = fit_and_warnings(model(delta_f=0.3), machines(), sampler="exact")[1]
    assert "`delta_f` of 'machine' is 0.3, but shift[machine=b]" in warned[tn.PriorConflictWarning]


def test_the_prior_of_a_shift_has_its_bound():
    prior = tn.sample_prior(model(levels=["a", "b"]), draws=20_000)
    assert (abs(prior.prior["shift"]) > 10).mean() == pytest.approx(0.02, abs=0.004)
    assert tn.plot_prior(prior).shape == (3, 2)
    with pytest.raises(ValueError, match="needs its `levels`"):
        tn.sample_prior(model())
    assert "shift[machine=...]  ±10" in repr(model())


def test_plots_move_the_rows_to_the_level_shown():
    idata = exact(model(), machines(noise=(0.01,) * 3))
    ax = tn.plot_prediction(idata, at={"machine": "b"})
    x, y = next(line for line in ax.lines if line.get_label() == "observed").get_data()
    assert_allclose(y, 4 + 2 * x, atol=0.05)
    assert ax.get_title("right") == "at machine b"
    assert tn.binned_table(idata, "machine")["level"].tolist() == ["a", "b", "c"]
    assert tn.plot_retrodictive(idata).shape == (3, 3)
    assert len(tn.plot_terms(idata)) == 5


def test_a_batch_has_the_levels_of_all_its_rows():
    data, grid = machines(), {"x": [4.5, 8]}
    data["machine"] = np.where((CODES == 2) & (data["x"] > 6.6), "a", data["machine"])
    batch = quietly(tn.fit_baselines, model(), data, baselines=grid, half_width={"x": [2, 1]})
    alone = tn.fit(model(), subset(data, np.abs(data["x"] - 4.5) <= 2))
    assert_array_equal(tn.select(batch, 0).posterior["shift"], alone.posterior["shift"])
    assert tn.check(batch)["flags"].tolist() == ["", "unidentified"]
    assert tn.predict(batch, {"x": 4.5, "machine": ["b"]})["mu"].mean() == pytest.approx(
        13, abs=0.5
    )
    assert len(tn.plot_baselines(batch, terms=["f", "shift[machine=b]"])) == 2


def test_shifts_do_not_count_as_noise_in_choosing_windows():
    data = line_data(900, noise=0.05) | {"machine": np.arange(900) % 3}
    data["y"] += np.sin(2 * data["x"])
    grid = {"x": np.linspace(1, 8, 30)}
    plain = tn.choose_half_width(line_model(3), data, baselines=grid)["x"]
    data["y"] += 3 * data["machine"]
    shifted = tn.choose_half_width(model(0, order=3), data, baselines=grid)["x"]
    assert np.median(shifted / plain) == pytest.approx(1, abs=0.21)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: exact(model("z"), machines()), "In column 'machine': `reference` is 'z'"),
        (lambda: exact(model(delta_f={"b": 1}), machines()), "needs one for each level"),
        (lambda: exact(model(levels="ab"), machines()), "must be a list"),
        (lambda: exact(model(levels=["a", "b"]), machines()), "has the level 'c'"),
        (lambda: model(delta_f=0), "must be positive"),
        (lambda: model(order=0, slopes=1), "no `slopes`"),
        (lambda: exact(model(0), line_data(3000) | {"machine": range(3000)}), "the limit is 2,000"),
        (lambda: dataclasses.replace(model(), covariates=model().categoricals), "belongs in"),
    ],
)
def test_bad_categoricals_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_the_chemical_reaction_has_the_published_coefficients():
    idata, published = chemreact()
    names = ["(Intercept)", "shift[Block=B2]", "Time", "Temp", "Time:Temp", "Time^2", "Temp^2"]
    table = tn.summary(idata, form="step").loc[names]
    assert_allclose(table["mean"], published["estimates"], atol=0.011)  # rounded to two digits
    assert "no lack of fit" in tn.check(idata)["order"].message


@pytest.mark.parametrize("slip", ["B", "b.", "ｂ"])
def test_a_level_in_two_spellings_is_refused_unless_both_are_listed(slip):
    data = machines(("a", "b", slip))
    with pytest.raises(ValueError, match=r"'machine'.*look like one label.*`levels`"):
        tn.fit(model(), data)
    listed = tn.fit(model(levels=["a", "b", slip]), data, sampler="exact")
    assert_allclose(listed.posterior["shift"].mean(("chain", "draw")), [3, -2], atol=0.5)


def test_an_accent_is_one_label_however_it_is_encoded():
    mixed, clean = (
        tn.fit(model(), machines(("a", "\u00e9", last)), sampler="exact")
        for last in ("e\u0301", "\u00e9")
    )
    assert_array_equal(mixed.posterior["shift"], clean.posterior["shift"])
