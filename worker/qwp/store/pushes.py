"""Pushing, numbered so that a resend after a lost reply queues nothing twice."""

import os
import time
from collections.abc import Sequence

from qwp.errors import RedisUnavailableError
from qwp.records import NewRecords
from qwp.store.connection import RedisConnection

_RESEND_DELAYS = (0, 0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # the last one repeats
_RESEND_FOR_SECONDS = 10.0


class Pushes:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        # Redis remembers only a sender's latest call, so pushes that overlap need a sender each.
        # These are the idle ones, as (pid, sender's id, latest call).
        self._senders: list[tuple[int, str, int]] = []

    def send(
        self,
        queue: str,
        jobs: Sequence[bytes],
        delay: float,
        unique_key: str | None = None,
        records: NewRecords | None = None,
        then_body: bytes | None = None,
    ) -> str:
        """Push jobs in one call. Returns the result of lua/push.lua, which is "" if they were."""
        pid, sender, call = self._next_call()
        request = {"queue": queue, "sender": sender, "call": call, "delay": delay}
        if unique_key is not None:
            request["unique_key"] = unique_key
        if records:
            request["records"] = records
        if then_body:
            jobs = [*jobs, then_body]
        resends, give_up_at = 0, time.monotonic() + _RESEND_FOR_SECONDS
        while True:
            try:
                answer: bytes = self._redis.run("push", request, *jobs)
            except RedisUnavailableError:
                # Sending a large job can itself take all that time, so resend at least once.
                if resends and time.monotonic() > give_up_at:
                    raise
                time.sleep(_RESEND_DELAYS[min(resends, len(_RESEND_DELAYS) - 1)])
                resends += 1
            else:
                self._senders.append((pid, sender, call))
                return answer.decode()

    def _next_call(self) -> tuple[int, str, int]:
        try:
            pid, sender, call = self._senders.pop()
            if pid == os.getpid():  # a forked child must not share its parent's senders
                return pid, sender, call + 1
        except IndexError:
            pass
        return os.getpid(), os.urandom(8).hex(), 1
