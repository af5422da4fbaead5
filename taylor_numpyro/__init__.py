"""Bayesian Taylor regression: each coefficient is a derivative, and each prior a stated bound."""

import lazy_loader

from . import forks  # noqa: F401 (it must see every fork from now on)

# `__init__.pyi` lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
