"""Pushing, numbered so that a resend after a lost reply queues nothing twice."""

import os
import time
from collections.abc import Sequence

import msgspec

from qwp.errors import RedisUnavailableError
from qwp.records import NewRecords
from qwp.store.connection import RedisConnection, pack_values

_RESEND_DELAYS = (0, 0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # the last one repeats
_RESEND_FOR_SECONDS = 10.0
# To announce a queue is to mark it as known and active, so that workers look at it. That adds three
# commands to the two of a plain push. So while the queue has jobs, a sender announces it only this
# often, in seconds.
_ANNOUNCE_EVERY = 0.1


class _Sender(msgspec.Struct):
    """Redis remembers only a sender's latest call, so pushes that overlap need a sender each."""

    pid: int = msgspec.field(default_factory=os.getpid)
    id: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
    call: int = 0
    announced_queue: str = ""
    announced_at: float = 0.0


class Pushes:
    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._idle_senders: list[_Sender] = []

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
        sender = self._take_sender()
        sender.call += 1
        if delay > 0 or unique_key is not None or records:
            request = {"queue": queue, "sender": sender.id, "call": sender.call, "delay": delay}
            if unique_key is not None:
                request["unique_key"] = unique_key
            if records:
                request["records"] = records
            bodies = [*jobs, then_body] if then_body else jobs
            answer = self._run_with_resends("push", request, bodies)
        else:
            answer = self._run_with_resends("push_plain", _plain_request(sender, queue), jobs)
        self._idle_senders.append(sender)
        return answer.decode()

    def _run_with_resends(self, script: str, request: object, jobs: Sequence[bytes]) -> bytes:
        resends, give_up_at = 0, time.monotonic() + _RESEND_FOR_SECONDS
        while True:
            try:
                answer: bytes = self._redis.run(script, request, *jobs)
            except RedisUnavailableError:
                # Sending a large job can itself take all that time, so resend at least once.
                if resends and time.monotonic() > give_up_at:
                    raise
                time.sleep(_RESEND_DELAYS[min(resends, len(_RESEND_DELAYS) - 1)])
                resends += 1
            else:
                return answer

    def _take_sender(self) -> _Sender:
        try:
            sender = self._idle_senders.pop()
        except IndexError:
            return _Sender()
        # After a fork, the parent goes on using the senders that the child has inherited.
        return sender if sender.pid == os.getpid() else _Sender()


def _plain_request(sender: _Sender, queue: str) -> bytes:
    now = time.monotonic()
    announced = queue == sender.announced_queue and now - sender.announced_at < _ANNOUNCE_EVERY
    if not announced:
        sender.announced_queue, sender.announced_at = queue, now
    return pack_values(queue, sender.id, str(sender.call), announced)
