"""The one Transformer stack in torch, the modular model built on it, and its losses."""
