import csv
import importlib
import os
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sys.executable).parent
T5_SMALL = "google-t5/t5-small"
WORDS = ["red", "blue", "green", "cat", "dog", "bird", "runs", "sleeps", "sings", "here"]
# The toy task: a fixed word for each word.
LEXICON = dict(zip(WORDS, WORDS[3:] + WORDS[:3], strict=True))
# en-de/base is far from a tie here, as test_arithmetic.py checks.
PLAIN, PLAIN_IN_GERMAN = "The house is small.", "Das Haus ist klein."
FLOAT32_TIE = 2e-5  # logits this near can swap places when sums run in another order
_MAINS = {
    "onmt_train": "onmt.bin.train",
    "onmt_translate": "onmt.bin.translate",
    "onmt_build_vocab": "onmt.bin.build_vocab",
    "onmt_release_model": "onmt.bin.release_model",
    "onmt_average_models": "onmt.bin.average_models",
    "onmt_modular": "onmt_modular.app.cli",
}


def run(command, *arguments):
    """A command's own `main`, in this process, which saves importing torch each time."""
    with mock.patch.object(sys, "argv", [command, *map(str, arguments)]):
        try:
            importlib.import_module(_MAINS[command]).main()
        except SystemExit as stop:
            if stop.code:
                raise


def refusal(command, *arguments):
    """The one message with which a command refuses."""
    with pytest.raises(SystemExit) as stop:
        run(command, *arguments)
    assert isinstance(stop.value.code, str) and "\n" not in stop.value.code
    return stop.value.code


