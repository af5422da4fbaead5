import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from taylor_numpyro.linear.blocks import Blocks


@given(st.integers(0, 1000), st.integers(1, 3), st.integers(1, 12))
def test_a_stack_of_poolings_is_the_dense_algebra(seed, n_varying, n_rows):
    rng, n_groups, n_stacked = np.random.default_rng(seed), 4, 2
    codes = rng.integers(n_groups, size=n_rows)
    varying, y = (
        rng.normal(size=(n_varying, n_stacked, n_rows)),
        rng.normal(size=(n_stacked, n_rows)),
    )
    roots = np.tril(rng.normal(0, 3, (n_stacked, n_varying, n_varying)))
    root = {(i, j): roots[:, i, j, None] for i in range(n_varying) for j in range(i + 1)}
    pooling = Blocks(varying, codes, n_groups).pooled(root)
    whitened = pooling.whiten(y[None])
    scores = pooling.scores(pooling.blocks.parts(y[None])[:, 0])
    for at in range(n_stacked):
        loads = (roots[at].T @ varying[:, at])[:, None] * (codes == np.arange(n_groups)[:, None])
        loads = loads.reshape(-1, n_rows)
        precision = np.linalg.inv(np.eye(n_rows) + loads.T @ loads)
        assert_allclose(pooling.log_determinant[at], -np.linalg.slogdet(precision)[1], atol=1e-9)
        assert_allclose(pooling.leverage[at], 1 - precision.diagonal(), atol=1e-9)
        assert_allclose(np.sum(whitened[0, at] ** 2), y[at] @ precision @ y[at], atol=1e-9)
        assert_allclose(pooling.less_effects(whitened)[0, at], precision @ y[at], atol=1e-9)
        assert_allclose(scores[:, at].ravel(), loads @ precision @ y[at], atol=1e-9)
