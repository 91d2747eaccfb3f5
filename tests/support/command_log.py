"""What Redis is asked to do, and by which process.

It reads the slow log with a threshold of zero. Unlike MONITOR, that does not copy large arguments.
"""

import contextlib
import re
from typing import NamedTuple

import psutil

IN_A_SCRIPT = b"?:0"  # the address of a command that a script ran
SHORTENED = re.compile(rb"\.\.\. \((\d+) more bytes\)$")


class LoggedCall(NamedTuple):
    """A command that a client sent. Redis logs 32 words of it at most, and 128 bytes of each."""

    port: int
    words: list[bytes]
    inside: list[list[bytes]]  # the commands that it ran, if it is a script

    @property
    def is_script(self):
        return self.words[0].upper().startswith(b"EVAL")

    @property
    def commands(self):
        return [self.words, *self.inside]


class CommandLog:
    def __init__(self, redis):
        self._redis = redis
        redis.config_set("slowlog-max-len", 200_000)
        redis.config_set("slowlog-log-slower-than", 0)
        self.clear()

    def clear(self):
        self._redis.slowlog_reset()

    def take(self, own=False):
        """Empty the log, and return its calls, oldest first. With `own`, the test's too."""
        # Two words, so that redis-py does not join each command's arguments.
        pipeline = self._redis.pipeline().execute_command("SLOWLOG", "GET", -1)
        entries, _ = pipeline.slowlog_reset().execute()
        calls, inside = [], []
        for _, _, _, words, address, *_ in reversed(entries):
            if address == IN_A_SCRIPT:  # logged before their script, which ends after them
                inside.append(words)
            else:
                calls.append(LoggedCall(int(address.rpartition(b":")[2]), words, inside))
                inside = []
        left_out = set() if own else ports_of(psutil.Process())
        return [call for call in calls if call.port not in left_out]


def full_length(word):
    """An argument's size before the log shortened it."""
    shortened = SHORTENED.search(word)
    return shortened.start() + int(shortened[1]) if shortened else len(word)


def ports_of(*processes):
    """The local ports of their open connections, by which Redis knows them."""
    ports = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            ports |= {connection.laddr.port for connection in process.net_connections("tcp4")}
    return ports


def blocked_ports(redis, command=None):
    """The ports of the clients that are blocked: in this command, or in any."""
    return {
        int(client["addr"].rpartition(":")[2])
        for client in redis.client_list()
        if "b" in client["flags"] and command in (None, client["cmd"])
    }


def bytes_sent(redis):
    return redis.info("stats")["total_net_output_bytes"]


def commands_run(redis):
    """Those inside scripts count too."""
    return redis.info("stats")["total_commands_processed"]
