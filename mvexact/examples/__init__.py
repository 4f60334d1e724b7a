"""Textbook models."""
