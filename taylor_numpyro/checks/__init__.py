"""Is the model adequate? Verdicts in words, and the tables behind the plots."""