def spawn(command, *arguments, check=True, **options):
    """The installed script, in a process of its own."""
    done = subprocess.run(
        [SCRIPTS / command, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def spawn_two_processes(config, nodes=1, program=("-m", "onmt.bin.train")):
    """`onmt_train`, or a program like it, under torchrun on loopback.

    As two nodes, both have the local rank 0.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["--nnodes", nodes, "--nproc-per-node", 2 // nodes, "--master-port", port]
    launcher += ["--master-addr", "127.0.0.1", *program, "-config", config]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}

    def launch(node):
        spawn("torchrun", "--node-rank", node, *launcher, env=environment, timeout=300)

    with ThreadPoolExecutor(nodes) as launchers:
        list(launchers.map(launch, range(nodes)))


def is_close(found, expected):
    """Whether int8 gave about the text of float32. It rounds differently on each kind of CPU."""
    return SequenceMatcher(None, found, expected, autojunk=False).ratio() >= 0.85


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return Path(path).read_bytes().decode().split("\n")[:-1]


def write_toy_corpus(folder):
    generator = random.Random(0)
    sentences = {" ".join(generator.sample(WORDS, generator.randint(2, 5))): 0 for _ in range(900)}
    sentences = list(sentences)
    parts = {"test": sentences[:30], "valid": sentences[30:60], "train": sentences[60:]}
    for name, sources in parts.items():
        targets = [" ".join(LEXICON[word] for word in line.split()) for line in sources]
        write_lines(folder / f"{name}.src", sources)
        write_lines(folder / f"{name}.tgt", targets)
    return folder


def corpus(folder, name, **more):
    return {"path_src": f"{folder}/{name}.src", "path_tgt": f"{folder}/{name}.tgt", **more}


def toy_config(folder, backbone, toy_data, **changes):
    """The short config. A change to None removes that key."""
    settings = {
        "backbone": backbone,
        "src_lang": "en",
        "tgt_lang": "de",
        "data": {"toy": corpus(toy_data, "train"), "valid": corpus(toy_data, "valid")},
        "save_model": str(folder / "model"),
        "train_steps": 4,
        "batch_size": 256,
    } | changes
    folder.mkdir(exist_ok=True)
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({k: v for k, v in settings.items() if v is not None}))
    return path


def trans_of(path):
    from onmt_modular.weights.stored.checkpoint import Checkpoint

    return Checkpoint.load(path).module.trans


def largest_difference(first, second):
    return max(np.abs(first[name] - second[name]).max() for name in first)


def random_trans(weights, layers=1, seed=0):
    """A Trans that changes the model, in every one of its tensors."""
    from onmt_modular.weights.trans import initial_trans

    generator = np.random.default_rng(seed)
    return {
        name: array + 0.02 * generator.standard_normal(array.shape, np.float32)
        for name, array in initial_trans(weights, layers, "random", seed).items()
    }


def random_examples(tokenizer, lengths, seed=0):
    generator = random.Random(seed)

    def ids(length):
        return [generator.randrange(3, 150) for _ in range(length)]

    return [
        ([*ids(source), tokenizer.end_id], [tokenizer.start_id, *ids(target), tokenizer.end_id])
        for source, target in lengths
    ]


def stock_config(folder, toy_data, **changes):
    settings = {
        "data": {"toy": corpus(toy_data, "train", weight=1)},
        "save_data": str(folder / "data"),
        "src_vocab": str(folder / "vocab"),
        "share_vocab": True,
        "overwrite": True,
        "encoder_type": "transformer",
        "decoder_type": "transformer",
        "position_encoding": True,
        "self_attn_type": "scaled-dot",
        "layers": 1,
        "hidden_size": 16,
        "word_vec_size": 16,
        "transformer_ff": 16,
        "heads": 2,
        "train_steps": 3,
        "num_workers": 0,
        "bucket_size": 256,
        "seed": 7,
        "save_model": str(folder / "stock"),
    }
    (folder / "stock.yaml").write_text(yaml.safe_dump(settings | changes))
    return folder / "stock.yaml"


def narrowest_choice(folder, line):
    """The least lead of the best piece over the second, in an export's greedy translation."""
    import ctranslate2

    from onmt_modular import Translator

    translate_batch, leads = ctranslate2.Translator.translate_batch, []

    def recording(engine, *arguments, **options):
        with_logits = options | {"return_logits_vocab": True, "asynchronous": False}
        for result in translate_batch(engine, *arguments, **with_logits):
            ranked = (np.sort(np.array(logits), axis=None) for logits in result.logits[0])
            leads.extend(logits[-1] - logits[-2] for logits in ranked)
        return translate_batch(engine, *arguments, **options)

    with mock.patch.object(ctranslate2.Translator, "translate_batch", recording):
        Translator(folder, beam=1).translate([line])
    return min(leads)


def assert_both_translators_agree(model, source, tmp_path):
    from onmt_modular import Translator

    assert_both_engines_score_alike(model)
    run("onmt_modular", "export", model, "-o", tmp_path / "ct2", "-q", "float32")
    run(
        "onmt_translate",
        "-model",
        model,
        "-src",
        source,
        "-output",
        tmp_path / "out",
        "-beam_size",
        1,
    )
    found = Translator(tmp_path / "ct2", beam=1).translate(lines_of(source))
    assert any(found)
    # A random model makes so many choices that one can be a tie, on some CPU, even in float32.
    compared = zip(lines_of(source), found, lines_of(tmp_path / "out"), strict=True)
    differing = [(line, ours, theirs) for line, ours, theirs in compared if ours != theirs]
    assert len(differing) <= 1, differing
    for line, *_ in differing:
        assert narrowest_choice(tmp_path / "ct2", line) < FLOAT32_TIE, differing


def sample_pairs(part):
    """The demo's model-written text: `train`, `valid` and `test` on beekeeping, and `other`."""
    folder = ROOT / "onmt_modular/recipes/sample"
    return list(zip(lines_of(folder / f"{part}.en"), lines_of(folder / f"{part}.de"), strict=True))


def write_pairs(stem, pairs):
    sides = zip(("src", "tgt"), zip(*pairs, strict=True), strict=True)
    return [write_lines(stem.with_suffix(f".{side}"), lines) for side, lines in sides]


def score_rows(folder):
    with open(folder / "scores.tsv", newline="") as table:
        return list(csv.DictReader(table, delimiter="\t"))


def kept_pairs(folder):
    return list(zip(lines_of(folder / "kept.src"), lines_of(folder / "kept.tgt"), strict=True))


def filter_outputs(folder):
    return [(folder / name).read_bytes() for name in ("kept.src", "kept.tgt", "scores.tsv")]


class ZooServer(ThreadingHTTPServer):
    """Serves a folder on loopback, and records what is asked for."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requested = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        super().do_GET()

    def log_message(self, *arguments):
        pass


def assert_both_engines_score_alike(model):
    """Random models have ties between pieces, so the scores count and not the words."""
    from onmt_modular.translation.engine_pool import EnginePool
    from onmt_modular.translation.settings import Settings

    scores = []
    for name in ("ct2", "torch"):
        settings = Settings(quantization="float32", engine=name, prune=False)
        engine = EnginePool(settings).engine(str(model))
        lines = [" ".join(WORDS[first : first + 4]) for first in range(4)]
        sources = [tuple(engine.pipeline.tokenizer.source_pieces(line)) for line in lines]
        scores.append([engine.search([source])[0][0].score for source in sources])
    np.testing.assert_allclose(*scores, atol=1e-3)
