"""`qwp push`."""

import json
import sys

import click
import msgspec

from qwp.cli.options import REDIS, with_settings
from qwp.client import Client
from qwp.config.settings import Settings
from qwp.errors import InvalidJobError
from qwp.job import DEFAULT_MAX_ATTEMPTS


@click.command()
@click.argument("queue")
@click.argument("job")
@click.argument("payload", metavar="[JSON]", default="{}")
@click.option(
    "--max-attempts", type=click.IntRange(1), default=DEFAULT_MAX_ATTEMPTS, show_default=True
)
@click.option("--delay-seconds", type=float, default=0, help="Run it no sooner than this.")
@click.option("--unique-key", help="Queue nothing if a job with this key is waiting.")
@click.option(
    "--keep-result",
    type=float,
    metavar="SECONDS",
    help="Give it a record, for `qwp job` and `qwp cancel`, kept this long after it ends.",
)
@click.option("--json", "as_json", is_flag=True, help='Print {"id": ...}.')
@with_settings(*REDIS)
def push(
    settings: Settings,
    queue: str,
    job: str,
    payload: str,
    max_attempts: int,
    delay_seconds: float,
    unique_key: str | None,
    keep_result: float | None,
    as_json: bool,
) -> None:
    """Queue one job and print its id. JSON is its payload; - reads it from standard input.

    \b
    qwp push emails send_invoice '{"invoice_id": 42}'
    """
    try:
        if payload == "-":
            payload = sys.stdin.buffer.read().decode("utf-8-sig")
        value = msgspec.json.decode(payload)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidJobError(
            f"""the payload is not JSON ({error}); write it as '{{"key": "value"}}'"""
        ) from None
    with Client(**msgspec.structs.asdict(settings)) as client:
        job_id = client.push(
            queue,
            job,
            value,
            max_attempts,
            delay_seconds,
            unique_key=unique_key,
            keep_result=keep_result,
        )
    click.echo(json.dumps({"id": job_id}) if as_json else job_id)
