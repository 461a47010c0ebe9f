"""Lend OpenNMT-py's own transforms and learning rate schedules to our training loop."""

from argparse import Namespace
from collections.abc import Callable, Collection, Mapping
from typing import Any

import yaml
from onmt.opts import train_opts
from onmt.transforms import AVAILABLE_TRANSFORMS, TransformPipe
from onmt.utils.optimizers import make_learning_rate_decay_fn
from onmt.utils.parse import ArgumentParser

from onmt_modular.plugin.parsing import raise_parser_error
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.transforms import Row, Transform


class OpenNMTParts:
    """Implements `training.stock.Stock`, which describes the methods."""

    def transform_names(self) -> Collection[str]:
        return list(AVAILABLE_TRANSFORMS)

    def transform_options(self, name: str) -> set[str]:
        return set(vars(ArgumentParser.defaults(AVAILABLE_TRANSFORMS[name].add_options)))

    def parse_options(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        parser = ArgumentParser()
        parser.error = raise_parser_error
        AVAILABLE_TRANSFORMS[name].add_options(parser)
        parsed, _ = parser.parse_known_args([], config_file_contents=yaml.safe_dump(dict(given)))
        return {key: getattr(parsed, key) for key in given}

    def transform(self, name: str, corpus: str, settings: Mapping[str, Any]) -> Transform:
        opt = Namespace(**{**_stock_defaults(), **settings})
        stock = AVAILABLE_TRANSFORMS[name](opt)
        stock._validate_options(opt)
        stock.warm_up()
        pipe = TransformPipe.build_from([stock])

        def apply(rows: list[Row]) -> list[Row]:
            bucket = [(row, pipe, corpus) for row in rows]
            kept = pipe.batch_apply(bucket, is_train=True, corpus_name=corpus) or []
            return [row for row, _, _ in kept]

        return Transform(repr(stock), apply)

    def schedule(self, options: TrainingOptions, width: int) -> Callable[[int], float]:
        opt = Namespace(**vars(options), hidden_size=width)
        opt.warmup_steps = max(1, options.warmup_steps)  # noam divides by it
        factor: Callable[[int], float] = make_learning_rate_decay_fn(opt)
        return factor


def _stock_defaults() -> dict[str, Any]:
    """Return the default of each option of `onmt_train`, since a transform may read any."""
    parser = ArgumentParser()
    train_opts(parser)
    return {action.dest: action.default for action in parser._actions}
