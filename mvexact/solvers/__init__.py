"""Closed forms: values, distributions, projections, gradients, risk and control."""
