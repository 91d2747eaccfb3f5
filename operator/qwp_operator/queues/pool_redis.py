"""A pool's way to its Redis, built from its spec and its Secrets and from nothing else."""

import base64
import hashlib
import ipaddress
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from qwp.config import settings
from qwp.errors import SettingError
from qwp.store import Store, address
from qwp_operator.kube.client import ApiError, Kube
from qwp_operator.policy.manifests import TLS_SETTINGS
from qwp_operator.spec import Pool, SecretKey

_TIMEOUT = 3.0  # whatever the URL asks for: a loop that hangs fails the operator's liveness


class SecretError(SettingError):
    pass


@dataclass(frozen=True)
class Credentials:
    url: str = field(repr=False)
    password: str = field(repr=False)
    tls: tuple[tuple[str, bytes], ...] = field(repr=False)
    """File name and content."""


class Secrets:
    """One reading of a pool's Secrets. They are fetched by name, and never listed or watched."""

    def __init__(self, kube: Kube, pool: Pool) -> None:
        self._kube, self._pool = kube, pool
        self._fetched: dict[str, dict[str, str]] = {}
        self.used: list[bytes] = []

    def redis(self) -> Credentials:
        redis = self._pool.spec.redis
        url = self.text(redis.url_from) if redis.url_from else redis.url
        password = self.text(redis.password_from) if redis.password_from else ""
        tls: tuple[tuple[str, bytes], ...] = ()
        if name := redis.tls_secret_name:
            present = self._data(name).keys() & TLS_SETTINGS.keys()
            if not present:
                raise SecretError(f"Secret {name} has none of {', '.join(TLS_SETTINGS)}.")
            tls = tuple((file, self._value(name, file)) for file in sorted(present))
        return Credentials(url, password, tls)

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
            namespace = self._pool.namespace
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


def _resolves(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False


def qualify(url: str, namespace: str, resolves: Callable[[str], bool] = _resolves) -> str:
    """Make the URL's hosts mean to the operator what they mean to a pod in `namespace`."""

    def qualified(host_and_port: str) -> str:
        host, colon, port = host_and_port.strip().partition(":")
        if not host or host.startswith("[") or host == "localhost" or _is_address(host):
            return host_and_port
        local = f"{host}.{namespace}.svc"
        # One dot may be pod.service, service.namespace or a public name: DNS has to say.
        if "." not in host or (host.count(".") == 1 and resolves(local)):
            return f"{local}{colon}{port}"
        return host_and_port

    url = settings.load({"redis_url": url}, environ={}).redis_url  # as a worker reads it
    before_password = url.partition("sentinel_password=")[0]  # which may hold an @
    scheme, separator, rest = before_password.partition("://")
    login, at, rest = rest.rpartition("@")
    start, hosts = f"{scheme}{separator}{login}{at}", rest.partition("/")[0].partition("?")[0]
    return start + ",".join(map(qualified, hosts.split(","))) + url[len(start + hosts) :]


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


class PoolRedis:
    """A Store, and the TLS files that it needs. Raises SettingError for a URL that is no use."""

    def __init__(self, credentials: Credentials, key_prefix: str, push_side: str) -> None:
        self.inputs = credentials, key_prefix, push_side
        overrides = {
            "redis_url": credentials.url,
            "redis_password": credentials.password,
            "key_prefix": key_prefix,
            "push_side": push_side,
        }
        self._folder = tempfile.TemporaryDirectory(prefix="qwp-") if credentials.tls else None
        for file, content in credentials.tls:
            assert self._folder
            path = Path(self._folder.name, file)
            path.write_bytes(content)
            overrides[TLS_SETTINGS[file]] = str(path)
        loaded = settings.load(overrides, environ={})
        where = address.parse(loaded)
        if where.topology == "unix":
            raise SettingError("a pool cannot use unix://: the operator must reach Redis too")
        self.store = Store(loaded, timeout=_TIMEOUT)
        hosts = frozenset((_canonical(host), port) for host, port in where.hosts)
        self.keyspace = hosts, where.name, where.db, loaded.key_prefix
        """Equal for pools that read the same keys, as far as their URLs show."""
        logins = where.login, where.sentinel_login
        self.passwords = [login["password"] for login in logins if login.get("password")]

    def close(self) -> None:
        self.store.close()
        if self._folder:
            self._folder.cleanup()


def _canonical(host: str) -> str:
    return host.lower().rstrip(".").removesuffix(".cluster.local").removesuffix(".svc")
