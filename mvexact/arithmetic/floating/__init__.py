"""Float models: double-double numbers that carry a guaranteed error radius."""
