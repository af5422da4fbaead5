"""Where the optimum is, and other questions about a fitted surface."""
