import dataclasses

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.results.layout import build_result, read_result
from tests.examples import exact, fit_and_warnings, line_data, line_model

DATA = pd.DataFrame(line_data(60, noise=0.3))
DATA = DATA.assign(y=DATA["y"] + 0.1 * DATA["x"] ** 2 + 3, z=9 * (np.arange(60) * 0.618 % 1))
LINE, CURVE, OTHER = line_model(1), line_model(2), line_model(1, names=("z",), sigma=20)
COLUMNS = ["rank", "elpd", "se", "p", "elpd_diff", "dse", "weight", "warning"]


def compare(first, second, models=(LINE, CURVE), **options):
    fits = (exact(m, d, **options) for m, d in zip(models, (first, second), strict=True))
    return tn.compare(dict(zip("ab", fits, strict=True)))


def blank(data, column, row):
    return data.assign(**{column: data[column].mask(data.index == row)})


def test_the_table_matches_the_closed_form():
    """With a known σ and a wide prior, a row that is left out has a normal density."""
    fits, expected = {}, {}
    for order, model in ((1, LINE), (2, CURVE)):
        model = dataclasses.replace(model, family=tn.Normal(sigma=0.7))
        fits[order] = exact(model, DATA, draws=4000)
        design = np.vander(DATA["x"], order + 1)
        hat = design @ np.linalg.pinv(design)
        left = 1 - np.diag(hat)
        expected[order] = stats.norm.logpdf(
            (DATA["y"] - hat @ DATA["y"]) / left, 0, 0.7 / left**0.5
        )
    table, gain = tn.compare(fits), expected[1] - expected[2]
    assert list(table.columns[:8]) == COLUMNS
    assert table["rank"].to_dict() == {2: 0, 1: 1}
    assert_allclose(table["elpd"], [expected[2].sum(), expected[1].sum()], atol=0.1)
    assert_allclose(table["elpd_diff"], [0, gain.sum()], atol=0.15)
    assert_allclose(table["dse"], [0, np.sqrt(60 * gain.var())], atol=0.1)
    assert_allclose(table["weight"], [1, 0], atol=0.01)
    assert table["warning"].tolist() == [False, False]
    assert table.loc[1, "elpd"] != round(table.loc[1, "elpd"], 4)
    assert f" {table.loc[1, 'elpd_diff']:.2f} " in repr(table)
    az.plot_compare(table)
    assert any(axes.lines or axes.collections for axes in plt.gcf().axes)


@pytest.mark.parametrize("rounded", [False, True])
def test_rows_in_another_order_are_paired(rounded):
    data = DATA.assign(y=DATA["y"].round()) if rounded else DATA
    first, second = exact(LINE, data), exact(CURVE, data)
    fit = read_result(second)
    shuffled = dataclasses.replace(fit, table=fit.table.take(np.arange(60) * 7 % 60))
    found = tn.compare({"a": first, "b": build_result(shuffled)})
    expected = tn.compare({"a": first, "b": second})
    assert_allclose(found[COLUMNS[:7]], expected[COLUMNS[:7]], atol=1e-6)


def test_rows_are_the_same_however_they_were_dropped():
    holed = blank(DATA, "x", 5)
    assert list(compare(holed, holed.dropna(), missing="drop").index) == ["b", "a"]


def test_other_rows_are_refused_and_the_advice_works():
    data, models = blank(DATA, "x", 5), (CURVE, OTHER)
    with pytest.raises(ValueError, match="'a' and 'b' were fitted to 59 and 60 rows"):
        compare(data, data, models, missing="drop")
    data = blank(data, "z", 20)
    with pytest.raises(ValueError, match="different rows of their tables"):
        compare(data, data, models, missing="drop")
    assert list(compare(data.dropna(), data.dropna(), models).index) == ["a", "b"]


def test_other_rows_are_refused_even_with_equal_responses():
    tied = DATA.assign(y=DATA["y"].round(-1))
    models = line_model(1, sigma=20), OTHER
    assert tied["y"][20] == tied["y"][21]
    data = blank(blank(tied, "x", 20), "z", 21)
    with pytest.raises(ValueError, match="different rows"):
        compare(data, data, models, missing="drop")
    with pytest.raises(ValueError, match="cannot tell apart"):
        compare(tied, tied[::-1], models)
    with pytest.raises(ValueError, match="differ in 'x'"):
        compare(tied.drop(20), tied.drop(21), models[:1] * 2)


def test_a_response_on_another_scale_is_refused_and_the_advice_works():
    logs = DATA.assign(y=np.log(DATA["y"]))
    with pytest.raises(ValueError, match=r"different responses.*lognormal"):
        compare(DATA, logs)
    lognormal = dataclasses.replace(line_model(3), family="lognormal")
    found = compare(DATA, DATA, (CURVE, lognormal)).loc["b", "elpd"]
    on_logs = compare(logs, logs, (CURVE, line_model(3))).loc["b", "elpd"]
    assert found == pytest.approx(on_logs - logs["y"].sum(), abs=0.5)


def test_a_column_may_be_numbers_in_one_fit_and_labels_in_another():
    data = DATA.assign(z=np.arange(60) % 3 + 10)
    as_labels = dataclasses.replace(CURVE, categoricals={"z": tn.Categorical(10, 5)})
    as_numbers = dataclasses.replace(CURVE, linear={"z": 5})
    assert len(compare(data, data, (as_labels, as_numbers))) == 2


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")  # ArviZ's, on that row
def test_a_wild_row_is_marked_and_leaves_the_weights_finite():
    data = DATA.assign(y=DATA["y"] + 100 * (DATA.index == 30))
    models = [dataclasses.replace(m, family=tn.Normal(sigma=1)) for m in (LINE, CURVE)]
    fits = {m.order: fit_and_warnings(m, data, sampler="exact")[0] for m in models}
    table = tn.compare(fits)
    assert table["elpd"].max() < -4000
    assert table["warning"].all()
    assert np.all((table["weight"] > 0.001) & (table["weight"] < 0.999))
    assert abs(table["weight"].iloc[0] - 0.5) > 0.01  # where a failed search would have stayed


def test_what_cannot_be_compared_is_refused(ice_cream_batch):
    fit = exact(LINE, DATA.assign(y=DATA["y"].round()))
    read = read_result(fit)
    table = dataclasses.replace(read.table, model=dataclasses.replace(LINE, family="poisson"))
    counts = build_result(dataclasses.replace(read, table=table, values=read.values[:2]))
    with pytest.raises(ValueError, match="'b' gives probabilities of counts and 'a' gives dens"):
        tn.compare({"a": fit, "b": counts})
    for wrong in (ice_cream_batch, tn.sample_prior(LINE)):
        with pytest.raises(ValueError, match=r"fits\['b'\]"):
            tn.compare({"a": fit, "b": wrong})
    for wrong in (fit, [fit, fit]):
        with pytest.raises(TypeError, match="dict of results"):
            tn.compare(wrong)
    with pytest.raises(ValueError, match="two or more"):
        tn.compare({"a": fit})
