"""All the pools: every replica knows which exist, and the leader runs a loop for each."""

import logging
import threading
from collections.abc import Callable, Collection

from qwp_operator.controller.metrics import PoolMetrics
from qwp_operator.controller.pool_loop import PoolLoop
from qwp_operator.controller.queue_overlap import QueueOverlap
from qwp_operator.controller.reconcile import Shared
from qwp_operator.controller.scheduler import Scheduler
from qwp_operator.controller.sweeper import Scope, Sweeper
from qwp_operator.controller.turns import Turns
from qwp_operator.kube.client import Kube
from qwp_operator.kube.watches import PoolKey, PoolVersion
from qwp_operator.queues.idle_poller import IdlePoller
from qwp_operator.queues.queue_scanner import QueueScanner
from qwp_operator.queues.ticker import Ticker
from qwp_operator.spec import PLURAL

log = logging.getLogger(__name__)


class PoolManager:
    """`lease_uid` is asked for once this replica leads. No `namespaces` means all of them."""

    def __init__(
        self, kube: Kube, lease_uid: Callable[[], str] = str, namespaces: Collection[str] = ()
    ) -> None:
        self._kube, self._lease_uid, self._namespaces = kube, lease_uid, namespaces
        self._lock = threading.Lock()
        self._scheduler, self._turns = Scheduler(), Turns()
        self._versions: dict[PoolKey, PoolVersion] = {}
        self._idle: dict[PoolKey, bool] = {}
        self._loops: dict[PoolKey, PoolLoop] = {}
        self._shared: Shared | None = None  # only while leading

    def pool_changed(self, key: PoolKey, version: PoolVersion | None, idle: bool) -> None:
        """`version` is None once the pool is deleted. `idle` is what its status says."""
        with self._lock:
            self._idle[key] = idle
            if version is None:
                self._versions.pop(key, None)
                del self._idle[key]
            elif self._versions.get(key) == version:
                return  # the spec is as it was: this is our own write to the status
            else:
                self._versions[key] = version
            running = key in self._loops and self._loops[key].wake(PLURAL)
            if self._shared and version and not running:
                self._loops[key] = self._start_loop(self._shared, key)

    def child_changed(self, key: PoolKey, kind: str, only_listed: bool) -> None:
        """A watch lists every object when it starts, which says nothing of a change."""
        if loop := self._loops.get(key):
            if only_listed and kind != "pods":
                loop.mark_stale(kind)
            else:
                loop.wake(kind)

    def lead(self, leading: bool) -> None:
        with self._lock:
            if leading and not self._shared:
                log.info("This replica is now the leader")
                self._shared = shared = self._share()
                busy_first = sorted(self._versions, key=self._idle.__getitem__)
                self._loops = {key: self._start_loop(shared, key) for key in busy_first}
            elif self._shared and not leading:
                log.info("This replica is no longer the leader")
                self._shared.sweeper.stop()
                self._shared = None
                for loop in self._loops.values():
                    loop.stop()
            self._loops = {key: loop for key, loop in self._loops.items() if not loop.ended}

    def healthy(self) -> bool:
        return all(loop.healthy() for loop in list(self._loops.values()))

    def metrics(self) -> list[PoolMetrics]:
        reconcilers = [loop.reconciler for loop in list(self._loops.values())]
        pools = [reconciler.metrics for reconciler in reconcilers if reconciler]
        return [pool for pool in pools if pool.size_reason or pool.errors]  # it has had a pass

    def _start_loop(self, shared: Shared, key: PoolKey) -> PoolLoop:
        return PoolLoop(self._scheduler, self._turns, shared, key, self._idle[key])

    def _share(self) -> Shared:
        scope = Scope(self._lease_uid(), self._namespaces, self._pool_exists)
        sweeper = Sweeper(scope, self._kube.require_leader)
        return Shared(self._kube, IdlePoller(), QueueScanner(), QueueOverlap(), Ticker(), sweeper)

    def _pool_exists(self, namespace: str, name: str) -> bool:
        body = self._kube.get(PLURAL, namespace, name)
        return body is not None and "deletionTimestamp" not in body["metadata"]
