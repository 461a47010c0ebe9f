"""What must hold for any input. The examples are seeded, in conftest.py."""

import csv
import gzip
import io
import re
import tempfile
import unicodedata
from dataclasses import replace
from pathlib import Path
from unittest import mock
from xml.sax.saxutils import escape

import ctranslate2
import numpy as np
import pytest
from helpers import (
    WORDS,
    filter_outputs,
    random_trans,
    sample_pairs,
    write_lines,
    write_pairs,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedEngine

from onmt_modular import Translator, filter_domain
from onmt_modular.engines.batching import sorted_batches
from onmt_modular.export.folder import export_module
from onmt_modular.filtering.domain.filter import DomainFilter
from onmt_modular.formats import lines as reader
from onmt_modular.formats.memories import pair_files
from onmt_modular.text.languages import Direction
from onmt_modular.text.normalizing import clean
from onmt_modular.text.tokenizers.segmenters import SentencePiece
from onmt_modular.text.tokenizers.subword_learning import learn_sentencepiece
from onmt_modular.training.batches import BatchSize, BatchStream
from onmt_modular.training.corpus import Corpus, CorpusFiles
from onmt_modular.translation.lines import translate_lines
from onmt_modular.weights.architecture import Weights, map_tied
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.new_model import Shape, Subwords, new_model

EN_DE = Direction("en", "de")
AWKWARD = st.sampled_from(
    [*" \t\r\f\x85\u2028\u200b\uffe8▁ñÄ日", "</s>", "{x}", "%s", "X1", "<b>", ". "]
)
CHARACTERS = st.characters(codec="utf-8", exclude_characters="\n\0\ufeff")
LINES = st.lists(st.sampled_from(WORDS) | AWKWARD | CHARACTERS, max_size=12).map("".join)
CELLS = st.text(st.sampled_from([*"ab ü日<>&\"'\\,;#"]), min_size=1).map(lambda text: f"w{text}w")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@given(
    lines=st.lists(LINES.map(lambda line: line.rstrip("\r"))),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    is_packed=st.booleans(),
    block=st.integers(1, 40),
)
def test_saved_lines_are_read_back(folder, lines, ending, encoding, is_packed, block):
    content, path = "".join(line + ending for line in lines).encode(encoding), folder / "text"
    path = path.with_suffix(".gz" * is_packed)
    path.write_bytes(gzip.compress(content) if is_packed else content)
    with mock.patch.object(reader, "_BLOCK_BYTES", block):
        assert list(reader.read_lines(path)) == lines


def as_tmx(pairs):
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    return f"<tmx><body>{''.join(unit.format(*map(escape, pair)) for pair in pairs)}</body></tmx>"


def as_xliff(pairs):
    unit = "<trans-unit><source>{}</source><target>{}</target></trans-unit>"
    body = "".join(unit.format(*map(escape, pair)) for pair in pairs)
    return f'<xliff><file source-language="en" target-language="de">{body}</file></xliff>'


def as_po(pairs):
    quoted = ([text.replace("\\", "\\\\").replace('"', '\\"') for text in pair] for pair in pairs)
    return "\n".join(f'msgid "{source}"\nmsgstr "{target}"\n' for source, target in quoted)


def as_tsv(pairs):
    csv.writer(text := io.StringIO(), "excel-tab").writerows(pairs)
    return text.getvalue()


@pytest.mark.parametrize("save", [as_tmx, as_xliff, as_po, as_tsv])
@given(pairs=st.lists(st.tuples(CELLS, CELLS), min_size=1, unique_by=lambda pair: pair[0]))
def test_a_memory_gives_its_pairs_back(folder, save, pairs):
    path = folder / save.__name__.replace("_", ".")
    path.write_text(save(pairs), encoding="utf-8")
    with mock.patch("onmt_modular.formats.po._LINES_AT_ONCE", 4):
        assert list(reader.read_pairs(*pair_files(path, None, ("en", "de")))) == pairs


@pytest.fixture(scope="module", params=["t5-small", "marian", "bart", "nllb"])
def pipeline(request, backbones):
    return Backbone(backbones[request.param]).pipeline(Direction("de", "en"))


@settings(max_examples=30)
@given(lines=st.lists(LINES | st.lists(LINES, min_size=20).map(" ".join), max_size=5))
def test_a_model_that_copies_gives_each_line_back_in_its_place(pipeline, lines):
    tokenizer = pipeline.tokenizer

    def letters(text):  # a tokenizer may rewrite … as three stops, and a cut adds a space
        plain = text.translate(str.maketrans(tokenizer.source.plain_forms))
        # An accelerator's mark may move to an earlier letter of the same kind.
        joined = "".join(unicodedata.normalize("NFKD", plain).split())
        return re.sub("[&_]", "", joined), joined.count("&"), joined.count("_")

    found = [
        best.text for (best,) in translate_lines(lines, ScriptedEngine(pipeline), checks=False)
    ]
    assert list(map(letters, found)) == [letters(clean(line)) for line in lines]


@pytest.fixture(scope="module")
def translator(checkpoint):
    return Translator(checkpoint, beam=1, quantization="float32")


@settings(max_examples=10)
@given(lines=st.lists(LINES, max_size=8))
def test_a_line_translates_as_it_would_alone(translator, lines):
    found = translator.translate(lines)
    assert found == [translator.translate([line])[0] for line in lines]
    assert not any("\n" in line for line in found)


@given(st.lists(st.integers(1, 50)), st.integers(1, 99), st.integers(1, 9), st.integers(1, 4))
def test_batches_keep_every_source_and_their_limits(lengths, tokens, sentences, workers):
    sources = [("a",) * length for length in sorted(lengths, reverse=True)]
    batches = sorted_batches(sources, tokens, sentences, workers)
    assert [source for batch in batches for source in batch] == sources
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= sentences and len(batch) * len(batch[0]) <= tokens)


