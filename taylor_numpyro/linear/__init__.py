"""The algebra of normal linear models, and any model as one of them."""
