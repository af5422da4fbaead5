import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taylor_numpyro as tn
from tests.batches import quietly
from tests.examples import exact, line_model, reference_data
from tests.surfaces import undeclared

WIDE = tn.ContainmentPrior((-1000, 1000), 1000, sigma=50)


def curve_and_dots(ax, level):
    return [line.get_xydata() for line in ax.lines if line.get_gid() == level]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def dots(ax):
    """The name of the dots, and where they are."""
    (line,) = (line for line in ax.lines if line.get_label() in ("observed", "adjusted"))
    return line.get_label(), line.get_xydata()


def sites(count, names=("x",), column="site", **options):
    """A fit in which site k has y = k + (1 + k / 10) x + z, and rows only from x = k / 10 on."""
    rng, codes = np.random.default_rng(0), np.arange(12 * count) % count
    frame = pd.DataFrame({"x": rng.uniform(codes / 10, 9), "z": 0.0, column: codes})
    if "z" in names:
        frame["z"] = rng.uniform(0, 9, len(frame))
    frame["y"] = codes + (1 + codes / 10) * frame["x"] + frame["z"]
    frame["y"] += rng.normal(0, 0.01, len(frame))
    levels = {column: tn.Categorical(0, 200, slopes=100)} | options
    model = dataclasses.replace(line_model(1, names=names), prior=WIDE, categoricals=levels)
    return quietly(exact, model, frame.assign(side=codes % 2, lot=frame.index % 7)), frame


def test_the_senates_jump_is_drawn_where_least_squares_has_it():
    frame = reference_data("senate")[0].dropna().query("abs(margin) < 17.75")
    frame = frame.assign(won=frame["margin"] > 0)
    sides = {"won": tn.Categorical(False, 1000, slopes=1000)}
    model = tn.TaylorRegression(
        "vote", {"margin": tn.Covariate(0, 18)}, 1, WIDE, categoricals=sides
    )
    idata = exact(model, frame)
    panel = tn.plot_prediction(idata, variable="mu")
    assert legend(panel) == ["won=False", "won=True", "f, 10% to 90%", "observed"]
    # The sheet's median is that of 1,000 noisy responses, with a standard error of 0.4.
    profile, sheet = tn.plot_profiles(idata)[0], tn.plot_retrodictive(idata)[1, 0]
    for ax, slack in [(panel, 0.1), (profile, 0.1), (sheet, 1.2)]:
        for won, rows in frame.groupby("won"):
            curve, own = curve_and_dots(ax, f"won={won}")
            assert_array_equal(own, rows[["margin", "vote"]])
            assert_array_equal(curve[[0, -1], 0], rows["margin"].agg(["min", "max"]))
            expected = np.polyval(np.polyfit(rows["margin"], rows["vote"], 1), curve[:, 0])
            assert_allclose(curve[:, 1], expected, atol=slack)
    before, after = (curve_and_dots(panel, f"won={won}")[0][:, 1] for won in (False, True))
    assert after[0] - before[-1] == pytest.approx(7.1, abs=0.2)


def test_a_linear_column_of_0_and_1_is_shown_as_levels():
    x = np.linspace(0, 9, 40)
    data = {"x": x, "late": x > 5, "y": x + 7 * (x > 5) + 0.01 * np.sin(99 * x)}
    idata = exact(dataclasses.replace(line_model(1), linear={"late": 20}), data)
    table = tn.prediction_table(idata, limits=(-5, 15))
    assert_allclose(table["50%"], table["x"] + 7 * (table["level"] == "late=1"), atol=0.02)
    ends = table.groupby("level")["x"].agg(["min", "max"])
    assert_allclose(ends, [[-5, x[x < 5].max()], [x[x > 5].min(), 15]])
    assert set(tn.prediction_table(idata, limits=(20, 30))["level"]) == {"late=1"}
    assert len(tn.prediction_table(idata, limits=(4.9, 5)).groupby("level")) == 2


