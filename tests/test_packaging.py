"""The wheel in new environments: the full install, the light one, and Python 3.13."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from helpers import PLAIN, PLAIN_IN_GERMAN, ROOT, T5_SMALL, is_close, lines_of, toy_config

pytestmark = pytest.mark.packaging

LIGHT_INSTALL_MAX_BYTES = 500_000_000


class Environment:
    """A new Python environment, whose programs run in `folder`, away from the repository."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "env"
        self.options = {"cwd": folder, "text": True, "env": os.environ.copy()}
        self.options["env"].pop("PYTHONPATH", None)

    def create_venv(self):
        subprocess.run([sys.executable, "-m", "venv", self.prefix], check=True)

    def command(self, program, *arguments):
        scripts = self.prefix / Path(sys.executable).parent.name
        return [scripts / program, *map(str, arguments)]

    def call(self, *words):
        done = subprocess.run(self.command(*words), input="", capture_output=True, **self.options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *words):
        done = subprocess.run(self.command(*words), input="", capture_output=True, **self.options)
        assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr

    def has(self, module):
        code = f"from importlib.util import find_spec; print(bool(find_spec('{module}')))"
        return self.call("python", "-c", code) == "True\n"

    def site_packages(self):
        code = "import sysconfig; print(sysconfig.get_path('purelib'))"
        return Path(self.call("python", "-c", code).strip())

    def size(self):
        return sum(
            Path(folder, name).lstat().st_size
            for folder, _, names in os.walk(self.prefix)
            for name in names
        )


@pytest.fixture
def environment(tmp_path, empty_cache):
    (tmp_path / "in").write_text(f"{PLAIN}\n")
    environment = Environment(tmp_path)
    yield environment
    shutil.rmtree(environment.prefix, ignore_errors=True)  # up to several gigabytes


def copy_source(destination):
    left_out = shutil.ignore_patterns(".*", "runs", "data", "build", "*.egg-info")
    return shutil.copytree(ROOT, destination, ignore=left_out)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel built from the source archive. Its source is deleted, so it must hold everything."""
    folder = tmp_path_factory.mktemp("wheel")
    source = copy_source(folder / "source")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source]
    subprocess.run(build, check=True, capture_output=True)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def check_translates(call, model):
    translate = ("onmt_modular", "translate", model, "-i", "in")
    assert call(*translate, "-q", "float32") == f"{PLAIN_IN_GERMAN}\n"
    assert is_close(call(*translate), f"{PLAIN_IN_GERMAN}\n")


def check_filters_and_verifies(call, mixed):
    like = ("--like-src", mixed.like[0], "--keep", 20)
    assert "Kept 20 of" in call("onmt_modular", "filter", "domain", *mixed.files, *like, "-o", "a")
    judged = ("a/kept.src", "a/kept.tgt", "--forward", "en-de/base", "-o", "b")
    assert "of 20 pairs" in call("onmt_modular", "filter", "quality", *judged)
    assert call("onmt_modular", "zoo", "verify", "en-de/law") == "en-de/law: ok\n"


def check_trains_whole_models(environment, train, bart, berts, toy_data):
    """BART's tokenizer is read by `transformers`, whose version differs between the installs."""
    for backbone, options in [(bart, {"train_backbone": True}), (None, berts)]:
        config = toy_config(environment.folder, backbone, toy_data, overwrite=True, **options)
        environment.call(*train, "-config", config)
        translation = environment.call("onmt_modular", "translate", "model_step_4.pt", "-i", "in")
        assert translation.endswith("\n")


