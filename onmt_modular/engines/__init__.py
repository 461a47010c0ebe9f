"""Engines search for translations of tokenised sentences. They share one protocol."""
