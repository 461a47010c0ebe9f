"""Scripts for maintainers. Run them from the repository root, as README.md here shows."""
