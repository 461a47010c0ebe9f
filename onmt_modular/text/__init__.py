"""Text on its way to a model and back: normalising, sentences, inline codes, tokenizers."""
