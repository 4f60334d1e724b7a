"""Float, rational and symbolic numbers: convert, compare, solve."""
