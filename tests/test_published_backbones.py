"""The traits of OPUS-MT and MADLAD-400 as they are published, on random weights."""

import json

import pytest
import sentencepiece
import torch
import transformers
from helpers import ROOT, assert_both_translators_agree, lines_of, run, toy_config, write_lines
from safetensors.torch import load_file
from scripted import sentences_of
from tiny_models import make_madlad, make_marian, make_opus

from onmt_modular import ModularError, Translator
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.text.pairs import encode_pair
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.export_folder import ExportDescription
from onmt_modular.weights.trans import initial_trans

EN_DE, EN_MG = Direction("en", "de"), Direction("en", "mg")
REAL_TOKENIZER = ROOT.parent / "shared/tokenizers/opus-mt-en-mg"
PLAIN_FORMS = {
    "I don’t know “why” – 3–5.": 'I don\'t know "why" - 3-5.',
    "„red“, ‚blue‘ or «green»—the dog´s…": '"red", \'blue\' or "green" - the dog\'s...',
    "「cat」、《dog》【bird】": '"cat","dog"[bird]',
}
FEW_STEPS = {"train_steps": 2, "trans_layers": 1, "learning_rate": 1e-4, "valid_batch_size": 64}


@pytest.fixture(scope="module", params=["small", "real"] if REAL_TOKENIZER.is_dir() else ["small"])
def opus(request, tmp_path_factory):
    published = REAL_TOKENIZER if request.param == "real" else None
    return make_opus(tmp_path_factory.mktemp("opus") / "model", published)


@pytest.fixture(scope="module")
def madlad(tmp_path_factory):
    return make_madlad(tmp_path_factory.mktemp("madlad") / "model")


def assert_same_logits(backbone, oracle, example):
    weights = backbone.weights
    (logits,) = ModularModel(weights, initial_trans(weights, 1, "identity")).logits([example])
    source, target = (torch.tensor([ids]) for ids in example)
    with torch.no_grad():
        expected = oracle(input_ids=source, decoder_input_ids=target[:, :-1]).logits[0]
    assert (logits - expected).abs().max() < 2e-3


def test_opus_reads_both_sides_as_transformers_reads_their_plain_forms(opus):
    backbone, theirs = Backbone(opus), transformers.MarianTokenizer.from_pretrained(opus)
    pipeline, oracle = (
        backbone.pipeline(EN_MG),
        transformers.MarianMTModel.from_pretrained(opus).eval(),
    )
    for text, plain in PLAIN_FORMS.items():
        source, target = encode_pair(pipeline, text, text)
        example = pipeline.tokenizer.example(source, target)
        expected = theirs(plain, text_target=plain)
        assert example == (expected.input_ids, [theirs.pad_token_id, *expected.labels])
        assert theirs.unk_token_id not in example[0] + example[1]
        assert [segment.pieces for segment in sentences_of(pipeline, text)] == [tuple(source)]
    assert_same_logits(backbone, oracle, example)


def test_marks_that_the_vocabulary_has_stay_and_others_are_still_carried(opus):
    pipeline = Backbone(opus).pipeline(EN_MG)
    assert pipeline.tokenizer.text(encode_pair(pipeline, "‹red›", "‹red›")[1]) == "‹red›"
    (segment,) = sentences_of(pipeline, "The cat’s 🎉 at https://example.org/a–b")
    assert [each.part.text for each in segment.masked.placeholders] == [
        "🎉",
        "https://example.org/a–b",
    ]


def test_a_vocabulary_of_raw_text_is_given_the_text_as_it_is(backbones):
    tokenizer = Backbone(backbones["t5-small"]).tokenizer(EN_DE)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.files["spiece.model"])
    for text in PLAIN_FORMS:
        assert tokenizer.target_pieces(text) == theirs.encode(text, out_type=str)
    assert tokenizer.source.reading("《") is None


def test_opus_trains_on_typographic_text_and_both_translators_normalise(opus, tmp_path):
    texts = [*PLAIN_FORMS, *PLAIN_FORMS.values()]
    lines = write_lines(tmp_path / "typographic", PLAIN_FORMS)
    data = {"memory": {"path_src": str(lines), "path_tgt": str(lines)}}
    config = toy_config(tmp_path, opus, tmp_path, data=data, tgt_lang="mg", **FEW_STEPS)
    run("onmt_train", "-config", config)
    model, source = tmp_path / "model_step_2.pt", write_lines(tmp_path / "in", texts[::3])
    assert_both_translators_agree(model, source, tmp_path)
    typographic, plain = lines_of(tmp_path / "out")
    assert typographic == plain
    exported = ExportDescription.load(tmp_path / "ct2").pipeline(tmp_path / "ct2").tokenizer
    pieces = list(map(exported.source_pieces, texts))
    assert pieces[:3] == pieces[3:]


