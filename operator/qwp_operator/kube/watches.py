"""kopf's part: it watches, and its handlers only wake the loop of the pool concerned.

There are no timers or daemons: they add a finalizer, which would block deleting a pool once the
operator is gone.
"""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

import kopf

from qwp_operator.policy import manifests
from qwp_operator.spec import GROUP, PLURAL, VERSION

PoolKey = tuple[str, str]  # namespace and name
PoolVersion = tuple[str, int]  # uid and generation

_CHILDREN = (("apps", "v1", "deployments"), ("apps", "v1", "replicasets"), ("", "v1", "pods"))


async def watch(
    on_pool: Callable[[PoolKey, PoolVersion | None], None],
    on_child: Callable[[PoolKey, str], None],
    namespaces: Collection[str],
    until: asyncio.Future[None],
) -> None:
    """`on_pool` gets no version once a pool is deleted. `on_child` gets the kind that changed."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need rights across the cluster
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    settings.networking.connect_timeout = 10
    kopf.on.login(registry=registry)(kopf.login_via_client)

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def pool_changed(event: kopf.RawEvent, **_: Any) -> None:
        meta: Any = event["object"]["metadata"]
        version = None if event["type"] == "DELETED" else (meta["uid"], meta["generation"])
        on_pool((meta["namespace"], meta["name"]), version)

    async def child_changed(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        meta: Any = event["object"]["metadata"]
        pool = meta.get("labels", {}).get(manifests.POOL_LABEL, meta["name"])
        on_child((meta["namespace"], pool), resource.plural)

    for child in _CHILDREN:
        settings.watching.label_selectors[child] = manifests.selector_text(manifests.MANAGED)
        kopf.on.event(*child, registry=registry)(child_changed)

    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,  # peering is not leader election
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=until,
    )
