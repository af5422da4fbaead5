"""Many fits at once: baselines or groups, their windows, and the chunks that they run in."""
