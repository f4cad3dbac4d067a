"""The command that serves Flower, Celery's dashboard."""

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="[--OPTION=VALUE]...", nargs=-1, type=click.UNPROCESSED)
def flower(words: tuple[str, ...]) -> None:
    """Watch the fleet at WFE_REDIS_URL in Flower, at http://127.0.0.1:5555.

    It takes Flower's options, such as --port=5556, and their FLOWER_* variables.
    Flower's API, and any --address beyond loopback, need FLOWER_BASIC_AUTH=USER:PASSWORD.
    """
    from workflow_engine.cli.terminal import say
    from workflow_engine.machine.config import load_settings
    from workflow_engine.worker.flower import run_flower

    run_flower(load_settings(), words, say)


COMMANDS = [flower]
