"""Finding the server that holds our keys. They share one hash slot, so there is always just one."""

from typing import Any, NamedTuple

import redis
from redis.crc import key_slot

from qwp.store.address import Address
from qwp.store.transport import Host, connection

_ASK_TIMEOUT = 1.0  # seconds; short, since another Sentinel or node can be asked instead


class Shard(NamedTuple):
    """Where a cluster keeps a key."""

    slot: int
    primary: Host
    replicas: int


def find(address: Address, key: str) -> Host | None:
    """The primary for `key`, asking Sentinel or the cluster. None is the Unix socket."""
    if address.topology in ("single", "unix"):
        return Host(*address.hosts[0]) if address.hosts else None
    ask = _ask_sentinel if address.topology == "sentinel" else _ask_cluster
    hosts, failures = list(address.hosts), []
    for index, host in enumerate(hosts):
        try:
            primary = ask(address, Host(*host), key)
        except redis.RedisError as error:
            failures.append(error)
        else:
            address.hosts[:] = hosts[index:] + hosts[:index]  # next time, start with this one
            return primary
    refusals = (error for error in failures if isinstance(error, redis.AuthenticationError))
    raise next(refusals, redis.ConnectionError(" ".join(sorted(map(str, failures)))))


def ask_another_next(address: Address) -> None:
    """A node that is cut off from its cluster goes on naming a primary that has been replaced."""
    if address.topology == "cluster":
        hosts = list(address.hosts)
        address.hosts[:] = hosts[1:] + hosts[:1]


def _ask(address: Address, host: Host, login: dict[str, Any], *command: str) -> Any:
    asked = connection(
        address, host, _ASK_TIMEOUT, min(_ASK_TIMEOUT, address.connect_timeout), **login
    )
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
    return Host(answer[0].decode(), int(answer[1]), announced=True)


def _ask_cluster(address: Address, host: Host, key: str) -> Host:
    if shard := shard_of(key, _ask(address, host, address.login, "CLUSTER", "SLOTS"), host):
        return shard.primary
    raise redis.ConnectionError(f"no node of the cluster serves slot {key_slot(key.encode())}")


def shard_of(key: str, ranges: list[Any], asked: Host) -> Shard | None:
    """`ranges` is the reply of the node `asked` to CLUSTER SLOTS."""
    slot = key_slot(key.encode())
    for first, last, primary, *replicas in ranges:
        if first <= slot <= last:
            return Shard(slot, _read_node(primary, asked), len(replicas))
    return None


def _read_node(node: list[Any], asked: Host) -> Host:
    """A node is its endpoint, port, id and, from Redis 7.0, a list of field names and values."""
    endpoint = (node[0] or b"").decode() or asked.endpoint
    fields = node[3] if len(node) > 3 else []
    hostname = dict(zip(fields[::2], fields[1::2], strict=True)).get(b"hostname", b"")
    return Host(endpoint, node[1], announced=True, hostname=hostname.decode())
