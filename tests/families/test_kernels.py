import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from taylor_numpyro.families.kernels import StableStudentT, log_rising, student_t_total
from taylor_numpyro.runtime import enable_x64


@pytest.fixture(autouse=True)
def _float64():
    with enable_x64(True):
        yield


@pytest.mark.parametrize("nu", [0.05, 0.7, 1.0, 4.0, 300.0, 1e8])
def test_density_matches_scipy(nu):
    y = np.array([-1e9, -3.0, 0.0, 0.2, 1.0, 40.0]) if nu < 1e3 else np.linspace(-5, 5, 6)
    expected = stats.t.logpdf(y, nu, 1.0, 2.0)
    assert_allclose(StableStudentT(nu, 1.0, 2.0).log_prob(y), expected, rtol=1e-11)
    padded = student_t_total(nu, 2.0, np.pad(y - 1, (0, 2)), 6)
    assert_allclose(padded, expected.sum(), rtol=1e-11)


def test_the_total_has_the_derivatives_of_the_sum():
    y, at = np.linspace(-9, 5, 8), np.array([3.0, 0.5, 2.0])

    def total(p):
        return student_t_total(p[0], p[2], y - p[1] * y, 8)

    def plain(p):
        return jax.scipy.stats.t.logpdf(y, p[0], p[1] * y, p[2]).sum()

    for derivative in (jax.grad, jax.hessian):
        assert_allclose(jax.jit(derivative(total))(at), jax.jit(derivative(plain))(at), rtol=1e-8)


@pytest.mark.parametrize("shape", [0.01, 1.0, 37.5, 1e8])
def test_the_rising_factorial_is_its_sum(shape):
    counts = np.array([0, 1, 2, 9, 1000])
    expected = [np.log1p(np.arange(count) / shape).sum() for count in counts]
    assert_allclose(log_rising(counts, np.float64(shape)), expected, rtol=1e-10, atol=1e-11)
