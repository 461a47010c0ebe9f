"""Commands that run or convert models."""

import json
import sys
from itertools import chain
from typing import Any

import click

from onmt_modular.app.cli import options
from onmt_modular.app.cli.pair_command import PairCommand
from onmt_modular.errors import require
from onmt_modular.formats.lines import STANDARD_STREAM, line_writer
from onmt_modular.hardware import use_huge_pages
from onmt_modular.storage import refuse_clashes
from onmt_modular.zoo.catalog import ZooCatalog


@click.command()
@click.option("--steps", type=click.IntRange(1), help="Default: what the sample needs.")
@click.option("--backbone", default="google-t5/t5-small")
def demo(steps: int | None, backbone: str) -> None:
    """Filter, adapt and translate a small sample; print BLEU before and after."""
    require("torch", "The demo")
    from onmt_modular.recipes.demo import run_demo

    use_huge_pages()
    click.echo(run_demo(backbone, steps))


@click.command()
@click.argument("model")
@click.option("--input", "-i", "source", default=STANDARD_STREAM, metavar="FILE")
@click.option("--output", "-o", default=STANDARD_STREAM, metavar="FILE")
@click.option("--routes", metavar="FILE", help="Write each line's model here, or to /dev/stderr.")
@click.option("--report", metavar="FILE", help="Write scores and flags here, as .tsv or .html.")
@options.cluster
@options.encoding
@options.translator
def translate(model: str, **settings: Any) -> None:
    """Translate lines of text. The file - is standard input or output."""
    from onmt_modular.translation.translator import Translator

    use_huge_pages()
    files = {
        key: settings.pop(key)
        for key in ("source", "output", "routes", "report", "encoding", "cluster")
    }
    translator = Translator(None, **settings)
    if files["output"] == STANDARD_STREAM or not sys.stderr.isatty():
        summary = translator.translate_file(**files, model=model)
    else:
        from tqdm import tqdm

        with tqdm(unit=" lines", unit_scale=True, delay=1) as bar:
            summary = translator.translate_file(**files, model=model, progress=bar.update)
    if settings["checks"]:
        click.echo(summary, err=True)


@click.command()
@click.argument("model")
@click.option("--output", "-o", required=True, metavar="DIR")
@options.quantization
@options.backbone
@options.zoos
def export(model: str, output: str, **settings: Any) -> None:
    """Write a folder that plain CTranslate2 loads, checked against the torch model."""
    from onmt_modular.export.composing import export_model

    export_model(model, output, **settings)
    click.echo(output)


@click.command(cls=PairCommand)
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.tests(required=True)
@click.option("--json", "json_path", metavar="FILE", help="Write the scores as JSON too.")
@click.option("--heat-map", metavar="FILE", help="Draw them too, as .png, .svg or .pdf.")
@options.encoding
@options.translator
def evaluate(
    models: tuple[str, ...],
    tests: tuple[tuple[str, str, str], ...],
    json_path: str | None,
    heat_map: str | None,
    encoding: str,
    **settings: Any,
) -> None:
    """Score models on test sets, and compare each with the first."""
    from onmt_modular.evaluation import scores
    from onmt_modular.export.composing import model_files
    from onmt_modular.formats.memories import member_files

    if heat_map:
        require("matplotlib", "--heat-map")
    use_huge_pages()
    catalog = ZooCatalog(settings["zoos"])
    test_files = member_files(*(path for test in tests for path in test[1:]))
    files_of_models = (
        file for model in models for file in model_files(model, catalog, settings["backbone"])
    )
    refuse_clashes([STANDARD_STREAM], test_files)
    refuse_clashes([json_path, heat_map], chain(test_files, files_of_models))
    test_sets = options.read_tests(tests, models[0], encoding)
    report = scores.evaluate(models, test_sets, **settings)
    click.echo(report, err=json_path == STANDARD_STREAM)
    if json_path:
        with line_writer(json_path) as writer:
            writer.write([json.dumps(report.to_dict(), indent=1)])
    if heat_map:
        from onmt_modular.evaluation.heat_map import draw_heat_map

        draw_heat_map(report, heat_map)


@click.command()
@click.argument("model")
@options.corpus
@click.option("--output", "-o", default=STANDARD_STREAM, metavar="FILE", help="For the links.")
@click.option("--setting", type=click.Choice(["enc2trans", "enc2enc"]), default="enc2trans")
@click.option("--mutual", is_flag=True, help="Keep a link only if both words choose it.")
@click.option("--gold", metavar="FILE", help="Known links; prints the AER of both settings.")
@click.option("--gold-reversed", is_flag=True, help="Its links name the target word first.")
@click.option("--heat-map", metavar="FILE", help="Draw one pair's correlations in both settings.")
@click.option("--line", type=click.IntRange(1), default=1, help="The pair to draw.")
@options.encoding
@options.backbone
@options.zoos
def align(**settings: Any) -> None:
    """Link each source word to its most correlated target word, in Pharaoh format."""
    require("torch", "Word alignment")
    from onmt_modular.evaluation.align_files import align_files

    for setting, error_rate in align_files(**settings).items():
        click.echo(f"{setting}: {error_rate}", err=settings["output"] == STANDARD_STREAM)


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
@click.option(
    "--keep-loaded", type=click.IntRange(1), default=8, help="Backbones and exports to hold."
)
@options.translator
def serve(**settings: Any) -> None:
    """Serve an HTTP API and a web page, for these models or for those of the zoos."""
    from onmt_modular.app import server

    use_huge_pages()
    server.serve(**settings)


@click.command()
def compile_kernels() -> None:
    """Compile the CPU kernels now. Otherwise the first job that needs them does."""
    require("torch", "Compiling the kernels")
    from onmt_modular.recipes import compile_kernels as recipe

    recipe.compile_kernels()


COMMANDS = (demo, translate, export, evaluate, align, serve, compile_kernels)
