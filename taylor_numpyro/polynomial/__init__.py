"""Polynomials from symmetric tensors, with no statistics.

JAX arrays go through JAX, at the user's precision and under ``jit``, ``vmap`` and ``grad``.
Plain NumPy input runs the same code in NumPy, so it keeps float64 and compiles nothing.
"""
