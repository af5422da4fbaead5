import dataclasses
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.checks.ribbons import COLUMNS, LEVELS
from tests.examples import exact, line_data, line_model
from tests.scenarios import SCENARIOS, normal, uniform

DATA = tn.datasets.ice_cream()


def assert_quantiles_of(draws, table, slack=0.0):
    """Each ribbon's level among independent draws, (S, bin), within Monte Carlo error."""
    for level, column in zip(LEVELS, COLUMNS, strict=True):
        error = 4.5 * np.sqrt(level * (1 - level) * (1 / 1000 + 1 / len(draws)))
        assert np.all(np.mean(draws < table[column].values - slack, axis=0) < level + error)
        assert np.all(np.mean(draws <= table[column].values + slack, axis=0) > level - error)


@pytest.fixture(scope="module")
def predicted(ice_cream):
    found = tn.predict(ice_cream, DATA, seed=5)
    return found["mu"].mean(["chain", "draw"]).values, found["y"].values.reshape(4000, -1)


@pytest.mark.parametrize("residuals", [False, True])
def test_histograms_count_the_rows_and_the_predictions(ice_cream, predicted, residuals):
    offset, table = predicted[0] * residuals, tn.histogram_table(ice_cream, residuals=residuals)
    edges = [-np.inf, *table["low"][1:], np.inf]
    assert_array_equal(table["observed"], np.histogram(DATA["sales"] - offset, edges)[0])
    counts = np.array([np.histogram(y - offset, edges)[0] for y in predicted[1]])
    assert_quantiles_of(counts, table, slack=0.01)


@pytest.mark.parametrize(
    ("against", "residuals"), [("price", False), ("price", True), (None, True)]
)
def test_binned_medians_are_those_of_the_rows_and_predictions(
    ice_cream, predicted, against, residuals
):
    table, offset = (
        tn.binned_table(ice_cream, against, residuals=residuals),
        predicted[0] * residuals,
    )
    x = predicted[0] if against is None else DATA[against]
    codes = np.searchsorted(table["low"][1:], x, side="right")
    members = [codes == at for at in range(len(table))]
    assert_array_equal(table["count"], np.sum(members, axis=1))
    assert_allclose(table["observed"], [np.median((DATA["sales"] - offset)[m]) for m in members])
    medians = [np.median((predicted[1] - offset)[:, m], axis=1) for m in members]
    assert_quantiles_of(np.transpose(medians), table)


def test_a_rounded_response_gets_bins_that_hold_whole_values():
    data = line_data(400)
    table = tn.histogram_table(exact(line_model(), data | {"y": data["y"].round()}))
    assert_allclose(table["low"] % 1, 0.5)


def test_left_out_columns_may_be_numbers_labels_or_dates():
    data = line_data(120)
    shift = np.arange(120) % 3
    frame = pd.DataFrame(data).assign(
        y=data["y"] + shift / 2,
        number=np.where(np.arange(120) == 7, np.nan, shift),
        label=np.array(["a", "b", "c"])[shift],
        date=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(shift, "D"),
    )
    idata = exact(line_model(), frame)
    tables = {
        n: tn.binned_table(idata, n, frame, residuals=True) for n in ("number", "label", "date")
    }
    assert_allclose(tables["label"]["observed"], [-0.5, 0, 0.5], atol=0.2)
    assert_array_equal(tables["date"]["observed"], tables["label"]["observed"])
    assert tables["number"]["count"].tolist() == [40, 39, 40]
    assert tables["date"]["low"][2] == pd.Timestamp("2020-01-03")
    polars = pl.DataFrame({name: frame[name].tolist() for name in ("x", "y", "label")})
    assert tn.binned_table(idata, "label", polars, residuals=True).equals(tables["label"])


