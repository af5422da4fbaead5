import numpy as np
import pytest

import taylor_numpyro as tn
from tests.examples import exact, line_data, line_model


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


def test_rows_are_rounded_to_their_uncertainty(ice_cream):
    table, alpha = tn.summary(ice_cream, prob=0.95), ice_cream.posterior["alpha"].values
    assert list(table.columns[:5]) == ["mean", "sd", "2.5%", "50%", "97.5%"]
    assert 10 < alpha.std() < 99
    expected = np.round([alpha.mean(), alpha.std(), *np.quantile(alpha, [0.025, 0.5, 0.975])])
    assert table.loc["alpha"].tolist()[:5] == expected.tolist()
    assert repr(table).splitlines()[2].split()[1:6] == [f"{value:.0f}" for value in expected]


def test_tiny_values_print_their_digits():
    model = line_model(intercept=(-1e-11, 3e-11), delta_f=2e-11, sigma=2e-12)
    table = tn.summary(exact(model, line_data() | {"y": 1e-12 * line_data()["y"]}))
    printed = [float(line.split()[1]) for line in repr(table).splitlines()[2:]]
    assert printed == table["mean"].tolist()
    assert 0 not in printed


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
