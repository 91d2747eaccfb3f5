"""The `qwp-operator` command."""

import asyncio
import contextlib
import logging
import resource
import threading
import time
from collections.abc import Sequence

import click
from prometheus_client import REGISTRY

from qwp.errors import SettingError
from qwp.signals import accept_sigterm
from qwp.telemetry import logs
from qwp_operator.controller import http
from qwp_operator.controller.metrics import PoolCollector
from qwp_operator.controller.pool_manager import PoolManager
from qwp_operator.kube import namespace_access
from qwp_operator.kube.client import Kube, load_credentials
from qwp_operator.kube.leader import Election
from qwp_operator.kube.watches import watch
from qwp_operator.simulation.command import simulate


class _OperatorOrCommand(click.Group):
    """Runs the operator unless a command is named, which needs none of the operator's options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.resilient_parsing |= bool(args) and args[0] in self.commands
        return super().parse_args(ctx, args)


@click.group(
    cls=_OperatorOrCommand,
    commands=[simulate],
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"show_default": True},
)
@click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    help="Manage pools in this namespace only; may be repeated. Default: the whole cluster.",
)
@click.option("--lease-namespace", required=True, help="Where the replicas' Lease is kept.")
@click.option("--lease-name", required=True, help="The Lease by which replicas elect a leader.")
@click.option(
    "--metrics-port",
    default=9464,
    type=click.IntRange(0, 65535),
    help="The port of /metrics, /healthz and /readyz. 0 is off.",
)
@click.option(
    "--log-level", default="info", type=click.Choice(["debug", "info", "warning", "error"])
)
@click.option("--log-format", default="text", type=click.Choice(["text", "json"]))
@click.version_option(package_name="queueworkerpool")
def main(
    namespaces: Sequence[str],
    lease_namespace: str,
    lease_name: str,
    metrics_port: int,
    log_level: str,
    log_format: str,
) -> None:
    """Run and size the workers of QueueWorkerPools."""
    if click.get_current_context().invoked_subcommand:
        return
    accept_sigterm()
    _raise_open_files_limit()
    logs.configure(log_level, log_format)
    logging.getLogger("kopf").setLevel(logging.WARNING)  # it logs a line for every event
    try:
        load_credentials()
    except SettingError as error:
        raise click.ClickException(str(error)) from None
    election = Election(lease_namespace, lease_name)
    kube, wanted = Kube(require_leader=election.require_leader), set(namespaces)
    excluded = namespace_access.forbidden(kube, wanted)
    asyncio.run(_operate(kube, election, wanted - excluded, excluded, metrics_port))


def _raise_open_files_limit() -> None:
    """Each pool has a connection to its Redis, and some container runtimes allow 1,024 at first."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses an unlimited one
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _operate(
    kube: Kube, election: Election, watched: set[str], excluded: set[str], port: int
) -> None:
    manager = PoolManager(kube, lambda: election.lease_uid, watched)
    REGISTRY.register(PoolCollector(election.leading, manager.metrics))

    def healthy() -> bool:
        return time.monotonic() - election.last_round < 60 and manager.healthy()

    if port:
        try:
            await http.serve(port, healthy, ready=lambda: election.reached_api)
        except OSError as error:
            raise click.ClickException(f"Cannot use --metrics-port {port}: {error}") from None
    restart = asyncio.create_task(namespace_access.any_granted(kube, excluded))
    stop = threading.Event()
    elector = threading.Thread(target=election.run, args=(stop, manager.lead), name="election")
    elector.start()
    try:
        await watch(manager.pool_changed, manager.child_changed, sorted(watched), until=restart)
    finally:
        stop.set()
        elector.join()
