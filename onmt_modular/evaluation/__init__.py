"""Evaluate models: BLEU and chrF with significance, word alignment, and heat maps."""
