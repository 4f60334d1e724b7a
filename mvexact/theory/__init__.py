"""The claims, their bounds, and exact sampling errors."""
