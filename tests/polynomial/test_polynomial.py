import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import taylor_numpyro as tn
from taylor_numpyro.runtime import enable_x64
from tests.references import plain_terms

cases = given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 2**16))


def random_polynomial(m, order, seed, batch=()):
    rng = np.random.default_rng(seed)
    f = tn.Polynomial(rng.normal(size=(*batch, math.comb(m + order, order))), m, order)
    return f, rng.normal(size=m), rng.normal(size=m)


def contracted(tensor, dx, times):
    for _ in range(times):
        tensor = tensor @ dx
    return tensor


@cases
def test_design_follows_its_definition(m, order, seed):
    dx = np.random.default_rng(seed).normal(size=(3, m))
    expected = [count * dx[:, list(term)].prod(axis=1) for term, count in plain_terms(m, order)]
    assert_allclose(tn.design_matrix(dx, order), np.transpose(expected))


@cases
def test_value_and_derivatives_match_the_full_tensors(m, order, seed):
    f, dx, _ = random_polynomial(m, order, seed)
    for n, found in enumerate([f(dx), f.gradient(dx), f.hessian(dx)]):
        parts = [math.perm(k, n) * contracted(f.tensor(k), dx, k - n) for k in range(n, order + 1)]
        assert_allclose(found, sum(parts, np.zeros((m,) * n)), atol=1e-10, strict=n > 0)


@cases
def test_a_shifted_polynomial_is_the_same_function(m, order, seed):
    f, move, dx = random_polynomial(m, order, seed, batch=(2,))
    assert_allclose(f.shift(move)(dx - move), f(dx), atol=1e-9)


@cases
def test_any_tensor_keeps_its_polynomial_and_comes_back_symmetric(m, order, seed):
    rng = np.random.default_rng(seed)
    tensor, dx = rng.normal(size=(m,) * order), rng.normal(size=m)
    symmetric = tn.to_tensor(tn.from_tensor(tensor, order), m, order)
    assert_allclose(contracted(symmetric, dx, order), contracted(tensor, dx, order), atol=1e-10)
    assert_allclose(symmetric, symmetric.transpose(rng.permutation(order)))


def test_batches_come_before_points():
    f, _, _ = random_polynomial(3, 3, 0, batch=(2, 5))
    dx = np.random.default_rng(1).normal(size=(7, 4, 3))
    one = tn.Polynomial(f.coefficients[1, 2], 3, 3)
    assert f.hessian(dx).shape == (2, 5, 7, 4, 3, 3)
    assert_allclose(f(dx)[1, 2, 6, 3], one(dx[6, 3]))
    assert_allclose(f.gradient(dx)[1, 2, 6, 3], one.gradient(dx[6, 3]))
    assert_allclose(f.hessian(dx)[1, 2, 6, 3], one.hessian(dx[6, 3]))
    rebuilt = tn.Polynomial.from_tensors([f.tensor(k) for k in range(4)])
    assert_allclose(rebuilt.coefficients, f.coefficients)


@pytest.mark.parametrize("order", [0, 3])
@pytest.mark.parametrize("x64", [False, True])
def test_everything_traces_at_the_users_precision(order, x64):
    batch, move, _ = random_polynomial(2, order, 0, batch=(3,))

    def everything(f, dx):
        entries = tn.from_tensor(f.tensor(order), order)
        return f(dx), f.gradient(dx), f.hessian(dx), f.shift(dx).coefficients, entries

    with enable_x64(x64):
        traced = jax.jit(jax.vmap(everything, (0, None)))(batch, move)
    for found, expected in zip(traced, everything(batch, move), strict=True):
        assert found.dtype == (np.float64 if x64 else np.float32)
        assert_allclose(found, expected, atol=1e-12 if x64 else 1e-5)


