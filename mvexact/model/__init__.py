"""Models, policies, features and their validation."""
