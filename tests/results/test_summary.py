import re

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.examples import exact, fit_and_warnings, line_data, line_model


def test_each_form_states_the_same_function():
    x, z = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    y = 1 + 2 * x + 3 * x * z + 4 * x**2 * z + 1e-6 * np.cos(np.arange(200))
    covariates = {"x": tn.Covariate(0, 2), "z": tn.Covariate(0, 5)}
    model = tn.TaylorRegression("y", covariates, 3, tn.ContainmentPrior.from_range(-99, 99))
    idata = exact(model, {"x": x, "z": z, "y": y})
    expected = {
        "beta": {"alpha": 1, "beta1[x]": 2, "beta2[x,z]": 3 / 2, "beta3[x,x,z]": 4 / 3},
        "derivative": {"f": 1, "d1f[x]": 2, "d2f[x,z]": 3, "d3f[x,x,z]": 8},
        "lm": {"(Intercept)": 1, "x": 2, "x:z": 3, "x^2:z": 4},
        "step": {"(Intercept)": 1, "x": 4, "x:z": 30, "x^2:z": 80},
    }
    for form, values in expected.items():
        found = tn.summary(idata, form=form)["mean"][list(values)]
        assert dict(found) == pytest.approx(values, abs=1e-4)


def printed(table):
    """The words of each line of a table's body, which are the same in a notebook."""
    header = 1 + any(table.index.names)
    lines = [line.split() for line in repr(table).splitlines()[header:]]
    body = table._repr_html_().split("<tbody>")[1].split("</tr>")[:-1]
    assert [re.sub("<[^>]*>", " ", row).split() for row in body] == lines
    return lines


def test_values_are_whole_and_only_the_print_is_rounded(ice_cream):
    table, alpha = tn.summary(ice_cream, prob=0.95), ice_cream.posterior["alpha"].values
    assert list(table.columns[:5]) == ["mean", "sd", "2.5%", "50%", "97.5%"]
    expected = [alpha.mean(), alpha.std(), *np.quantile(alpha, [0.025, 0.5, 0.975])]
    assert_allclose(table.loc["alpha"].iloc[:5], expected, rtol=1e-12)
    assert 10 < alpha.std() < 99
    assert printed(table)[0][1:6] == [f"{value:.0f}" for value in expected]
    assert printed(table)[0][-1] == f"{table.loc['alpha', 'r_hat']:.3f}"


def test_an_equation_from_the_table_predicts_as_the_fit_does():
    """Far from the baseline the terms nearly cancel, so that rounding any of them shows."""
    x = np.linspace(100, 101, 50)
    y = x + 0.01 * np.random.default_rng(0).standard_normal(50)
    model = line_model(covariate=tn.Covariate(0, 100), intercept=(-999, 999), delta_f=999)
    idata = fit_and_warnings(model, {"x": x, "y": y}, sampler="exact")[0]
    mean = tn.summary(idata, form="lm")["mean"]
    found = mean["(Intercept)"] + mean["x"] * x + mean["x^2"] * x**2
    assert_allclose(found, tn.predict(idata, {"x": x})["mu"].mean(("chain", "draw")), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1, 1e5, 1e12])
def test_two_digits_of_the_uncertainty_are_printed_at_any_size(unit):
    model = line_model(intercept=(-10 * unit, 30 * unit), delta_f=20 * unit, sigma=2 * unit)
    table = tn.summary(exact(model, line_data() | {"y": unit * line_data()["y"]}))
    lines = printed(table[["mean", "sd"]])
    shown = np.array([line[1:] for line in lines], float)
    assert np.all(np.abs(shown - table[["mean", "sd"]]).max(axis=1) < 0.06 * table["sd"])
    assert all(len(line[2].split("e")[0].replace(".", "").strip("0")) <= 3 for line in lines)


def test_derived_frames_keep_each_numbers_digits(ice_cream):
    table = tn.summary(ice_cream)
    cells = np.array(printed(table))[:, 1:]
    assert [line[1:] for line in printed(table.iloc[::-2, [3, 0]])] == cells[::-2, [3, 0]].tolist()
    assert [line[1:] for line in printed(table.head(3).T)] == cells[:3].T.tolist()
    assert [line[2:] for line in printed(table.reset_index())] == cells.tolist()
    assert printed(table.rename(index={"alpha": "f"}))[0] == ["f", *cells[0]]


def test_added_and_changed_numbers_are_not_rounded_to_their_row(ice_cream):
    table = tn.summary(ice_cream)[["mean"]]
    assert printed(table.assign(share=0.125, time=1.7e9 + 1))[0][2:] == ["0.125", "1700000001"]
    assert float(printed(table / 1e6)[0][1]) == pytest.approx(table.iloc[0, 0] / 1e6, rel=1e-6)


def test_a_batch_prints_each_row_to_its_uncertainty(ice_cream_batch):
    table = tn.summary(ice_cream_batch).xs("alpha", level="term")[["mean", "sd"]]
    alpha = ice_cream_batch.posterior["alpha"]
    assert_allclose(table["mean"], alpha.mean(("chain", "draw")), rtol=1e-12)
    assert table["sd"].between(12, 95).all()
    assert [line[1] for line in printed(table)] == [f"{mean:.0f}" for mean in table["mean"]]
    long = tn.summary(ice_cream_batch).iloc[np.arange(1000) % 33]
    assert len(repr(long).splitlines()) < 100
    assert "[1000 rows" in repr(long)


def test_answers_keep_their_values():
    steps = np.arange(-500, 501)[None]
    variables = {"a": np.pi + steps / 1500, "far": np.where(steps > 400, np.inf, steps)}
    variables |= {"count": np.abs(steps) // 250, "edge": 0 * steps + 180.25, "up": steps > 0}
    answers = xr.Dataset({name: (("chain", "draw"), each) for name, each in variables.items()})
    table = tn.summary(answers.assign(best=np.e))
    assert table.loc["a", "50%"] == np.pi
    assert table["value"].dropna().to_dict() == {"P(up)": 500 / 1001, "best": np.e}
    assert printed(table) == [
        ["a", "2.84", "3.14", "3.44"],
        ["far", "-450", "0", "inf"],
        ["count", "0", "1", "1"],
        ["edge", "180.25", "180.25", "180.25"],
        ["P(up)", "0.500"],
        ["best", "2.718282"],
    ]


def test_nu_has_quantiles_but_no_mean():
    row = tn.summary(tn.fit(line_model(family="student_t"), line_data())).loc["nu"]
    assert np.isnan(row["mean"])
    assert row["5%"] < row["50%"] < row["95%"]


def test_names_stay_text_in_a_notebook():
    data = line_data()
    idata = exact(line_model(names=("<b>$x$",)), {"<b>$x$": data["x"], "y": data["y"]})
    html = tn.summary(idata)._repr_html_()
    assert "&lt;b&gt;$x$" in html
    assert "<b>" not in html
    assert "tex2jax_ignore" in html
