"""Rationals and rational functions, on FLINT."""
