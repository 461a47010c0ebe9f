import numpy as np
import pytest
import torch
import transformers
from helpers import (
    LEXICON,
    WORDS,
    assert_both_translators_agree,
    is_close,
    lines_of,
    refusal,
    run,
    sample_pairs,
    toy_config,
    write_lines,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import sentences_of
from tiny_models import make_bert

from onmt_modular import Translator, publish
from onmt_modular.export.parity import ParityProbes
from onmt_modular.export.spec import write_model
from onmt_modular.nn.attention import PackedContext
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.text.normalizing import clean
from onmt_modular.text.pairs import encode_pair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.weights.alignment.model import Berts, alignment_model, part_of
from onmt_modular.weights.stored.checkpoint import Checkpoint

DIRECTION = Direction("en", "de")
PAIRS = [("red cat runs", "Dog sings, bird sleeps."), ("blue dog", "(green) cat singing")]
REAL = {
    "source_bert": "google-bert/bert-base-cased",
    "target_bert": "google-bert/bert-base-german-cased",
    "alignment_bert": "google-bert/bert-base-multilingual-cased",
}


def build(names, pairs=PAIRS, **changes):
    return alignment_model(Berts(**names | changes), DIRECTION, pairs, seed=0)


def their_bert(name, **changes):
    return transformers.BertForMaskedLM.from_pretrained(name, **changes).eval()


def example(whole, source="red cat runs here", target="dog sings, bird sleeps."):
    tokenizer = whole.tokenizer(DIRECTION)
    return tokenizer.example(tokenizer.source_pieces(source), tokenizer.target_pieces(target))


@torch.no_grad()
def assert_modules_are_their_berts(whole, names, depth):
    model, text = ModularModel(whole.trained, {}).eval(), "red cat runs here, singing."
    source, target = example(whole, text)
    layout = model.layout([source])
    ids = transformers.BertTokenizer.from_pretrained(names["source_bert"])(
        text, return_tensors="pt"
    )
    wanted = their_bert(names["source_bert"], num_hidden_layers=depth).bert(**ids)[0][0]
    torch.testing.assert_close(
        model.without_trans(model.encode([source], layout))[: len(source)],
        wanted,
        atol=1e-4,
        rtol=0,
    )

    layout = model.layout([target])
    context = PackedContext(model.architecture, layout, model.decoder.position_bias, (layout, None))
    states = model.decoder.embed(layout.pack([target]), layout.positions())
    for layer in list(model.decoder.layers)[:depth]:
        states = layer["feed_forward"](layer["self_attention"](states, context), context)
    causal = their_bert(names["target_bert"], num_hidden_layers=depth, is_decoder=True).bert
    wanted = causal(inputs_embeds=model.decoder.embedding[target][None])[0][0]
    torch.testing.assert_close(states[: len(target)], wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("depth", [1, 2])
def test_at_step_0_the_source_and_target_modules_are_their_berts(depth, berts):
    assert_modules_are_their_berts(build(berts, enc_layers=depth, dec_layers=depth), berts, depth)


@torch.no_grad()
def test_the_alignment_stack_and_head_are_the_multilingual_bert(berts):
    """Cross-attention to a layer's own input is that layer's self-attention."""
    whole, theirs = build(berts, alignment_layers=1), their_bert(berts["alignment_bert"])
    model, states = ModularModel(whole.trained, {}).eval(), torch.randn(16, 32)
    layout, layer = model.layout([[0] * 16]), model.decoder.layers[-1]
    context = PackedContext(
        model.architecture, layout, model.decoder.position_bias, (layout, states)
    )
    found = layer["feed_forward"](layer["cross_attention"](states, context), context)
    wanted = theirs.bert.encoder.layer[0](states[None])
    wanted = theirs.cls(wanted[0] if isinstance(wanted, tuple) else wanted)[0]
    ids = transformers.BertTokenizer.from_pretrained(berts["alignment_bert"]).get_vocab()
    ours = [whole.vocabulary.index(piece) for piece in ("cat", "##ing", "￭,", "</s>")]
    shared = [ids[piece] for piece in ("cat", "##ing", ",", "[SEP]")]
    torch.testing.assert_close(
        model.output(model.decoder.head(found))[:, ours], wanted[:, shared], atol=1e-4, rtol=0
    )


def test_embeddings_are_copied_or_averaged_and_unused_pieces_are_trimmed(berts):
    whole, table = build(berts), their_bert(berts["target_bert"]).get_input_embeddings().weight
    ids = transformers.BertTokenizer.from_pretrained(berts["target_bert"]).get_vocab()
    for piece, parts in {
        "bird": ["bird"],
        "cat": ["c", "##a", "##t"],
        "￭)": [")"],
        "“": ['"'],
    }.items():
        wanted = table[[ids[part] for part in parts]].mean(0).detach().numpy()
        found = whole.trained.arrays["decoder.embedding"][whole.vocabulary.index(piece)]
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert "red" not in whole.vocabulary


def test_no_position_sees_a_later_one_and_the_cache_changes_nothing(berts):
    whole = build(berts)
    model, (source, target) = ModularModel(whole.trained, {}).eval(), example(whole)
    full, changed = model.logits(
        [(source, target), (source, [*target[:3], *[9] * len(target[3:])])]
    )
    torch.testing.assert_close(full[:3], changed[:3])
    assert not torch.allclose(full[3], changed[3], atol=1e-3)
    encoded = model.without_trans(model.encode([source], model.layout([source])))
    context = model.new_cache()
    context.add(encoded, [len(source)])
    steps = [model.output(model.decode_step(torch.tensor([id]), context)) for id in target[:-1]]
    torch.testing.assert_close(torch.cat(steps), full, atol=1e-4, rtol=0)


def assert_ctranslate2_agrees(whole, folder):
    tokenizer = whole.tokenizer(DIRECTION)
    write_model(whole.trained, tokenizer, folder, "float32")
    ParityProbes.from_torch(whole.trained, {}, tokenizer).check(folder, "float32")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"alignment_bert": "random", "alignment_layers": 3},
        {"dec_layers": 1, "output_bert": "random"},
    ],
)
def test_ctranslate2_computes_the_same(changes, berts, tmp_path):
    assert_ctranslate2_agrees(build(berts, **changes), tmp_path)


