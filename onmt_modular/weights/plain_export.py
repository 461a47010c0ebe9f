"""How to feed a CTranslate2 folder that another tool made, from its vocabulary and tokenizer."""

from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import read_json
from onmt_modular.text.languages import Direction, language_token
from onmt_modular.text.tokenizers.prompts import t5_prefix, target_tags
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.tokenizer import LANGUAGE_TOKEN, TokenizerSettings
from onmt_modular.weights.exported import ExportDescription, read_vocabularies

_MAX_POSITIONS = 512
_KINDS = {"*.spm": "sentencepiece", "*.model": "sentencepiece", "tokenizer.json": "tokenizers"}


def describe_plain(folder: Path, direction: Direction) -> ExportDescription:
    """A language that is not known is empty; only a model that must be told it minds."""
    try:
        config, source = read_json(folder / "config.json"), read_vocabularies(folder)[-1]
        end, unknown = config["eos_token"], config["unk_token"]
    except (ModularError, KeyError, TypeError) as error:
        raise ModularError(
            f"{folder} lacks the config.json or the vocabulary that CTranslate2 4 writes: {error}"
        ) from None
    kind, names = _tokenizer_files(folder)
    tags = list(filter(LANGUAGE_TOKEN.fullmatch, source))
    is_t5 = "<extra_id_0>" in source or bool(target_tags(source))
    if (tags or is_t5) and not (direction.source and direction.target):
        raise ModularError(f"{folder} must be told its languages. Set `src_lang` and `tgt_lang`.")
    source_prefix, target_prefix = [], []
    if is_t5:
        segmenter = load_segmenter(kind, (folder / names[0]).read_bytes(), names[0])
        source_prefix = t5_prefix(source, segmenter, direction, str(folder))
    elif tags and tags[0].startswith(">>"):  # Marian
        source_prefix = [language_token(direction.target, tags, "tgt_lang", str(folder))]
    elif tags:  # M2M100, NLLB and mBART-50
        source_prefix = [language_token(direction.source, tags, "src_lang", str(folder))]
        target_prefix = [language_token(direction.target, tags, "tgt_lang", str(folder))]
    # OpenNMT-py's models, whose second token is this, read no end token.
    needs_end = not config.get("add_source_eos") and source[1] != "<blank>"
    settings = TokenizerSettings(
        *(names[0], names[-1], source_prefix),
        *(config.get("decoder_start_token") or end, end, unknown),
        source_suffix=[end] * needs_end,
        target_prefix=target_prefix,
        kind=kind,
    )
    return ExportDescription(direction, settings, _MAX_POSITIONS, "default")


def _tokenizer_files(folder: Path) -> tuple[str, list[str]]:
    """One name, or the source's and then the target's."""
    for pattern, kind in _KINDS.items():
        names = sorted(path.name for path in folder.glob(pattern))
        sided = len(names) == 2 and names[0].startswith(("source", "src"))
        if len(names) == 1 or sided:
            return kind, names
    raise ModularError(
        f"Copy the tokenizer into {folder}: one SentencePiece model, source.spm and target.spm, "
        "or tokenizer.json."
    )
