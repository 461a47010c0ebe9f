"""Our encoders and decoders inside OpenNMT-py's own model, loss, translator, engine and server."""

import json
import math
import os
import socket
import subprocess
import time
from argparse import Namespace
from urllib.request import ProxyHandler, build_opener

import pytest
import torch
import transformers
from helpers import SCRIPTS, lines_of, refusal, run, toy_config, write_lines
from onmt import model_builder
from onmt.bin import train, translate
from onmt.constants import CorpusTask
from onmt.inference_engine import InferenceEnginePY
from onmt.inputters.dynamic_iterator import build_dynamic_dataset_iter
from onmt.inputters.text_utils import textbatch_to_tensor
from onmt.translate import GNMTGlobalScorer, TranslationServer, Translator
from onmt.translate.translator import build_translator
from onmt.utils.loss import LossCompute

from onmt_modular.errors import ModularError
from onmt_modular.nn.batch import Batch
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import CPU
from onmt_modular.plugin.model import AlignmentDecoder, BertEncoder
from onmt_modular.text.pairs import encode_pair

PAIRS = [("red cat", "cat sleeps here"), ("blue dog runs here", "dog"), ("bird", "red bird")]
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
LINES = ["red cat runs", "", "blue ￨ dog", "bird sings here"]
SEARCH = {"beam_size": 2, "max_length": 8}


def training_options(folder, backbone, toy_data, **changes):
    config = toy_config(folder, backbone, toy_data, **changes)
    return train._get_parser().parse_args(["-config", str(config)])


def translation_options(model, folder, *more):
    files = ["-model", model, "-src", write_lines(folder / "in", LINES), "-output", folder / "out"]
    search = [word for name, value in SEARCH.items() for word in (f"-{name}", value)]
    return translate._get_parser().parse_args(list(map(str, [*files, *search, *more])))


def stock_batch(vocabs):
    examples = [{"src": {"src": source}, "tgt": {"tgt": target}} for source, target in PAIRS]
    return textbatch_to_tensor(vocabs, examples, CPU)[0][0]


def command_output(model, folder, *more):
    opt = translation_options(model, folder)
    search = [word for name, value in SEARCH.items() for word in (f"-{name}", value)]
    run(
        "onmt_translate",
        "-model",
        model,
        "-src",
        opt.src,
        "-output",
        folder / "cli",
        *search,
        *more,
    )
    return lines_of(folder / "cli")


@pytest.fixture(scope="module")
def models(tmp_path_factory, checkpoint, backbones, berts, toy_data):
    """A module, one on separate vocabularies, and an alignment model."""
    found = {"t5": checkpoint}
    starts = {"separate": (backbones["marian-separate"], {}), "alignment": (None, berts)}
    for name, (backbone, more) in starts.items():
        folder = tmp_path_factory.mktemp(name)
        config = toy_config(folder, backbone, toy_data, model_dtype="fp32", **more)
        run("onmt_train", "-config", config)
        found[name] = folder / "model_step_4.pt"
    return found


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("t5", {"trans_layers": 2, "trans_init": "random"}),
        ("marian-separate", {"trans_init": "random"}),
        ("nllb", {"trans_init": "random"}),
        ("marian", {"train_backbone": True}),
        ("berts", {}),
        ("berts", {"freeze_encoder": True}),
    ],
)
def test_stocks_model_and_loss_give_our_loss_and_gradients(
    family, changes, backbones, berts, toy_data, tmp_path
):
    changes = (
        changes | {"dropout": 0, "label_smoothing": 0.1} | (berts if family == "berts" else {})
    )
    opt = training_options(tmp_path, backbones.get(family), toy_data, **changes)
    stock = model_builder.build_model(opt, opt, None, None, -1)
    batch = stock_batch(stock.vocabs)
    output, attention = stock(batch["src"], batch["tgt"], batch["srclen"], with_align=True)
    smoothed, _ = LossCompute.from_opts(opt, stock, stock.vocabs["tgt"])(batch, output, attention)
    smoothed.backward()
    opt.label_smoothing = 0
    plain, _ = LossCompute.from_opts(opt, stock, stock.vocabs["tgt"])(batch, output, attention)

    ours, pipeline = stock.encoder.text_model.model, stock.vocabs.pipeline
    assert set(stock.parameters()) == set(ours.parameters())
    trains_trans = "trans_init" in changes
    assert all(name.startswith("trans.") == trains_trans for name, _ in ours.named_parameters())
    assert not changes.get("freeze_encoder") or not list(stock.encoder.parameters())
    found = [parameter.grad for parameter in ours.parameters()]
    ours.zero_grad()
    examples = [pipeline.tokenizer.example(*encode_pair(pipeline, *pair)) for pair in PAIRS]
    packed, forced = Batch(examples, CPU), len(pipeline.tokenizer.opening) - 1
    is_free = packed.target_layout.positions()[: len(packed.labels)] >= forced
    states = ours(packed)[is_free]
    loss = FusedLoss(ours.output, 0.1)(states, packed.labels[is_free])
    states.backward(loss.gradient)
    assert plain.item() == pytest.approx(loss.cross_entropy.item(), rel=1e-5)
    torch.testing.assert_close(found, [p.grad for p in ours.parameters()], atol=1e-3, rtol=1e-3)
    for index, weights in enumerate(ours.cross_attention(examples, -1)):
        rows, columns = weights[forced:].shape
        torch.testing.assert_close(attention["std"][index, :rows, :columns], weights[forced:])


