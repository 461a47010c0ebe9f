"""Decremental learning as a whole: figure 2 of Jin and Liu."""

from onmt_modular.recipes.decremental.recipe import run_decremental

__all__ = ["run_decremental"]
