"""Whether this process was forked from one in which JAX had started.

A forked child has none of its parent's threads, so JAX would wait there forever for its own.
``import taylor_numpyro`` imports this module, to see every fork, so it must not import JAX.
"""

import os
import sys


def require_working_jax() -> None:
    """Raise an error where running JAX would hang."""
    if _jax_is_inherited:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang here. Start the "
            'workers with "spawn", as in multiprocessing.get_context("spawn").Pool(), or fit with '
            'sampler="exact" where the model allows it. For many fits of one model, `fit_groups` '
            "and `fit_baselines` use all cores without any workers."
        )


def _jax_has_started() -> bool:
    bridge = sys.modules.get("jax._src.xla_bridge")  # Every public way to ask would start it.
    return bridge is not None and bridge.backends_are_initialized()


def _is_forked_worker() -> bool:
    import multiprocessing

    is_worker = multiprocessing.parent_process() is not None
    return is_worker and multiprocessing.get_start_method(allow_none=True) == "fork"


def _before_fork() -> None:
    global _started_at_fork
    _started_at_fork = _jax_has_started()


def _after_fork() -> None:
    global _jax_is_inherited
    _jax_is_inherited = _started_at_fork


_started_at_fork = False
# A worker that imports us only after its fork cannot tell who started JAX, so assume its parent.
_jax_is_inherited = _jax_has_started() and _is_forked_worker()
if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
