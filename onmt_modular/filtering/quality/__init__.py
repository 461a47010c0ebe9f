"""Phase II of decremental learning: keep the pairs whose sides translate each other.

`levenshtein.py` is the paper's score, and `cascade.py` the default one.
"""

from onmt_modular.filtering.quality.filter import filter_quality

__all__ = ["filter_quality"]
