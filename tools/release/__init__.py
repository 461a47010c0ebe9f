"""Scripts that rebuild the generated files in this repository."""
