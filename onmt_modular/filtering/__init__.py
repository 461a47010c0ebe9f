"""Decremental learning (Jin and Liu): from a large, mixed corpus to a small, good one."""
