"""Which experiments to run."""
