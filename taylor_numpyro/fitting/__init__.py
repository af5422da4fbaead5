"""The public computations, which join tables, samplers and results."""
