"""Optimal values in floats, one strongly connected component at a time, each with its proof."""
