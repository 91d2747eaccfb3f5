"""Leader election with a Lease.

kopf's peering only asks other replicas to pause, so two can act at once. The Kubernetes client's
election has no timeout on its calls, times the lock on a clock that can jump, never hands it back,
and cannot be asked, just before a write, whether the lock is still ours. Hence our own.
"""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.spec import Json

log = logging.getLogger(__name__)

_DURATION = 12  # another replica takes over after this long without a renewal
_DEADLINE = 9  # we stop acting after this long without one, so that two never act together
_RENEW_EVERY = 2
_POLL_EVERY = 1


class Election:
    def __init__(self, namespace: str, name: str) -> None:
        self._kube = Kube(timeout=4)  # its own connection: renewals never queue behind pools
        self._namespace, self._name = namespace, name
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._held_until = 0.0
        # Expiry is timed on our own clock, from when we saw the record change.
        self._seen: Json = {}
        self._seen_at = 0.0
        self.last_round = time.monotonic()
        self.reached_api = False
        self.lease_uid = ""

    def leading(self) -> bool:
        return time.monotonic() < self._held_until

    def require_leader(self) -> None:
        """The one check before every write, to Kubernetes and to Redis."""
        if not self.leading():
            raise ApiError(0, "this replica is no longer the leader")

    def run(self, stop: threading.Event, on_round: Callable[[bool], None]) -> None:
        while not stop.is_set():
            try:
                self._try_to_hold()
                self.reached_api = True
            except ApiError as error:
                if error.code != 409:  # another replica was quicker
                    log.warning("Cannot hold the Lease %s: %s", self._name, error)
            on_round(self.leading())
            self.last_round = time.monotonic()
            stop.wait(_RENEW_EVERY if self.leading() else _POLL_EVERY)
        self._held_until = 0.0
        on_round(False)
        self._release()

    def _try_to_hold(self) -> None:
        began = time.monotonic()
        lease = self._kube.get("leases", self._namespace, self._name)
        record = lease.get("spec", {}) if lease else {}
        if record != self._seen:
            self._seen, self._seen_at = record, time.monotonic()
        holder = record.get("holderIdentity")
        if holder != self._identity:
            self._held_until = 0.0
            if holder and began - self._seen_at < record.get("leaseDurationSeconds", _DURATION):
                return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = record | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": _DURATION,
            "renewTime": now,
        }
        if holder != self._identity:
            ours |= {"acquireTime": now, "leaseTransitions": record.get("leaseTransitions", -1) + 1}
        if lease:
            self._kube.replace("leases", self._namespace, self._name, lease | {"spec": ours})
        else:
            body = {"metadata": {"name": self._name}, "spec": ours}
            lease = self._kube.create("leases", self._namespace, body)
        self.lease_uid = lease["metadata"]["uid"]
        self._held_until = began + _DEADLINE

    def _release(self) -> None:
        """Give up the Lease, so that the next leader need not wait for it to expire."""
        try:
            lease = self._kube.get("leases", self._namespace, self._name)
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                lease["spec"]["holderIdentity"] = ""
                self._kube.replace("leases", self._namespace, self._name, lease)
        except ApiError as error:
            log.warning("Cannot release the Lease %s: %s", self._name, error)
