"""Other people's models, and our files."""