def test_the_rates_and_scatter_of_levels_are_those_of_the_rows_and_predictions():
    rng, codes = np.random.default_rng(0), np.arange(240) % 3
    x, hours = rng.uniform(0, 9, 240), rng.uniform(1, 9, 240)
    y = rng.poisson(hours * np.exp(codes / 2) * np.where(codes == 2, rng.gamma(4, 1 / 4, 240), 1))
    data = {"x": x, "hours": hours, "y": y, "kind": np.array(["a", "b", "c"])[codes]}
    model = line_model(1, tn.Poisson("hours"), intercept=(-3, 3), delta_f=2, sigma=None)
    idata = tn.fit(dataclasses.replace(model, categoricals={"kind": tn.Categorical("a", 3)}), data)
    found = tn.predict(idata, data, seed=5)
    mean = hours * np.exp(np.log(found["mu"]).mean(["chain", "draw"]).values)
    sets = pd.DataFrame(np.vstack([y, found["y"].values.reshape(-1, 240)]).T)
    rates = sets.groupby(codes).sum().div(np.bincount(codes, hours), axis=0)
    variances = sets.sub(mean, axis=0).div(np.sqrt(mean), axis=0).groupby(codes).var()
    for scatter, expected in [(False, rates), (True, np.sqrt(variances / variances.mean()))]:
        table = tn.binned_table(idata, "kind", scatter=scatter)
        assert_allclose(table["observed"], expected[0])
        assert_quantiles_of(expected.to_numpy().T[1:], table, slack=1e-9)
    assert (table["observed"] > table["90%"]).tolist() == [False, False, True]


def test_many_parameters_do_not_push_the_scatter_out_of_its_ribbons():
    data = line_data(600) | {"lot": np.arange(600) % 149, "side": np.arange(600) % 2}
    model = dataclasses.replace(line_model(1), categoricals={"lot": tn.Categorical(0, 5)})
    table = tn.binned_table(exact(model, data), "side", data, scatter=True)
    assert ((table["observed"] - table["50%"]).abs() < table["90%"] - table["10%"]).all()


def test_held_out_rows_show_the_miss_of_an_extrapolation():
    idata = exact(line_model(order=1), line_data(50))
    x = np.linspace(10, 14, 50)
    table = tn.binned_table(idata, "x", {"x": x, "y": 1 + 2 * x + 5}, residuals=True)
    alpha, slope = tn.posterior_polynomial(idata).coefficients.mean(axis=(0, 1))
    middles = (table["low"] + table["high"]) / 2
    assert_allclose(table["observed"], 6 + 2 * middles - alpha - slope * (middles - 4.5), atol=0.01)
    assert (table["90%"] < 1).all()


@pytest.mark.parametrize("variable", ["mu", "y"])
def test_predictions_are_those_of_predict(ice_cream, variable):
    table = tn.prediction_table(
        ice_cream, "price", at={"temperature": 80}, variable=variable, functions=3
    )
    with pytest.warns(tn.ExtrapolationWarning):
        found = tn.predict(ice_cream, {"price": table["x"], "temperature": 80, "bookings": 1000})
    assert_quantiles_of(found[variable].values.reshape(4000, -1), table)
    assert_array_equal(table["in_scope"], found["in_scope"])
    assert_allclose(table["draw 0"], found["mu"][0, 0])
    assert table["x"][table["in_scope"]].max() == DATA["price"].max()


def test_the_priors_marginal_and_conditionals_have_closed_forms():
    prior = tn.sample_prior(line_model(order=1), {"x": [0.0, 4.5]})
    at_rows = stats.norm(10, 20 / 2.33 * np.sqrt([2, 1]))
    table = tn.histogram_table(prior)
    cdf = at_rows.cdf(table["high"].values[:-1, None]).mean(axis=1)
    assert_allclose(table["share"].cumsum()[:-1], cdf, atol=2 / np.sqrt(1000))
    assert_quantiles_of(at_rows.rvs((20_000, 2), random_state=0), tn.binned_table(prior, "x"))


def test_term_densities(ice_cream):
    table = tn.term_table(ice_cream, truth=tn.expand(DATA.truth, DATA.baseline, 3))
    priors = {"beta1[price]": stats.norm(0, 20 / 2.33), "sigma": stats.halfnorm(0, 1300 / 2.58)}
    for name, prior in priors.items():
        rows = table[table["term"] == name]
        assert_allclose(rows["prior"], prior.pdf((rows["low"] + rows["high"]) / 2), rtol=0.01)
        assert rows["posterior"] @ (rows["high"] - rows["low"]) == pytest.approx(1, abs=0.003)
    assert table.groupby("term")["truth"].first()["beta2[temperature,temperature]"] == -1.5


