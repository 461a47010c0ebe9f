"""Experiments that measure quality."""
