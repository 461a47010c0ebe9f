"""Phase I of decremental learning: keep the pairs that read like a domain.

The formula is in `frequency_index.py`.
"""

from onmt_modular.filtering.domain.filter import filter_domain

__all__ = ["filter_domain"]
