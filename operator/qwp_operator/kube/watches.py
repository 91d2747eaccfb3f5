"""kopf's part: it watches, and its handlers only wake the loop of the pool concerned.

There are no timers or daemons: they add a finalizer, which would block deleting a pool once the
operator is gone.
"""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

import kopf
from kopf._cogs.structs.references import Insights  # spawn_tasks takes it, but kopf has no export

from qwp.errors import QueueError
from qwp_operator.policy import manifests
from qwp_operator.spec import GROUP, PLURAL, VERSION

log = logging.getLogger(__name__)

PoolKey = tuple[str, str]  # namespace and name
PoolVersion = tuple[str, int]  # uid and generation
OnPool = Callable[[PoolKey, PoolVersion | None, bool], None]
OnChild = Callable[[PoolKey, str, bool], None]

_CHILDREN = (("apps", "v1", "deployments"), ("apps", "v1", "replicasets"), ("", "v1", "pods"))
_LONGEST_PAUSE = 8  # seconds between attempts to watch


async def watch(
    on_pool: OnPool,
    on_child: OnChild,
    namespaces: Collection[str],
    until: asyncio.Future[None],
) -> None:
    """Returns once `until` is done, or on SIGTERM or Ctrl-C.

    `on_pool` gets the version, or none once a pool is deleted, and whether the pool looks idle.
    `on_child` gets the kind, and whether the object was only listed at the start of a watch.
    """
    registry, stop, pause = _handlers(on_pool, on_child), asyncio.Event(), 0.0
    until.add_done_callback(lambda _: stop.set())
    while not stop.is_set():
        began = time.monotonic()
        try:
            await _run_kopf(registry, namespaces, stop)
        except Exception as error:
            # kopf ends on a 401, on an error inside a watch, and when its retries run out.
            lasted = time.monotonic() - began > 60
            pause = 1 if lasted else min(max(2 * pause, 1), _LONGEST_PAUSE)
            log.warning("The watches failed, and start again in %d s: %r", pause, error)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), pause)
        else:
            return


def looks_idle(pool: Mapping[str, Any]) -> bool:
    """Its status is up to date, and shows neither pods nor jobs."""
    status = pool.get("status", {})
    counts = (status.get(name) for name in ("replicas", "desiredReplicas", "pending", "processing"))
    return status.get("observedGeneration") == pool["metadata"]["generation"] and not any(counts)


async def _run_kopf(
    registry: kopf.OperatorRegistry, namespaces: Collection[str], stop: asyncio.Event
) -> None:
    ours, insights = asyncio.all_tasks(), Insights()

    async def fail_without_pools() -> None:
        # An API server that is starting may not list the CRD yet, and kopf looks only once.
        await insights.ready_resources.wait()
        if all(resource.plural != PLURAL for resource in insights.watched_resources):
            raise QueueError(f"the Kubernetes API does not list {PLURAL}")
        await asyncio.Future()  # the end of any task ends the run

    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=_settings(),
        insights=insights,
        standalone=True,  # peering is not leader election
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    for number in signal.SIGINT, signal.SIGTERM:  # kopf's handlers would be deaf between two runs
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    guards = asyncio.create_task(stop.wait()), asyncio.create_task(fail_without_pools())
    await kopf.run_tasks([*tasks, *guards], ignored=ours)


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf copies each object that it sees, to work out a diff that our handlers never read."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None  # or kopf kills us 10 minutes after it ends
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need rights across the cluster
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    settings.networking.connect_timeout = 10
    for child in _CHILDREN:
        settings.watching.label_selectors[child] = manifests.selector_text(manifests.MANAGED)
    return settings


def _handlers(on_pool: OnPool, on_child: OnChild) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_via_client)

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def pool_changed(event: kopf.RawEvent, **_: Any) -> None:
        meta: Any = event["object"]["metadata"]
        version = None if event["type"] == "DELETED" else (meta["uid"], meta["generation"])
        on_pool((meta["namespace"], meta["name"]), version, looks_idle(event["object"]))

    async def child_changed(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        meta: Any = event["object"]["metadata"]
        pool = meta.get("labels", {}).get(manifests.POOL_LABEL, meta["name"])
        if resource.plural == "deployments" and not meta.get("ownerReferences"):
            # The pool may be going with --cascade=orphan, and must not adopt it on its way out.
            on_child((meta["namespace"], pool), PLURAL, False)
        on_child((meta["namespace"], pool), resource.plural, event["type"] is None)

    for child in _CHILDREN:
        kopf.on.event(*child, registry=registry)(child_changed)
    return registry
