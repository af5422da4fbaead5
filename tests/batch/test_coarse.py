import numpy as np
import pytest

import taylor_numpyro as tn
from tests.batches import flags_of, quietly
from tests.pitfalls import model_of, outcomes, slow_wave, whole_numbers

X = np.linspace(0, 10, 21)


def bump(x):
    return np.exp(-((x - 4) ** 2) / 8)


@pytest.mark.parametrize(("curve", "repeats"), [(slow_wave, 20), (bump, 50), (slow_wave, 3)])
def test_slopes_on_whole_numbers_rarely_miss_without_a_flag(curve, repeats):
    sets = [whole_numbers(seed, curve, repeats) for seed in range(8)]
    found = outcomes(model_of(5, 1, 2), sets, X, curve)
    assert found.slope_missed.mean() > 0.2
    assert np.mean(found.slope_missed & ~found.flagged) < 0.1


def test_the_warning_names_the_flagged_baselines_and_a_higher_order_cures_them():
    model, data = model_of(5, 1, 2), whole_numbers(0)
    with pytest.warns(tn.BatchWarning, match="so few values .* Raise the order") as caught:
        widths = tn.choose_half_width(model, data, baselines={"x": X})
    options = {"baselines": {"x": X}, "half_width": widths, "sampler": "exact"}
    batch = quietly(tn.fit_baselines, model, data, **options)
    flagged = np.array([each == {"too coarse"} for each in flags_of(batch)])
    assert f"At {flagged.sum()} of 21 baselines (x={X[flagged][0]:g}, " in str(caught[0].message)
    assert tn.baseline_table(batch, terms="f")["order_too_low"].to_numpy()[flagged].all()

    found = outcomes(model_of(5, 1, 3), map(whole_numbers, range(8)), X, slow_wave)
    assert found.flagged.mean() < 0.1
    assert found.slope_missed.mean() < 0.15


def test_a_true_quadratic_is_not_flagged_in_windows_of_three_values():
    def parabola(x):
        return x**2 / 50

    sets = [whole_numbers(seed, parabola) for seed in range(10)]
    assert (
        outcomes(model_of(5, 1, 2), sets, X[2:-2:2], parabola, half_width=1).flagged.mean() < 0.04
    )
