"""Timings and long statistical checks. ``docs/benchmarks.md`` has the commands and the results."""
