"""Listening, and stopping."""

import ipaddress
import logging
import signal
import socket
import sys
from collections.abc import Callable

from waitress.server import create_server

from qwp.config.settings import Settings
from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from qwp.errors import QueueError, SettingError
from qwp.telemetry import logs


def serve(
    settings: Settings,
    host: str,
    port: int,
    password: str,
    read_only: bool,
    announce: Callable[[str], None],
) -> None:
    """Returns on Ctrl-C, and exits on SIGTERM."""
    logs.configure(settings.log_level, settings.log_format)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every busy moment
    site = Site(settings, password, read_only)
    listener = _listen(host, port, guarded=bool(password))
    server = create_server(
        create_app(site),
        sockets=[listener],
        threads=8,
        ident="qwp",
        max_request_body_size=2**16,
        # Waitress writes a larger response to a temporary file, but the disk may be read-only.
        outbuf_overflow=2**30,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    site.start_watching()
    address, port = listener.getsockname()[:2]
    announce(f"http://{f'[{address}]' if ':' in address else address}:{port}/")
    server.run()


def _listen(host: str, port: int, guarded: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[] "), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SettingError(f"--host={host} is not an address: {error}") from None
    family, *_, address = min(found, key=lambda each: each[0])  # IPv4, if the name has both
    if not guarded and not ipaddress.ip_address(address[0]).is_loopback:
        raise SettingError(
            f"--host={host} would let others read and delete jobs: set QUEUE_DASHBOARD_PASSWORD"
        )
    try:
        return socket.create_server(address[:2], family=family)
    except OSError as error:
        raise QueueError(f"cannot listen: {error.strerror}; see --host and --port") from None
