"""The oracle for other people's derivations."""
