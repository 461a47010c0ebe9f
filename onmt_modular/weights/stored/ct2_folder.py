"""Work out how to prepare text for a CTranslate2 folder that another tool converted."""

from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import read_json
from onmt_modular.text.languages import Direction, language_token
from onmt_modular.text.tokenizers.prompts import t5_prefix, target_tags
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.tokenizer import LANGUAGE_TOKEN, TokenizerSettings
from onmt_modular.weights.stored.export_folder import ExportDescription, read_vocabularies

_MAX_POSITIONS = 512  # the folder does not say, and the usual families all take this many
_KINDS = {"*.spm": "sentencepiece", "*.model": "sentencepiece", "tokenizer.json": "tokenizers"}


def describe_ct2_folder(folder: Path, direction: Direction) -> ExportDescription:
    """Infer an export's description from the folder's config, vocabulary and tokenizer.

    An unknown language is given as "", which only a model with language tags refuses.
    """
    try:
        config = read_json(folder / "config.json")
        vocabulary = read_vocabularies(folder)[-1]
        end, unknown = config["eos_token"], config["unk_token"]
    except (ModularError, KeyError, TypeError) as error:
        raise ModularError(
            f"{folder} lacks the config.json or the vocabulary that CTranslate2 4 writes: {error}"
        ) from None
    kind, names = _tokenizer_files(folder)
    source_prefix, target_prefix = _prefixes(folder / names[0], kind, vocabulary, direction)
    is_opennmt = vocabulary[1] == "<blank>"  # its sources have no end token
    needs_end = not config.get("add_source_eos") and not is_opennmt
    settings = TokenizerSettings(
        kind=kind,
        source_model=names[0],
        target_model=names[-1],
        source_prefix=source_prefix,
        source_suffix=[end] if needs_end else [],
        target_prefix=target_prefix,
        start=config.get("decoder_start_token") or end,
        end=end,
        unknown=unknown,
    )
    return ExportDescription(direction, settings, _MAX_POSITIONS, "default")


def _prefixes(
    subword_model: Path, kind: str, vocabulary: list[str], direction: Direction
) -> tuple[list[str], list[str]]:
    """Return the tokens that tell the model its languages, before the source and the target."""
    folder = str(subword_model.parent)
    tags = list(filter(LANGUAGE_TOKEN.fullmatch, vocabulary))
    is_t5 = "<extra_id_0>" in vocabulary or bool(target_tags(vocabulary))
    if not (tags or is_t5):
        return [], []
    if not (direction.source and direction.target):
        raise ModularError(f"{folder} must be told its languages. Set `src_lang` and `tgt_lang`.")
    if is_t5:
        segmenter = load_segmenter(kind, subword_model.read_bytes(), subword_model.name)
        return t5_prefix(vocabulary, segmenter, direction, folder), []
    if tags[0].startswith(">>"):  # Marian
        return [language_token(direction.target, tags, "tgt_lang", folder)], []
    # M2M100, NLLB and mBART-50
    source_tag = language_token(direction.source, tags, "src_lang", folder)
    return [source_tag], [language_token(direction.target, tags, "tgt_lang", folder)]


def _tokenizer_files(folder: Path) -> tuple[str, list[str]]:
    """Return the tokenizer's kind, and its one file or the source's and the target's."""
    for pattern, kind in _KINDS.items():
        names = sorted(path.name for path in folder.glob(pattern))
        is_pair = len(names) == 2 and names[0].startswith(("source", "src"))
        if len(names) == 1 or is_pair:
            return kind, names
    raise ModularError(
        f"Copy the tokenizer into {folder}: one SentencePiece model, source.spm and target.spm, "
        "or tokenizer.json."
    )
