"""Keeps a pool's Redis access current as its spec and Secrets change."""

import dataclasses

from qwp.errors import RedisAuthError, RedisError, RedisUnavailableError, SettingError
from qwp_operator.kube.client import Kube
from qwp_operator.policy.pod_problems import Problem
from qwp_operator.queues.pool_redis import PoolRedis, SecretError, Secrets, digest, qualify
from qwp_operator.spec import Pool

_REREAD_EVERY = 20  # seconds between readings of the Secrets
_REREAD_IN_TROUBLE = 3


class RedisConnector:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._read_at = 0.0
        self._generation = 0
        self._used: list[bytes] = []
        self.access: PoolRedis | None = None
        self.problem: Problem | None = None
        """Why there is no access."""
        self.missing: Problem | None = None
        """A Secret without which pods could not start."""
        self.digest = ""
        self.tls_files: tuple[str, ...] = ()

    @property
    def secrets(self) -> list[str]:
        passwords = self.access.passwords if self.access else []
        return [value.decode(errors="replace").strip() for value in self._used] + passwords

    def refresh(self, pool: Pool, failing: bool, now: float) -> None:
        every = _REREAD_IN_TROUBLE if failing or self.missing else _REREAD_EVERY
        if pool.generation == self._generation and now - self._read_at < every:
            return
        secrets, credentials, missing = Secrets(self._kube, pool), None, None
        try:
            credentials = secrets.redis()
            if pool.spec.db_metrics:
                secrets.text(pool.spec.db_metrics.url_from)
        except SecretError as error:
            missing = Problem("SecretMissing", str(error))
        self._generation, self._read_at, self.missing = pool.generation, now, missing
        if credentials is None:
            self._lose(missing)
            return
        if secrets.used != self._used:
            self._used, self.digest = secrets.used, digest(secrets.used, pool.uid)
        self.tls_files = tuple(file for file, _ in credentials.tls)
        try:
            url = qualify(credentials.url, pool.namespace)
            credentials = dataclasses.replace(credentials, url=url)
            inputs = credentials, pool.settings.key_prefix, pool.settings.push_side
            if self.access is None or self.access.inputs != inputs:
                self._lose(None)
                self.access = PoolRedis(*inputs)
        except SettingError as error:
            self._lose(redis_problem(error))

    def close(self) -> None:
        self._lose(None)

    def _lose(self, problem: Problem | None) -> None:
        if self.access:
            self.access.close()
        self.access, self.problem = None, problem


def redis_problem(error: RedisError | SettingError | ValueError) -> Problem:
    if isinstance(error, RedisAuthError):
        return Problem("RedisAuthFailed", str(error))
    if isinstance(error, RedisUnavailableError):
        return Problem("RedisUnreachable", str(error))
    if isinstance(error, RedisError):
        return Problem("RedisRefused", str(error))
    # A bad setting, a host name that DNS cannot hold, or a reply from something that is not Redis.
    return Problem("InvalidRedisSettings", f"spec.redis cannot be used: {error}")
