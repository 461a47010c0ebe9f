"""Readers that turn each family's files into `Weights` and a tokenizer."""
