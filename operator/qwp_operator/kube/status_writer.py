"""Writes one pool's status and its Events, which also go to the operator's log."""

import logging

import msgspec

from qwp_operator.kube.client import ApiError, Kube, timestamp
from qwp_operator.policy.events import Event
from qwp_operator.policy.manifests import MANAGER
from qwp_operator.policy.problems import redact
from qwp_operator.spec import GROUP, KIND, PLURAL, VERSION, Json, Status

log = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, kube: Kube, body: Json) -> None:
        self._kube = kube
        self._type = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
        self._meta = {name: body["metadata"][name] for name in ("namespace", "name", "uid")}
        self.written = Status()

    def read(self, body: Json) -> None:
        self.written = msgspec.convert(body.get("status", {}), Status)

    def write(self, status: Status) -> None:
        fields = {k: v for k, v in msgspec.to_builtins(status).items() if v is not None}
        body = self._type | {"metadata": self._meta, "status": fields}
        self._kube.apply(PLURAL, self._meta["namespace"], f"{self._meta['name']}/status", body)
        self.written = status

    def record(self, event: Event) -> None:
        """A failure is only logged: an Event is not worth failing a pass for."""
        namespace, name = self._meta["namespace"], self._meta["name"]
        message, now = redact(event.message), timestamp()
        context = {"pool": f"{namespace}/{name}", "reason": event.reason}
        level = logging.INFO if event.type == "Normal" else logging.WARNING
        log.log(level, message, extra=context)
        body = {
            "metadata": {"generateName": f"{name}."},
            "involvedObject": self._type | self._meta,
            "type": event.type,
            "reason": event.reason,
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
