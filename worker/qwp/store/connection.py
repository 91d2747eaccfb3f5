"""Connections to the primary, script calls, and Redis's errors as ours.

redis-py's client would double the cost of a no-op job, so we use its connections directly.
"""

import functools
import os
import re
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import redis
from redis import exceptions

from qwp.config.settings import Settings
from qwp.errors import RedisAuthError, RedisError, RedisFullError, RedisUnavailableError
from qwp.store import address, keys, large_commands, primary, scripts

_NOT_THE_PRIMARY = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.InvalidResponse,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    exceptions.MasterDownError,
)
_DEMOTED = re.compile(r"read ?only replica|^UNBLOCKED")
# After a failover the old primary goes on accepting writes for a while, and those are lost. So we
# ask Sentinel this often, in seconds, whether the primary has changed.
_SENTINEL_RECHECK = 1.0
_encode = msgspec.json.Encoder().encode


def _pack(*words: bytes) -> bytes:
    """Encode a command. redis-py's own encoder would take a twentieth of a no-op job's time."""
    return b"*%d\r\n" % len(words) + _bulk_strings(words)


def _bulk_strings(words: Sequence[bytes]) -> bytes:
    return b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])


@functools.cache
def _evalsha(script: str, arguments: tuple[bytes, ...]) -> bytes:
    """The five words that every call of a script starts with."""
    return _bulk_strings((b"EVALSHA", scripts.load(script)[0], *arguments))


class RedisConnection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self.settings = settings
        self.address = address.parse(settings)
        self._timeout = timeout or self.address.timeout
        self._declared_key = settings.key_prefix + keys.DECLARED_KEY
        self._script_arguments = b"1", self._declared_key.encode(), settings.push_side.encode()
        self._idle: list[primary.Connection] = []
        self._pid = os.getpid()
        self._host: primary.Host | None = None
        self._recheck_at = 0.0

    def key(self, kind: str, name: str = "") -> str:
        return self.settings.key_prefix + keys.KEYS[kind].format(name)

    def run(self, script: str, request: object, *bodies: bytes) -> Any:
        """Run a script: ARGV is the push side, the request as JSON, then the bodies."""
        start, json = _evalsha(script, self._script_arguments), _encode(request)
        command = b"*%d\r\n%b$%d\r\n%b\r\n" % (6 + len(bodies), start, len(json), json)
        try:
            return self._call(command + _bulk_strings(bodies) if bodies else command)
        except _NoScriptError:
            _, source = scripts.load(script)
            return self._call(_pack(b"EVAL", source, *self._script_arguments, json, *bodies))

    def call(self, *command: str | float) -> Any:
        """Send a command that is safe to send twice."""
        return self._call(_pack(*(str(word).encode() for word in command)))

    def _call(self, command: bytes) -> Any:
        try:
            if self.address.topology == "sentinel":
                self._follow_sentinel()
            if (used := self._borrow()) is not None:
                try:
                    return self._send(used, command)
                except (exceptions.ConnectionError, exceptions.ReadOnlyError, exceptions.AskError):
                    self.close()  # if one idle connection has gone stale, the others have too
            return self._send(self._open(), command)
        except redis.RedisError as error:
            translated = self._translate(error)
            if isinstance(translated, RedisUnavailableError):
                self.close()
            try:
                raise translated from None
            finally:
                del translated  # a reference cycle would keep a large command in memory

    def close(self) -> None:
        while (idle := self._borrow()) is not None:
            idle.disconnect()

    def _borrow(self) -> primary.Connection | None:
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), []
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _open(self) -> primary.Connection:
        self._move_to(primary.find(self.address, self._declared_key))
        options = {"db": self.address.db, **self.address.login}
        return primary.connection(self.address, self._host, self._timeout, **options)

    def _send(self, connection: primary.Connection, command: bytes) -> Any:
        idle = self._idle
        try:
            if len(command) <= large_commands.CHUNK_BYTES:
                connection.send_packed_command([command], check_health=False)
                reply = connection.read_response()
            else:
                reply = large_commands.send(connection, command, self._timeout)
        except BaseException:
            connection.disconnect()
            raise
        idle.append(connection)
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

    def _move_to(self, host: primary.Host | None) -> None:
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
            return RedisError(f"{where} is a cluster: use a redis+cluster:// URL")
        if isinstance(error, _NOT_THE_PRIMARY) or _DEMOTED.search(message):
            return RedisUnavailableError(f"{where} is unavailable: {message}")
        if "Error compiling script" in message:
            return RedisError(f"{where} is too old: the queue needs Redis 7.0 or Valkey")
        return RedisError(f"{where} refused a command: {message}")


class _NoScriptError(RedisError):
    pass
