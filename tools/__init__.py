"""Scripts for maintainers. Run them from the repository root, as README.md here shows."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
