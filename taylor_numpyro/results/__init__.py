"""Draws as labeled ArviZ results, and back."""
