"""`onmt_modular`. Commands parse, call the library and print; each imports what it needs."""

import atexit
import gc

import click

from onmt_modular.app.cli import filters, models, zoo
from onmt_modular.errors import exit_on_error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="onmt-modular")
def command() -> None:
    """One frozen translation model, many small domain modules. Train them with onmt_train.

    MODEL is a checkpoint, an exported folder, a zoo name (en-de/law), a bare backbone
    (en-de/base), or en-de/auto, which picks a module for each line.
    """


for module in (models, filters, zoo):
    for each in module.COMMANDS:
        command.add_command(each)


def main() -> None:
    # The collector's sweeps over freshly imported libraries, and at exit, slow short commands.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with exit_on_error():
        command()