@pytest.mark.large
def test_the_real_berts_at_full_size(tmp_path):
    whole = build(REAL, sample_pairs("train"))
    assert whole.trained.architecture.depths == {"encoder": 12, "decoder": 24}
    assert_modules_are_their_berts(whole, REAL, 12)
    assert_ctranslate2_agrees(whole, tmp_path)


@pytest.fixture(scope="module")
def writer(berts):
    return build(berts, [*PAIRS, ("cat", "猫和狗")]).tokenizer(DIRECTION)


@given(st.text("abZ9 øÅßé.,#'\"“”(-)%§€猫狗¡"))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_any_text_of_the_language_can_be_written_and_comes_back(writer, text):
    pieces = writer.target_pieces(clean(text))
    assert writer.target.knows(pieces) and writer.text(pieces) == clean(text)


def test_uncased_berts_without_a_head_still_write_case_and_accents(tmp_path):
    bert = make_bert(tmp_path, [*WORDS, "ℝ"], uncased=True, headless=True)
    (tmp_path / "tokenizer_config.json").unlink()
    whole = build(dict.fromkeys(REAL, bert))
    pipeline = TextPipeline(tokenizer := whole.tokenizer(DIRECTION), DIRECTION, 512)
    source, target = encode_pair(pipeline, "Red Cät in Москва", "Dog in Москва, Zürich")
    assert source[:3] == ["[CLS]", "red", "cat"] and target[0] == "Dog"
    assert tokenizer.text(target) == "Dog in X1, Zürich"
    table = whole.trained.arrays["output.weight"]
    wanted = their_bert(bert).get_input_embeddings().weight[5 + WORDS.index("dog")]
    assert np.array_equal(table[whole.vocabulary.index("Dog")], wanted.detach().numpy())


def test_marks_that_the_source_bert_lacks_are_read_not_copied(berts):
    pipeline = TextPipeline(build(berts).tokenizer(DIRECTION), DIRECTION, 512)
    [segment] = sentences_of(pipeline, "„red“ isn’t café\u200cs")
    assert not segment.masked.placeholders and pipeline.tokenizer.source.knows(segment.pieces)


def config(folder, berts, toy_data, **changes):
    return toy_config(folder, None, toy_data, **berts | changes)


