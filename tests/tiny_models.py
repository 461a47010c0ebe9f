"""Tiny random models, built and saved by `transformers` as real ones are."""

import io
import json
import shutil

import sentencepiece
import tokenizers
import torch
import transformers
from helpers import WORDS
from safetensors.torch import load_file, save_file

ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,:!?-'äöüß"


def train_sentencepiece(model_type="bpe", more_text=(), **options):
    text = [" ".join(WORDS), "translate English to German: X1", ALPHABET, *more_text] * 20
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=model,
        model_type=model_type,
        vocab_size=220,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def shake(model):
    """Fresh models have unit gains and zero biases, which would hide a misplaced one."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def make_t5(folder, seed=0, **changes):
    torch.manual_seed(seed)
    proto = train_sentencepiece(pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    settings = {
        "vocab_size": len(sentencepiece.SentencePieceProcessor(model_proto=proto)) + 4,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_heads": 4,
        "num_layers": 2,
        "decoder_start_token_id": 0,
        "layer_norm_epsilon": 1e-3,
        "relative_attention_num_buckets": 8,
        "relative_attention_max_distance": 20,
        "task_specific_params": {"en_de": {"prefix": "translate English to German: "}},
    }
    config = transformers.T5Config(**settings | changes)
    shake(transformers.T5ForConditionalGeneration(config)).save_pretrained(folder)
    (folder / "spiece.model").write_bytes(proto)
    return str(folder)


_BART_LAYERS = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 48,
    "init_std": 0.15,
    "dropout": 0.0,
    "max_position_embeddings": 128,
}


def make_marian(folder, seed=0, separate=False, tags=(), **changes):
    torch.manual_seed(seed)
    proto = train_sentencepiece()
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
    # As in OPUS-MT, the model's ids are not SentencePiece's, and padding comes last.
    pieces = ["</s>", "<unk>", *sorted(processor.id_to_piece(list(range(3, len(processor)))))]
    pieces += tags
    settings = {
        "vocab_size": len(pieces) + 1,
        **_BART_LAYERS,
        "activation_function": "swish",
        "scale_embedding": True,
        "eos_token_id": 0,
        "forced_eos_token_id": 0,
        "pad_token_id": len(pieces),
        "decoder_start_token_id": len(pieces),
    }
    if separate:
        settings |= {
            "share_encoder_decoder_embeddings": False,
            "decoder_vocab_size": len(pieces) + 3,
        }
    model = shake(transformers.MarianMTModel(transformers.MarianConfig(**settings | changes)))
    model.final_logits_bias.normal_(std=0.2)
    model.save_pretrained(folder)
    vocabulary = {piece: index for index, piece in enumerate([*pieces, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    if separate:
        targets = [*pieces[:2], *reversed(pieces[2:]), "<pad>", "▁Haus", "▁Hof"]
        (folder / "target_vocab.json").write_text(json.dumps({p: i for i, p in enumerate(targets)}))
        (folder / "tokenizer_config.json").write_text('{"separate_vocabs": true}')
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes(proto)
    return str(folder)


def make_opus(folder, published=None):
    """With the tokenizer and config in the folder `published`, or with small ones like them.

    OPUS-MT has two SentencePiece models, one joint vocabulary, and only plain punctuation.
    """
    if published is None:
        make_marian(folder)
        for name, words in (("source.spm", "don't know why"), ("target.spm", "tsy fantatro")):
            text = [words, '" ( ) [ ] ; ‹ ›']
            (folder / name).write_bytes(train_sentencepiece("unigram", text))
        models = [sentencepiece.SentencePieceProcessor(str(path)) for path in folder.glob("*.spm")]
        joint = {model.id_to_piece(at) for model in models for at in range(3, len(model))}
        pieces = ["</s>", "<unk>", *sorted(joint), "<pad>"]
        (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(pieces)}))
        last = len(pieces) - 1
        sizes = {"vocab_size": last + 1, "decoder_vocab_size": last + 1}
        changes = sizes | {"pad_token_id": last, "decoder_start_token_id": last}
    else:
        folder.mkdir()
        for path in published.iterdir():
            shutil.copyfile(path, folder / path.name)
        changes = {"encoder_layers": 1, "decoder_layers": 1, "num_hidden_layers": 1}
    settings = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps(settings))
    torch.manual_seed(0)
    model = shake(transformers.MarianMTModel(transformers.MarianConfig.from_pretrained(folder)))
    model.get_input_embeddings().weight.data[settings["pad_token_id"]] = 0
    (folder / "model.safetensors").unlink(missing_ok=True)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return str(folder)


def make_madlad(folder):
    """As MADLAD-400, it starts from `<unk>`, pads with `<s>` and stores one embedding table."""
    tags = ["<2>", "<2Latn>", "<2translate>", "<2de>", "<2en>", "<2zh>", "<2zh_Hant>", "<2fr_CA>"]
    proto = train_sentencepiece("unigram", ["ÄÖ"], user_defined_symbols=tags)
    make_t5(
        folder,
        vocab_size=len(sentencepiece.SentencePieceProcessor(model_proto=proto)),
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        pad_token_id=1,
        eos_token_id=2,
        task_specific_params={},
    )
    (folder / "spiece.model").write_bytes(proto)
    tensors = load_file(folder / "model.safetensors")
    tensors["decoder.embed_tokens.weight"] = tensors.pop("shared.weight")
    tensors.pop("encoder.embed_tokens.weight", None)
    tensors["lm_head.weight"] = torch.randn_like(tensors["decoder.embed_tokens.weight"])
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return str(folder)


def make_bart(folder, headless=False):
    """With a byte-level tokenizer; `headless` as bart-base is published."""
    folder.mkdir()
    learner = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator([" ".join(WORDS * 2)] * 9, 330, special_tokens=specials)
    learner.save_model(str(folder))
    kind = transformers.BartModel if headless else transformers.BartForConditionalGeneration
    return _save(kind, transformers.BartConfig, folder, learner.get_vocab_size())


def make_multilingual(folder, tokenizer_class):
    """mBART-25, mBART-50, NLLB or M2M100, with a SentencePiece file as they are published."""
    folder.mkdir()
    is_mbart = tokenizer_class.startswith("MBart")
    proto = train_sentencepiece("unigram" if is_mbart else "bpe")
    (folder / "sentencepiece.bpe.model").write_bytes(proto)
    settings = {"tokenizer_class": tokenizer_class}
    if tokenizer_class == "NllbTokenizer":
        settings["additional_special_tokens"] = ["deu_Latn", "eng_Latn", "zho_Hans"]
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    size = len(processor := sentencepiece.SentencePieceProcessor(model_proto=proto)) + 1
    if tokenizer_class == "M2M100Tokenizer":
        pieces = [
            "<s>",
            "<pad>",
            "</s>",
            "<unk>",
            *sorted(map(processor.id_to_piece, range(3, size - 1))),
        ]
        (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(pieces)}))
        size += 108
    else:
        size = len(getattr(transformers, tokenizer_class).from_pretrained(folder))
    family = "MBart" if is_mbart else "M2M100"
    kinds = (getattr(transformers, family + end) for end in ("ForConditionalGeneration", "Config"))
    return _save(*kinds, folder, size, len(processor), scale_embedding=True)


def _save(model_class, config_class, folder, vocab_size, pieces=None, **changes):
    torch.manual_seed(0)
    config = config_class(vocab_size=vocab_size, **_BART_LAYERS, **changes)
    model = shake(model_class(config))
    # A random model with tied embeddings repeats its input. It should not repeat special tokens.
    embedding = model.get_input_embeddings().weight.data
    embedding[:4] *= 0.1
    embedding[pieces or vocab_size :] *= 0.1
    model.save_pretrained(folder)
    return str(folder)


def make_bert(folder, words, seed=0, uncased=False, headless=False, **changes):
    torch.manual_seed(seed)
    letters = sorted(set((ALPHABET + '()"/').lower() if uncased else ALPHABET + '()"/'))
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*special, *words, *letters, *(f"##{letter}" for letter in letters), "##ing"]
    settings = {
        "vocab_size": len(pieces),
        "hidden_size": 32,
        "num_attention_heads": 4,
        "num_hidden_layers": 2,
        "intermediate_size": 48 + 8 * seed,
        "initializer_range": 0.15,
    }
    kind = transformers.BertModel if headless else transformers.BertForMaskedLM
    shake(kind(transformers.BertConfig(**settings | changes))).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": uncased}))
    return str(folder)