def test_from_opt_needs_only_options(backbones, berts, toy_data, tmp_path):
    opt = Namespace(backbone=backbones["t5"], src_lang="en", tgt_lang="de", trans_layers=2)
    vars(opt).update(
        encoder_type="modular", decoder_type="modular", model_type="text", dropout=[0.3]
    )
    encoder, decoder = (
        model_builder.build_encoder(opt, None),
        model_builder.build_decoder(opt, None),
    )
    assert len(encoder.trans) == 2 and not list(decoder.parameters())
    source, lengths = torch.tensor([[5, 6, 7, 1]])[..., None], torch.tensor([4])
    assert encoder.text_model.model.dropout.hidden == 0.3
    target = torch.tensor([[0, 8, 9]])
    states, _ = decoder(target[..., None], encoder.eval()(source, lengths)[0], src_len=lengths)
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(backbones["t5"]).eval()
    wanted = oracle(input_ids=source[..., 0], decoder_input_ids=target).logits[0]
    torch.testing.assert_close(
        decoder.text_model.model.output(states[0]), wanted, atol=1e-4, rtol=0
    )

    opt.encoder_type = "bert"
    with pytest.raises(ModularError, match="needs `source_bert`"):
        model_builder.build_encoder(opt, None)
    opt = training_options(tmp_path, None, toy_data, **berts, alignment_layers=1)
    opt.encoder_type, opt.decoder_type = "bert", "alignment"
    assert isinstance(model_builder.build_encoder(opt, None), BertEncoder)
    decoder = model_builder.build_decoder(opt, None)
    assert isinstance(decoder, AlignmentDecoder)
    assert (len(decoder.target_bert), len(decoder.alignment_stack)) == (2, 1)


@pytest.mark.parametrize("name", ["t5", "alignment"])
def test_stocks_own_translator_gets_attention_and_gold_scores(name, models, tmp_path):
    opt = translation_options(models[name], tmp_path)
    vocabs, model, model_opt = model_builder.load_test_model(opt)
    stock = Translator.from_opt(model, vocabs, opt, model_opt, GNMTGlobalScorer.from_opt(opt))
    batch = stock_batch(vocabs)
    results = stock.translate_batch(batch, attn_debug=True)
    gold = [each.score for each in InferenceEnginePY(opt).score_list(SOURCES, TARGETS)]
    assert results["gold_score"].tolist() == pytest.approx(gold, abs=1e-3)
    source = batch["src"][0, : batch["srclen"][0], 0].tolist()
    target = [*vocabs.pipeline.tokenizer.opening, *results["predictions"][0][0].tolist()]
    (wanted,) = model.encoder.text_model.model.cross_attention([(source, target)], -1)
    torch.testing.assert_close(results["attention"][0][0], wanted, atol=1e-4, rtol=0)
    rebuilt = model_builder.build_base_model(model_opt, vocabs).eval()
    inputs = batch["src"], batch["tgt"], batch["srclen"]
    torch.testing.assert_close(rebuilt(*inputs), model(*inputs), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["t5", "separate", "alignment"])
def test_the_python_api_translates_as_the_command_does(name, models, tmp_path, monkeypatch):
    wanted = command_output(models[name], tmp_path)
    assert wanted[0] and not wanted[1]
    monkeypatch.setattr("onmt_modular.plugin.translate._tune_process", pytest.fail)
    opt = translation_options(models[name], tmp_path)
    engine = InferenceEnginePY(opt)
    assert isinstance(engine, InferenceEnginePY)
    assert [best for (best,) in engine.infer_list(LINES)[1]] == wanted
    assert [best for (best,) in engine.infer_file()[1]] == lines_of(opt.output) == wanted
    os.remove(opt.output)
    translator = build_translator(opt)
    batches = build_dynamic_dataset_iter(opt, {}, translator.vocabs, task=CorpusTask.INFER)
    assert [best for (best,) in translator._translate(batches)[1]] == lines_of(opt.output) == wanted
    has_two = translator.vocabs["src"].ids_to_tokens != translator.vocabs["tgt"].ids_to_tokens
    assert has_two == (name != "t5")


