"""A network between a client and Redis on one machine: a relay that makes every request wait.

The kernel's own delay, netem, needs root and is missing from many virtual machines' kernels.
Replies pass at once. The client sees the same round trip as if each way took half, and the relay
sleeps once instead of twice.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

HOST = "127.0.0.1"
PING_EVERY = 0.025  # seldom enough to add little to Redis's time


def connect(port: int) -> socket.socket:
    connection = socket.create_connection((HOST, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class Network:
    """The relay, in a process of its own. Clients connect to `url`."""

    def __init__(self, redis_port: int, delay: float) -> None:
        with socket.create_server((HOST, 0), backlog=1024) as listener:
            # Accepted connections inherit this.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.port: int = listener.getsockname()[1]
            arguments = map(str, (listener.fileno(), redis_port, delay))
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, *arguments], pass_fds=[listener.fileno()]
            )
        self.url = f"redis://{HOST}:{self.port}/0"
        self._pings: list[tuple[float, float]] = []  # when each was sent, and its seconds

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def cpu_seconds(self) -> float:
        times = psutil.Process(self._process.pid).cpu_times()
        return times.user + times.system

    @contextlib.contextmanager
    def pinging(self) -> Iterator[None]:
        """Meanwhile, time `PING`s that share the relay and Redis with the load."""
        stopped = threading.Event()

        def ping() -> None:
            with connect(self.port) as connection:
                while not stopped.wait(PING_EVERY):
                    sent = time.time()
                    connection.sendall(b"PING\r\n")
                    if connection.recv(64) == b"+PONG\r\n":
                        self._pings.append((sent, time.time() - sent))

        thread = threading.Thread(target=ping, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def round_trip(self, start: float, end: float) -> float:
        """The median seconds of the pings that were sent between two Unix times."""
        return median(seconds for sent, seconds in self._pings if start <= sent <= end)


class Relay:
    def __init__(self, listener: socket.socket, redis_port: int, delay: float) -> None:
        self._listener, self._redis_port, self._delay = listener, redis_port, delay
        self._readable = select.epoll()
        self._readable.register(listener, select.EPOLLIN)
        # For each descriptor: its socket, the one that its bytes go to, and whether they wait.
        self._routes: dict[int, tuple[socket.socket, socket.socket, bool]] = {}
        self._held: deque[tuple[float, socket.socket, bytes]] = deque()  # the first is due first

    def run(self) -> None:
        # By default Linux may end a sleep 50 µs late, to save power.
        Path("/proc/self/timerslack_ns").write_text("1")
        # A network does not wait for a free core. Only root may ask for this, and without it the
        # measured round trip shows the wait.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        while True:
            for descriptor, _ in self._wait():
                if descriptor in self._routes:
                    self._read(descriptor)
                else:
                    self._accept()
            while self._held and self._held[0][0] <= time.monotonic():
                self._send(*self._held.popleft()[1:])

    def _wait(self) -> list[tuple[int, int]]:
        if not self._held:
            return self._readable.poll()
        # epoll counts its timeout in milliseconds, and select in microseconds.
        seconds = max(self._held[0][0] - time.monotonic(), 0)
        ready, _, _ = select.select([self._readable], [], [], seconds)
        return self._readable.poll(0) if ready else []

    def _accept(self) -> None:
        client, server = self._listener.accept()[0], connect(self._redis_port)
        for source, destination in (client, server), (server, client):
            self._routes[source.fileno()] = source, destination, source is client
            self._readable.register(source, select.EPOLLIN)

    def _read(self, descriptor: int) -> None:
        source, destination, waits = self._routes[descriptor]
        arrived = time.monotonic()
        try:
            data = source.recv(100_000)
        except ConnectionError:
            data = b""
        if not data:
            # The socket closes when the other direction has ended too, and lets go of it.
            self._readable.unregister(source)
            del self._routes[descriptor]
        if waits:
            self._held.append((arrived + self._delay, destination, data))
        else:
            self._send(destination, data)

    def _send(self, destination: socket.socket, data: bytes) -> None:
        """No data means that the sender has hung up."""
        with contextlib.suppress(OSError):  # so has the destination, which its own read will find
            if data:
                destination.sendall(data)
            else:
                destination.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    Relay(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3])).run()
