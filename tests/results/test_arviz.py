"""ArviZ takes our results, in 0.x and in 1.x."""

import functools
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import taylor_numpyro as tn
from taylor_numpyro.results.container import pack, unpack
from taylor_numpyro.results.layout import build_result, read_result
from tests.examples import exact, fit_and_warnings, line_data, line_model

OLD = az.__version__.startswith("0.")

# ArviZ's plots use what their own dependencies have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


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


@functools.cache
def counts():
    """Draws of a model with every kind of coefficient, from a file, so that nothing compiles.

    A file of 40 draws is too short for ArviZ's smoothing, so they are repeated with some jitter.
    """
    idata = tn.load(Path(__file__).with_name("format_3.nc"))
    groups, rng = unpack(idata), np.random.default_rng(0)
    del groups["posterior_predictive"]
    for name in ("posterior", "sample_stats"):
        groups[name] = groups[name].isel(draw=np.arange(100) % 20).assign_coords(draw=range(100))
    groups["posterior"] = groups["posterior"].map(lambda v: v * rng.normal(1, 0.001, v.shape))
    groups["constant_data"]["exposure"][3] = groups["observed_data"]["y"][3] = 0
    return tn.with_log_likelihood(tn.with_predictive(pack(groups, idata.attrs)))


PLOTS = {"plot_forest": {}, "plot_trace": {"var_names": "linear"}, "plot_energy": {}}
if OLD:
    PLOTS |= {"plot_ppc": {"num_pp_samples": 5}, "plot_bpv": {}, "plot_loo_pit": {"y": "y"}}
else:
    PLOTS |= {"plot_ridge": {}, "plot_trace_dist": {"var_names": ["linear", "shift"]}}
    PLOTS |= {"plot_ppc_dist": {"num_samples": 5}, "plot_ppc_rootogram": {}, "plot_loo_pit": {}}
    PLOTS |= {"plot_lm": {"plot_dim": "obs"}}


def drew():
    return any(axes.lines or axes.collections for axes in plt.gcf().axes)


@pytest.mark.filterwarnings("ignore::UserWarning")  # about these few draws
@pytest.mark.parametrize("plot", PLOTS)
def test_plots_draw(plot):
    getattr(az, plot)(counts(), **PLOTS[plot])
    assert drew()


def test_batches_and_priors_are_summarized_and_drawn():
    groups = line_data(20) | {"shop": np.arange(20) % 2}
    batch = tn.fit_groups(line_model(1), groups, group="shop", sampler="exact")
    assert len(az.summary(batch)) == 2 * 3
    az.plot_forest(batch)
    assert drew()
    assert len(az.summary(tn.sample_prior(line_model(1)), group="prior", kind="stats")) == 3


def test_counts_are_integers():
    assert counts().observed_data["y"].dtype == counts().posterior_predictive["y"].dtype == np.int64
    point = {"x": 3, "wave": 0, "shop": "a", "store": "west", "hours": 2}
    assert tn.predict(counts(), point)["y"].dtype == np.int64
    rebuilt = build_result(read_result(counts()))
    assert rebuilt.observed_data["y"].dtype == np.int64
    assert (
        exact(line_model(), line_data() | {"y": np.arange(10) ** 2 // 4}).observed_data["y"].dtype
        == float
    )


def test_a_row_without_exposure_leaves_every_group():
    rows = [0, 1, 2, *range(4, 36)]
    for name in ("observed_data", "constant_data", "posterior_predictive", "log_likelihood"):
        assert unpack(counts())[name]["obs"].values.tolist() == rows


def test_power_scaling_finds_a_prior_that_fights_the_data():
    def sensitivity(**prior):
        idata = fit_and_warnings(line_model(1, **prior), line_data(40), sampler="exact")[0]
        scored = tn.with_log_likelihood(idata)
        if OLD:
            return float(az.psens(scored, component="prior")["alpha"])
        return az.psense_summary(scored).loc["alpha", "prior"]

    assert sensitivity() < 0.05 < sensitivity(intercept=(9.3, 9.7))


def test_loo_matches_refitting():
    model, data = line_model(1), line_data(40)
    found = az.loo(tn.with_predictive(tn.with_log_likelihood(exact(model, data))))
    expected = 0
    for row in range(40):
        rest = exact(model, {name: np.delete(column, row) for name, column in data.items()})
        mu = tn.posterior_polynomial(rest)([data["x"][row] - 4.5])
        expected += np.log(stats.norm.pdf(data["y"][row], mu, rest.posterior["sigma"]).mean())
    assert (found.elpd_loo if OLD else found.elpd) == pytest.approx(expected, abs=0.2)
