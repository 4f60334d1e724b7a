"""Solves in rationals and in rational functions."""
