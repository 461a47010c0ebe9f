"""The backbone: a pretrained encoder and decoder, of any supported family."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Protocol

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.spelling import Spelling
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Weights
from onmt_modular.weights.readers.bart import Bart, M2m100, MBart
from onmt_modular.weights.readers.marian import Marian
from onmt_modular.weights.readers.opennmt import OpenNmt
from onmt_modular.weights.readers.pretrained import Pretrained, Result
from onmt_modular.weights.readers.t5 import T5
from onmt_modular.weights.reference import BackboneReference, content_hash
from onmt_modular.weights.stored.checkpoint import Checkpoint, is_checkpoint
from onmt_modular.weights.stored.torch_files import check_torch_file
from onmt_modular.weights.stored.whole_model import WholeModel


class Reader(Protocol):
    """What each family of models must provide."""

    def weights(self) -> Weights: ...
    def tokenizer(self, direction: Direction) -> Tokenizer: ...
    def translates(self, direction: Direction) -> bool: ...


_SAMPLE_PIECES = 500  # of a vocabulary, to test whether the encoder can read its language
_MAX_UNKNOWN_SHARE = 1 / 3
_FAMILIES: dict[str, Callable[[Pretrained], Reader]] = {
    "t5": T5,
    "marian": Marian,
    "bart": Bart,
    "mbart": MBart,
    "m2m_100": M2m100,
}


class Backbone:
    """A pretrained model's weights and tokenizers. The weights are read on first use."""

    def __init__(
        self, name: str, revision: str | None = None, model: WholeModel | None = None
    ) -> None:
        """Open a hub name, a folder or a checkpoint. With a `model`, `name` only labels it."""
        self._reader: Reader
        self._files: Pretrained | None = None
        self._revision: str | None = None
        if model is not None:
            self._reader = model
            self._name = name
        elif (path := Path(name).expanduser()).is_file():
            self._reader = _checkpoint_reader(path)
            self._name = str(path.resolve())
        else:
            self._files = Pretrained.find(name, revision, check=_family_reader)
            self._reader = _family_reader(self._files)
            self._name = self._files.name
            self._revision = self._files.revision

    @cached_property
    def weights(self) -> Weights:
        return self._read(self._reader.weights)

    @cached_property
    def reference(self) -> BackboneReference:
        return BackboneReference(self._name, self._revision, content_hash(self.weights))

    def release_weights(self) -> None:
        """Free the weights' memory for good. The tokenizers still work."""
        weights = vars(self).pop("weights", None)
        if weights and isinstance(self._reader, WholeModel):
            self._reader = replace(self._reader, trained=replace(weights, arrays={}))
        elif isinstance(self._reader, OpenNmt):
            self._reader.release_tensors()

    def tokenizer(self, direction: Direction) -> Tokenizer:
        return self._read(lambda: self._reader.tokenizer(direction))

    def pipeline(self, direction: Direction, spelling: Spelling | None = None) -> TextPipeline:
        """Return the text handling for a module with this spelling, or for the bare backbone."""
        positions = self.weights.architecture.max_positions
        return TextPipeline(self.tokenizer(direction), direction, positions, spelling)

    def translates(self, direction: Direction) -> bool:
        """Return whether the model has already learnt this direction."""
        return self._read(lambda: self._reader.translates(direction))

    def subword_paths(self) -> list[Path]:
        """List the subword models outside the backbone's file, as OpenNMT-py keeps them."""
        return self._reader.subword_paths() if isinstance(self._reader, OpenNmt) else []

    def repair(self) -> bool:
        """Download a hub model's damaged files again. Return whether there were any."""
        return self._files is not None and self._files.repair()

    def target_language_tokenizer(self, direction: Direction) -> Tokenizer:
        """Return the tokenizer with which the encoder reads text of the target language."""
        tokenizer = self.tokenizer(Direction(direction.target, direction.target))
        stride = 1 + len(tokenizer.vocabulary) // _SAMPLE_PIECES
        sample = tokenizer.text(tokenizer.vocabulary[::stride])
        ids = tokenizer.source.ids(tokenizer.source.segmenter.split(sample))
        if ids.count(tokenizer.source.unknown_id) > len(ids) * _MAX_UNKNOWN_SHARE:
            raise ModularError(
                f"This needs an encoder that reads {direction.target} too, but the source "
                f"vocabulary of {self._name} lacks much of it."
            )
        return tokenizer

    def whole(self, languages: Sequence[str], learnt: Direction | None) -> WholeModel:
        """Return a self-contained model, to be trained in full on these languages.

        `learnt` is the direction that the training will teach it, or None if it only denoises.
        """
        settings = dict(self._reader.settings) if isinstance(self._reader, WholeModel) else {}
        for direction in (Direction(*pair) for pair in product(languages, repeat=2)):
            with suppress(ModularError):  # a model need not be able to write what it reads
                settings[direction] = self.tokenizer(direction).settings
        tokenizer = self.tokenizer(learnt or Direction(languages[0], languages[0]))
        translated = [
            each for each in settings if each.source != each.target and self.translates(each)
        ]
        if learnt and learnt not in translated:
            translated.append(learnt)
        return WholeModel(
            self.weights,
            settings,
            tokenizer.files,
            tokenizer.vocabulary,
            tokenizer.source.vocabulary,
            translated,
        )

    def _read(self, read: Callable[[], Result]) -> Result:
        """Call the reader, repairing a damaged download and reporting a missing config key."""
        try:
            return self._files.read_or_repair(read) if self._files else read()
        except KeyError as error:
            raise ModularError(f"The files of {self._name} do not define {error}.") from None


def _checkpoint_reader(path: Path) -> Reader:
    check_torch_file(path)
    if not is_checkpoint(path):
        return OpenNmt(path.resolve())
    if model := Checkpoint.load(path).whole:
        return model
    raise not_a_backbone(path)


def not_a_backbone(module: object) -> ModularError:
    return ModularError(f"{module} is a module, not a backbone. Name it in `train_from` to go on.")


def _family_reader(model: Pretrained) -> Reader:
    family = model.config.get("model_type")
    if family not in _FAMILIES:
        raise ModularError(
            f"The backbone {model.name} is of type '{family}'. Supported: {', '.join(_FAMILIES)}."
        )
    return _FAMILIES[family](model)
