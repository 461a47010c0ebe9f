"""Inputs beyond the stated limits are refused, and memory does not follow those below them."""

import gzip
import json
import tracemalloc
import zipfile
from collections import deque

import pytest
from helpers import ZooServer, refusal

from onmt_modular import ModularError, Translator, align, limits
from onmt_modular.formats.lines import read_lines, read_pairs
from onmt_modular.formats.memories import pair_files
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo import downloads
from onmt_modular.zoo.routing_profile import RoutingProfile


@pytest.fixture
def small_archives(monkeypatch):
    monkeypatch.setattr(limits, "_ANY_ARCHIVE_BYTES", 1_000_000)


def test_text_that_unpacks_like_no_real_text_is_refused(tmp_path, small_archives):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"a\n" * 2_000_000))
    with pytest.raises(ModularError, match=r"bomb\.gz unpacks to over"):
        list(read_lines(tmp_path / "bomb.gz"))
    numbers = "".join(f"line {number}\n" for number in range(300_000))
    (tmp_path / "real.gz").write_bytes(gzip.compress(numbers.encode(), 1))
    assert len(list(read_lines(tmp_path / "real.gz"))) == 300_000


@pytest.mark.parametrize("load", [Checkpoint.load, RoutingProfile.load, Shortlist.load])
def test_so_is_such_a_model_file(load, checkpoint, tmp_path, small_archives):
    (path := tmp_path / "bomb").write_bytes(checkpoint.read_bytes())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/zeros", bytes(60_000_000))
    with pytest.raises(ModularError, match="unpacks to over"):
        load(path)


@pytest.mark.parametrize(
    ("size", "most_index_bytes", "message"),
    [(10, 999, "over 10 bytes"), (10**12, 999, "is listed with over"), (10, 9, "over 9 bytes")],
)
def test_a_zoo_cannot_send_more_than_it_lists(
    size, most_index_bytes, message, tmp_path, empty_cache, monkeypatch
):
    (tmp_path / "en-de/x").mkdir(parents=True)
    (tmp_path / "en-de/x/README.md").write_text("a" * 1000)
    entry = {
        "kind": "module",
        "summary": "",
        "files": {"README.md": {"sha256": "0" * 64, "size": size}},
    }
    (tmp_path / "index.json").write_text(
        json.dumps({"format_version": 1, "entries": {"en-de/x": entry}})
    )
    monkeypatch.setattr(downloads, "MAX_INDEX_BYTES", most_index_bytes)
    server = ZooServer(tmp_path)
    try:
        assert message in refusal("onmt_modular", "zoo", "info", "en-de/x", "--zoo", server.address)
    finally:
        server.stop()
    assert not any(path.stat().st_size for path in empty_cache.glob("downloads/*"))


def test_the_api_names_a_line_that_is_too_long(checkpoint):
    with pytest.raises(ModularError, match="Line 2: longer than 1,000,000"):
        Translator(checkpoint).translate(["red", "a" * 1_000_001])
    with pytest.raises(ModularError, match="Line 1: longer than 1,000,000"):
        list(align(checkpoint, [("red", "a" * 1_000_001)]))


def test_a_long_row_of_a_table_is_refused_or_marked(tmp_path):
    (tmp_path / "a.tsv").write_text(f"one\teins\n{'a' * 1_000_001}\tb\ntwo\tzwei\n")
    source, _ = pair_files(tmp_path / "a.tsv", None)
    assert list(read_lines(source, mark_long=True)) == ["one", "\0", "two"]
    with pytest.raises(ModularError, match="segment 2: longer than"):
        list(read_lines(source))


def test_a_po_file_is_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_modular.formats.po._LINES_AT_ONCE", 300)
    monkeypatch.setattr("onmt_modular.formats.lines._BLOCK_BYTES", 3000)
    peaks = []
    for entries in (300, 300, 3000):
        text = "".join(f'msgid "a {n}"\nmsgstr "b {n}"\n\n' for n in range(entries))
        (tmp_path / "a.po").write_text(text)
        tracemalloc.start()
        [last] = deque(read_pairs(*pair_files(tmp_path / "a.po", None)), 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert last == ("a 2999", "b 2999") and peaks[2] < 3 * peaks[1]


def test_later_parts_of_a_po_file_know_its_plural_forms(tmp_path, monkeypatch):
    monkeypatch.setattr("onmt_modular.formats.po._LINES_AT_ONCE", 2)
    header = 'msgid ""\nmsgstr "Language: pl\\nPlural-Forms: nplurals=3; plural=n%3;\\n"\n\n'
    entry = 'msgid "a{}"\nmsgid_plural "b"\nmsgstr[0] "x"\nmsgstr[1] "y"\nmsgstr[2] "z"\n\n'
    (tmp_path / "a.po").write_text(header + "".join(map(entry.format, range(3))))
    assert list(read_pairs(*pair_files(tmp_path / "a.po", None)))[-2:] == [("a2", "y"), ("b", "z")]
