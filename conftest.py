"""Settings and fixtures for the tests, and for the examples in the docstrings."""

import jax
import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

import taylor_numpyro as tn
from taylor_numpyro.__main__ import ice_cream_model

matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def ice_cream():
    """A default fit of the ice cream example."""
    return tn.fit(ice_cream_model(), tn.datasets.ice_cream(), seed=1)


@pytest.fixture(scope="session")
def ice_cream_batch():
    windows = {"baselines": {"temperature": [74, 78, 82]}, "half_width": {"temperature": 4}}
    return tn.fit_baselines(ice_cream_model(), tn.datasets.ice_cream(), **windows)


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def _docstring_names(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(
            tn=tn,
            model=ice_cream_model(),
            idata=request.getfixturevalue("ice_cream"),
            batch=request.getfixturevalue("ice_cream_batch"),
            folder=request.getfixturevalue("tmp_path"),
        )
