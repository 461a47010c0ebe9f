"""Weights to a CTranslate2 folder, checked against the torch model."""