@pytest.mark.parametrize("count", [3, 20])
def test_each_level_has_its_own_curve_and_dots(count):
    idata, frame = sites(count)
    ax, table = tn.plot_prediction(idata), tn.prediction_table(idata)
    for site, rows in frame.groupby("site"):
        curve, own = curve_and_dots(ax, f"site={site}")
        assert_array_equal(own, rows[["x", "y"]])
        assert_array_equal(curve, table.loc[table["level"] == f"site={site}", ["x", "50%"]])
        assert_allclose(curve[:, 1], site + (1 + site / 10) * curve[:, 0], atol=0.05)
        assert_array_equal(curve[[0, -1], 0], rows["x"].agg(["min", "max"]))
    assert legend(ax)[0] == ("site=0" if count == 3 else "median for each of 20 levels of site")
    assert (legend(ax)[-1], ax.get_title("right")) == ("observed", "")


def test_dots_that_were_moved_are_called_adjusted():
    idata, frame = sites(3, names=("x", "z"))
    ax = tn.plot_prediction(idata, "x", at={"z": 2})
    assert (legend(ax)[-1], ax.get_title("right")) == ("adjusted", "at z 2")
    x, y = curve_and_dots(ax, "site=2")[1].T
    assert_allclose(y, 2 + 1.2 * x + 2, atol=0.05)
    for ax in tn.plot_profiles(idata, {"site": 2.0}):
        assert (dots(ax)[0], len(dots(ax)[1])) == ("adjusted", 12)
        assert ax.get_title("right").startswith("at site 2")

    idata, frame = sites(31)  # too many to draw
    name, moved = dots(ax := tn.plot_prediction(idata))
    assert (name, ax.get_title("right")) == ("adjusted", "at site 0")
    assert_allclose(moved[:, 1], frame["x"], atol=0.05)
    name, own = dots(tn.plot_prediction(idata, at={"site": 30}))
    assert name == "observed"
    assert_array_equal(own, frame.loc[frame["site"] == 30, ["x", "y"]])


def test_rates_are_observed_and_rows_moved_to_the_typical_group_are_not():
    rng, store = np.random.default_rng(0), np.arange(60) % 6
    data = {"x": rng.uniform(0, 9, 60), "hours": rng.uniform(1, 9, 60), "store": store}
    data["y"] = rng.poisson(data["hours"] * (3 + store))
    model = line_model(1, tn.Poisson("hours"), intercept=(-3, 5), delta_f=2, sigma=None)
    model = dataclasses.replace(model, hierarchy=tn.Hierarchy("store", 2))
    idata = quietly(tn.fit, model, data, chains=2)
    assert dots(tn.plot_prediction(idata))[0] == "adjusted"
    name, own = dots(tn.plot_prediction(idata, at={"store": 4}))
    assert name == "observed"
    assert_array_equal(own[:, 1], (data["y"] / data["hours"])[store == 4])


def test_categoricals_are_crossed_as_far_as_they_can_be_drawn():
    idata = sites(6, lot=tn.Categorical(0, 1), side=tn.Categorical(0, 1))[0]
    levels = tn.prediction_table(idata)["level"].unique().tolist()
    assert levels == [f"site={site}, side={site % 2}" for site in range(6)]
    assert tn.plot_prediction(idata).get_title("right") == "at lot 0"


def test_a_curve_reaches_its_held_out_rows():
    idata = sites(3)[0]
    ax = tn.plot_prediction(idata, data={"x": [12.0, 3.0], "site": [1, 2], "y": [9.0, 8.0]})
    curve, own = curve_and_dots(ax, "site=1")
    assert (curve[-1, 0], own.tolist()) == (12, [[12, 9]])


def test_levels_are_named_as_typed():
    idata = sites(2, column=(column := r"_$\bad{$"))[0]
    ax, sheet = tn.plot_prediction(idata), tn.plot_retrodictive(idata)[0, 0].figure
    for key in (ax.get_legend(), sheet.legends[0]):
        assert f"{column}=1" in [text.get_text().strip() for text in key.get_texts()]
        key.figure.canvas.draw()  # The name is an error as mathematics.


def test_a_gap_in_the_rows_is_hatched():
    x = np.r_[np.linspace(0, 3, 30), np.linspace(7, 10, 30)]
    (patch,) = tn.plot_prediction(undeclared([x], x), limits=(0, 10)).patches
    assert 3 <= patch.get_x() < 4
    assert 6 < patch.get_x() + patch.get_width() <= 7
