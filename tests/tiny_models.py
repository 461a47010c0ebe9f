"""Tiny random models, built and saved by `transformers` as real ones are."""

import io
import json

import sentencepiece
import torch
import transformers
from helpers import WORDS

ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,:!?-'äöüß"


def train_sentencepiece(**special_ids):
    text = [" ".join(WORDS), "translate English to German: X1", ALPHABET] * 20
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=model,
        model_type="bpe",
        vocab_size=220,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **special_ids,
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


def make_marian(folder, seed=0, **changes):
    torch.manual_seed(seed)
    proto = train_sentencepiece()
    processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
    # As in OPUS-MT, the model's ids are not SentencePiece's, and padding comes last.
    pieces = ["</s>", "<unk>", *sorted(processor.id_to_piece(list(range(3, len(processor)))))]
    settings = {
        "vocab_size": len(pieces) + 1,
        "d_model": 32,
        "encoder_layers": 2,
        "decoder_layers": 2,
        "encoder_attention_heads": 4,
        "decoder_attention_heads": 4,
        "encoder_ffn_dim": 64,
        "decoder_ffn_dim": 48,
        "activation_function": "swish",
        "scale_embedding": True,
        "init_std": 0.15,
        "dropout": 0.0,
        "max_position_embeddings": 128,
        "eos_token_id": 0,
        "forced_eos_token_id": 0,
        "pad_token_id": len(pieces),
        "decoder_start_token_id": len(pieces),
    }
    model = shake(transformers.MarianMTModel(transformers.MarianConfig(**settings | changes)))
    model.final_logits_bias.normal_(std=0.2)
    model.save_pretrained(folder)
    vocabulary = {piece: index for index, piece in enumerate([*pieces, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    for name in ("source.spm", "target.spm"):
        (folder / name).write_bytes(proto)
    return str(folder)
