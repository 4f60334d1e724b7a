"""Checks of the functions that turn arrays of experience into learning targets."""
