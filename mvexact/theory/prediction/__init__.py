"""Bounds on the errors of policy evaluation: chapters 1 to 4 of Eldowa (2021)."""
