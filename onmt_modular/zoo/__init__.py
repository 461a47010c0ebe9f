"""Zoos of modules: their index, downloads and cache."""
