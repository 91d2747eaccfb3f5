"""What a Redis URL says. Errors never repeat the URL, which may hold a password.

The parsers of urllib and redis-py take one host, where Sentinel and Cluster need a list, and they
cut a password at an unescaped / or #, which generated passwords often hold. Hence our own.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

from qwp.config.settings import Settings
from qwp.errors import SettingError
from qwp.store import tls, url_parameters
from qwp.store.url_parameters import SETTING

TIMEOUT = 3.0  # a silent server is left, and called again, well within a 15 s lease
HASH_TAG = "a hash tag in --key-prefix (QUEUE_KEY_PREFIX), such as {jobs}:"

# The user and password run to the last @, so that a password with / or # needs no escaping.
# An @ in a socket's path, or in a parameter that takes text, does not count.
_URL = re.compile(
    r"(?P<scheme>rediss?(?:\+sentinel|\+cluster)?|unix)://"
    r"(?:(?!(?<=unix://)/)(?P<login>(?:(?![?&](?:\w*password|\w*username|client_name|ssl_\w+)=).)*)@)?"
    r"(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}(?:\.|(?![\w-])))+))(?::(\d{1,5}))?")
_FILE_PARAMETERS = "ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password"


class Address(NamedTuple):
    topology: str  # single, sentinel, cluster or unix
    hosts: list[tuple[str, int]]
    name: str  # the primary's name for Sentinel; the socket's path for unix
    db: int
    timeout: float
    connect_timeout: float
    client_name: str | None
    login: dict[str, Any]
    sentinel_login: dict[str, Any]
    tcp: dict[str, Any]
    tls: dict[str, Any]

    def __repr__(self) -> str:
        # Sorted, since `hosts` rotates and the same fault should read the same in a pool's status.
        hosts = ",".join(f"{host}:{port}" for host, port in sorted(self.hosts))
        return self.name if self.topology == "unix" else hosts


def parse(settings: Settings, allow_files: bool = False) -> Address:
    """Without `allow_files` the URL may name no TLS file: a pool's would name the operator's."""
    url = _URL.fullmatch(settings.redis_url)
    if not url:
        raise SettingError(
            f"{SETTING} must start with redis://, rediss://, unix://, redis+sentinel:// or "
            "redis+cluster://, as in redis://localhost:6379/0"
        )
    scheme, _, topology = url["scheme"].partition("+")
    topology = "unix" if scheme == "unix" else topology or "single"
    query = url_parameters.parse(url["query"] or "")
    if not allow_files and (files := [name for name in _FILE_PARAMETERS if name in query]):
        raise SettingError(f"a pool's URL cannot have {files[0]}: put TLS files in a Secret")
    name, db = "", url["path"].strip("/")
    if topology == "unix":
        if sys.platform == "win32":
            raise SettingError(f"{SETTING} cannot be unix:// on Windows: use redis://host:port")
        name, db = unquote(url["hosts"] + url["path"]), ""
    elif topology == "sentinel":
        name, _, db = db.partition("/")
        if not name:
            raise SettingError(f"{SETTING} needs the primary's name: redis+sentinel://host/NAME")
    elif topology == "cluster" and not has_hash_tag(settings.key_prefix):
        raise SettingError(f"Redis Cluster needs {HASH_TAG}")
    db, timeout = db or query.get("db", "0"), query.get("socket_timeout", TIMEOUT)
    if not db.isdecimal():
        raise SettingError(f"{SETTING} needs a number for the database")
    user, colon, password = (url["login"] or "").partition(":")
    if not (colon or settings.redis_password or "password" in query):
        user, password = "", user  # redis://secret@host, as redis-cli reads it
    user = unquote(user) or query.get("username", "")
    password = settings.redis_password or unquote(password) or query.get("password", "")
    return Address(
        topology=topology,
        hosts=[] if topology == "unix" else _hosts(url["hosts"], topology),
        name=name,
        db=int(db),
        timeout=timeout,
        connect_timeout=query.get("socket_connect_timeout", timeout),
        client_name=query.get("client_name"),
        login=_login(user, password),
        sentinel_login=_login(query.get("sentinel_username"), query.get("sentinel_password")),
        tcp={name: value for name, value in query.items() if name == "socket_keepalive"},
        tls=tls.options(settings, query, wanted=scheme == "rediss"),
    )


def has_hash_tag(prefix: str) -> bool:
    return bool(re.match(r"[^{]*\{[^}]+\}", prefix))


def rename_hosts(url: str, rename: Callable[[str], str]) -> str:
    """The URL with each host renamed. What cannot be read is left for `parse` to refuse."""

    def renamed(host_and_port: str) -> str:
        found = _HOST.fullmatch(host_and_port.strip())
        if not (found and found[2]):  # unreadable, or an IPv6 address
            return host_and_port
        return rename(found[2]) + found.string[found.end(2) :]

    parts = _URL.fullmatch(url)
    if not parts:
        return url
    hosts = ",".join(map(renamed, parts["hosts"].split(",")))
    return url[: parts.start("hosts")] + hosts + url[parts.end("hosts") :]


def _hosts(text: str, topology: str) -> list[tuple[str, int]]:
    default_port = 26379 if topology == "sentinel" else 6379
    matches = [_HOST.fullmatch(part.strip()) for part in text.split(",")]
    hosts = [(m[1] or m[2], int(m[3] or default_port)) for m in matches if m]
    if len(hosts) < len(matches) or any(port > 65535 for _, port in hosts):
        raise SettingError(f"{SETTING} needs a host, or host:port, after the ://")
    if topology == "single" and len(hosts) > 1:
        raise SettingError(f"{SETTING} takes several hosts only with +sentinel or +cluster")
    return hosts


def _login(user: str | None, password: str | None) -> dict[str, Any]:
    return {"username": user or None, "password": password or None} if user or password else {}
