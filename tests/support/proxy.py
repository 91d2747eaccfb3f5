"""A TCP proxy on loopback that can be slow, drop replies or stop answering, like a bad network."""

import contextlib
import random
import socket
import threading
import time


class _Link:
    """One direction of a link, which all connections share."""

    def __init__(self):
        self.bytes_per_second, self.carried = None, 0
        self._lock, self._free_at = threading.Lock(), 0.0

    def carry(self, data):
        with self._lock:
            self.carried += len(data)
            if not self.bytes_per_second:
                return
            now = time.monotonic()
            self._free_at = max(self._free_at, now) + len(data) / self.bytes_per_second
            wait = self._free_at - now
        time.sleep(wait)


class Proxy:
    def __init__(self, port):
        self._target = "127.0.0.1", port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self.dropped = 0
        self.requests, self.replies = _Link(), _Link()
        self._drop_share, self._random = 0.0, random.Random(7)
        self._sockets, self._silenced = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_replies(self, share):
        """Let Redis run each script, then cut the connection in place of this share of replies."""
        self._drop_share = share

    def limit_bandwidth(self, megabits_per_second, buffer_bytes=None):
        """`buffer_bytes` is how much a new connection accepts ahead. By default, megabytes."""
        for link in self.requests, self.replies:
            link.bytes_per_second = megabits_per_second * 10**6 / 8
        if buffer_bytes:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)

    def go_silent(self):
        """The open connections stay open, pass on one last request, and never answer again."""
        self._silenced = set(self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.socket()
                self._sockets += client, server
                if server.connect_ex(self._target):
                    _shut_down(client)
                    continue
                script_sent = threading.Event()  # set while a script's reply is awaited
                for pump in self._requests, self._replies:
                    threading.Thread(
                        target=pump, args=(client, server, script_sent), daemon=True
                    ).start()

    def _requests(self, client, server, script_sent):
        with contextlib.suppress(OSError):
            while data := client.recv(65536):
                if b"EVAL" in data:
                    script_sent.set()
                self.requests.carry(data)
                server.sendall(data)
        _shut_down(client, server)

    def _replies(self, client, server, script_sent):
        with contextlib.suppress(OSError):
            while data := server.recv(65536):
                if script_sent.is_set() and self._random.random() < self._drop_share:
                    self.dropped += 1
                    break
                script_sent.clear()
                if client not in self._silenced:
                    self.replies.carry(data)
                    client.sendall(data)
        _shut_down(client, server)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut_down(self._listener, *self._sockets)
        for each in self._listener, *self._sockets:
            each.close()


def _shut_down(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
