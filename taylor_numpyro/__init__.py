"""Bayesian Taylor regression: each coefficient is a derivative, and each prior a stated bound."""

import lazy_loader

# `__init__.pyi` lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
