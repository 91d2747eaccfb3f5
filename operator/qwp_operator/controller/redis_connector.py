"""Keeps the way to a pool's Redis current as its spec and Secrets change."""

from dataclasses import replace

from qwp.errors import SettingError
from qwp_operator.kube.client import Kube
from qwp_operator.kube.secrets import SecretError, Secrets, digest
from qwp_operator.policy.manifests import TLS_SETTINGS
from qwp_operator.policy.observed import SecretsView
from qwp_operator.policy.problems import Problem
from qwp_operator.queues.host_names import qualify
from qwp_operator.queues.pool_redis import PoolRedis, RedisTarget, redis_problem
from qwp_operator.spec import Pool

# Seconds between readings of the Secrets. For idle pools, these are most of our calls to the API.
_REREAD_WITH_PODS, _REREAD_IDLE, _REREAD_WHILE_FAILING = 20, 60, 3


class RedisConnector:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._read_at = 0.0
        self._generation = 0
        self._secret_values: list[bytes] = []
        self._secrets = SecretsView()
        self.redis: PoolRedis | None = None
        self.problem: Problem | None = None
        """Why there is no `redis`."""

    @property
    def secrets(self) -> SecretsView:
        values = [value.decode(errors="replace").strip() for value in self._secret_values]
        return replace(self._secrets, values=values + (self.redis.passwords if self.redis else []))

    def is_due(self, failing: bool, has_pods: bool, now: float) -> bool:
        """Whether it is time to read the Secrets again. It never is while closed."""
        every = _REREAD_WITH_PODS if has_pods else _REREAD_IDLE
        if failing or self._secrets.missing:
            every = _REREAD_WHILE_FAILING
        return bool(self._generation) and now - self._read_at >= every

    def refresh(self, pool: Pool, now: float, reread: bool = False) -> None:
        """A new spec has its Secrets read in any case."""
        if pool.generation == self._generation and not reread:
            return
        secrets, target, missing = Secrets(self._kube, pool.namespace), None, None
        try:
            target = _read_target(pool, secrets)
            if pool.spec.db_metrics:
                secrets.text(pool.spec.db_metrics.url_from)
        except SecretError as error:
            missing = Problem("SecretMissing", str(error))
        self._generation, self._read_at = pool.generation, now
        self._secrets = replace(self._secrets, missing=missing)
        if target is None:
            self._disconnect(missing)
            return
        if secrets.used != self._secret_values:  # the digest is slow, on purpose
            self._secret_values = secrets.used
            self._secrets = replace(self._secrets, digest=digest(secrets.used, pool.uid))
        self._secrets = replace(self._secrets, tls_files=tuple(file for file, _ in target.tls))
        self._connect(target, pool.namespace)

    def close(self) -> None:
        """The next `refresh` reads the Secrets and connects again."""
        self._generation = 0
        self._disconnect(None)

    def _connect(self, target: RedisTarget, namespace: str) -> None:
        try:
            target = replace(target, url=qualify(target.url, namespace))
            if self.redis is None or self.redis.target != target:
                self._disconnect(None)
                self.redis = PoolRedis(target, self._kube.require_leader)
        except SettingError as error:
            self._disconnect(redis_problem(error))

    def _disconnect(self, problem: Problem | None) -> None:
        if self.redis:
            self.redis.close()
        self.redis, self.problem = None, problem


def _read_target(pool: Pool, secrets: Secrets) -> RedisTarget:
    redis = pool.spec.redis
    return RedisTarget(
        url=secrets.text(redis.url_from) if redis.url_from else redis.url,
        password=secrets.text(redis.password_from) if redis.password_from else "",
        tls=secrets.files(redis.tls_secret_name, TLS_SETTINGS) if redis.tls_secret_name else (),
        key_prefix=pool.settings.key_prefix,
        push_side=pool.settings.push_side,
    )
