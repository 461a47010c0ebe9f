"""The options of a run, under OpenNMT-py's names, with defaults that suit what it trains."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from onmt_modular.errors import ModularError
from onmt_modular.nn.precision import Precision
from onmt_modular.weights.alignment_model import PARTS, Part
from onmt_modular.weights.trans import TransInit

CRITERIA = ("ppl", "accuracy", "BLEU", "TER")
# These apply to the alignment model alone.
PART_OPTIONS = {name for part in PARTS for name in (f"freeze_{part}", f"{part}_learning_rate")}
_AT_LEAST_ONE = (
    *("trans_layers", "train_steps", "batch_size", "accum_count", "bucket_size"),
    *("valid_steps", "valid_batch_size", "report_every", "decay_steps"),
)
_NOT_NEGATIVE = (
    *("learning_rate", "warmup_steps", "max_grad_norm", "early_stopping"),
    *("gram_weight", "encoder_cache_mb", "save_checkpoint_steps"),
)
_FRACTIONS = ("dropout", "attention_dropout", "label_smoothing", "adam_beta1", "adam_beta2")
_RATES = {"shampoo": 0.01, "adam": 0.002, "adagrad": 0.01}
_SHORT_RUN = 200  # steps; the default rates are for runs up to this long
_WHOLE_MODEL = {"dropout": 0.1, "label_smoothing": 0.1, "batch_size": 2048}
_BERTS = {"absolute_rate": True, "batch_size": 1024}
_BERT_RATES = {"shampoo": 3.5e-3, "adam": 6e-4}
_SCALING_SCHEDULES = ("noam", "noamwd", "rsqrt")
_FINE_TUNING_SHARE = 0.3  # of the rate, when a backbone that knows the direction trains on
_NEW_MODEL_WARMUP = 200
_WHOLE_CHECKPOINTS, _LONGEST_UNSAVED = 20, 5000
_SENTENCES_PER_BATCH = 64
_FEWEST_TOKENS_PER_BATCH = 256


@dataclass(frozen=True)
class Recipe:
    trans_layers: int = 1
    trans_init: TransInit = "identity"
    gram_weight: float = 0.0
    train_backbone: bool = False
    freeze_encoder: bool = False
    freeze_decoder: bool = False
    freeze_alignment: bool = False
    model_dtype: Precision | Literal["auto"] = "auto"
    encoder_cache_mb: int = 768
    full_softmax: bool = False
    seed: int = 1234

    train_steps: int = 1000
    batch_size: int = 1024
    batch_type: Literal["tokens", "sents"] = "tokens"
    valid_batch_size: int = 2048
    accum_count: int = 1
    bucket_size: int = 8192

    optim: str = "shampoo"
    learning_rate: float = _RATES["shampoo"]
    encoder_learning_rate: float | None = None
    decoder_learning_rate: float | None = None
    alignment_learning_rate: float | None = None
    absolute_rate: bool = False
    adam_beta1: float = 0.9
    adam_beta2: float = 0.99
    max_grad_norm: float = 1.0
    decay_method: str = "linear"
    warmup_steps: int = 20
    learning_rate_decay: float = 0.5
    start_decay_steps: int = 50000
    decay_steps: int = 10000
    dropout: float = 0.0
    attention_dropout: float = 0.0
    backbone_dropout: bool = False
    label_smoothing: float = 0.0

    valid_steps: int = 500
    valid_metrics: tuple[str, ...] = ()
    early_stopping: int = 0
    early_stopping_criteria: tuple[str, ...] = ("ppl",)
    save_checkpoint_steps: int = 500
    keep_checkpoint: int = -1
    report_every: int = 50

    def __post_init__(self) -> None:
        rules = (
            (_AT_LEAST_ONE, 1, float("inf"), "at least 1"),
            (_NOT_NEGATIVE, 0, float("inf"), "0 or more"),
            (_FRACTIONS, 0, 1, "from 0 to below 1"),
        )
        for names, lowest, above, wording in rules:
            for name in names:
                if not lowest <= getattr(self, name) < above:
                    raise ModularError(f"`{name}` must be {wording}, not {getattr(self, name)}.")
        for name in ("valid_metrics", "early_stopping_criteria"):
            for metric in set(getattr(self, name)) - set(CRITERIA):
                raise ModularError(f"`{name}` takes {', '.join(CRITERIA)}; not {metric}.")
        if len(self.frozen) == len(PARTS):
            raise ModularError("All three modules are frozen, so nothing would train.")
        for name in (f"{part}_learning_rate" for part in PARTS):
            if (
                getattr(self, name) is not None
                and not min(getattr(self, name), self.learning_rate) > 0
            ):
                raise ModularError(f"`{name}` and `learning_rate` must be above 0. Or freeze it.")

    @property
    def frozen(self) -> list[Part]:
        return [part for part in PARTS if getattr(self, f"freeze_{part}")]

    def rate_share(self, part: Part | None) -> float:
        """A module's own rate, as a multiple of `learning_rate`. All follow one schedule."""
        own: float | None = getattr(self, f"{part}_learning_rate", None)
        return own / self.learning_rate if own else 1.0

    @classmethod
    def for_new_run(
        cls,
        chosen: Mapping[str, Any],
        is_new_model: bool = False,
        translates: bool = False,
        bert_layers: int = 0,
    ) -> "Recipe":
        """Defaults that follow the length of the run; a resumed run keeps the ones it had."""
        whole: dict[str, Any] = _WHOLE_MODEL if chosen.get("train_backbone") else {}
        whole = whole | _BERTS if bert_layers else whole
        recipe, implied = cls(**whole).with_options(chosen), dict[str, Any]()
        if bert_layers and recipe.decay_method not in _SCALING_SCHEDULES:
            # The steps of all layers add up in the output, so a deep stack takes smaller ones.
            rate = _BERT_RATES.get(recipe.optim, recipe.learning_rate) / bert_layers**0.5
            recipe = replace(recipe, learning_rate=rate)
            implied["learning_rate"] = rate
        if recipe.decay_method == "linear":
            longest = _NEW_MODEL_WARMUP if is_new_model or bert_layers else recipe.warmup_steps
            implied["warmup_steps"] = min(longest, max(1, recipe.train_steps // 10))
            # Steps add up like a random walk, so more of them must each be smaller.
            # A new model has nothing to lose by straying, and a long way to go.
            shrink = min(1, _SHORT_RUN / recipe.train_steps) ** (0.25 if is_new_model else 0.5)
            shrink *= _FINE_TUNING_SHARE if whole and translates else 1
            implied["learning_rate"] = recipe.learning_rate * shrink
        if whole:  # its checkpoints are large
            every = max(recipe.valid_steps, recipe.train_steps // _WHOLE_CHECKPOINTS)
            implied["save_checkpoint_steps"] = every = min(every, _LONGEST_UNSAVED)
            implied["valid_steps"] = recipe.valid_steps if recipe.early_stopping else every
        elif recipe.early_stopping:
            implied["valid_steps"] = 100
        return replace(recipe, **{**implied, **chosen})

    def with_options(self, chosen: Mapping[str, Any]) -> "Recipe":
        """Apply the options that a user set, and fit the ones that depend on them."""
        implied: dict[str, Any] = {}
        if "batch_size" in chosen:
            few = chosen["batch_size"] < _FEWEST_TOKENS_PER_BATCH
            implied["batch_type"] = "sents" if few else "tokens"
        unit = chosen.get("batch_type", implied.get("batch_type", self.batch_type))
        if unit != self.batch_type:
            sizes = ("batch_size", "valid_batch_size")
            in_tokens = {name: getattr(Recipe, name) for name in sizes}
            implied |= in_tokens if unit == "tokens" else dict.fromkeys(sizes, _SENTENCES_PER_BATCH)
        if chosen.keys() & {"learning_rate_decay", "start_decay_steps", "decay_steps"}:
            implied["decay_method"] = "none"  # OpenNMT-py's name for its stepwise decay
        if chosen.get("optim", self.optim) != self.optim:
            implied["learning_rate"] = _RATES.get(chosen["optim"], 1.0)
        if chosen.get("decay_method") in _SCALING_SCHEDULES:
            # These factors are tiny, and are meant to be multiplied by a rate near 1.
            implied |= {"learning_rate": 0.1 if chosen["decay_method"] == "rsqrt" else 1.0}
            implied |= {"warmup_steps": 400}
        return replace(self, **{**implied, **chosen})

    @classmethod
    def option_names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    def linear_factor(self, step: int) -> float:
        """Up over the warm-up, then down, reaching zero just after the last step."""
        falling = (self.train_steps + 1 - step) / max(1, self.train_steps + 1 - self.warmup_steps)
        return min(
            1.0, step / max(1, self.warmup_steps), falling if step > self.warmup_steps else 1
        )
