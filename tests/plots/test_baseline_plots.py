import dataclasses

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.batches import quietly, wave, wave_model


def marks(ax, label):
    return [line.get_xydata() for line in ax.lines if line.get_label() == label]


def surface(names=("a", "$b$"), **options):
    x = np.random.default_rng(0).uniform(0, 3, (len(names), 3000))
    data = dict(zip(names, x, strict=True))
    data["y"] = x[0] * x[1] + 3 * np.abs(x[0] - 2) * (x[1] < 1.5) + 0.05 * wave(3000, 1, 1)["y"]
    covariates, prior = (
        dict.fromkeys(names, tn.Covariate(1, 1)),
        tn.ContainmentPrior.from_range(-40, 40),
    )
    model = tn.TaylorRegression("y", covariates, 2, prior)
    widths = dict.fromkeys(names, 0.4)
    return quietly(tn.fit_baselines, model, data, half_width=widths, sampler="exact", **options)


def test_ribbons_are_pointwise_quantiles_that_break_at_an_empty_window():
    data, places = wave(600), np.array([9, 1, 2, 3, 5, 7, 8.0])
    data["x"] = np.where(np.abs(data["x"] - 5) < 0.6, 20, data["x"])
    data["y"] += 3 * np.abs(data["x"] - 8)
    model = dataclasses.replace(wave_model(), prior=tn.ContainmentPrior.from_range(-40, 40))
    batch = quietly(tn.fit_baselines, model, data, baselines={"x": places}, half_width={"x": 0.5})
    axes = tn.plot_baselines(batch)
    assert [ax.get_ylabel() for ax in axes] == ["y", "slope in x", "curvature in x"]
    assert "pointwise" in axes[0].figure.legends[0].get_texts()[0].get_text()
    curvature = 2 * batch.posterior["beta2"].values.reshape(4000, -1)
    for ribbon, fits in zip(axes[2].collections, ([1, 2, 3], [5, 6, 0]), strict=True):
        expected = np.column_stack([places[fits], np.quantile(curvature[:, fits], 0.1, axis=0)])
        assert_allclose(ribbon.get_paths()[0].vertices[:3], expected)
    assert 8 in marks(axes[0], "order too low")[0][:, 0]


def test_maps_show_medians_or_spreads_and_leave_empty_windows_blank():
    batch = surface(baselines={"a": [1, 1, 2, 2, 9, 9], "$b$": [1, 2.5] * 3})
    axes = tn.plot_baselines(batch)
    axes[0].figure.canvas.draw()
    assert len(axes) == 6
    assert axes[1].get_ylabel() == "$b$"
    assert not axes[1].yaxis.label.get_parse_math()
    slopes = axes[1].collections[0].get_array()
    assert_allclose(slopes[:, 0], [1 - 3, 2.5], atol=0.1)
    assert slopes.mask.tolist() == [[False, False, True]] * 2
    assert marks(axes[1], "order too low")[0].tolist() == [[2, 1]]
    spread = tn.plot_baselines(batch, terms="f", maps="spread")[0].collections[0].get_array()
    assert spread[0, 0] == pytest.approx(
        np.ptp(np.quantile(batch.posterior["alpha"][..., 0], [0.1, 0.9]))
    )


def test_scattered_baselines_are_dots_and_three_covariates_are_refused():
    places = np.random.default_rng(0).uniform(0.5, 2.5, (3, 9))
    batch = surface(baselines={"a": places[0], "$b$": places[1]})
    assert_allclose(
        tn.plot_baselines(batch, terms=["f"])[0].collections[0].get_offsets(), places[:2].T
    )
    with pytest.raises(ValueError, match="vary in 3 covariates"):
        tn.plot_baselines(surface("abc", baselines=dict(zip("abc", places, strict=True))))


def test_groups_get_an_interval_each_on_the_users_axes():
    batch = tn.fit_groups(wave_model(), wave() | {"shop": ["$1$", "b"] * 100}, group="shop")
    ax = pyplot.subplots()[1]
    assert tn.plot_baselines(batch, terms="sigma", axes=ax)[0] is ax
    assert len(pyplot.get_fignums()) == 1
    assert [(t.get_text(), t.get_parse_math()) for t in ax.get_xticklabels()] == [
        ("$1$", False),
        ("b", False),
    ]
    assert_allclose(
        ax.lines[0].get_ydata()[::3], batch.posterior["sigma"].median(["chain", "draw"])
    )
