"""`qwp db-metrics`."""

import click

from qwp.cli.options import with_settings
from qwp.config.settings import Settings
from qwp.telemetry.db_metrics_table import DEFINITION, Table


@click.command()
@click.option("--create", is_flag=True, help="Create the table, unless it is there.")
@with_settings("db_metrics_url")
def db_metrics(settings: Settings, create: bool) -> None:
    """Print the SQL that defines the queue_metrics table, or create the table.

    \b
    qwp db-metrics > migration.sql
    qwp db-metrics --create --db-metrics-url=mysql://app:secret@db:3306/shop
    """
    if not create:
        click.echo(DEFINITION)
        return
    table = Table(settings.db_metrics_url)
    done = "Created queue_metrics" if table.create() else "queue_metrics already exists"
    click.echo(f"{done} in {table.location}.")
