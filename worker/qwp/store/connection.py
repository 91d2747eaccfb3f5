"""Connections to the primary, script calls, and Redis's errors as ours.

redis-py's client would double the cost of a no-op job, so we use its connections directly.
"""

import functools
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import redis
from redis import exceptions

from qwp.config.settings import Settings
from qwp.errors import RedisAuthError, RedisError, RedisFullError, RedisUnavailableError
from qwp.store import address, keys, large_commands, primary, scripts, transport

# Work to do between sending a command and reading its reply. It is skipped on a new connection and
# for a large command, so the caller must be ready to do that work afterwards.
Meanwhile = Callable[[], None] | None

_NOT_THE_PRIMARY = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.InvalidResponse,
    exceptions.ReadOnlyError,
    exceptions.MovedError,
    exceptions.ClusterDownError,
    exceptions.MasterDownError,
)
# How a connection fails when it has been closed, or its server demoted, since its last use.
_STALE = (exceptions.ConnectionError, exceptions.ReadOnlyError, exceptions.AskError)
_SLOT_IS_MOVING = (exceptions.AskError, exceptions.TryAgainError)  # see keys.ABSENT_KEY
_CROSS_SLOT = re.compile(r"hash to the same slot|non local key in a cluster")
_ADD_TAG = f"add {address.HASH_TAG}"
_DEMOTED = re.compile(r"read ?only replica|^UNBLOCKED")
# After a failover the old primary goes on accepting writes for a while, and those are lost. So we
# ask Sentinel this often, in seconds, whether the primary has changed.
_SENTINEL_RECHECK = 1.0
# msgspec refuses a subclass of str, such as a name that a template has rendered. This is its text.
_encode = msgspec.json.Encoder(enc_hook=str.__str__).encode
_encode_packed = msgspec.msgpack.Encoder(enc_hook=str.__str__).encode


def pack_values(*values: object) -> bytes:
    """A request of up to 15 values for `cmsgpack.unpack`, which is faster than JSON in Redis."""
    return _encode_packed(values)[1:]  # without the list's header, so that Lua makes no table


def _pack(*words: bytes) -> bytes:
    """Encode a command. redis-py's own encoder would take a twentieth of a no-op job's time."""
    return b"*%d\r\n" % len(words) + _bulk_strings(words)


def _pack_words(words: Sequence[str | float]) -> bytes:
    return _pack(*(str(word).encode() for word in words))


def _bulk_strings(words: Sequence[bytes]) -> bytes:
    return b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


@functools.cache
def _evalsha(script: str, arguments: tuple[bytes, ...]) -> bytes:
    """The words that every call of a script starts with."""
    return _bulk_strings((b"EVALSHA", scripts.load(script)[0], *arguments))


