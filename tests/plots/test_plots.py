import dataclasses
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from taylor_numpyro.__main__ import ice_cream_model
from taylor_numpyro.checks.ribbons import COLUMNS
from taylor_numpyro.plots import style
from tests.examples import exact, fit_and_warnings, line_data, line_model


def line_named(ax, name):
    (line,) = (line for line in ax.lines if line.get_label() == name)
    return line


def assert_ribbons_show(ax, table):
    heights = [path.vertices[:, 1] for path in ax.collections[0].get_paths()]
    for depth, shade in enumerate(np.reshape(heights, (4, -1))):
        assert set(shade) == {*table[COLUMNS[depth]], *table[COLUMNS[-1 - depth]]}


def test_panels_draw_their_tables(ice_cream):
    ax, table = tn.plot_histogram(ice_cream), tn.histogram_table(ice_cream)
    assert_ribbons_show(ax, table)
    assert_allclose(line_named(ax, "observed").get_ydata()[::2], table["observed"])

    ax, table = tn.plot_binned(ice_cream, "price"), tn.binned_table(ice_cream, "price")
    assert_ribbons_show(ax, table)
    assert_allclose(line_named(ax, "observed").get_ydata(), table["observed"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("price", "sales")

    ax = tn.plot_prediction(ice_cream, "price", functions=7)
    assert_ribbons_show(ax, tn.prediction_table(ice_cream, "price"))
    assert len(ax.collections[1].get_segments()) == 7


def test_what_is_out_of_scope_is_hatched(ice_cream):
    def hatched(**options):
        ax = tn.plot_prediction(ice_cream, "price", limits=(200, 400), **options)
        return [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in ax.patches]

    low, high = ice_cream.constant_data["neighborhood"].values[1]
    assert_allclose(hatched(), [(200, low), (high, 400)])
    assert_allclose(hatched(at={"temperature": 150}), [(200, 400)])


def test_dots_keep_their_residuals_on_the_slice(ice_cream):
    data = tn.datasets.ice_cream()
    x, y = line_named(tn.plot_prediction(ice_cream, "price"), "adjusted").get_data()
    on_slice = {"price": x, "temperature": 75, "bookings": 1000}
    here, there = (
        tn.predict(ice_cream, at)["mu"].mean(["chain", "draw"]) for at in (on_slice, data)
    )
    assert_allclose(y - here, data["sales"] - there, atol=1e-8)


def test_the_sheet_is_the_panels(ice_cream):
    axes = tn.plot_retrodictive(ice_cream)
    assert [ax.get_xlabel() for ax in axes[:, 2]] == [
        "fitted sales",
        "temperature",
        "price",
        "bookings",
    ]
    assert_ribbons_show(axes[0, 1], tn.histogram_table(ice_cream, residuals=True))
    assert_ribbons_show(axes[2, 2], tn.binned_table(ice_cream, "price", residuals=True))


def test_the_prior_sheet_draws_the_elicited_bounds():
    axes = tn.plot_prior(tn.sample_prior(ice_cream_model()), bounds=(0, 6000))
    assert sorted(line.get_xdata()[0] for line in axes[0, 0].lines) == [0, 2000, 4000, 6000]
    bars = line_named(axes[1, 0], "intercept ± delta_f").get_xydata()
    assert_allclose(bars[[0, 1, 3, 4]], [[70, 1000], [70, 5000], [80, 1000], [80, 5000]])
    assert "a step of all at once: 44%" in [text.get_text() for text in axes[0, 1].texts]


def test_terms_show_the_truth(ice_cream):
    axes = tn.plot_terms(ice_cream, terms=["alpha", "sigma"], truth={"sigma": 100})
    assert [ax.get_xlabel() for ax in axes] == ["alpha", "sigma"]
    assert line_named(axes[1], "truth").get_xdata()[0] == 100


def test_given_axes_make_no_figure_and_no_setting_changes():
    idata, prior = exact(line_model(), line_data(30)), tn.sample_prior(line_model())
    settings, axes = dict(matplotlib.rcParams), plt.subplots(5, 5)[1]
    for ax, plot in zip(
        axes[0], [tn.plot_histogram, tn.plot_binned, tn.plot_prediction], strict=False
    ):
        assert plot(idata, ax=ax) is ax
    assert (tn.plot_retrodictive(idata, axes=axes[1:3, :3]) == axes[1:3, :3]).all()
    assert (tn.plot_prior(prior, axes=axes[1:3, 3:]) == axes[1:3, 3:]).all()
    assert (tn.plot_terms(idata, axes=axes[3, :4]) == axes[3, :4]).all()
    assert len(plt.get_fignums()) == 1
    assert dict(matplotlib.rcParams) == settings
    with pytest.raises(ValueError, match="must be 2 by 3"):
        tn.plot_retrodictive(idata, axes=axes)


def test_names_are_drawn_as_typed():
    names, data = (r"$\bad{$ <b>", "_a $x^$"), line_data(40)
    model = tn.TaylorRegression(r"$\y$", line_model(names=names).covariates, 1, line_model().prior)
    frame = pd.DataFrame({names[0]: data["x"], names[1]: data["x"] % 2, r"$\y$": data["y"]})
    frame[r"$\z$"] = [r"$\a$", r"$\b$"] * 20
    idata = exact(model, frame)
    assert tn.plot_retrodictive(idata)[1, 0].get_xlabel() == names[0]
    tn.plot_prior(tn.sample_prior(model))
    tn.plot_terms(idata)
    tn.plot_binned(idata, r"$\z$", frame)
    for number in plt.get_fignums():  # Any of these names is an error as mathematics.
        plt.figure(number).canvas.draw()


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (line_model(), {"x": [3.0], "y": [7.0]}),
        (line_model(order=0), {"x": np.full(9, 2.0), "y": np.full(9, 5.0)}),
        (
            line_model(family="student_t"),
            line_data(20) | {"y": np.append(np.arange(19.0) % 5, 1e9)},
        ),
        (
            line_model(covariate=tn.Covariate(9, 2, transform="log")),
            line_data() | {"x": 3.0 ** np.arange(10)},
        ),
    ],
)
def test_odd_fits_can_be_drawn(model, data):
    idata = fit_and_warnings(model, data)[0]
    sheets = [
        tn.plot_retrodictive(idata),
        tn.plot_terms(idata),
        tn.plot_prior(tn.sample_prior(model, data)),
    ]
    for axes in sheets:
        axes.flat[0].figure.canvas.draw()
        assert all(ax.has_data() for ax in axes.flat)


