"""One fit: its options, its units and its warnings."""
