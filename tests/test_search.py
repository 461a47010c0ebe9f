"""The torch engine's search, against CTranslate2's and against forced decoding."""

import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import ctranslate2
import numpy as np
import pytest
import torch
from device_guard import DeviceGuard
from helpers import WORDS, random_trans, sample_pairs

from onmt_modular import ModularError
from onmt_modular.engines.torch_search import Scheduler, TorchEngine, scheduler
from onmt_modular.engines.torch_search.batch import DecodingBatch
from onmt_modular.export.spec import write_model
from onmt_modular.nn.inference import pack_for_inference
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.text.languages import Direction
from onmt_modular.weights.architecture import Weights
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.trans import with_trans

FAMILIES = ["t5", "t5-gated", "marian", "marian-separate", "bart", "mbart-50", "nllb"]


def load(name):
    """A random model is made to end now and then, so that some beams end and others are cut."""
    backbone = Backbone(name)
    weights, pipeline = backbone.weights, backbone.pipeline(Direction("en", "de"))
    tokenizer = pipeline.tokenizer
    if "t5-small" in str(name):
        lines = [source for source, _ in sample_pairs("test")[:12]]
    else:
        chance = random.Random(0)
        lines = [" ".join(chance.choices(WORDS, k=chance.randint(1, 9))) for _ in range(12)]
        example = tokenizer.example(*[tokenizer.source_pieces(" ".join(lines))[:40]] * 2)
        logits = ModularModel(weights, {}).eval().logits([example])[0]
        bias = weights.arrays.get("output.bias", np.zeros(logits.shape[1], np.float32)).copy()
        bias[tokenizer.end_id] += (
            logits.topk(5).values[:, -1] - logits[:, tokenizer.end_id]
        ).mean()
        weights = Weights(weights.architecture, weights.arrays | {"output.bias": bias})
    sources = {tuple(tokenizer.source_pieces(line)) for line in lines}
    return weights, pipeline, sorted(sources, key=lambda source: (-len(source), source))


def new_engine(weights, pipeline, trans=None, beam=4, precision="fp32", device=CPU, **more):
    backbone = ModularModel(weights, {}, precision, device).eval()
    pack_for_inference(backbone)
    shared = Scheduler(backbone, beam, threads=2)
    return TorchEngine(shared, backbone.with_module(trans or {}), pipeline, **more)