def test_a_regional_code_picks_its_marian_tag(tmp_path):
    backbone = Backbone(make_marian(tmp_path, tags=[">>por<<", ">>pob<<"]))
    for code, tag in {"pt-BR": ">>pob<<", "pt": ">>por<<"}.items():
        assert backbone.tokenizer(Direction("en", code)).source_pieces("cat")[0] == tag


def madlad_oracle(folder):
    oracle = transformers.T5ForConditionalGeneration(transformers.T5Config.from_pretrained(folder))
    tensors = load_file(f"{folder}/model.safetensors")
    oracle.load_state_dict(tensors, strict=False)
    oracle.set_input_embeddings(
        torch.nn.Embedding.from_pretrained(tensors["decoder.embed_tokens.weight"])
    )
    oracle.lm_head.weight = torch.nn.Parameter(tensors["lm_head.weight"])
    return oracle.eval()


def test_madlad_is_told_the_target_by_its_tag(madlad):
    backbone, theirs = Backbone(madlad), sentencepiece.SentencePieceProcessor()
    theirs.load(f"{madlad}/spiece.model")
    tokenizer = backbone.tokenizer(EN_DE)
    example = tokenizer.example(tokenizer.source_pieces("red cat"), tokenizer.target_pieces("dog"))
    assert example == ([*theirs.encode("<2de> red cat"), 2], [0, *theirs.encode("dog"), 2])
    assert_same_logits(backbone, madlad_oracle(madlad), example)
    assert backbone.translates(Direction("de", "en"))
    for code, tag in {"zh-CN": "<2zh>", "zh-TW": "<2zh_Hant>", "de-AT": "<2de>"}.items():
        assert backbone.tokenizer(Direction("en", code)).settings.source_prefix == ["▁", tag]
    with pytest.raises(ModularError, match="one of: de, en, fr_CA, zh, zh_Hant"):
        backbone.tokenizer(Direction("en", "kl"))


def test_madlad_searches_from_its_unknown_token_as_transformers_does(madlad, tmp_path):
    run("onmt_modular", "zoo", "add", madlad, "--name", "en-de/base", "--zoo", tmp_path)
    pipeline = Backbone(madlad).pipeline(EN_DE)
    tokenizer, pieces = pipeline.tokenizer, pipeline.tokenizer.source_pieces("red cat")
    ids = madlad_oracle(madlad).generate(
        torch.tensor([tokenizer.source.ids(pieces)]),
        min_new_tokens=1,
        max_new_tokens=pipeline.output_limit(pieces),
        suppress_tokens=[0],
    )[0]
    expected = tokenizer.text([tokenizer.vocabulary[at] for at in ids[1:]])
    translator = Translator("en-de/base", beam=1, quantization="float32", zoos=[tmp_path])
    assert translator.translate(["red cat"]) == [expected] != [""]


def test_both_translators_agree_on_madlad_after_training(madlad, toy_data, tmp_path):
    run("onmt_train", "-config", toy_config(tmp_path, madlad, toy_data, **FEW_STEPS))
    source = write_lines(tmp_path / "in", ["red cat", "dog"])
    assert_both_translators_agree(tmp_path / "model_step_2.pt", source, tmp_path)


@pytest.mark.parametrize(
    ("source", "target", "tags", "learnt", "new"),
    [
        ("en", "mg", [], ["en-mg", "en_GB-mlg"], ["en-de", "de-mg", "mg-en"]),
        ("deu", "eng", [], ["de-en"], ["nl-en", "de-fr"]),
        ("de+nl", "en", [], ["de-en", "nl-en"], ["fr-en"]),
        ("roa", "en", [], ["fr-en"], ["fr-de", "en-fr"]),
        ("ROMANCE", "en", [], ["fr-en"], ["en-fr"]),
        ("en", "mul", [">>fra<<", ">>deu<<"], ["en-fr", "en-de"], ["en-es", "fr-de"]),
        (None, None, [], ["en-de", "de-en"], []),
    ],
)
def test_marian_has_learnt_only_its_stated_languages(tmp_path, source, target, tags, learnt, new):
    make_marian(tmp_path, tags=tags)
    stated = {"source_lang": source, "target_lang": target}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(stated))
    backbone = Backbone(str(tmp_path))
    found = [name for name in learnt + new if backbone.translates(Direction(*name.split("-")))]
    assert found == learnt
