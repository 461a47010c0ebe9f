"""The filters on other systems: with no fork, no torch, or a default integer of 32 bits."""

import os
import subprocess
import sys
from zlib import crc32

import numpy as np
import pytest
from filter_fixtures import start_method  # noqa: F401
from helpers import filter_outputs

from onmt_modular import ModularError, filter_domain, filter_quality
from onmt_modular.filtering.domain.ngrams import HashedNgrams
from onmt_modular.filtering.processes import local_pool
from onmt_modular.filtering.quality import lexicon
from onmt_modular.filtering.quality.surface_features import SurfaceFeatures

UNGUARDED_SCRIPT = """
import multiprocessing, sys
method, source, target, like, model, output = sys.argv[1:]
multiprocessing.set_start_method(method)
sys.modules.update(dict.fromkeys(["torch", "onmt", "transformers", "scipy"]))
print("started", flush=True)
from onmt_modular import filter_domain, filter_quality
kept = filter_domain(source, target, output + "/domain", like_src=like, keep=70, workers=2)
filter_quality(kept.source, kept.target, output + "/quality", forward=model, workers=2)
"""


def test_a_script_needs_no_main_guard_and_no_torch(mixed, checkpoint, tmp_path, start_method):  # noqa: F811
    kept = filter_domain(*mixed.files, tmp_path / "a", like_src=mixed.like[0], keep=70, workers=1)
    filter_quality(kept.source, kept.target, tmp_path / "b", forward=checkpoint, workers=1)
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    arguments = [start_method, *mixed.files, mixed.like[0], checkpoint, tmp_path]
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", "")
    assert filter_outputs(tmp_path / "domain") == filter_outputs(tmp_path / "a")
    assert filter_outputs(tmp_path / "quality") == filter_outputs(tmp_path / "b")


@pytest.mark.usefixtures("start_method")
def test_workers_are_processes_and_the_death_of_one_is_explained():
    with local_pool(lambda _: os.getpid(), 2) as submit:
        assert submit(None).result() != os.getpid()
    with pytest.raises(ModularError, match="worker was killed"), local_pool(os._exit, 2) as submit:
        submit(1).result()


class NumpyWith32BitDefault:
    """numpy as its version 1 is on Windows: integers have 32 bits unless a dtype is named."""

    def __getattr__(self, name):
        found = getattr(np, name)
        if name not in ("array", "asarray", "arange", "cumsum", "where"):
            return found

        def narrowed(*arguments, **keywords):
            result = found(*arguments, **keywords)
            given = [*arguments, *keywords.values()]
            is_named = any(each is np.int64 for each in given)
            is_inherited = any(getattr(each, "dtype", None) == np.int64 for each in given)
            is_default = result.dtype == np.int64 and not is_named and not is_inherited
            return result.astype(np.int32) if is_default else result

        return narrowed


def test_no_score_depends_on_numpys_default_integer(mixed, tmp_path, monkeypatch):
    def results(folder):
        filter_domain(*mixed.files, folder, like_src=mixed.like[0], workers=1)
        surface = SurfaceFeatures(mixed.pairs, ("en", "de"))
        return filter_outputs(folder), [surface.of(pair) for pair in mixed.pairs[:100]]

    wanted = results(tmp_path / "64")
    narrow = NumpyWith32BitDefault()
    assert narrow.array([1]).dtype == np.int32
    for name, module in list(sys.modules.items()):
        is_used = name.startswith(("onmt_modular.filtering", "onmt_modular.formats.indexed"))
        if is_used and hasattr(module, "np"):
            monkeypatch.setattr(module, "np", narrow)
    assert results(tmp_path / "32") == wanted

    first, second = (crc32(word) >> 12 for word in (b"queen", b"bee"))
    slot = ((first << 20 | second) * 0x2545F4914F6CDD1D % 2**64) >> 42
    assert lexicon._bigram_slots(lexicon.stem_ids("Queen bee")).tolist() == [slot]


def test_the_characters_that_are_words_by_themselves_stay_the_same():
    """Stored scores depend on them, and they come from text/scripts.py."""
    codes = [code for code in range(0x80, 0x10000) if not 0xD800 <= code < 0xE000]
    lengths = HashedNgrams.of("".join(f"{chr(code) * 2}\n" for code in codes).encode()).lengths
    wanted = [0xE00 <= c < 0x10C0 or 0x1780 <= c < 0x1800 or c >= 0x3000 for c in codes]
    assert (lengths == 3).tolist() == wanted
