import pytest

from tests.calibration import calibration_p_values
from tests.examples import line_model


@pytest.mark.parametrize(
    ("family", "sampler", "n_rows", "n_fits"),
    [
        ("normal", "exact", 4, 300),
        ("normal", "nuts", 4, 200),
        ("normal", "nuts", 40, 200),
        ("student_t", "nuts", 8, 100),
        ("student_t", "nuts", 60, 150),
        ("student_t", "importance", 8, 100),
        ("student_t", "importance", 60, 150),
    ],
)
def test_ranks_are_uniform(family, sampler, n_rows, n_fits):
    model = line_model(family=family)
    p_values = calibration_p_values(model, n_rows, n_fits, sampler=sampler, chains=2, draws=400)
    assert p_values.min() > 0.001