def test_a_program_gets_exceptions_and_may_set_options_after_parsing(checkpoint, tmp_path):
    opt = translation_options(checkpoint, tmp_path)
    opt.report_align = True
    with pytest.raises(ModularError, match="`report_align` does not apply"):
        InferenceEnginePY(opt)
    opt.report_align, opt.max_length = False, 1
    search = InferenceEnginePY(opt).translator.search
    ((best, *_),) = search.search([tuple(search.pipeline.tokenizer.source_pieces("red cat"))])
    assert len(best.pieces) == 1


def test_the_bare_backbone_can_be_searched(checkpoint, tmp_path):
    search = build_translator(translation_options(checkpoint, tmp_path)).search
    source = tuple(search.pipeline.tokenizer.source_pieces("red cat"))
    assert search.without_module().search([source]) != search.search([source])


def test_gold_scores_are_those_of_transformers(tmp_path):
    pairs = [("The house is small.", "Das Haus ist klein."), ("Thank you.", "Guten Morgen.")]
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").eval()
    tokenizer, wanted = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small"), []
    for source, target in pairs:
        prompt = f"translate English to German: {source}"
        inputs = tokenizer(prompt, text_target=target, return_tensors="pt")
        wanted.append(-oracle(**inputs).loss.item() * inputs["labels"].numel())
    source, target = (write_lines(tmp_path / str(n), [p[n] for p in pairs]) for n in (0, 1))
    engine = InferenceEnginePY(translation_options("en-de/base", tmp_path, "-src", source))
    engine.opt.tgt = target
    assert [score for score, _, _ in engine.score_file()] == pytest.approx(wanted, abs=1e-3)
    assert math.isnan(engine.score_list(["word " * 5000], ["Wort"])[0].score)

    command = [
        "onmt_translate",
        "-model",
        "en-de/base",
        "-src",
        source,
        "-output",
        tmp_path / "out",
    ]
    run(*command, "-tgt", target, "-verbose", "-log_file", tmp_path / "log")
    reported = (tmp_path / "log").read_text().split("GOLD SCORE: ")[1:]
    found = [float(text.split()[0].rstrip(",")) for text in reported]
    assert found == pytest.approx([*wanted, sum(wanted) / 2], abs=1e-3)
    assert "has 2 lines but" in refusal(*command, "-tgt", tmp_path / "in")


def server_config(folder, *entries):
    listed = [{"id": index, "opt": dict(SEARCH), **entry} for index, entry in enumerate(entries)]
    (folder / "conf.json").write_text(json.dumps({"models_root": str(folder), "models": listed}))
    return folder / "conf.json"


def test_onmt_server_translates_plain_text(models, tmp_path):
    entries = [{"model": str(path)} for path in models.values()] + [{"model": "en-de/base"}]
    entries.append({"model": str(models["t5"]), "opt": {"backbone": str(tmp_path / "moved")}})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = ["--ip", "127.0.0.1", "--port", str(port)]
    opener = build_opener(ProxyHandler({}))

    def ask(path, body=None):
        data = body and json.dumps(body).encode()
        with opener.open(f"http://127.0.0.1:{port}/translator/{path}", data, 120) as response:
            return json.load(response)

    command = [SCRIPTS / "onmt_server", *address, "-m", server_config(tmp_path, *entries)]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            wanted = [command_output(path, tmp_path) for path in models.values()]
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            for index, lines in enumerate(wanted):
                (best,) = ask("translate", [{"id": index, "src": line} for line in LINES])
                assert [each["tgt"] for each in best] == lines
            ((best,),) = ask("translate", [{"id": 3, "src": "The house is small."}])
            assert best["tgt"] == "Das Haus ist klein." and best["pred_score"] < 0
            for _ in range(2):
                assert "moved" in ask("translate", [{"id": 4, "src": "red"}])["error"]
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"opt": {"report_align": True}}, "`report_align` does not apply"),
        ({"tokenizer": {"type": "pyonmttok", "mode": "space", "params": {}}}, "its own tokenizer"),
        ({"model": "en-de/none"}, "en-de/none"),
    ],
)
def test_the_server_refuses_a_wrong_config_at_its_start(entry, message, checkpoint, tmp_path):
    with pytest.raises(ModularError, match=message):
        TranslationServer().start(server_config(tmp_path, {"model": str(checkpoint)} | entry))
