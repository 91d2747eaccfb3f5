"""Finding the server that holds our keys. They share one hash slot, so there is always just one."""

from typing import Any

import redis
from redis.crc import key_slot

from qwp.store.address import Address

Host = tuple[str, int]
Connection = Any  # redis-py's connections are untyped

_ASK_TIMEOUT = 1.0  # seconds; short, since another Sentinel or node can be asked instead


def connection(address: Address, host: Host | None, timeout: float, **options: Any) -> Connection:
    """A connection that opens on first use and never resends by itself."""
    options |= {"protocol": 2, "socket_timeout": timeout}
    if host is None:
        kind: Any = redis.UnixDomainSocketConnection
        return kind(path=address.name, **options)
    kind = redis.SSLConnection if address.tls else redis.Connection
    connect_timeout = min(timeout, address.timeout)
    return kind(
        host=host[0], port=host[1], socket_connect_timeout=connect_timeout, **address.tls, **options
    )


def find(address: Address, key: str) -> Host | None:
    """The primary for `key`, asking Sentinel or the cluster. None is the Unix socket."""
    if address.topology in ("single", "unix"):
        return address.hosts[0] if address.hosts else None
    ask = _ask_sentinel if address.topology == "sentinel" else _ask_cluster
    hosts, failures = list(address.hosts), []
    for index, host in enumerate(hosts):
        try:
            primary = ask(address, host, key)
        except redis.RedisError as error:
            failures.append(error)
        else:
            address.hosts[:] = hosts[index:] + hosts[:index]  # next time, start with this one
            return primary
    refusals = (error for error in failures if isinstance(error, redis.AuthenticationError))
    raise next(refusals, redis.ConnectionError(" ".join(map(str, failures))))


def _ask(address: Address, host: Host, login: dict[str, Any], *command: str) -> Any:
    asked = connection(address, host, _ASK_TIMEOUT, **login)
    try:
        asked.send_command(*command)
        return asked.read_response()
    finally:
        asked.disconnect()


def _ask_sentinel(address: Address, host: Host, _key: str) -> Host:
    question = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", address.name
    try:
        answer = _ask(address, host, address.sentinel_login, *question)
    except redis.AuthenticationError:
        if address.sentinel_login or not address.login:
            raise
        answer = _ask(address, host, address.login, *question)  # usually one password serves both
    if not answer:
        raise redis.ConnectionError(f"Sentinel knows no primary named {address.name}.")
    return answer[0].decode(), int(answer[1])


def _ask_cluster(address: Address, host: Host, key: str) -> Host:
    slot = key_slot(key.encode())
    for first, last, primary, *_ in _ask(address, host, address.login, "CLUSTER", "SLOTS"):
        if first <= slot <= last:
            return (primary[0] or b"").decode() or host[0], primary[1]
    raise redis.ConnectionError(f"no node of the cluster serves slot {slot}")
