"""Making one of redis-py's connections: over TCP, TLS or a Unix socket."""

import ssl
from typing import Any, NamedTuple

import redis
from redis import exceptions
from redis.connection import DefaultParser

from qwp.store import tls
from qwp.store.address import Address

Connection = Any  # redis-py's connections are untyped

_NAME_MISMATCH = 62, 64  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH


class Host(NamedTuple):
    endpoint: str  # an IP address or a name
    port: int
    announced: bool = False  # it comes from Sentinel or the cluster, not from the URL
    hostname: str = ""  # a cluster's node may announce one beside its IP address


def connection(
    address: Address, host: Host | None, timeout: float, connect_timeout: float, **options: Any
) -> Connection:
    """A connection that opens on first use and never resends by itself. None is the Unix socket."""
    options |= {
        "protocol": 2,
        "parser_class": _Parser,
        "socket_timeout": timeout,
        "socket_connect_timeout": connect_timeout,
    }
    kind: Any = _TlsConnection if address.tls else redis.Connection
    if host is None:
        kind = redis.UnixDomainSocketConnection
        return kind(path=address.name, **options)
    options |= {"host": host.endpoint, "port": host.port, **address.tcp, **address.tls}
    if address.tls and host.announced:
        names = host.hostname, host.endpoint, *(name for name, _ in address.hosts)
        return _AnnouncedTlsConnection([name for name in dict.fromkeys(names) if name], **options)
    return kind(**options)


class _Parser(DefaultParser):  # type: ignore[misc, valid-type]
    """Raises a cluster's errors as their own classes, which redis-py 5 leaves to its client."""

    EXCEPTION_CLASSES = DefaultParser.EXCEPTION_CLASSES | {
        "ASK": exceptions.AskError,
        "CLUSTERDOWN": exceptions.ClusterDownError,
        "MASTERDOWN": exceptions.MasterDownError,
        "MOVED": exceptions.MovedError,
        "TRYAGAIN": exceptions.TryAgainError,
    }

    def __init__(self, socket_read_size: int) -> None:
        super().__init__(socket_read_size)
        # redis-py puts a bound method here, for RESP3, which we do not speak. That cycle keeps the
        # parser's buffer until a collection, so each retry in an outage would add tens of KiB.
        self.pubsub_push_handler_func = None


class _TlsConnection(redis.SSLConnection):
    """Names a wrong option. That is still an outage, since a file can be mended while we retry."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._options = options

    def _connect(self) -> Any:
        try:
            return super()._connect()  # type: ignore[no-untyped-call]
        except (ssl.SSLError, PermissionError):
            if fault := tls.unusable_option(self._options):
                raise redis.ConnectionError(fault) from None
            raise


class _AnnouncedTlsConnection(_TlsConnection):
    """Accepts a certificate that is valid for any of `names`.

    Sentinel and Cluster announce IP addresses by default, while certificates usually hold names.
    Python verifies one name in a handshake, so each name that is tried takes a handshake.
    """

    def __init__(self, names: list[str], **options: Any) -> None:
        super().__init__(**options)
        self._names, self._expected_name = names, names[0]

    def _connect(self) -> Any:
        for name in self._names:
            self._expected_name = name
            try:
                return super()._connect()
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _NAME_MISMATCH:
                    raise
        raise redis.ConnectionError(
            f"the certificate of the primary, {self.host}:{self.port}, "
            f"is not valid for {' or '.join(self._names)}"
        )

    def _wrap_socket_with_ssl(self, sock: Any) -> Any:
        # redis-py verifies `host`, and has no option for another name.
        endpoint, self.host = self.host, self._expected_name
        try:
            return super()._wrap_socket_with_ssl(sock)  # type: ignore[no-untyped-call]
        finally:
            self.host = endpoint
