"""Counting the jobs that a person's action has changed, even if a reply from Redis is lost."""

import os
from typing import Any

import msgspec

from qwp.store.connection import RedisConnection


class Tally:
    """Sends an action's changes, one call at a time. A call that is resent is counted once."""

    def __init__(self) -> None:
        self.done = 0
        self.in_doubt = 0  # the jobs of a call that got no answer: any of them may have changed
        self._sender, self._calls = os.urandom(8).hex(), 0

    def run(
        self,
        redis: RedisConnection,
        script: str,
        request: dict[str, Any],
        bodies: list[bytes],
        jobs: int,
    ) -> list[int]:
        """Run a script on so many jobs. It uses lua/lib/receipts.lua, and answers with a JSON list.

        The first number is how many jobs it changed. Returns the others.
        """
        self._calls += 1
        self.in_doubt += jobs
        receipt = {"sender": self._sender, "call": self._calls}
        reply = redis.run(script, request | receipt, *bodies)
        changed, *rest = msgspec.json.decode(reply, type=list[int])
        self.done, self.in_doubt = self.done + changed, self.in_doubt - jobs
        return rest
