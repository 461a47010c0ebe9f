"""Inline codes: finding them in text, hiding them from a model, and putting them back."""
