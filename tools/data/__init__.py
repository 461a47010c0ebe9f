"""Scripts that download or build corpora."""
