"""The filters of decremental learning (Jin and Liu): from a large corpus to a small, good one.

`domain/` and `quality/` each compute a score for every pair. The files beside them are what both
share, and `run.py` is the place to start. `adaptability.py` holds the paper's KLD and MMD.
"""
