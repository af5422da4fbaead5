import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.objectives import TUNED
from tests.surfaces import fitted, flat, helicopters


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_xydata()


@pytest.mark.parametrize("pair", [["a", "c"], ["c", "a"]])
def test_contours_are_the_mean_and_the_region_holds_its_mass(pair):
    idata = fitted(lambda a, b, c: b - (a - 1) ** 2 - 3 * (c + 0.5) ** 2, 3, noise=1, draws=1000)
    table = tn.surface_table(idata, pair, fixed={"b": 1})
    corner = {pair[0]: table["across"][5].item(), pair[1]: table["up"][40].item(), "b": 1}
    assert table["mean"][40, 5] == pytest.approx(tn.predict(idata, corner)["mu"].mean())
    ax = tn.plot_surface(idata, pair, fixed={"b": 1}, ax=pyplot.subplots()[1])
    best = tn.best_setting(idata, fixed={"b": 1}).sel(covariate=pair)
    assert_allclose(line(ax, "recommended")[0], best["recommended"])
    assert len(line(ax, "runs")) == 60
    outline = ax.collections[-1].get_paths()[0]
    assert outline.contains_points(flat(best["location"])).mean() == pytest.approx(0.9, abs=0.025)
    assert (ax.get_xlabel(), ax.get_title("right"), len(pyplot.get_fignums())) == (
        pair[0],
        "y at b 1",
        1,
    )


def test_profiles_pass_through_the_recommended_setting(ice_cream):
    best = tn.best_setting(ice_cream, fixed={"bookings": 1200})
    axes = tn.plot_profiles(ice_cream, best)
    point = [*best["recommended"].values, 1200]
    assert [line(ax, "the point")[0, 0] for ax in axes] == point
    for ax, at in zip(axes, point, strict=True):
        x, y = ax.lines[0].get_xydata()[:-1].T
        assert np.interp(at, x, y) == pytest.approx(best["value"].median(), abs=1)
    assert len({ax.get_ylim() for ax in axes}) == 1


def test_a_search_shows_its_baselines_boxes_and_runs():
    objective = TUNED["Branin"]
    search = tn.minimize(objective.on_dicts(0), objective.model(), budget=30)
    left, right = tn.plot_search(search, ["x2", "x1"])
    assert_allclose(line(left, "baselines"), search.path["baseline"][["x2", "x1"]])
    assert_allclose(left.collections[0].get_paths()[0].vertices[[0, 2]], [[7, 1], [9, 3]])
    assert_allclose(right.lines[0].get_ydata(), search.runs["y"])


def test_a_surface_is_hatched_outside_the_sphere_of_a_composite_design():
    idata = helicopters()[0].isel(draw=slice(50))
    table = tn.surface_table(idata, ["A", "R"])
    points = np.stack(np.meshgrid(table["across"], table["up"]), axis=-1)
    radius = np.linalg.norm((points - [12.4, 2.52]) / [0.6, 0.26], axis=-1)
    ax = tn.plot_surface(idata, ["A", "R"])
    hatched = next(each for each in ax.collections if each.get_hatch())
    assert table["in_scope"].values[radius <= 2].all()
    assert not table["in_scope"].values[radius > 2.05].any()
    assert hatched.get_paths()[0].contains_points([[13.5, 3], [13, 2.78]]).tolist() == [True, False]
