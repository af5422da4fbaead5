"""Posterior draws: arrays in, arrays out, in the standard units of a ``Reduction``.

Speed comes from geometry. Each family maps its posterior to nearly a standard normal, and
NumPyro's NUTS samples that.
"""
