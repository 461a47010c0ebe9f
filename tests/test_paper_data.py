"""The download script, with a fake `mtdata` command."""

import os

from helpers import ROOT, spawn

from onmt_modular.formats.lines import read_lines, read_pairs

MTDATA = """#!/bin/sh
case "$2" in
  *setimes*) printf 'good\\tiyi\\n'; exit 1;;
  *-eng-deu) echo 'valid\tgültig';;
  *crawl-20*) echo "Satz $2";;
  *) seq 4100 | sed 's/.*/Satz &\tline &/'; printf 'Satz 1\\tagain\\n';;
esac
"""


def test_corpora_are_written_as_the_configs_name_them(tmp_path):
    (tmp_path / "mtdata").write_text(MTDATA)
    (tmp_path / "mtdata").chmod(0o755)
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}}
    script, data = ROOT / "tools/data/download_paper_data.py", tmp_path / "data/paper"
    done = spawn("python", script, "en-de", "law", "mono-de", "en-tr", check=False, **options)

    def pairs(name):
        return list(read_pairs(data / f"{name}.de.gz", data / f"{name}.en.gz"))

    assert pairs("en-de/valid") == [("gültig", "valid")]
    assert pairs("en-de/train")[0] == ("Satz 1", "line 1")
    law = [pairs(f"law/{split}") for split in ("train", "valid", "test")]
    assert [len(part) for part in law] == [100, 2000, 2000]
    assert len({source for part in law for source, _ in part}) == 4100
    assert len(list(read_lines(data / "mono/train.de.gz"))) == 6
    assert "could not fetch OPUS-setimes" in done.stderr and not list(data.glob("en-tr/*"))