def test_the_full_install_trains_translates_and_uninstalls(
    environment, wheel, tmp_path, backbones, berts, mixed, toy_data
):
    """Here pip resolves OpenNMT-py's own set of versions."""
    call = environment.call
    environment.create_venv()
    call("pip", "install", "--quiet", "--no-compile", wheel)
    probe = (
        "import importlib.util; importlib.util.find_spec('onmt'); import onmt, torch;"
        "print(torch.__version__[:3], 'modular' in onmt.encoders.str2enc)"
    )
    assert call("python", "-c", probe) == "2.2 True\n"
    assert call("python", "-c", f"import onmt_modular.plugin; {probe}") == "2.2 True\n"

    call("onmt_train", "-config", toy_config(tmp_path, T5_SMALL, toy_data, learning_rate=1e-5))
    call("onmt_translate", "-model", "model_step_4.pt", "-src", "in", "-output", "out")
    assert lines_of(tmp_path / "out") == [PLAIN_IN_GERMAN]
    check_translates(call, "model_step_4.pt")
    check_translates(call, "en-de/base")
    check_trains_whole_models(environment, ["onmt_train"], backbones["bart"], berts, toy_data)
    check_filters_and_verifies(call, mixed)
    site_packages = environment.site_packages()
    assert (site_packages / "onmt_modular/app/server/page/index.html").is_file()
    assert (site_packages / "onmt_modular/recipes/sample/train.en").is_file()
    call("python", "-c", "import onmt_modular.app.server, onmt_modular.evaluation.heat_map")

    def uninstall():
        call("pip", "uninstall", "--yes", "onmt-modular")
        assert call("python", "-c", probe) == "2.2 False\n"
        assert not list(site_packages.glob("*onmt_modular*.pth"))

    uninstall()
    call("pip", "install", "--quiet", "--no-deps", "--editable", copy_source(tmp_path / "source"))
    assert call("python", "-c", probe) == "2.2 True\n"
    assert "en-de/law" in call("onmt_modular", "zoo", "list")
    uninstall()


def test_the_light_install_translates_serves_and_filters(
    environment, wheel, tmp_path, mixed, toy_data
):
    call = environment.call
    environment.create_venv()
    call("pip", "install", "--quiet", "--requirement", ROOT / "dependencies/light.txt")
    call("pip", "install", "--quiet", "--no-deps", wheel)
    assert not environment.has("torch") and not environment.has("onmt")
    print(f"The light install takes {environment.size() / 1e6:.0f} MB.")
    assert environment.size() < LIGHT_INSTALL_MAX_BYTES

    check_translates(call, "en-de/base")
    check_filters_and_verifies(call, mixed)
    assert "en-de/law" in call("onmt_modular", "evaluate", "en-de/law", "--test", "t", "in", "in")

    serve = environment.command("onmt_modular", "serve", "--port", 0, "-q", "float32")
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **environment.options) as server:
        try:
            address = server.stdout.readline().split()[-1]
            asked = {"model": "en-de/base", "text": PLAIN}
            reply = requests.post(f"{address}/api/translate", json=asked, timeout=120).json()
            assert reply["translations"] == [PLAIN_IN_GERMAN]
            assert "<textarea" in requests.get(address, timeout=120).text
        finally:
            server.terminate()

    for needs_torch in (
        ["train", "-config", toy_config(tmp_path, T5_SMALL, toy_data)],
        ["demo"],
        ["align", "en-de/law", "in", "in"],
    ):
        assert "pip install ." in environment.refusal("onmt_modular", *needs_torch)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH")
def test_python_3_13_trains_without_opennmt(
    environment, wheel, tmp_path, backbones, berts, mixed, toy_data
):
    """torch comes from conda-forge too, because pip's is a CUDA build of several gigabytes."""
    call = environment.call
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", environment.prefix]
    packages = ["--override-channels", "-c", "conda-forge", "python=3.13", "pip", "pytorch-cpu"]
    subprocess.run(create + packages, check=True)
    call("pip", "install", "--quiet", "--no-compile", wheel)
    assert call("python", "--version").startswith("Python 3.13.")
    assert not environment.has("onmt") and not environment.has("pyonmttok")

    train = ["onmt_modular", "train"]
    call(*train, "-config", toy_config(tmp_path, T5_SMALL, toy_data, learning_rate=1e-5))
    check_translates(call, "model_step_4.pt")
    call("onmt_modular", "zoo", "add", "model_step_4.pt", "--name", "en-de/toy", "--zoo", "zoo")
    assert call("onmt_modular", "zoo", "verify", "--zoo", "zoo") == "en-de/toy: ok\n"
    check_trains_whole_models(environment, train, backbones["bart"], berts, toy_data)
    check_filters_and_verifies(call, mixed)
    assert "BLEU" in call("onmt_modular", "demo", "--steps", 2, "--backbone", backbones["t5"])

    stock_schedule = toy_config(tmp_path, T5_SMALL, toy_data, decay_method="noam", overwrite=True)
    assert "needs OpenNMT-py" in environment.refusal(*train, "-config", stock_schedule)