@pytest.fixture(scope="module")
def trained(berts, toy_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alignment")
    changes = {"train_steps": 250, "learning_rate": 0.015, "dropout": 0, "layers": 1}
    run("onmt_train", "-config", config(folder, berts, toy_data, **changes))
    return folder / "model_step_250.pt"


def test_it_learns_and_translates_everywhere(trained, toy_data, tmp_path):
    assert_both_translators_agree(trained, toy_data / "test.src", tmp_path)
    sources, references = lines_of(toy_data / "test.src"), lines_of(toy_data / "test.tgt")
    files = ("-model", trained, "-src", toy_data / "test.src", "-output", tmp_path / "out")
    sampling = (
        "-beam_size",
        1,
        "-random_sampling_topk",
        3,
        "-random_sampling_temp",
        0.2,
        "-seed",
        1,
    )
    for search in (("-beam_size", 4), sampling):
        run("onmt_translate", *files, *search)
        assert sum(map(str.__eq__, lines_of(tmp_path / "out"), references)) >= 24
    publish(trained, "en-de/toy", tmp_path / "zoo")
    found = Translator("en-de/toy", zoos=[tmp_path / "zoo"]).translate(sources)
    assert sum(map(str.__eq__, found, references)) >= 24


def test_a_line_beyond_512_positions_is_split_not_cut(trained, tmp_path):
    line = " ".join(["Red cat."] * 200 + ["{last} blue"])
    source = write_lines(tmp_path / "in", [line, "", "red cat"])
    run("onmt_translate", "-model", trained, "-src", source, "-output", tmp_path / "out")
    on_torch = lines_of(tmp_path / "out")
    in_float32 = Translator(trained, quantization="float32").translate(lines_of(source))
    in_int8 = Translator(trained).translate(lines_of(source))
    for found in (on_torch, in_float32, in_int8):
        assert len(found[0].split()) > 200 and "{last}" in found[0][-60:]
        assert len(found) == 3 and found[1] == ""
    assert on_torch[2] == in_float32[2] == f"{LEXICON['red']} {LEXICON['cat']}"
    assert is_close(in_int8[2], in_float32[2])


def moved(berts, toy_data, folder, **changes):
    """For each module, how far one step of plain descent moved each of its arrays."""
    plain = {
        "optim": "sgd",
        "train_steps": 1,
        "learning_rate": 0.1,
        "max_grad_norm": 0,
        "dropout": 0,
        "overwrite": True,
    }
    run("onmt_train", "-config", config(folder, berts, toy_data, **plain, **changes))
    pairs = list(
        zip(*(lines_of(toy_data / f"train.{side}") for side in ("src", "tgt")), strict=True)
    )
    before, after = (
        build(berts, pairs).trained.arrays,
        Checkpoint.load(folder / "model_step_1.pt").trained,
    )
    found = {}
    for name in before:
        found.setdefault(part_of(name, before), []).append(np.abs(after[name] - before[name]).max())
    return {part: np.array(sizes) for part, sizes in found.items()}


@pytest.mark.parametrize("part", ["encoder", "decoder", "alignment"])
def test_a_module_can_be_frozen_or_have_its_own_rate(part, berts, toy_data, tmp_path):
    usual = moved(berts, toy_data, tmp_path)
    assert all(sizes.all() for sizes in usual.values())
    for changes, factor in ({f"freeze_{part}": True}, 0), ({f"{part}_learning_rate": 0.3}, 3):
        for each, sizes in moved(berts, toy_data, tmp_path, **changes).items():
            np.testing.assert_allclose(
                sizes, usual[each] * (factor if each == part else 1), rtol=0.02
            )


def test_a_resumed_run_ends_as_an_unbroken_one(berts, toy_data, tmp_path):
    path = config(tmp_path, berts, toy_data, save_checkpoint_steps=2, freeze_encoder=True)
    run("onmt_train", "-config", path)
    wanted = Checkpoint.load(tmp_path / "model_step_4.pt").trained
    resuming = ("onmt_train", "-config", path, "-train_from", tmp_path / "model_step_2.pt")
    run(*resuming, "-save_model", tmp_path / "resumed")
    found = Checkpoint.load(tmp_path / "resumed_step_4.pt").trained
    resuming += ("-save_model", tmp_path / "refused")
    assert all(np.array_equal(found[name], wanted[name]) for name in wanted)
    assert "reset_optim" in refusal(*resuming, "-freeze_decoder")
    assert "learning_rate" in refusal(*resuming, "-optim", "adam", "-reset_optim", "states")
    assert "cannot apply" in refusal(*resuming, "-alignment_layers", 1)


def test_models_that_do_not_fit_are_refused(berts, backbones, toy_data, tmp_path):
    wide = make_bert(tmp_path / "wide", WORDS, hidden_size=48)
    two_heads = make_bert(tmp_path / "heads", WORDS, num_attention_heads=2)
    for changes, message in [
        ({"target_bert": wide}, f"width is 32 in {berts['source_bert']}, but 48 in {wide}"),
        ({"alignment_bert": two_heads}, "number of heads is 4"),
        ({"source_bert": backbones["bart"]}, "family 'bart'"),
        ({"dec_layers": 3}, "has 2 layers"),
        ({"alignment_layers": 0}, "at least 1"),
        ({"alignment_bert": None}, "`alignment_bert` is missing"),
        ({"source_bert": "random"}, "need BERTs"),
        ({"trans_layers": 1}, "is for Trans"),
        ({"hidden_size": 32}, "does not apply"),
        (
            dict.fromkeys(("freeze_encoder", "freeze_decoder", "freeze_alignment"), True),
            "nothing would",
        ),
    ]:
        assert message in refusal(
            "onmt_train", "-config", config(tmp_path, berts, toy_data, **changes)
        )
    assert "not both" in refusal(
        "onmt_train", "-config", toy_config(tmp_path, backbones["t5"], toy_data, **berts)
    )
