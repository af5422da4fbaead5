"""A fit in a forked worker gives a result, or an error that says to use "spawn"; it never hangs."""

import sys

import pytest

from tests.processes import finish, started

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely")

IN_WORKER = """
import multiprocessing, pytest
def in_worker(function, *arguments, method="fork", **options):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(function, arguments, options).get(120)
def refused(function, *arguments, **options):
    with pytest.raises(RuntimeError, match='"spawn"'):
        in_worker(function, *arguments, **options)
"""


def test_a_worker_fits_until_jax_has_started_and_then_the_advice_works():
    code = """
import threading, numpy as np
from taylor_numpyro.runtime import numerics
from tests.batches import *
from tests.examples import *
model, data = wave_model(), wave()
drawn = exact(model, data)
forked = in_worker(tn.fit, model, data)
expected = draws_of(tn.fit(model, data))
np.testing.assert_array_equal(draws_of(forked), expected)

refused(tn.fit, model, data)
refused(tn.fit_baselines, wave_model("student_t"), data, **WINDOWS)
refused(tn.sample_prior, model)
refused(tn.expand, np.sum, [0], 1)
np.testing.assert_array_equal(draws_of(in_worker(tn.fit, model, data, method="spawn")), expected)

inside = threading.Event()
def busy():
    with numerics():
        inside.set()
        threading.Event().wait()
threading.Thread(target=busy, daemon=True).start()
inside.wait()
np.testing.assert_array_equal(draws_of(in_worker(exact, model, data)), draws_of(drawn))
assert not any(flags_of(in_worker(tn.fit_baselines, model, data, **WINDOWS, sampler="exact")))
"""
    finish(started(IN_WORKER + code, 1))


def test_a_worker_that_is_first_to_import_the_package_does_not_hang():
    code = """
import jax
def work():
    from tests.examples import line_data, line_model, tn
    tn.fit(line_model(), line_data())
jax.jit(lambda x: x + 1)(1.0)
refused(work)
"""
    finish(started(IN_WORKER + code, 1))
