import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from taylor_numpyro.model.student_t import FastStudentT, StudentTRows


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("nu", [0.05, 0.7, 1.0, 4.0, 300.0, 1e8])
def test_density_matches_scipy(nu):
    y = np.array([-1e9, -3.0, 0.0, 0.2, 1.0, 40.0]) if nu < 1e3 else np.linspace(-5, 5, 6)
    expected = stats.t.logpdf(y, nu, 1.0, 2.0)
    assert_allclose(FastStudentT(nu, 1.0, 2.0).log_prob(y), expected, rtol=1e-11)
    padded = StudentTRows(nu, np.pad(np.ones(6), (0, 2)), 2.0, 6).log_prob(np.pad(y, (0, 2)))
    assert_allclose(padded, expected.sum(), rtol=1e-11)


def test_the_total_has_the_derivatives_of_the_sum():
    y, at = np.linspace(-9, 5, 8), np.array([3.0, 0.5, 2.0])

    def total(p):
        return StudentTRows(p[0], p[1] * y, p[2], 8).log_prob(y)

    def plain(p):
        return jax.scipy.stats.t.logpdf(y, p[0], p[1] * y, p[2]).sum()

    for derivative in (jax.grad, jax.hessian):
        assert_allclose(jax.jit(derivative(total))(at), jax.jit(derivative(plain))(at), rtol=1e-8)


@pytest.mark.parametrize("nu", [0.5, 3.0, 1e8])
def test_draws_follow_the_distribution(nu):
    draws = FastStudentT(nu, 1.0, 2.0).sample(jax.random.key(0), (100_000,))
    assert stats.kstest(np.asarray(draws), stats.t(nu, 1, 2).cdf).pvalue > 0.001
