"""What learns from samples."""
