"""ArviZ takes our results, in 0.x and in 1.x."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import taylor_numpyro as tn
from tests.examples import exact, line_data, line_model

OLD = az.__version__.startswith("0.")

# ArviZ's plots use what their own dependencies have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_the_layout_is_the_documented_one(ice_cream):
    assert isinstance(ice_cream, az.InferenceData if OLD else xr.DataTree)
    assert list(ice_cream.posterior.data_vars) == ["alpha", "beta1", "beta2", "sigma"]
    assert ice_cream.posterior["beta2"].dims == ("chain", "draw", "term2")
    assert list(az.summary(ice_cream).index[4:6]) == [
        "beta2[temperature,temperature]",
        "beta2[temperature,price]",
    ]


def test_results_share_no_mutable_labels():
    first, second = (exact(line_model(), line_data()) for _ in range(2))
    first.posterior["term1"].attrs["units"] = "m"
    assert not second.posterior["term1"].attrs
    assert not exact(line_model(), line_data()).posterior["term1"].attrs


@pytest.mark.parametrize("family", ["normal", "student_t"])
@pytest.mark.parametrize(
    "plot", ["plot_trace", "plot_energy", "plot_ppc" if OLD else "plot_ppc_dist"]
)
def test_plots_draw(plot, family):
    plt.close("all")
    getattr(az, plot)(
        tn.with_predictive(tn.fit(line_model(family=family), line_data(40), chains=2))
    )
    assert any(axes.lines or axes.collections for axes in plt.gcf().axes)
    plt.close("all")


def test_loo_matches_refitting():
    model, data = line_model(1), line_data(40)
    found = az.loo(tn.with_predictive(tn.with_log_likelihood(exact(model, data))))
    expected = 0
    for row in range(40):
        rest = exact(model, {name: np.delete(column, row) for name, column in data.items()})
        mu = tn.posterior_polynomial(rest)([data["x"][row] - 4.5])
        expected += np.log(stats.norm.pdf(data["y"][row], mu, rest.posterior["sigma"]).mean())
    assert (found.elpd_loo if OLD else found.elpd) == pytest.approx(expected, abs=0.2)
