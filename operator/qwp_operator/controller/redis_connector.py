"""Keeps a pool's Redis access current as its spec and Secrets change."""

import dataclasses

from qwp.errors import RedisAuthError, RedisError, RedisUnavailableError, SettingError
from qwp_operator.kube.client import Kube
from qwp_operator.policy.pod_problems import Trouble
from qwp_operator.queues.access import Access, SecretError, Secrets, digest, qualify
from qwp_operator.spec import Pool

_REREAD_EVERY = 20  # seconds between readings of the Secrets
_REREAD_IN_TROUBLE = 3


class Connection:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._read_at = 0.0
        self._generation = 0
        self._used: list[bytes] = []
        self.access: Access | None = None
        self.trouble: Trouble | None = None
        """Why there is no access."""
        self.missing: Trouble | None = None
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
            missing = Trouble("SecretMissing", str(error))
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
                self.access = Access(*inputs)
        except SettingError as error:
            self._lose(redis_trouble(error))

    def close(self) -> None:
        self._lose(None)

    def _lose(self, trouble: Trouble | None) -> None:
        if self.access:
            self.access.close()
        self.access, self.trouble = None, trouble


def redis_trouble(error: RedisError | SettingError | ValueError) -> Trouble:
    if isinstance(error, RedisAuthError):
        return Trouble("RedisAuthFailed", str(error))
    if isinstance(error, RedisUnavailableError):
        return Trouble("RedisUnreachable", str(error))
    if isinstance(error, RedisError):
        return Trouble("RedisRefused", str(error))
    # A bad setting, a host name that DNS cannot hold, or a reply from something that is not Redis.
    return Trouble("InvalidRedisSettings", f"spec.redis cannot be used: {error}")
