"""What each of this process's calls to Redis sends, gets back and makes Redis do."""

from collections import Counter
from typing import NamedTuple

import pytest

from qwp.store.connection import RedisConnection

MIB = 2**20
BUDGET = 4 * MIB  # the bytes of jobs that one call to Redis may move


class Call(NamedTuple):
    sent: int
    received: int
    commands: Counter  # by name, a script's own included


def _size(reply):
    if isinstance(reply, list):
        return sum(map(_size, reply))
    return len(reply) if isinstance(reply, bytes) else 0


class Calls(list):
    @property
    def largest(self):
        """The bytes of the largest request or reply."""
        return max(max(call.sent, call.received) for call in self)

    @property
    def received(self):
        return sum(call.received for call in self)

    def most(self, *names):
        """How often one call ran these commands, at most."""
        return max(sum(call.commands[name] for name in names) for call in self)


@pytest.fixture
def calls(redis_server, monkeypatch):
    made, send = Calls(), RedisConnection._call

    def commands_so_far():
        stats = redis_server.client.info("commandstats")
        return Counter({name.removeprefix("cmdstat_"): s["calls"] for name, s in stats.items()})

    def send_and_record(self, command, *options):
        before = commands_so_far()
        reply = send(self, command, *options)
        made.append(Call(len(command), _size(reply), commands_so_far() - before))
        return reply

    monkeypatch.setattr(RedisConnection, "_call", send_and_record)
    return made
