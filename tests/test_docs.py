"""The manual's configs, commands and Python, run page by page on a small sample.

Pretrained models are swapped for tiny ones, and steps are cut to two.
"""

import gzip
import re
import shlex
from xml.sax.saxutils import escape

import pytest
import uvicorn
from helpers import ROOT, T5_SMALL, is_close, run, sample_pairs, spawn

from onmt_modular.training import option_table

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
TINY = "hidden_size: 16\nheads: 2\ntransformer_ff: 16\nlayers: 1\nsrc_vocab_size: 200"
# These install, need the real corpora, or have tests of their own with other processes.
ELSEWHERE = re.compile(
    r"make |python -m tools|for domain|.*yaml_configs/|.*Helsinki-NLP|.*--cluster|torchrun |curl "
    r"|\. \.venv|onmt_modular translate en-de/product|onmt_modular adapt .*--from"
)


def blocks(text):
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def write_samples(text, folder):
    """Every text file that the page names."""
    pairs = sample_pairs("valid")[:6]
    for name in set(re.findall(r"(?<![\w/.-])[\w-]+\.(?:(?:en|de)(?:\.gz)?|tmx)\b", text)):
        content = "".join(f"{pair['.de' in name]}\n" for pair in pairs)
        if name.endswith(".tmx"):
            unit = '<tu><tuv lang="en"><seg>{}</seg></tuv><tuv lang="de"><seg>{}</seg></tuv></tu>'
            content = f"<tmx>{''.join(unit.format(*map(escape, pair)) for pair in pairs)}</tmx>"
        pack = gzip.compress if name.endswith(".gz") else bytes
        (folder / name).write_bytes(pack(content.encode()))
    (folder / "gold.txt").write_text("0-0\n" * len(pairs))


@pytest.mark.parametrize("page", [name for name, path in PAGES.items() if blocks(path.read_text())])
def test_a_page_can_be_followed(page, backbones, berts, checkpoint, tmp_path, monkeypatch):
    text = re.sub(r"(train_steps: |_step_)\d+", r"\g<1>2", PAGES[page].read_text())
    text = re.sub(
        r"google-bert/[\w-]+", berts["alignment_bert"], text.replace(T5_SMALL, backbones["t5"])
    )
    text = text.replace("backbone: random\n", f"backbone: random\n{TINY}\n").replace(
        "epochs: 2", "epochs: 1"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    write_samples(text, tmp_path)
    if "# law.yaml" not in text:  # it builds on the page that has this config
        (tmp_path / "runs").mkdir()
        (tmp_path / "runs/law_step_2.pt").write_bytes(checkpoint.read_bytes())
    for kind, content in blocks(text):
        if kind == "yaml":
            (tmp_path / content.split()[1]).write_text(content)
    for kind, content in blocks(text.replace("--port 8000", "--port 0")):
        if kind == "python":
            exec(content)
        for line in content.replace("\\\n", "").splitlines() if kind == "sh" else ():
            if not ELSEWHERE.match(line):
                run(*(words := shlex.split(line, comments=True)))
                outputs = [
                    words[at + 1] for at, word in enumerate(words) if word in ("-o", "-output")
                ]
                assert all((tmp_path / output).exists() for output in outputs)


def test_the_readme_shows_a_real_translation():
    pattern = r'\$ echo "(.*)" \| onmt_modular (.*)\n(.*\n)'
    [(line, arguments, shown)] = re.findall(pattern, PAGES["README.md"].read_text())
    assert spawn("onmt_modular", *arguments.split(), "-q", "float32", input=line).stdout == shown
    assert is_close(spawn("onmt_modular", *arguments.split(), input=line).stdout, shown)


def test_every_training_option_is_documented():
    manual = "".join(path.read_text() for path in PAGES.values())
    fixed = {*option_table.FIXED_OPTIONS, *option_table.FIXED_NEW_MODEL_OPTIONS}
    wanted = option_table.ALL_OPTIONS.keys() - fixed
    wanted -= {"world_size", "word_vec_size", "tensorboard_log_dir"}
    assert not [name for name in wanted if f"`{name}`" not in manual]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
