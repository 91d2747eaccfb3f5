"""Tells the world about one pool: its status, its Events and the operator's log."""

import logging

import msgspec

from qwp_operator.kube.client import ApiError, Kube, timestamp
from qwp_operator.policy import status
from qwp_operator.policy.manifests import MANAGER
from qwp_operator.policy.pod_problems import redact
from qwp_operator.spec import GROUP, KIND, PLURAL, VERSION, Json, Status

log = logging.getLogger(__name__)

_COUNTS_EVERY = 2  # seconds between writes that change only job counts
_WARN_AGAIN_AFTER = 60  # Kubernetes does not fold repeated Events


class StatusWriter:
    def __init__(self, kube: Kube, body: Json) -> None:
        self._kube = kube
        self._type = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
        self._meta = {name: body["metadata"][name] for name in ("namespace", "name", "uid")}
        self._written_at = 0.0
        self._warned_at: dict[str, float] = {}
        self.written = Status()

    def read(self, body: Json) -> None:
        self.written = msgspec.convert(body.get("status", {}), Status)

    def write(self, new: Status, now: float) -> bool:
        """False if the write was put off."""
        before = self.written
        if new == before:
            return True
        if status.only_counts_differ(before, new) and now - self._written_at < _COUNTS_EVERY:
            return False
        fields = {k: v for k, v in msgspec.to_builtins(new).items() if v is not None}
        body = self._type | {"metadata": self._meta, "status": fields}
        self._kube.apply(PLURAL, self._meta["namespace"], f"{self._meta['name']}/status", body)
        self.written, self._written_at = new, now
        for reason, message in status.new_warnings(before, new):
            self.warn(reason, message, now)
        return True

    def warn(self, reason: str, message: str, now: float) -> None:
        if reason not in self._warned_at or now - self._warned_at[reason] >= _WARN_AGAIN_AFTER:
            self._warned_at[reason] = now
            self.event(reason, message, "Warning")

    def event(self, reason: str, message: str, kind: str = "Normal") -> None:
        namespace, name = self._meta["namespace"], self._meta["name"]
        message, now = redact(message), timestamp()
        context = {"pool": f"{namespace}/{name}", "reason": reason}
        log.log(logging.INFO if kind == "Normal" else logging.WARNING, message, extra=context)
        body = {
            "metadata": {"generateName": f"{name}."},
            "involvedObject": self._type | self._meta,
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._kube.create("events", namespace, body)
        except ApiError as error:
            log.warning("Cannot record the Event: %s", error, extra=context)
