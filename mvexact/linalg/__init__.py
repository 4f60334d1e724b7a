"""Linear algebra on working numbers: transition matrices, their solves, and ranks."""
