"""Where the operator may list pools. Deleting a namespace also deletes our Role in it."""

import asyncio
import logging
import time
from collections.abc import Collection

import click

from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.spec import PLURAL

log = logging.getLogger(__name__)

_STARTUP_WAIT = 20  # Helm has only just created the CRD and the Roles
_RECHECK_EVERY = 10


def _errors(kube: Kube, namespaces: Collection[str]) -> dict[str, ApiError]:
    errors = {}
    for namespace in namespaces:
        try:
            kube.find(PLURAL, namespace, limit=1)
        except ApiError as error:
            errors[namespace] = error
    return errors


def forbidden(kube: Kube, namespaces: Collection[str]) -> set[str]:
    """The namespaces to go on without. Any other failure ends the program.

    kopf would only warn about a missing CRD, and then never watch it.
    """
    wanted, give_up_at = namespaces or [""], time.monotonic() + _STARTUP_WAIT
    while (errors := _errors(kube, wanted)) and time.monotonic() < give_up_at:
        time.sleep(1)
    for namespace, error in errors.items():
        if error.code != 403 or len(errors) == len(wanted):
            hint = " Is the CRD installed?" if error.code == 404 else ""
            raise click.ClickException(f"Cannot list pools: {error}.{hint}")
        log.warning("Leaving out namespace %s until it is back with our Role: %s", namespace, error)
    return set(errors)


async def any_granted(kube: Kube, namespaces: Collection[str]) -> None:
    """Return once one of these may be listed. kopf cannot add a namespace, so we then restart."""
    while len(await asyncio.to_thread(_errors, kube, namespaces)) == len(namespaces):
        await asyncio.sleep(_RECHECK_EVERY)
    log.info("Restarting, to watch a namespace that is back")
