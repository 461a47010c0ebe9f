"""Workflows that join the layers below: decremental learning, publishing, the demo."""
