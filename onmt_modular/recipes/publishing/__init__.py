"""Publish models to a zoo, and verify and remove its entries."""
