"""The files that an exported folder holds beside CTranslate2's own: description and checksums."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from onmt_modular.errors import ModularError, check_version
from onmt_modular.storage import file_crc32, read_json
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.spelling import Spelling
from onmt_modular.text.tokenizers.tokenizer import Tokenizer, TokenizerSettings

_FILE_NAME = "onmt_modular.json"
_VERSION = 2
_CHECKSUMS_VERSION = 1
_SHARED_VOCABULARY = "shared_vocabulary.json"
_SEPARATE_VOCABULARIES = ["target_vocabulary.json", "source_vocabulary.json"]
_WEIGHTS = "model.bin"
_CONFIG = "config.json"
VMAP_FILE = "vmap.txt"
CHECKSUMS_FILE = "checksums.json"
# An export's files, apart from the tokenizer's, whose names vary.
FIXED_NAMES = {
    _FILE_NAME,
    _WEIGHTS,
    _CONFIG,
    _SHARED_VOCABULARY,
    *_SEPARATE_VOCABULARIES,
    VMAP_FILE,
    CHECKSUMS_FILE,
}
QUANTIZATIONS = ("int8", "float32", "float16", "bfloat16", "int16", "int8_float16", "int8_bfloat16")


@dataclass(frozen=True)
class ExportDescription:
    """The content of `onmt_modular.json`: how to prepare text for the model."""

    direction: Direction
    tokenizer: TokenizerSettings
    max_positions: int
    quantization: str
    # Format version 1 has none of these.
    spelling: Spelling | None = None
    alignment_layer: int | None = None  # the decoder layer whose attention CTranslate2 returns
    bare_backbone: str | None = None  # its hash, if this is a module and that translates alone

    def save(self, folder: Path) -> None:
        content = {"format_version": _VERSION, **asdict(self)}
        (folder / _FILE_NAME).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "ExportDescription":
        if not is_export(folder):
            raise ModularError(f"{folder} is not an exported model: it has no {_FILE_NAME}.")
        content = read_json(folder / _FILE_NAME)
        try:
            check_version(content["format_version"], _VERSION, folder)
            return cls(
                Direction(**content["direction"]),
                TokenizerSettings(**content["tokenizer"]),
                int(content["max_positions"]),
                content["quantization"],
                Spelling.from_dict(content.get("spelling")),
                content.get("alignment_layer"),
                content.get("bare_backbone"),
            )
        except (ValueError, KeyError, TypeError) as error:
            raise ModularError(f"{folder / _FILE_NAME} is damaged ({error!r}).") from None

    def file_names(self) -> set[str]:
        """Return the names of all the files that may belong to the export."""
        return FIXED_NAMES | self.tokenizer.file_names

    def pipeline(self, folder: Path) -> TextPipeline:
        """Load the folder's tokenizer, and return the text pipeline round it."""
        files = {name: (folder / name).read_bytes() for name in self.tokenizer.file_names}
        vocabularies = read_vocabularies(folder)
        try:
            tokenizer = Tokenizer(self.tokenizer, files, *vocabularies)
        except KeyError as error:
            vocabulary = _vocabulary_files(folder)[0]
            raise ModularError(f"{vocabulary} is damaged (it lacks the token {error}).") from None
        except ModularError as error:
            raise ModularError(f"{folder}: {error}") from None
        return TextPipeline(tokenizer, self.direction, self.max_positions, self.spelling)


def read_vocabularies(folder: Path) -> list[list[str]]:
    """Return the target vocabulary, then the source's if the two are separate."""
    vocabularies = []
    for path in _vocabulary_files(folder):
        pieces = read_json(path)
        if not isinstance(pieces, list) or set(map(type, pieces)) != {str}:
            raise ModularError(f"{path} is damaged (it is not a list of tokens).")
        vocabularies.append(pieces)
    return vocabularies


def is_export(folder: Path) -> bool:
    return (folder / _FILE_NAME).is_file()


def write_checksums(folder: Path) -> None:
    checksums = {path.name: file_crc32(path) for path in sorted(folder.iterdir())}
    content = json.dumps({"format_version": _CHECKSUMS_VERSION, "crc32": checksums}, indent=2)
    (folder / CHECKSUMS_FILE).write_text(content + "\n", encoding="utf-8")


def is_unchanged(folder: Path) -> bool:
    """Return whether every file is as it was exported."""
    try:
        checksums = _read_checksums(folder)
        return all(file_crc32(folder / name) == crc for name, crc in checksums.items())
    except (ModularError, OSError):
        return False


def check_export(folder: Path) -> None:
    """Refuse a user's export with a missing or damaged file.

    Its JSON files and its shortlist may have been edited or given other line ends, so their
    checksums do not count. Exports of the first release have no checksums.
    """
    description = ExportDescription.load(folder)
    if not isinstance(read_json(folder / _CONFIG), dict):
        raise ModularError(f"{folder / _CONFIG} is damaged (it is not a JSON object).")
    checksums = _read_checksums(folder) if (folder / CHECKSUMS_FILE).exists() else {}
    for name in (_WEIGHTS, *sorted(description.tokenizer.file_names)):
        path = folder / name
        if not path.is_file() or not path.stat().st_size:
            raise ModularError(f"{path} is missing or empty. Export or copy the model again.")
        if name in checksums and path.suffix != ".json" and file_crc32(path) != checksums[name]:
            raise ModularError(
                f"{path} is damaged: it fails its checksum. Export or copy the model again. "
                f"If you changed the file on purpose, delete {CHECKSUMS_FILE}."
            )


def _read_checksums(folder: Path) -> dict[str, int]:
    content = read_json(path := folder / CHECKSUMS_FILE)
    checksums = content.get("crc32") if isinstance(content, dict) else None
    if not isinstance(checksums, dict) or _WEIGHTS not in checksums:
        raise ModularError(f"{path} is damaged (it has no checksum of {_WEIGHTS}).")
    check_version(content.get("format_version"), _CHECKSUMS_VERSION, path)
    return checksums


def _vocabulary_files(folder: Path) -> list[Path]:
    is_separate = any((folder / name).is_file() for name in _SEPARATE_VOCABULARIES)
    names = (
        _SEPARATE_VOCABULARIES
        if is_separate and not (folder / _SHARED_VOCABULARY).is_file()
        else [_SHARED_VOCABULARY]
    )
    return [folder / name for name in names]
