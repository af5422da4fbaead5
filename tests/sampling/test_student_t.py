import jax
import numpy as np
import pytest

import taylor_numpyro as tn
from taylor_numpyro.runtime import padded_length
from taylor_numpyro.sampling import retries
from tests.examples import fit_and_warnings, line_data, line_model
from tests.references import (
    largest_error,
    student_t_importance,
    student_t_nuts,
    student_t_prior_importance,
)

MODEL = line_model(family="student_t")
WIDE = {"family": "student_t", "intercept": (-100, 100), "delta_f": 200, "sigma": 20}


def fitted(model, data, expected=(), **options):
    idata, warned = fit_and_warnings(model, data, **options)
    assert set(warned) == set(expected)
    assert not idata.sample_stats["diverging"].any()
    return idata


def assert_both_samplers_match(reference, model, data, expected=()):
    assert largest_error(fitted(model, data, expected, draws=4000), reference) < 4.5
    idata, warned = fit_and_warnings(model, data, draws=4000, sampler="importance")
    assert set(warned) == set(expected)
    assert largest_error(idata, reference) < 4.5


@pytest.mark.parametrize("case", ["heavy tails", "normal data", "twenty rows", "21 terms"])
def test_it_matches_a_long_run_of_plain_numpyro(case):
    model, data = MODEL, line_data(20 if case == "twenty rows" else 250)
    if case == "heavy tails":
        data = tn.datasets.heavy_tailed_plane(n=250)
        covariates = {f"x{i}": tn.Covariate(at, 0.5) for i, at in enumerate(data.baseline, 1)}
        model = tn.TaylorRegression(
            "y", covariates, 1, tn.ContainmentPrior.from_range(-20, 20), family="student_t"
        )
    if case == "21 terms":  # Past 16 dimensions the ladder starts a rung lower.
        rng = np.random.default_rng(0)
        data = {name: rng.uniform(0, 9, 100) for name in "abcde"}
        model = line_model(family="student_t", names=tuple(data))
        data["y"] = 1 + 2 * data["a"] + 0.5 * rng.standard_t(3, 100)
    with jax.numpy_rank_promotion("allow"):
        reference = student_t_nuts(model, data)
    assert_both_samplers_match(reference, model, data)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 6])
def test_few_rows_match_importance_sampling(n):
    reference = student_t_prior_importance(MODEL, line_data(n), 300_000)
    assert_both_samplers_match(reference, MODEL, line_data(n), [tn.UnidentifiedWarning] * (n < 3))


@pytest.mark.parametrize("size", [1e6, 1e30])
def test_one_gross_outlier_barely_moves_the_slope(size):
    data = line_data(30)
    clean = fitted(MODEL, data).posterior["beta1"]
    data["y"][25] += 0.5 * size
    assert abs(fitted(MODEL, data).posterior["beta1"].median() - clean.median()) < clean.std()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("order", [1, 2])
def test_a_cluster_of_outliers_does_not_capture_the_fit(order, seed):
    data = line_data(100, seed, noise=1)
    data["y"][70:] += 100
    assert abs(fitted(line_model(order, **WIDE), data).posterior["beta1"].median() - 2) < 0.4


def test_two_modes_are_mixed_by_their_mass():
    model, data = line_model(1, **WIDE), line_data(100, noise=1)
    data["y"][70:] += 25
    line = np.polyfit(data["x"] - 4.5, data["y"], 1)[::-1]
    reference = student_t_importance(model, data, [([10, 2], 1, 0.6), (line, 6, 15)])
    assert 0.05 < reference[1] @ (reference[0][:, 1] > 3.5) < 0.95
    assert_both_samplers_match(reference, model, data, [tn.MultimodalWarning])


@pytest.mark.parametrize(("n_lines", "gap"), [(2, 60), (3, 30_000)])
def test_equal_groups_of_rows_are_all_found(n_lines, gap):
    model = line_model(1, family="student_t", intercept=(-3e5, 3e5), delta_f=200, sigma=3e5)
    data = line_data(60, noise=0.1)
    same = {name: np.tile(column[::n_lines], n_lines) for name, column in data.items()}
    same["y"] += gap * (np.arange(60) * n_lines // 60)
    starts = [([10 + gap * k, 2], 0.1, 0.2) for k in range(n_lines)]
    starts.append(([10 + gap * (n_lines - 1) / 2, 2], gap / 2, 15))
    reference = student_t_importance(model, same, starts)
    assert_both_samplers_match(reference, model, same, [tn.MultimodalWarning])


@pytest.mark.parametrize(("n", "tied"), [(10, 7), (60, 33), (60, 55)])
def test_mostly_tied_responses_are_called_improper(n, tied):
    data = line_data(n)
    data["y"][np.random.default_rng(0).permutation(n)[:tied]] = 5
    assert "improper" in fit_and_warnings(MODEL, data)[1][tn.NoNoiseWarning]


@pytest.mark.parametrize("step", [0.3, 0.45])
def test_rounded_responses_are_not_taken_for_noise_free(step):
    data = line_data(250)
    data["y"] = step * np.round((data["y"] - 2 * data["x"]) / step)  # A quarter to a third tie.
    assert fitted(MODEL, data).posterior["sigma"].median() == pytest.approx(0.5, abs=0.08)


def test_a_step_that_diverges_is_replaced(monkeypatch):
    monkeypatch.setattr(retries, "STEP_SIZES", (9, 9, 9, 0.2))
    assert (fitted(MODEL, line_data(), warmup=0).sample_stats["step_size"] == 0.2).all()


def test_divergences_that_remain_are_reported(monkeypatch):
    monkeypatch.setattr(retries, "STEP_SIZES", (9, 9, 9))
    assert "diverged" in fit_and_warnings(MODEL, line_data())[1][tn.ConvergenceWarning]


def test_slow_mixing_is_rerun_with_longer_chains(monkeypatch):
    model = line_model(family="student_t", thresholds={("x",): (-1, 0)})
    fitted(model, line_data(), [tn.PriorConflictWarning])
    monkeypatch.setattr(retries, "_THINNING", (1,))
    assert tn.ConvergenceWarning in fit_and_warnings(model, line_data())[1]


def test_padding_has_few_sizes_and_little_waste():
    rows = np.arange(1, 20_000)
    padded = np.array([padded_length(int(n), 64) for n in rows])
    assert np.all((rows <= padded) & (padded <= np.maximum(1.25 * rows, 256)))
    assert len(set(padded)) < 30
