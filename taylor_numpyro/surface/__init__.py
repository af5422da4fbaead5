"""Where the optimum is, and what to run next."""