def assert_same(found, expected, tolerance=1e-4):
    """Hypotheses whose scores tie within rounding may change places."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        scores = {tuple(each.pieces): each.score for each in theirs}
        assert {tuple(each.pieces): each.score for each in ours} == pytest.approx(
            scores, abs=tolerance
        )
        assert [each.score for each in ours] == sorted((each.score for each in ours), reverse=True)


@pytest.fixture
def small_batches(monkeypatch):
    """Sentences then join batches whose others are under way."""
    monkeypatch.setitem(scheduler._HYPOTHESES, "cpu", 12)


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("family", [*FAMILIES, "t5-small"])
def test_without_pruning_it_finds_what_ctranslate2_finds(
    backbones, family, beam, tmp_path, small_batches
):
    weights, pipeline, sources = load(backbones[family])
    trans = {} if family == "t5-small" else random_trans(weights)
    found = new_engine(weights, pipeline, trans, beam).search(sources)
    write_model(with_trans(weights, trans), pipeline.tokenizer, tmp_path, "float32")
    oracle, settings = ctranslate2.Translator(str(tmp_path)), pipeline.tokenizer.settings
    prefix = settings.target_prefix
    for source, hypotheses in zip(sources, found, strict=True):
        (expected,) = oracle.translate_batch(
            [source],
            target_prefix=[prefix] if prefix else None,
            beam_size=beam,
            num_hypotheses=beam,
            return_scores=True,
            suppress_sequences=[[piece] for piece in settings.banned],
            disable_unk=not pipeline.reads_unknown,
            min_decoding_length=len(prefix) + 1,
            max_decoding_length=len(prefix) + pipeline.output_limit(source),
        )
        assert [prefix + each.pieces for each in hypotheses] == expected.hypotheses
        assert [each.score for each in hypotheses] == pytest.approx(expected.scores, abs=1e-3)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_mixed_batch_gives_what_each_module_gives_alone(
    backbones, family, precision, monkeypatch
):
    weights, pipeline, sources = load(backbones[family])
    modules = [{}, random_trans(weights, seed=1), random_trans(weights, layers=2, seed=2)]
    backbone = ModularModel(weights, {}, precision).eval()
    pack_for_inference(backbone)
    shared = Scheduler(backbone, 4, threads=1)
    engines = [TorchEngine(shared, backbone.with_module(m), pipeline, margin=1.5) for m in modules]
    alone = [[engine.search([source])[0] for source in sources] for engine in engines]
    assert alone[0] != alone[1] != alone[2]

    encoded, encode = [], backbone.encode
    monkeypatch.setattr(backbone, "encode", lambda *given: encoded.append(1) or encode(*given))
    requests = [engine._request(source, {}) for source in sources for engine in engines]
    results = iter(shared.search(requests))
    assert len(encoded) == 1
    vocabulary = pipeline.tokenizer.vocabulary
    for index in range(len(sources)):
        for expected in alone:
            (best, *_), wanted = next(results), expected[index][0]
            assert [vocabulary[piece] for piece in best.ids] == wanted.pieces
            assert best.score == pytest.approx(
                wanted.score, abs=1e-4 if precision == "fp32" else 0.02
            )


def test_in_int8_neither_neighbours_nor_threads_change_a_bit(backbones):
    weights, pipeline, sources = load(backbones["t5-small"])
    engine = new_engine(weights, pipeline, precision="int8", margin=1.5)
    with ThreadPoolExecutor(3) as callers:
        together, *others = callers.map(engine.search, [sources, sources[::2], sources[5:]])
    assert others == [together[::2], together[5:]]
    assert [engine.search([source])[0] for source in sources[:4]] == together[:4]


@pytest.mark.parametrize("family", FAMILIES)
def test_packing_for_inference_changes_no_more_than_the_rounding(backbones, family):
    weights, pipeline, sources = load(backbones[family])
    examples = [pipeline.tokenizer.example(source, source) for source in sources]
    trans = random_trans(weights)
    backbone = ModularModel(weights, {}, "int8").eval()
    pack_for_inference(backbone)
    packed = backbone.with_module(trans)
    pack_for_inference(packed.trans)
    exact = torch.cat(ModularModel(weights, trans).eval().logits(examples))
    assert (torch.cat(packed.logits(examples)) - exact).norm() < 0.1 * (
        exact - exact.mean(0)
    ).norm()


def test_pruning_saves_work_and_its_scores_are_the_models(backbones, monkeypatch):
    weights, pipeline, sources = load(backbones["t5-small"])
    rows, step = [], ModularModel.decode_step
    monkeypatch.setattr(
        ModularModel,
        "decode_step",
        lambda model, ids, cache: rows.append(len(ids)) or step(model, ids, cache),
    )
    full = new_engine(weights, pipeline).search(sources)
    full_rows = sum(rows)
    pruned = new_engine(weights, pipeline, margin=1.5).search(sources)
    assert sum(rows) - full_rows < 0.75 * full_rows
    assert sum(a[0].pieces == b[0].pieces for a, b in zip(full, pruned, strict=True)) >= 9
    model, tokenizer = ModularModel(weights, {}).eval(), pipeline.tokenizer
    for source, hypotheses in zip(sources, pruned, strict=True):
        examples = [tokenizer.example(source, each.pieces) for each in hypotheses]
        for hypothesis, (_, target), logits in zip(
            hypotheses, examples, model.logits(examples), strict=True
        ):
            mean = logits.log_softmax(1)[range(len(logits)), target[1:]].mean()
            assert hypothesis.score == pytest.approx(float(mean), abs=1e-3)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_bonus_steers_its_own_sentence_and_only_after_its_context(backbones, precision):
    weights, pipeline, _ = load(backbones["t5-small"])
    tokenizer = pipeline.tokenizer
    engine = new_engine(weights, pipeline, precision=precision, margin=1.5)
    source = tuple(tokenizer.source_pieces("The house is small."))
    bonuses = [
        {},
        {("▁Das", "▁Gebäude"): 12.0},
        {("▁Ein", "▁Gebäude"): 12.0},
        {("▁Das", "▁Haus", "▁ist", "▁groß"): 20.0},
        {("▁klein",): -math.inf},
    ]
    found = engine.search([source] * len(bonuses), bonuses=bonuses)
    *texts, without_klein = [tokenizer.text(hypotheses[0].pieces) for hypotheses in found]
    assert texts == [
        "Das Haus ist klein.",
        "Das Gebäude ist klein.",
        "Das Haus ist klein.",
        "Das Haus ist groß.",
    ]
    assert without_klein.startswith("Das Haus") and "▁klein" not in found[-1][0].pieces


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_sentence_has_its_own_shortlist(backbones, precision, monkeypatch):
    monkeypatch.setattr("onmt_modular.engines.torch_search.engine._COMMON_PIECES", 4)
    weights, pipeline, _ = load(backbones["t5-small"])
    tokenizer, index = pipeline.tokenizer, pipeline.tokenizer.target.index
    common = np.array([index[piece] for piece in ["▁Das", "▁ist", "▁klein", "."]], np.int32)
    shortlist = Shortlist(common, np.array([[index["▁house"]], [index["▁Haus"]]], np.int32))
    engine = new_engine(weights, pipeline, precision=precision, shortlist=shortlist)
    house, home = (tuple(tokenizer.source_pieces(f"The {x} is small.")) for x in ("house", "home"))
    found = engine.search([house, home, home], bonuses=[{}, {}, {("▁Das", "▁Heim"): 9.0}])
    assert tokenizer.text(found[0][0].pieces) == "Das Haus ist klein."
    assert not any("▁Haus" in each.pieces for each in found[1])
    assert tokenizer.text(found[2][0].pieces) == "Das Heim ist klein."


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_off_the_cpu_it_finds_the_same_and_seldom_waits_for_the_device(
    backbones, family, monkeypatch
):
    weights, pipeline, sources = load(backbones[family])
    trans, sources = random_trans(weights), sources[:6]
    expected = new_engine(weights, pipeline, trans, margin=3.0).search(sources)
    waits, step = [], DecodingBatch._step

    def counted_step(batch):
        before = len(guard.reads) + len(guard.uploads)
        trace = step(batch)
        waits.append(len(guard.reads) + len(guard.uploads) > before)
        return trace

    monkeypatch.setattr(DecodingBatch, "_step", counted_step)
    with DeviceGuard() as guard:
        engine = new_engine(weights, pipeline, trans, device=guard.device, margin=3.0)
        assert_same(engine.search(sources), expected)
    assert len(waits) >= 16 and sum(waits) <= 1 + len(waits) / 6


def test_a_shortlist_is_widened_by_its_most_linked_pieces():
    links = np.array([[0, 1, 2, 0, 1, 2], [7, 7, 7, 5, 5, 9]], np.int32)
    widened = Shortlist(np.array([3], np.int32), links).widened(3)
    assert widened.frequent.tolist() == [3, 5, 7] and widened.links.tolist() == [[2], [9]]
    assert widened.widened(100).frequent.tolist() == [3, 5, 7, 9]


def test_a_module_that_overflows_harms_no_other_in_its_batch(backbones):
    weights, pipeline, sources = load(backbones["t5"])
    healthy = new_engine(weights, pipeline, margin=1.0)
    shared = Scheduler(healthy._scheduler.backbone, 4, threads=1)
    trans = {name: array * np.float32("nan") for name, array in random_trans(weights).items()}
    broken = TorchEngine(shared, shared.backbone.with_module(trans), pipeline, margin=1.0)
    requests = [broken._request(sources[0], {}), *(healthy._request(s, {}) for s in sources[1:])]
    nothing, *found = shared.search(requests)
    expected = [
        pipeline.tokenizer.target.ids(beam[0].pieces) for beam in healthy.search(sources[1:])
    ]
    assert nothing == [] and [beam[0].ids for beam in found] == expected
    with pytest.raises(ModularError, match="not numbers"):
        broken.search(sources[:1])


def test_a_failure_reaches_the_caller_and_the_next_search_works(backbones, monkeypatch):
    weights, pipeline, sources = load(backbones["t5"])
    engine = new_engine(weights, pipeline)
    expected = engine.search(sources)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(DecodingBatch, "run", lambda batch: 1 / 0)
        engine.search(sources)
    assert_same(engine.search(sources), expected)


def test_an_interrupt_drops_the_work_and_leaves_no_thread_or_setting(backbones, small_batches):
    weights, pipeline, sources = load(backbones["t5"])
    engine, threads = new_engine(weights, pipeline), torch.get_num_threads()
    requests = [engine._request(source, {}) for source in sources * 200]

    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine._scheduler.search(requests, interrupt)
    for thread in threading.enumerate():
        if thread.name == "search":
            thread.join(30)
            assert not thread.is_alive()
    assert sum(request.result.cancelled() for request in requests) > len(requests) / 2
    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(torch.get_num_threads).result() == threads