def sites(levels, n_rows=400):
    """A fit whose last level is five times as noisy as the others, and its rows."""
    rng, codes = np.random.default_rng(0), np.arange(n_rows) % len(levels)
    frame = pd.DataFrame({"x": rng.uniform(0, 9, n_rows), "site": np.array(levels)[codes]})
    frame["y"] = (
        2 * frame["x"] + codes % 3 + rng.normal(0, np.where(codes == codes.max(), 1.5, 0.3))
    )
    model = dataclasses.replace(line_model(1), categoricals={"site": tn.Categorical(levels[0], 9)})
    return exact(model, frame), frame


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def test_a_categorical_gets_a_row_of_the_sheet():
    levels = [r"$\a$", "<b>", "c"]
    idata, frame = sites(levels)
    frame["miss"] = frame["y"] - tn.predict(idata, frame)["mu"].mean(["chain", "draw"]).values
    for rows in (frame, frame[frame["site"] != levels[0]]):
        axes, by = tn.plot_retrodictive(idata, rows), rows.groupby("site")
        pooled = np.sqrt(np.average(by["miss"].var(), weights=by.size() - 1))
        expected = [by["miss"].std() / pooled, by["y"].median(), by["miss"].median()]
        options = [{"scatter": True}, {}, {"residuals": True}]
        for ax, values, option in zip(axes[2], expected, options, strict=True):
            assert ticks(ax) == list(values.index)
            assert_allclose(line_named(ax, "observed").get_ydata(), values)
            assert_ribbons_show(ax, tn.binned_table(idata, "site", rows, **option))
        axes[0, 0].figure.canvas.draw()
    tn.plot_retrodictive(idata, frame[:2])[0, 0].figure.canvas.draw()  # no level has a scatter


