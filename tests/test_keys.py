import jax
import numpy as np
from scipy import stats

from taylor_numpyro.keys import as_key
from taylor_numpyro.runtime import enable_x64


def test_bits_are_splitmix64s_published_outputs_for_the_seed_1234567():
    with enable_x64(True):
        bits = jax.random.bits(as_key(np.array([1234567, 0], np.uint32)), (3,), np.uint64)
        assert bits.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_a_chain_of_splits_gives_independent_uniforms():
    def step(key, _):
        following, *children = jax.random.split(key, 3)
        return following, [jax.random.uniform(each, (2,)) for each in (key, *children)]

    with enable_x64(True):
        draws = np.hstack(jax.lax.scan(step, as_key(np.zeros(2, np.uint32)), length=100_000)[1])
    columns = np.hstack([draws[1:], draws[:-1]]).T
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(columns) - np.eye(12)).max() < 4.5 / np.sqrt(len(draws))
