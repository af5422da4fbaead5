"""Iterative optimization of noisy experiments, by a Taylor model that moves."""
