"""Subword tokenizers, set up for one direction."""
