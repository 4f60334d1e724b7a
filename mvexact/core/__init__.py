"""A policy's chain, reward signals, criteria, the precision ladder and `Evaluation`."""
