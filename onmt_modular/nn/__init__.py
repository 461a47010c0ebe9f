"""One Transformer stack in torch, the modular model on it, and its loss."""
