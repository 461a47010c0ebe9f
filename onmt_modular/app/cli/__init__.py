"""The `onmt_modular` command line.

A command parses its arguments, calls the library and prints. It imports the library only when it
runs, so that the others start fast.
"""

import atexit
import gc

import click

from onmt_modular.app.cli import adapt, filters, models, train, zoo
from onmt_modular.errors import exit_on_error

# Sweeps over freshly imported libraries slow short commands, so the collector runs less often.
_ALLOCATIONS_PER_COLLECTION = 100_000


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="onmt-modular")
def command() -> None:
    """One frozen translation model, many small domain modules.

    MODEL is a checkpoint, an exported folder, a zoo name (en-de/law, or en-de/law@1 for one
    version), the bare backbone of any pair (en-es/base), or en-de/auto, which picks a module for
    each line.
    """


for module in (adapt, train, models, filters, zoo):
    for subcommand in module.COMMANDS:
        command.add_command(subcommand)


def main() -> None:
    """Run the command that `sys.argv` names."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # this skips the last sweep, at exit
    with exit_on_error():
        command()
