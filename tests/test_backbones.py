"""Each family against `transformers`, then through training, export and both translators."""

import shutil

import pytest
import torch
import transformers
from helpers import assert_both_translators_agree, run, toy_config, write_lines

from onmt_modular import ModularError, Translator
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.trans import initial_trans

EN_DE = Direction("en", "de")
SOURCE, TARGET = "The red cat sleeps here, 42 times!", "Die größte Katze schläft, hier."
TINY = [
    *("marian", "marian-separate", "marian-tags", "bart", "bart-headless"),
    *("mbart-25", "mbart-50", "m2m100", "nllb"),
]
LARGE = [pytest.param(name, marks=pytest.mark.large) for name in ("t5-base", "bart-large-cnn")]
CODES = {"mbart": ("en_XX", "de_DE"), "m2m100": ("en", "de"), "nllb": ("eng_Latn", "deu_Latn")}


def their_example(family, name, oracle):
    """The encoder's input, the decoder's input and the labels, as `transformers` trains on them."""
    languages = dict(
        zip(("src_lang", "tgt_lang"), CODES.get(family.split("-")[0], ()), strict=False)
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **languages)
    prefix = "translate English to German: " * ("t5" in family) + ">>deu<< " * ("tags" in family)
    labels = torch.tensor([tokenizer(text_target=TARGET).input_ids])
    if hasattr(oracle, "prepare_decoder_input_ids_from_labels"):
        start = oracle.prepare_decoder_input_ids_from_labels(labels)[0, 0].item()
    else:
        start = oracle.config.decoder_start_token_id
    target = [start, *labels[0].tolist()]
    # mBART-25 ends in the language that it started from, which no translation needs.
    return tokenizer(prefix + SOURCE).input_ids, target[:-1] if family == "mbart-25" else target


@pytest.mark.parametrize("family", [*TINY, "t5-small", "flan-t5-small", *LARGE])
def test_tokens_and_logits_are_those_of_transformers(backbones, family):
    backbone = Backbone(backbones[family])
    tokenizer, weights = backbone.tokenizer(EN_DE), backbone.weights
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbones[family]).eval()
    example = tokenizer.example(tokenizer.source_pieces(SOURCE), tokenizer.target_pieces(TARGET))
    assert example == their_example(family, backbones[family], oracle)
    assert tokenizer.text([tokenizer.vocabulary[at] for at in example[1]]) == TARGET
    (logits,) = ModularModel(weights, initial_trans(weights, 1, "identity")).logits([example])
    source, target = (torch.tensor([ids]) for ids in example)
    with torch.no_grad():
        expected = oracle(input_ids=source, decoder_input_ids=target[:, :-1]).logits[0]
    assert (logits - expected).abs().max() < 2e-3


@pytest.mark.parametrize("family", [*TINY[1:], "flan-t5-small", *LARGE])
def test_both_translators_agree_after_training(backbones, family, toy_data, tmp_path):
    few = {
        "train_steps": 2,
        "batch_size": 4,
        "learning_rate": 1e-4,
        "trans_layers": 1,
        "valid_batch_size": 64,
    }
    run("onmt_train", "-config", toy_config(tmp_path, backbones[family], toy_data, **few))
    model, source = tmp_path / "model_step_2.pt", write_lines(tmp_path / "in", ["red cat", "dog"])
    assert_both_translators_agree(model, source, tmp_path)


@pytest.mark.parametrize("family", ["bart", "mbart-50", "nllb"])
def test_a_forced_first_token_gives_the_search_of_transformers(backbones, family, tmp_path):
    run("onmt_modular", "zoo", "add", backbones[family], "--name", "en-de/base", "--zoo", tmp_path)
    pipeline = Backbone(backbones[family]).pipeline(EN_DE)
    tokenizer, pieces = pipeline.tokenizer, pipeline.tokenizer.source_pieces("red cat")
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbones[family])
    ids = oracle.generate(
        torch.tensor([tokenizer.source.ids(pieces)]),
        decoder_input_ids=torch.tensor([tokenizer.opening]),
        decoder_start_token_id=tokenizer.start_id,
        min_new_tokens=1,
        max_new_tokens=pipeline.output_limit(pieces),
        forced_eos_token_id=None,
        suppress_tokens=tokenizer.target.ids(["<unk>", "<s>", "<pad>"]),
    )[0]
    assert len(tokenizer.opening) == 2
    expected = tokenizer.text([tokenizer.vocabulary[at] for at in ids]).replace("\0", "")
    translator = Translator(
        "en-de/base", beam=1, quantization="float32", zoos=[tmp_path], checks=False
    )
    assert translator.translate(["red cat"]) == [expected] != [""]


@pytest.mark.parametrize("family", ["t5-small", "nllb"])
def test_a_folder_with_only_a_tokenizer_json_gives_the_same_ids(backbones, family, tmp_path):
    original = Backbone(backbones[family])
    transformers.AutoConfig.from_pretrained(backbones[family]).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(backbones[family]).save_pretrained(tmp_path)
    for path in tmp_path.glob("*.model"):
        path.unlink()
    tokenizers = [backbone.tokenizer(EN_DE) for backbone in (original, Backbone(str(tmp_path)))]
    first, second = (
        t.example(t.source_pieces(SOURCE), t.target_pieces(TARGET)) for t in tokenizers
    )
    assert first == second and tokenizers[1].settings.kind == "tokenizers"


def test_a_folder_without_its_tokenizer_is_refused(backbones, tmp_path):
    ignored = shutil.ignore_patterns("vocab.json", "merges.txt")
    folder = shutil.copytree(backbones["bart"], tmp_path / "bare", ignore=ignored)
    with pytest.raises(ModularError, match="tokenizer"):
        Backbone(str(folder)).tokenizer(EN_DE)


@pytest.mark.parametrize("family", ["marian-tags", "mbart-25", "m2m100", "nllb"])
def test_a_language_that_the_model_lacks_is_refused(backbones, family):
    with pytest.raises(ModularError, match=r"`tgt_lang: kl`\. Set it to one of"):
        Backbone(backbones[family]).tokenizer(Direction("en", "kl"))


@pytest.mark.parametrize("family", ["t5-small", "bart", "m2m100"])
def test_text_that_looks_like_a_language_token_stays_text(backbones, family):
    tokenizer = Backbone(backbones[family]).tokenizer(EN_DE)
    assert "_______" in tokenizer.text(["_______"])
    assert ("en_US" in tokenizer.text(["en_US"])) == (family != "m2m100")
