"""Dense and sparse solves in floats, each with a proved error bound."""