@settings(max_examples=8)
@given(st.randoms(use_true_random=True), st.integers(7, 99), st.integers(1, 3), st.floats(0, 1))
def test_shards_and_workers_do_not_change_a_filters_output(folder, chance, size, workers, keep):
    pairs = chance.choices([*sample_pairs("train"), *sample_pairs("other"), ("", "")], k=300)
    files = write_pairs(folder / "pool", pairs)
    like = write_lines(folder / "like", [source for source, _ in sample_pairs("valid")])

    def outputs(shard, workers):
        with tempfile.TemporaryDirectory() as output:
            with mock.patch.object(DomainFilter, "shard_pairs", (shard, shard)):
                filter_domain(*files, output, like_src=like, keep=keep, workers=workers)
            return filter_outputs(Path(output))

    assert outputs(size, workers) == outputs(300, 1)


@given(
    st.integers(1, 60), st.integers(1, 9), st.integers(1, 40), st.integers(1, 4), st.integers(1, 3)
)
def test_processes_share_the_batches_of_one(folder, pairs, size, bucket, ranks, each):
    files = write_pairs(folder / "numbers", [(str(n), str(n)) for n in range(pairs)])
    corpus = Corpus(CorpusFiles("numbers", *files))

    def stream():
        def prepare(name, drawn):
            return [([int(source)], [0, int(target)]) for source, target in drawn]

        return BatchStream([corpus], prepare, BatchSize(size, "sents"), bucket, seed=1)

    alone, shared = stream(), [stream() for _ in range(ranks)]
    for _ in range(5):
        shares = [batch for rank in range(ranks) for batch in shared[rank].take(each, rank, ranks)]
        assert sorted(shares) == sorted(alone.take(each * ranks))


@pytest.fixture(scope="module")
def subwords():
    model = learn_sentencepiece(
        [text for pair in sample_pairs("valid") for text in pair], 99, "bpe"
    )
    return Subwords("sentencepiece", model, SentencePiece(model, {}).pieces())


SHAPES = st.integers(1, 4).flatmap(
    lambda heads: st.builds(
        Shape,
        hidden_size=st.integers(2, 6).map(lambda half: 2 * half * heads),
        heads=st.just(heads),
        transformer_ff=st.integers(3, 40),
        enc_layers=st.integers(1, 3),
        dec_layers=st.integers(1, 3),
        pos_ffn_activation_fn=st.sampled_from(["relu", "gelu", "silu", "gated-gelu"]),
        post_norm=st.booleans(),
    )
)


@settings(max_examples=25)
@given(
    shape=SHAPES,
    trans_layers=st.integers(0, 2),
    is_rms=st.booleans(),
    epsilon=st.sampled_from([1e-12, 1e-5, 0.1]),
    scales=st.tuples(*[st.sampled_from([0.5, 1.0])] * 2),
    buckets=st.sampled_from([0, 8, 32]),
)
def test_any_architecture_exports_with_the_scores_of_torch(
    folder, subwords, shape, trans_layers, is_rms, epsilon, scales, buckets
):
    model, noise = new_model(shape, subwords, ["en", "de"], 0), np.random.default_rng(0)
    arrays = model.trained.arrays
    if buckets:
        arrays = {name: array for name, array in arrays.items() if "positions" not in name}
        for side in ("encoder", "decoder"):
            arrays[f"{side}.relative_bias"] = noise.standard_normal((buckets, shape.heads), "f")
    kept = {name: a for name, a in arrays.items() if not (is_rms and name.endswith("norm.bias"))}
    shaken = map_tied(kept, lambda n: kept[n] + 0.1 * noise.standard_normal(kept[n].shape, "f"))
    changes = {
        "rms_norm": is_rms,
        "norm_epsilon": epsilon,
        "relative_max_distance": buckets or None,
    }
    changes |= dict(zip(("attention_scale", "output_scale"), scales, strict=True))
    weights = Weights(replace(model.trained.architecture, **changes), shaken)
    backbone = Backbone("random", model=replace(model, trained=weights))
    trans = random_trans(weights, trans_layers) if trans_layers else {}
    output = folder / "export"
    probes = export_module(
        TransModule(backbone.reference, EN_DE, trans), backbone, output, "float32"
    )
    results = ctranslate2.Translator(str(output)).score_batch(probes.sources, probes.targets)
    found = [score for result in results for score in result.log_probs]
    assert found == pytest.approx(probes.scores, abs=1e-3)
