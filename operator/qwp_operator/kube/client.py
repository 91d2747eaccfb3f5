"""Calls to the Kubernetes API, with plain dicts in and out and a timeout on each."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import urllib3
from kubernetes import client

from qwp.errors import QueueError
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
_MAX_CONCURRENT_REQUESTS = 8  # a new leader starts every pool's loop in the same instant


class ApiError(QueueError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code  # 0 when there was no answer


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Kube:
    def __init__(self, timeout: float = 10, may_write: Callable[[], bool] = lambda: True) -> None:
        configuration = client.Configuration.get_default_copy()
        configuration.connection_pool_maxsize = _MAX_CONCURRENT_REQUESTS
        configuration.retries = 0  # every caller is a loop that tries again
        self._client = client.ApiClient(configuration)
        self._request_slots = threading.BoundedSemaphore(_MAX_CONCURRENT_REQUESTS)
        self._timeout = timeout
        self.may_write = may_write

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        try:
            return self._request("GET", kind, namespace, name)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def find(self, kind: str, namespace: str, **query: str) -> list[Json]:
        items: list[Json] = self._request("GET", kind, namespace, **query)["items"]
        return items

    def create(self, kind: str, namespace: str, body: Json) -> Json:
        return self._request("POST", kind, namespace, body=body)

    def replace(self, kind: str, namespace: str, name: str, body: Json) -> Json:
        return self._request("PUT", kind, namespace, name, body)

    def apply(self, kind: str, namespace: str, name: str, body: Json, force: bool = True) -> Json:
        media = "application/apply-patch+yaml"
        return self._request("PATCH", kind, namespace, name, body, media, force=str(force).lower())

    def patch(self, kind: str, namespace: str, name: str, body: Json | list[Json]) -> Json:
        """A dict is a merge patch; a list is a JSON patch."""
        media = f"application/{'merge' if isinstance(body, dict) else 'json'}-patch+json"
        return self._request("PATCH", kind, namespace, name, body, media)

    def _request(
        self,
        method: str,
        kind: str,
        namespace: str,
        name: str = "",
        body: Any = None,
        media: str = "application/json",
        **query: str,
    ) -> Json:
        parts = _ROOTS[kind], namespace and f"namespaces/{namespace}", kind, name
        with self._request_slots:
            if method != "GET":
                if not self.may_write():
                    raise ApiError(0, "this replica is no longer the leader")
                query["fieldManager"] = MANAGER
            _, url, headers, _, _ = self._client.param_serialize(
                method,
                "/".join(filter(None, parts)),
                query_params=list(query.items()),
                header_params={"Content-Type": media, "Accept": "application/json"},
                auth_settings=["BearerToken"],
            )
            try:
                response = self._client.call_api(method, url, headers, body, None, self._timeout)
                data = response.read()
            except (urllib3.exceptions.HTTPError, client.ApiException) as error:
                raise ApiError(0, f"the Kubernetes API did not answer: {error}") from None
        if response.status >= 300:
            is_json = data.startswith(b"{")
            said = msgspec.json.decode(data).get("message") if is_json else None
            raise ApiError(response.status, said or f"{method} {kind}: HTTP {response.status}")
        return msgspec.json.decode(data, type=Json)
