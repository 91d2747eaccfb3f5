"""Calls to the Kubernetes API, with plain dicts in and out and a timeout on each."""

import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import urllib3
from kubernetes import client, config
from kubernetes.dynamic import DynamicClient
from kubernetes.dynamic.exceptions import DynamicApiError

from qwp.errors import QueueError, SettingError
from qwp_operator.policy.manifests import MANAGER
from qwp_operator.spec import GROUP, PLURAL, VERSION, Json

_ROOTS = {
    PLURAL: f"/apis/{GROUP}/{VERSION}",
    "deployments": "/apis/apps/v1",
    "replicasets": "/apis/apps/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "pods": "/api/v1",
    "secrets": "/api/v1",
    "events": "/api/v1",
}
# Reads, urgent writes and other writes each get this many requests at once. So a pool's growth
# waits neither for reads, nor for the statuses of a thousand pools whose Redis has just failed.
MAX_CONCURRENT = 8


class ApiError(QueueError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code  # 0 when there was no answer


def load_credentials() -> None:
    """Those of the pod's service account, or else those of the kubeconfig."""
    try:
        try:
            config.load_incluster_config()
        except config.ConfigException:
            config.load_kube_config()
    except config.ConfigException as error:
        raise SettingError(f"Not in a pod, and no usable kubeconfig: {error}") from None


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Kube:
    """`require_leader` is called before every write, and raises if this replica no longer leads."""

    def __init__(
        self, timeout: float = 10, require_leader: Callable[[], None] = lambda: None
    ) -> None:
        configuration = client.Configuration.get_default_copy()
        configuration.connection_pool_maxsize = 3 * MAX_CONCURRENT
        configuration.retries = 0  # every caller is a loop that tries again
        # Discovery would call the API with no timeout and keep a file, only to tell us _ROOTS.
        self._client = DynamicClient(client.ApiClient(configuration), discoverer=lambda *_: None)
        self._read_slots = threading.BoundedSemaphore(MAX_CONCURRENT)
        self._write_slots = threading.BoundedSemaphore(MAX_CONCURRENT)
        self._urgent_slots = threading.BoundedSemaphore(MAX_CONCURRENT)
        self._timeout = timeout
        self.require_leader = require_leader

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        try:
            return self._request("GET", kind, namespace, name)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def find(self, kind: str, namespace: str, **query: str | int) -> list[Json]:
        items: list[Json] = self._request("GET", kind, namespace, **query)["items"]
        return items

    def create(self, kind: str, namespace: str, body: Json) -> Json:
        return self._request("POST", kind, namespace, body=body)

    def replace(self, kind: str, namespace: str, name: str, body: Json) -> Json:
        return self._request("PUT", kind, namespace, name, body=body)

    def apply(self, kind: str, namespace: str, name: str, body: Json, force: bool = True) -> Json:
        media = "application/apply-patch+yaml"
        return self._request(
            "PATCH", kind, namespace, name, body=body, content_type=media, force_conflicts=force
        )

    def patch(
        self, kind: str, namespace: str, name: str, body: Json | list[Json], urgent: bool = False
    ) -> Json:
        """A dict is a merge patch; a list is a JSON patch."""
        media = f"application/{'merge' if isinstance(body, dict) else 'json'}-patch+json"
        return self._request(
            "PATCH", kind, namespace, name, body=body, content_type=media, urgent=urgent
        )

    def _request(
        self,
        method: str,
        kind: str,
        namespace: str,
        name: str = "",
        /,
        **options: Any,
    ) -> Json:
        parts = _ROOTS[kind], namespace and f"namespaces/{namespace}", kind, name
        path = "/".join(filter(None, parts))
        slots = self._read_slots if method == "GET" else self._write_slots
        with self._urgent_slots if options.pop("urgent", False) else slots:
            if method != "GET":
                self.require_leader()
                options["field_manager"] = MANAGER
            try:
                response = self._client.request(
                    method, path, serialize=False, _request_timeout=self._timeout, **options
                )
                return msgspec.json.decode(response.data, type=Json)
            except DynamicApiError as error:
                raise _refusal(error, f"{method} {kind}") from None
            except urllib3.exceptions.HTTPError as error:
                raise ApiError(0, f"the Kubernetes API did not answer: {error}") from None
            except msgspec.DecodeError:  # a proxy's page; it must not end the election's thread
                raise ApiError(0, f"{method} {kind}: the answer is not the API's") from None


def _refusal(error: DynamicApiError, request: str) -> ApiError:
    if not error.status:  # how the client reports a failure of TLS
        return ApiError(0, f"the Kubernetes API did not answer: {error.reason}")
    try:
        return ApiError(error.status, json.loads(error.body or "")["message"])
    except (ValueError, TypeError, KeyError):  # the answer of a proxy, not of the API server
        return ApiError(error.status, f"{request}: HTTP {error.status}")
