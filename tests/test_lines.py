import gzip
import lzma

import pytest

from onmt_modular import ModularError
from onmt_modular.formats.lines import line_writer, read_lines, read_pairs

TEXT = "Grüße\n\n \n日本\n"
LINES = ["Grüße", "", " ", "日本"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean", TEXT.encode()),
        ("no final line feed", TEXT[:-1].encode()),
        ("crlf", TEXT.replace("\n", "\r\n").encode()),
        ("utf-8 bom", TEXT.encode("utf-8-sig")),
        ("utf-16", TEXT.replace("\n", "\r\n").encode("utf-16")),
        ("utf-16 big-endian", f"\ufeff{TEXT}".encode("utf-16-be")),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("a.xz", lzma.compress(TEXT.encode("utf-16"))),
    ],
)
def test_files_as_users_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(read_lines(tmp_path / name)) == LINES


@pytest.mark.parametrize("inner", ["\r", "\u2028", "\u0085", "\f", "\v"])
def test_only_a_line_feed_ends_a_line(tmp_path, inner):
    (tmp_path / "a").write_bytes(f"a{inner}b\n".encode())
    assert list(read_lines(tmp_path / "a")) == [f"a{inner}b"]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a", lambda: b"a\rb\r", "carriage return"),
        ("a", lambda: b"a line\r" * 300_000, "carriage return"),
        ("a", lambda: b"ok\n" * 400_000 + "Grüße\n".encode("latin-1"), "line 400001: .*`encoding`"),
        ("a", lambda: "ab\n".encode("utf-16-le"), "line 1: .*UTF-16"),
        ("a", lambda: b"ok\n" + b"x" * 10_000_000, "line 2: longer than"),
        ("a.gz", lambda: gzip.compress(b"text\n" * 100)[:-9], "damaged"),
        ("a.gz", lambda: b"plain text\n", "a.gz: "),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, make, message):
    (tmp_path / name).write_bytes(make())
    with pytest.raises(ModularError, match=message) as error:
        list(read_lines(tmp_path / name))
    assert str(tmp_path / name) in str(error.value)


def test_a_named_encoding(tmp_path):
    (tmp_path / "a").write_bytes("Grüße €\n".encode("cp1252"))
    assert list(read_lines(tmp_path / "a", "windows-1252")) == ["Grüße €"]


def test_characters_and_line_ends_across_blocks(tmp_path):
    lines = [f"ü{number}日" for number in range(300_000)]
    (tmp_path / "a").write_bytes("\r\n".join(lines).encode())
    assert list(read_lines(tmp_path / "a")) == lines


def test_unequal_files_are_refused_with_both_counts(tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n4\n")
    (tmp_path / "b").write_text("1\n2\n")
    with pytest.raises(ModularError, match=r"a has 4 lines but .*b has 2"):
        list(read_pairs(tmp_path / "a", tmp_path / "b"))


def test_an_output_is_replaced_only_when_complete(tmp_path):
    (tmp_path / "out").write_text("earlier\n")
    (tmp_path / "out").chmod(0o600)
    with pytest.raises(KeyboardInterrupt), line_writer(tmp_path / "out") as writer:
        writer.write(["half"])
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier\n"]
    with line_writer(tmp_path / "out") as writer:
        writer.write(["whole"])
    assert (tmp_path / "out").read_text() == "whole\n"
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_a_gz_output_is_compressed(tmp_path):
    with line_writer(tmp_path / "out.gz") as writer:
        writer.write(LINES)
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()).decode() == TEXT


def test_a_stream_that_stands_for_a_log_is_not_emptied(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log, line_writer(f"/dev/fd/{log.fileno()}") as writer:
        writer.write(["new"])
    assert (tmp_path / "log").read_text() == "earlier\nnew\n"


def test_a_writer_clears_the_draft_of_a_killed_run_but_not_that_of_a_live_one(tmp_path):
    (tmp_path / ".partial-0123abcd-out").mkdir()
    with line_writer(tmp_path / "out") as slow:
        slow.write(["slow"])
        with line_writer(tmp_path / "out") as quick:
            quick.write(["quick"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow\n"]
