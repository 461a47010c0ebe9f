"""Decremental learning (Jin and Liu, figure 2). The method itself is in `recipe.py`."""

from onmt_modular.recipes.decremental.recipe import run_decremental

__all__ = ["run_decremental"]
