"""How a response scatters about the polynomial: families, their links and their noise."""
