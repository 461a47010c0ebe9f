"""Each long command, killed at a random point or short of disk, and then run again.

A kill comes just before one of the command's changes to the disk. A limit on the size of files
stands for a full disk. INTERRUPTIONS sets how many of each there are.
"""

import hashlib
import multiprocessing
import os
import random
import re
import resource
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import pytest
from helpers import ZooServer, run, toy_config, write_lines

from onmt_modular import publish
from onmt_modular.weights.stored.checkpoint import Checkpoint

TRIES = int(os.environ.get("INTERRUPTIONS", 2))
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "onmt.bin.train",
        "torch._dynamo",
        "ctranslate2.specs",
        "onmt_modular.recipes.publishing.publish",
        "pytest",
    ]
)


def child(command, folder, kill_at, largest_file, reply):
    changes, own = count(), os.getpid()

    def before(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_change = writes or event in ("os.rename", "os.remove", "os.rmdir")
        is_own = is_change and str(folder) in str(arguments[0]) and os.getpid() == own
        if is_own and next(changes) == kill_at:
            os.kill(own, signal.SIGKILL)

    os.environ["ONMT_MODULAR_CACHE"] = str(folder / "cache")
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    sys.addaudithook(before)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        run(*command)
        reply.send(next(changes))
    except SystemExit as stop:
        reply.send(stop.code)
    except Exception as error:
        reply.send(f"A traceback: {error!r}")


def attempt(command, folder, kill_at=None, largest_file=resource.RLIM_INFINITY):
    """The number of changes, or the command's message, or None if it was killed."""
    received, reply = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=child, args=(command, folder, kill_at, largest_file, reply))
    process.start()
    process.join()
    return received.recv() if received.poll() else None


def contents(folder):
    """Of the files that a user or a later command would open."""

    def content(path):
        if path.suffix == ".pt":  # it also holds how long training took
            return b"".join(a.tobytes() for _, a in sorted(Checkpoint.load(path).trained.items()))
        if path.name == "index.json":
            return re.sub(rb'"published": ".*"', b"", path.read_bytes())
        return path.read_bytes()

    waiting = re.compile(r"\.partial-\w{8}-[^/]+/\.previous-")  # a folder that is being replaced
    names = {path: waiting.sub("", str(path.relative_to(folder))) for path in folder.rglob("*")}
    return {
        name: hashlib.sha256(content(path)).digest()
        for path, name in names.items()
        if path.is_file() and "/." not in f"/{name}" and path.suffix != ".lock"
    }


@pytest.fixture(scope="module")
def commands(tmp_path_factory, backbones, checkpoint, toy_data, mixed):
    """For each, an earlier command that wrote the same outputs, and the one to interrupt."""
    home = tmp_path_factory.mktemp("interrupted")
    work, source, target = home / "work", toy_data / "test.src", toy_data / "test.tgt"
    short, output = write_lines(home / "short", ["red cat"]), ("-o", work / "out")
    publish(checkpoint, "en-de/toy", home / "zoo")

    def training(name, backbone, **options):
        options |= {"save_model": str(work / "model"), "train_steps": 6, "save_checkpoint_steps": 2}
        config = toy_config(home / name, backbone, toy_data, dropout=0.1, overwrite=True, **options)
        return ["onmt_train", "-config", config], ["-seed", 5]

    small = {"hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1, "src_vocab_size": 50}
    like, place = ("--like-src", mixed.like[0]), ("--name", "en-de/x", "--zoo", work / "zoo")
    server = ZooServer(home / "zoo")
    ours = {
        "translate": (
            ["translate", checkpoint, "-i", source, *output],
            ["-i", short, "-q", "float32"],
        ),
        "export": (["export", checkpoint, *output], ["-q", "float32"]),
        "align": (["align", checkpoint, source, target, *output], ["--mutual"]),
        "evaluate": (
            ["evaluate", checkpoint, "--test", "t", short, short, "--json", work / "out"],
            ["--beam", 1],
        ),
        "filter domain": (
            ["filter", "domain", *mixed.files, *like, *output],
            ["--text", "--like-tgt", short],
        ),
        "filter quality": (
            ["filter", "quality", source, target, "--forward", checkpoint, *output],
            ["--method", "levenshtein"],
        ),
        "zoo add": (["zoo", "add", checkpoint, *place], ["--summary", "Earlier"]),
    }
    found = {name: (["onmt_modular", *words], more) for name, (words, more) in ours.items()} | {
        "onmt_train": training("module", backbones["t5"]),
        "onmt_train, whole": training("whole", "random", **small),
        "onmt_translate": (
            ["onmt_translate", "-model", checkpoint, "-src", source, "-output", work / "out"],
            ["-src", short],
        ),
    }
    pairs = {name: (words + more, words) for name, (words, more) in found.items()}
    fetching = ("en-de/toy", "--zoo", server.address)
    pairs["zoo get"] = [["onmt_modular", "zoo", verb, *fetching] for verb in ("info", "get")]
    yield work, pairs
    server.stop()


@pytest.mark.parametrize(
    "name",
    [
        *("onmt_train", "onmt_train, whole", "onmt_translate", "translate", "export", "align"),
        *("evaluate", "filter domain", "filter quality", "zoo add", "zoo get"),
    ],
)
def test_nothing_is_damaged_and_running_again_finishes_the_job(commands, name, tmp_path):
    work, (earlier, command) = commands[0], commands[1][name]
    shutil.rmtree(work, ignore_errors=True)
    assert isinstance(attempt(earlier, work), int)
    before, kept = contents(work), shutil.copytree(work, tmp_path / "earlier")
    changes, wanted = attempt(command, work), contents(work)
    assert wanted != before
    largest = max(Path(work, n).stat().st_size for n in wanted if wanted[n] != before.get(n))
    chance = random.Random(name)
    kills = [{"kill_at": at} for at in chance.sample(range(changes), min(changes, TRIES))]
    sizes = [{"largest_file": int(largest ** chance.uniform(0.5, 0.99))} for _ in range(TRIES // 2)]
    for trouble in kills + sizes:
        shutil.rmtree(work)
        shutil.copytree(kept, work)
        ended = attempt(command, work, **trouble)
        if "kill_at" in trouble:
            assert ended is None
        else:
            assert ended.startswith("Error: /") and "File too large" in ended
        left = contents(work)
        # `overwrite` deletes the earlier run, once the first checkpoint of the new one is whole.
        first = "model_step_2.pt"
        is_replaced = first in wanted and left.get(first) == wanted[first]
        assert is_replaced or left.keys() >= before.keys(), trouble
        assert all(left[n] in (before.get(n), wanted.get(n)) for n in left), trouble
        assert isinstance(attempt(command, work), int)
        # A kill just after a draft took its place can leave the folder, with its empty lock.
        drafts = [path for path in work.rglob(".partial-*/*") if path.suffix != ".lock"]
        assert contents(work) == wanted and not drafts, trouble
