"""Stored formats: checkpoints, whole models, Trans files and exported folders."""
