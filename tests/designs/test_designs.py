import dataclasses
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from tests.examples import exact, line_data, line_model, reference_data


def coded(size, order=2):
    covariates = {f"x{i}": tn.Covariate(0, 1) for i in range(size)}
    return tn.TaylorRegression("y", covariates, order, tn.ContainmentPrior((-99, 99), 99, sigma=1))


@pytest.mark.parametrize(
    ("size", "resolution", "n_runs"),
    [
        (3, None, 8),
        (3, 3, 4),
        (7, 3, 8),
        (4, 4, 8),
        (8, 4, 16),
        (5, 5, 16),
        (8, 5, 64),
        (11, 5, 128),
        (2, 5, 4),
    ],
)
def test_fractions_have_their_resolution_in_the_tabled_number_of_runs(size, resolution, n_runs):
    runs = tn.factorial_design(coded(size), resolution=resolution).to_numpy()
    assert len(np.unique(runs, axis=0)) == len(runs) == n_runs
    for count in range(1, resolution or size + 1):
        assert not any(
            runs[:, list(word)].prod(axis=1).sum()
            for word in itertools.combinations(range(size), count)
        )


def test_the_blocked_composite_is_the_published_design():
    frame = reference_data("chemreact")[0].iloc[:, :3]
    covariates = {"Time": tn.Covariate(85, 5), "Temp": tn.Covariate(175, 5)}
    block = {"Block": tn.Categorical("B1", 9, levels=["B1", "B2"])}
    runs = tn.composite_design(
        dataclasses.replace(coded(2), covariates=covariates, categoricals=block), blocks=True
    )
    assert sorted(runs.round(2).values.tolist()) == sorted(frame.values.tolist())
    assert runs["Block"].is_monotonic_increasing


def test_composites_are_rotatable_face_centered_or_orthogonally_blocked():
    x = tn.composite_design(coded(3)).to_numpy()
    assert np.sum(x[:, 0] ** 4) == pytest.approx(3 * np.sum(x[:, 0] ** 2 * x[:, 1] ** 2))
    assert set(tn.composite_design(coded(3), alpha="face").to_numpy().ravel()) == {-1, 0, 1}
    runs = tn.composite_design(coded(3), alpha="orthogonal", blocks=True, center=2)
    assert_allclose(*(runs["x0"] ** 2).groupby(runs["block"]).mean())


def test_box_behnken_avoids_the_corners_in_the_users_units_and_a_seeded_order():
    covariates = dict(coded(2).covariates) | {"dose": tn.Covariate(100, np.log(2), transform="log")}
    model = dataclasses.replace(coded(2), covariates=covariates)
    runs = tn.box_behnken_design(model)
    assert_allclose(np.unique(runs["dose"].round(9)), [50, 100, 200])
    assert sorted((runs != [0, 0, 100]).sum(axis=1)) == [0] * 3 + [2] * 12
    assert runs.equals(tn.box_behnken_design(model))
    assert not runs.equals(tn.box_behnken_design(model, seed=1))


def test_a_design_that_leaves_the_neighborhood_is_refused():
    model = dataclasses.replace(
        coded(2), covariates=dict.fromkeys("ab", tn.Covariate(0, 1, neighborhood=(-1, 1)))
    )
    with pytest.raises(ValueError, match=r"'a' from -1\.414 to 1\.414"):
        tn.composite_design(model)
    with pytest.raises(ValueError, match="3 to 31 covariates"):
        tn.box_behnken_design(model)


def test_next_runs_from_a_vague_prior_are_the_known_optimal_designs():
    """For a quadratic, a quarter of the runs go to each end and half to the middle."""
    assert_allclose(
        sorted(tn.next_runs(coded(1), 8)["x0"]), [-1] * 2 + [0] * 4 + [1] * 2, atol=0.11
    )
    x = tn.next_runs(coded(3, order=1), 4, about="coefficients").to_numpy()
    assert_allclose(x.T @ x, 4 * np.eye(3))


def test_next_runs_beat_random_ones_and_go_where_a_fit_knows_least():
    data = line_data(30)
    data["x"] /= 2
    model = line_model(covariate=tn.Covariate(4.5, 4.5, neighborhood=(0, 9)))
    runs = tn.next_runs(exact(model, data), 5)["x"].to_numpy()
    assert runs.max() == 9
    assert runs.min() > 4

    def variance(more):
        design, grid = (
            np.vander(x, 3) for x in (np.append(data["x"], more), np.linspace(0, 9, 200))
        )
        return np.trace(np.linalg.solve(design.T @ design, grid.T @ grid))

    others = np.random.default_rng(0).uniform(3, 9, (300, 5))
    assert variance(runs) < min(map(variance, others))


def test_next_runs_respect_bounds_fixed_values_and_levels():
    model = dataclasses.replace(
        coded(2, 1), categoricals={"oven": tn.Categorical("a", 9, levels=["a", "b"])}
    )
    runs = tn.next_runs(model, 8, bounds={"x0": (0.1, 0.3)}, fixed={"x1": 0.5})
    assert (set(runs["x0"]), set(runs["x1"])) == ({0.1, 0.3}, {0.5})
    assert runs["oven"].value_counts().tolist() == [4, 4]
