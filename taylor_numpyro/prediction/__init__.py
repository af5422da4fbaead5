"""f, its slopes and new responses at any points, and how well a fit predicts."""