@pytest.mark.parametrize("order", [1, 2, 3])
def test_relevance_matches_a_search_of_the_neighborhood(order):
    scenario = SCENARIOS["quadratic, correlated (3.2.3)"]
    idata = exact(dataclasses.replace(scenario.model, order=order), scenario.data(0), draws=5)
    found, f = tn.relevance(idata, size=30), tn.posterior_polynomial(idata)
    box = idata.constant_data["neighborhood"].values - np.array([[0], [2], [-1]])
    grid = np.array(list(itertools.product(*(np.linspace(*ends, 25) for ends in box))))
    values = f(grid).reshape(4, 5, 25, 25, 25)
    moves = np.stack([np.ptp(values, axis=2 + i).max(axis=(2, 3)) for i in range(3)], axis=-1)
    assert_allclose(found["covariate_move"], moves, rtol=0.02)
    ranges = np.ptp(tn.design_matrix(grid, order), axis=0)[1:]
    assert_allclose(found["term_move"], np.abs(f.coefficients[..., 1:]) * ranges, rtol=0.01)
    table = tn.relevance_table(idata, size=30)
    assert_allclose(
        table.loc["covariate", "probability"], np.mean(moves > 30, axis=(0, 1)), atol=0.05
    )


def test_a_pure_interaction_is_relevant_and_an_idle_covariate_is_not():
    scenario = uniform(None, 2000, 3, normal, order=2)
    data = scenario.data(0)
    data["y"] += 2 * data["x1"] * data["x2"] - data["x1"] - data["x2"] - data["x3"]
    assert_array_equal(
        tn.relevance(exact(scenario.model, data), 2)["covariate_probability"], [1, 1, 0]
    )


def test_many_rows_are_never_held_for_all_draws():
    scenario = uniform(None, 200_000, 1, normal)
    idata = exact(scenario.model, scenario.data(0))
    tracemalloc.start()
    table, report = tn.binned_table(idata, "x1"), tn.check(idata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table["count"].sum(), report.ok) == (200_000, True)
    assert peak < 4e8


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda r: tn.binned_table(r, "Price"), "Did you mean 'price'"),
        (lambda r: tn.binned_table(r, "price", bins=[3, 1]), "rising edges"),
        (lambda r: tn.binned_table(r, "price", bins=[1, 3]), "No row"),
        (lambda r: tn.binned_table(r, "z", DATA | {"z": [1, 2]}), "one value a row"),
        (
            lambda r: tn.binned_table(r, "z", DATA | {"z": [f"n{i}" for i in range(230)]}),
            "limit is 60",
        ),
        (lambda r: tn.histogram_table(r, bins=10**9), "limit is 1,000"),
        (lambda r: tn.prediction_table(r), "Name a covariate"),
        (lambda r: tn.prediction_table(r, "price", at={"temp": 1}), "`at` names 'temp'"),
        (lambda r: tn.term_table(r, truth={"beta1[prize]": 1}), "Did you mean 'beta1.price.'"),
        (lambda r: tn.containment_table(r), "needs a result of `sample_prior`"),
        (lambda r: tn.relevance(r, 0), "`size` must be positive"),
    ],
)
def test_bad_arguments_are_named(ice_cream, call, said):
    with pytest.raises(ValueError, match=said):
        call(ice_cream)


def test_a_0_1_covariate_is_not_judged_between_its_values():
    rng = np.random.default_rng(0)
    data = {"x": rng.uniform(-1, 1, 2000), "b": rng.integers(0, 2, 2000)}
    data["y"] = 2 * data["x"] + rng.normal(size=2000)
    covariates = dict.fromkeys(["x", "b"], tn.Covariate(0, 1))
    model = tn.TaylorRegression("y", covariates, 2, tn.ContainmentPrior.from_range(-20, 20))
    with pytest.warns(tn.UnidentifiedWarning):
        idata = tn.fit(model, data, sampler="exact")
    assert tn.relevance(idata, 1)["covariate_probability"].values.tolist() == [1, 0]


def test_bins_keep_the_order_of_categories_and_the_dates_of_periods(ice_cream):
    frame = pd.DataFrame(tn.datasets.ice_cream())
    frame["heat"] = pd.cut(frame["temperature"], 3, labels=["mild", "warm", "hot"])
    frame["month"] = pd.date_range("2020-01-01", periods=len(frame)).to_period("M")
    assert tn.binned_table(ice_cream, "heat", frame)["level"].tolist() == ["mild", "warm", "hot"]
    assert tn.binned_table(ice_cream, "month", frame)["low"][1] == pd.Timestamp("2020-02-01")
    with pytest.raises(ValueError, match="durations"):
        tn.binned_table(ice_cream, "wait", frame.assign(wait=pd.Timedelta(days=1)))
