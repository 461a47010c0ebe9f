"""Training: options, corpora, the loop and its checkpoints. `launch.py` ties them together."""