def test_autodiff_agrees_also_at_the_baseline():
    f, dx, _ = random_polynomial(3, 3, 0)
    with enable_x64(True):
        for point in (dx, np.zeros(3)):
            assert_allclose(jax.jit(jax.grad(f))(point), f.gradient(point))
            assert_allclose(jax.jit(jax.hessian(f))(point), f.hessian(point))
        assert_allclose(jax.grad(lambda f: f(dx))(f).coefficients, tn.design_matrix(dx, 3))


def test_expansion_matches_a_known_series():
    rates, baseline = np.array([0.5, -2.0]), np.array([0.3, 0.1])
    with enable_x64(True):
        expand = jax.jit(lambda at: tn.expand(lambda x: jnp.exp(rates @ x), at, 5))
        found = jax.vmap(expand)(baseline[None]).coefficients[0]
        slope = jax.grad(lambda at: expand(at).coefficients[0])(baseline)
    series = [rates[list(t)].prod() / math.factorial(len(t)) for t, _ in plain_terms(2, 5)]
    assert_allclose(found, np.exp(rates @ baseline) * np.array(series))
    assert_allclose(slope, np.exp(rates @ baseline) * rates)


def test_expansion_keeps_float64_unless_it_is_traced():
    assert_allclose(tn.expand(lambda x: (x[0] - 1e8) ** 2, [1e8 + 1], 2).coefficients, [1, 2, 1])
    slope = jax.grad(lambda a: tn.expand(lambda x: jnp.sin(a * x[0]), [0], 1).coefficients[1])(2.0)
    assert (slope, slope.dtype) == (1, np.float32)


def test_expansions_in_both_precisions_leave_each_other_alone():
    weights = np.array([0.1, 0.2])

    def function(x):
        return (weights * x**3).sum()

    exact = [0.3, 0.3, 0.6, 0.3, 0, 0.6]
    assert_allclose(tn.expand(function, [1, 1], 2).coefficients, exact, rtol=1e-15)
    single = jax.jit(lambda at: tn.expand(function, at, 2))
    assert_allclose(single(jnp.ones(2)).coefficients, exact, rtol=1e-6)
    with enable_x64(True):
        double = jax.jit(lambda at: tn.expand(lambda x: x.prod(), at, 2))(jnp.ones(2))
        assert_allclose(double.coefficients, [1, 1, 1, 0, 0.5, 0])


def test_expansion_takes_a_function_that_branches_in_python():
    assert_allclose(tn.expand(lambda x: x**2 if x[0] > 0 else -x, [3], 2).coefficients, [9, 6, 1])


def test_cost_follows_the_distinct_entries():
    f = tn.Polynomial(np.ones(math.comb(23, 20)), 3, 20)  # Σ (Σ Δx)ᵏ; 3²⁰ entries would be 28 GB.
    dx = np.array([0.1, 0.2, 0.2])
    assert_allclose(f(dx), 2 - 0.5**20)
    assert_allclose(f.shift(dx).entries(1), f.gradient(dx))
    assert_allclose(f.hessian(dx), 16, rtol=1e-3)


def test_integer_offsets_do_not_overflow():
    assert_allclose(tn.design_matrix(np.array([90], np.int8), 2), [1, 90, 8100])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tn.Polynomial([1, 2], 1, 2), "has 3 coefficients"),
        (lambda: tn.Polynomial([1, 2], 1, 1)([1, 2]), "last axis of length 1"),
        (lambda: tn.Polynomial([1, 2], 1, 1).entries(2), "between 0 and 1"),
        (lambda: tn.design_matrix(np.ones(30), 12), "limit is 1,000,000"),
        (lambda: tn.to_tensor([1, 2], 2, 2), "3 distinct entries"),
        (lambda: tn.to_tensor(np.ones(51), 2, 50), "limit is"),
        (lambda: tn.from_tensor(np.ones((2, 3)), 2), "equal last axes"),
        (lambda: tn.expand(lambda x: x, [1, 2], 1), "one number"),
    ],
)
def test_bad_shapes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
