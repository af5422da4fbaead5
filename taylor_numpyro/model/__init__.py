"""What a user declares, how it is printed and stored, and its NumPyro model."""
