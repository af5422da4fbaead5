"""A user's table, read against a model: columns, rows and windows."""
