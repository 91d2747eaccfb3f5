"""Reading the Secrets that a pool names."""

import base64
import hashlib
from collections.abc import Collection

from qwp.errors import SettingError
from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.spec import SecretKey


class SecretError(SettingError):
    pass


class Secrets:
    """One reading of a pool's Secrets. They are fetched by name, and never listed or watched."""

    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._fetched: dict[str, dict[str, str]] = {}
        self.used: list[bytes] = []
        """Every value that was asked for, in order."""

    def files(self, name: str, wanted: Collection[str]) -> tuple[tuple[str, bytes], ...]:
        """The keys of a Secret that are among `wanted`, with their contents. One must be."""
        present = self._data(name).keys() & wanted
        if not present:
            raise SecretError(f"Secret {name} has none of {', '.join(wanted)}.")
        return tuple((file, self._value(name, file)) for file in sorted(present))

    def text(self, reference: SecretKey) -> str:
        text = self._value(reference.name, reference.key).decode(errors="replace")
        if not text.strip():
            raise SecretError(f"The key {reference.key} of Secret {reference.name} is empty.")
        return text

    def _value(self, name: str, key: str) -> bytes:
        data = self._data(name)
        if key not in data:
            raise SecretError(f"Secret {name} has no key {key}.")
        self.used.append(base64.b64decode(data[key]))
        return self.used[-1]

    def _data(self, name: str) -> dict[str, str]:
        if name not in self._fetched:
            namespace = self._namespace
            try:
                secret = self._kube.get("secrets", namespace, name)
            except ApiError as error:
                if error.code != 403:
                    raise
                raise SecretError(f"The operator may not read Secret {name}: {error}") from None
            if secret is None:
                raise SecretError(f"There is no Secret {name} in namespace {namespace}.")
            self._fetched[name] = secret.get("data", {})
        return self._fetched[name]


def digest(values: list[bytes], salt: str) -> str:
    """Changes with the values. It goes on the pods, so it is salted, slow and short."""
    if not values:
        return ""
    return hashlib.pbkdf2_hmac("sha256", b"\0".join(values), salt.encode(), 20_000).hex()[:12]
