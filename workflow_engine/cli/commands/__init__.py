"""The commands and their options. Each imports what it needs, so that `--help` is instant."""

import click

from workflow_engine.cli.commands import fleet, mcp, operating, reading, schedules, serve, starting


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="workflow-engine")
def wfe() -> None:
    """Run JavaScript workflows that fan subagents out over Celery and Redis.

    With no WFE_REDIS_URL, a Redis and a worker start and stop by themselves.
    """


for _family in (starting, reading, operating, schedules, fleet, mcp, serve):
    for _command in _family.COMMANDS:
        wfe.add_command(_command)