def test_the_rows_of_a_sheet_can_be_chosen():
    idata = sites(["a", "b"])[0]
    for options, names in [
        ({"covariates": ["site", "x"]}, ["site", "x"]),
        ({"covariates": ["x"]}, ["x"]),
        ({"axes": plt.subplots(3, 3)[1]}, ["x", "site"]),
    ]:
        assert [ax.get_xlabel() for ax in tn.plot_retrodictive(idata, **options)[1:, 0]] == names


def test_of_many_long_levels_the_worst_are_named_legibly():
    idata = sites([f"Northern district works number {i}" for i in range(70)], 1400)[0]
    assert len(tn.binned_table(idata, "site")) == 70
    ax = tn.plot_retrodictive(idata)[2, 0]
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == "site: the 27 worst of 70 levels"
    assert ticks(ax)[line_named(ax, "observed").get_ydata().argmax()] == "Northern dis…ks number 69"
    boxes = [text.get_window_extent() for text in (*ax.get_xticklabels(), ax.xaxis.label)]
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert min(box.y0 for box in boxes) > 0


def test_shortened_levels_stay_distinct():
    idata = sites([f"Northern district {i} of the old works" for i in range(2)])[0]
    assert [name[:4] for name in ticks(tn.plot_binned(idata, "site"))] == ["0: N", "1: N"]


def test_the_prior_sheet_has_f_at_the_baseline_for_each_level():
    site = tn.Categorical("a", {"b": 5, "c": 40}, levels=["a", "b", "c"])
    model = dataclasses.replace(line_model(), categoricals={"site": site})
    left, right = tn.plot_prior(prior := tn.sample_prior(model))[2]
    tops = [path.vertices[:, 1].max() for path in left.collections[0].get_paths()[:3]]
    assert_allclose(np.subtract(tops, 10), 1.2816 * np.hypot(20, [0, 5, 40]) / 2.33, rtol=0.15)
    assert_ribbons_show(right, tn.binned_table(prior, "site"))


def test_ribbons_darken_inward_in_grayscale():
    grays = np.array([to_rgb(color) for color in ("white", *style.SHADES, style.DARK)]) @ [
        0.3,
        0.59,
        0.11,
    ]
    assert np.diff(grays).max() < -0.08


def test_a_long_level_keeps_the_title_within_its_own_panel():
    rng, levels = np.random.default_rng(0), ["the old east line, rebuilt after the flood", "new"]
    data = {"x": rng.normal(size=60), "pressure": rng.normal(size=60), "y": rng.normal(size=60)}
    model = tn.TaylorRegression(
        "y",
        {"x": tn.Covariate(0, 1), "pressure": tn.Covariate(0, 1)},
        1,
        tn.ContainmentPrior((-3, 3), 3, sigma=3),
        categoricals={"machine": tn.Categorical(levels[0], 3)},
    )
    idata = tn.fit(model, data | {"machine": levels * 30})
    figure = tn.plot_retrodictive(idata)[1, 0].figure
    assert figure.legends[0].get_window_extent().width < figure.bbox.width
    ax = tn.plot_profiles(idata, {"machine": levels[0]})[0]
    assert ax.get_title("right").endswith("flood, pressure 0")
    assert ax._right_title.get_window_extent().width < 1.1 * ax.bbox.width