class RedisConnection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self.settings = settings
        self.address = address.parse(settings, allow_files=True)
        self._timeout = timeout or self.address.timeout
        self._connect_timeout = min(timeout or math.inf, self.address.connect_timeout)
        self._declared_key = settings.key_prefix + keys.DECLARED_KEY
        declared = [self._declared_key]
        # A cluster needs a hash tag, but no redis+cluster:// URL if it has only one shard.
        if address.has_hash_tag(settings.key_prefix):
            declared.append(settings.key_prefix + keys.ABSENT_KEY)
        arguments = str(len(declared)), *declared, settings.push_side
        self._script_arguments = tuple(word.encode() for word in arguments)
        self._script_words = len(arguments) + 3  # with EVALSHA, the digest and the request
        self._idle: list[transport.Connection] = []
        self._pid = os.getpid()
        self._host: transport.Host | None = None
        self._recheck_at = 0.0
        self.keeps_connections = True

    def key(self, kind: str, name: str = "") -> str:
        # `format` would write a member of a (str, Enum) as "Queue.EMAILS", not as its value.
        return self.settings.key_prefix + keys.KEYS[kind].replace("{}", name)

    def run(self, script: str, request: object, *bodies: bytes, meanwhile: Meanwhile = None) -> Any:
        """Run a script. Its ARGV are the push side, the request and the bodies.

        A request from `pack_values` is sent as it is, and any other as JSON.
        """
        encoded = request if type(request) is bytes else _encode(request)
        start, words = _evalsha(script, self._script_arguments), self._script_words + len(bodies)
        command = b"*%d\r\n%b$%d\r\n%b\r\n" % (words, start, len(encoded), encoded)
        try:
            whole = command + _bulk_strings(bodies) if bodies else command
            return self._call(whole, _STALE, meanwhile)
        except _NoScriptError:
            _, source = scripts.load(script)
            return self._call(_pack(b"EVAL", source, *self._script_arguments, encoded, *bodies))

    def call(self, *command: str | float) -> Any:
        """Send a command that is safe to send twice.

        A proxy may drop an idle connection and tell neither end, so if a used connection stays
        silent, the command is sent again on a new one.
        """
        return self._call(_pack_words(command), (*_STALE, exceptions.TimeoutError))

    def scan(self, command: str, key: str) -> Iterator[list[bytes]]:
        """Each reply of an SSCAN or ZSCAN of the whole key. A member may come more than once."""
        cursor = 0
        while True:
            following, found = self.call(command, key, cursor, "COUNT", 1000)
            yield found
            if not (cursor := int(following)):
                return

    def block(self, *command: str | float) -> Any:
        """Send a blocking command. Silence is an error: a resend would start its wait again."""
        return self._call(_pack_words(command))

    def _call(
        self,
        command: bytes,
        resend_after: tuple[type[Exception], ...] = _STALE,
        meanwhile: Meanwhile = None,
    ) -> Any:
        try:
            if self.address.topology == "sentinel":
                self._follow_sentinel()
            if (used := self._borrow()) is not None:
                try:
                    return self._send(used, command, meanwhile)
                except resend_after:
                    self.close()  # if one idle connection has gone stale, the others have too
            return self._send(self._open(), command, None)
        except redis.RedisError as error:
            translated = self._translate(error)
            if isinstance(translated, RedisUnavailableError):
                self.close()
                primary.ask_another_next(self.address)
            try:
                raise translated from None
            finally:
                del translated  # a reference cycle would keep a large command in memory

    def close(self) -> None:
        while (idle := self._borrow()) is not None:
            idle.disconnect()

    def _borrow(self) -> transport.Connection | None:
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), []
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _open(self) -> transport.Connection:
        self._move_to(primary.find(self.address, self._declared_key))
        where = self.address
        options = {"db": where.db, "client_name": where.client_name, **where.login}
        return transport.connection(
            where, self._host, self._timeout, self._connect_timeout, **options
        )

    def _send(self, connection: transport.Connection, command: bytes, meanwhile: Meanwhile) -> Any:
        idle = self._idle
        try:
            if len(command) <= large_commands.CHUNK_BYTES:
                connection.send_packed_command([command], check_health=False)
                if meanwhile:
                    meanwhile()
                reply = connection.read_response()
            else:
                reply = large_commands.send(connection, command, self._timeout)
        except BaseException:
            connection.disconnect()
            raise
        idle.append(connection)
        if not self.keeps_connections:
            self.close()
        return reply

    def _follow_sentinel(self) -> None:
        if not self._idle or time.monotonic() < self._recheck_at:
            return
        self._recheck_at = time.monotonic() + 10 * _SENTINEL_RECHECK
        try:
            self._move_to(primary.find(self.address, self._declared_key))
        except redis.RedisError:
            return  # no Sentinel answers, but the primary that we have may still work
        self._recheck_at = time.monotonic() + _SENTINEL_RECHECK

    def _move_to(self, host: transport.Host | None) -> None:
        if host != self._host:
            self.close()
            # Connections that are in use will be returned to the old list, and so never reused.
            self._host, self._idle = host, []

    def _translate(self, error: redis.RedisError) -> RedisError:
        where, message = f"Redis at {self.address!r}", " ".join(str(error).split())
        if "unknown command" in message:  # Redis goes on to quote the arguments, even those of AUTH
            message = message.partition(", with args")[0]
        if isinstance(error, exceptions.NoScriptError):
            return _NoScriptError(message)
        if isinstance(error, exceptions.AuthenticationError):
            return RedisAuthError(f"{where} refused the password or user: {message}")
        if isinstance(error, exceptions.OutOfMemoryError):
            return RedisFullError(f"{where} is full (maxmemory): {message}")
        if isinstance(error, exceptions.MovedError) and self.address.topology != "cluster":
            also = "" if address.has_hash_tag(self.settings.key_prefix) else f", and {_ADD_TAG}"
            return ClusterSettingsError(f"{where} is a cluster: use a redis+cluster:// URL{also}")
        if _CROSS_SLOT.search(message):  # a cluster of one shard redirects nobody
            return ClusterSettingsError(f"{where} is a cluster: {_ADD_TAG}")
        if "SELECT is not allowed in cluster mode" in message:
            return ClusterSettingsError(f"{where} is a cluster: use database 0 in the URL")
        if type(error) in _SLOT_IS_MOVING:
            return RedisUnavailableError(f"{where} is moving the key prefix's slot to another node")
        if isinstance(error, _NOT_THE_PRIMARY) or _DEMOTED.search(message):
            return RedisUnavailableError(f"{where} is unavailable: {message}")
        if "Error compiling script" in message:
            return RedisError(f"{where} is too old: the queue needs Redis 7.0 or Valkey")
        return RedisError(f"{where} refused a command: {message}")


class ClusterSettingsError(RedisError):
    """Redis is a cluster, and the URL or the key prefix does not suit one."""


class _NoScriptError(RedisError):
    pass
