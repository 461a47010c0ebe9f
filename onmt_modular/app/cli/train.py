"""The command `onmt_modular train`."""

import os

import click

from onmt_modular.hardware import use_huge_pages


@click.command()
@click.option("-config", "--config", required=True, metavar="YAML")
def train(config: str) -> None:
    """Train as onmt_train does, with no need for OpenNMT-py. Run it again to resume."""
    from onmt_modular.recipes.train import train

    use_huge_pages()
    result = train(config)
    if os.environ.get("RANK", "0") == "0":  # under torchrun, every process has the result
        click.echo(result)


COMMANDS = (train,)
