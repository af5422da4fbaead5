"""What a user declares, how it is printed and stored, and how a table is read against it."""
