"""What a Redis URL says. Errors never repeat the URL, which may hold a password.

The parsers of urllib and redis-py take one host, where Sentinel and Cluster need a list, and they
cut a password at an unescaped / or #, which generated passwords often hold. Hence our own.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from qwp.config.settings import Settings
from qwp.errors import SettingError

TIMEOUT = 3.0  # a silent server is left, and called again, well within a 15 s lease

# The user and password run to the last @, so that a password with / or # needs no escaping.
# An @ in a socket's path, or in a password that is a parameter, does not count.
_URL = re.compile(
    r"(?P<scheme>rediss?(?:\+sentinel|\+cluster)?|unix)://"
    r"(?:(?!(?<=unix://)/)(?P<login>(?:(?![?&]\w*password=).)*)@)?"
    r"(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}(?:\.|(?![\w-])))+))(?::(\d{1,5}))?")
_PARAMETERS = ("db", "socket_timeout", "sentinel_username", "sentinel_password")
_SETTING = "--redis-url (QUEUE_REDIS_URL)"


class Address(NamedTuple):
    topology: str  # single, sentinel, cluster or unix
    hosts: list[tuple[str, int]]
    name: str  # the primary's name for Sentinel; the socket's path for unix
    db: int
    timeout: float
    login: dict[str, Any]
    sentinel_login: dict[str, Any]
    tls: dict[str, Any]

    def __repr__(self) -> str:
        return self.name if self.topology == "unix" else ",".join(f"{h}:{p}" for h, p in self.hosts)


def parse(settings: Settings) -> Address:
    url = _URL.fullmatch(settings.redis_url)
    if not url:
        raise SettingError(
            f"{_SETTING} must start with redis://, rediss://, unix://, redis+sentinel:// or "
            "redis+cluster://, as in redis://localhost:6379/0"
        )
    scheme, _, topology = url["scheme"].partition("+")
    topology = "unix" if scheme == "unix" else topology or "single"
    query = dict(parse_qsl(url["query"] or ""))
    if not set(query) <= set(_PARAMETERS):
        raise SettingError(f"{_SETTING} accepts only the parameters {', '.join(_PARAMETERS)}")
    name, db = "", url["path"].strip("/")
    if topology == "unix":
        name, db = unquote(url["hosts"] + url["path"]), ""
    elif topology == "sentinel":
        name, _, db = db.partition("/")
        if not name:
            raise SettingError(f"{_SETTING} needs the primary's name: redis+sentinel://host/NAME")
    elif topology == "cluster" and not re.match(r"[^{]*\{[^}]+\}", settings.key_prefix):
        raise SettingError(
            "Redis Cluster needs a hash tag in --key-prefix (QUEUE_KEY_PREFIX), such as {jobs}:"
        )
    db, timeout = db or query.get("db", "0"), query.get("socket_timeout", str(TIMEOUT))
    if not db.isdecimal() or not re.fullmatch(r"\d{1,6}(\.\d+)?", timeout) or not float(timeout):
        raise SettingError(f"{_SETTING} needs numbers for the database and for socket_timeout")
    user, colon, password = (url["login"] or "").partition(":")
    if not colon and not settings.redis_password:  # redis://secret@host, as redis-cli reads it
        user, password = "", user
    return Address(
        topology=topology,
        hosts=[] if topology == "unix" else _hosts(url["hosts"], topology),
        name=name,
        db=int(db),
        timeout=float(timeout),
        login=_login(unquote(user), settings.redis_password or unquote(password)),
        sentinel_login=_login(query.get("sentinel_username"), query.get("sentinel_password")),
        tls=_tls(settings, wanted=scheme == "rediss"),
    )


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
        raise SettingError(f"{_SETTING} needs a host, or host:port, after the ://")
    if topology == "single" and len(hosts) > 1:
        raise SettingError(f"{_SETTING} takes several hosts only with +sentinel or +cluster")
    return hosts


def _login(user: str | None, password: str | None) -> dict[str, Any]:
    return {"username": user or None, "password": password or None} if user or password else {}


def _tls(settings: Settings, wanted: bool) -> dict[str, Any]:
    files = {
        "ssl_ca_certs": ("--redis-ca-file", settings.redis_ca_file),
        "ssl_certfile": ("--redis-cert-file", settings.redis_cert_file),
        "ssl_keyfile": ("--redis-key-file", settings.redis_key_file),
    }
    for flag, path in files.values():
        if path and not wanted:
            raise SettingError(f"{flag} is set, but the Redis URL does not start with rediss")
        if path and not Path(path).is_file():
            raise SettingError(f"{flag}: there is no file at {path}")
    if settings.redis_key_file and not settings.redis_cert_file:
        raise SettingError("--redis-key-file is set without its certificate, --redis-cert-file")
    options = {option: path or None for option, (_, path) in files.items()}
    return {"ssl_check_hostname": True, **options} if wanted else {}
