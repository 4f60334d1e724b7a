"""The oracle for other people's code."""
