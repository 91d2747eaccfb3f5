"""Host names in a pool's URL are written for its pods, which are in another namespace than ours."""

import ipaddress
import socket
from collections.abc import Callable

from qwp.config import settings
from qwp.store import address


def _resolves(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False


def qualify(url: str, namespace: str, resolves: Callable[[str], bool] = _resolves) -> str:
    """Make the URL's hosts mean to the operator what they mean to a pod in `namespace`."""

    def qualified(host: str) -> str:
        if host == "localhost" or _is_address(host):
            return host
        local = f"{host}.{namespace}.svc"
        # One dot may be pod.service, service.namespace or a public name: DNS has to say.
        if "." not in host or (host.count(".") == 1 and resolves(local)):
            return local
        return host

    as_a_worker_reads_it = settings.load({"redis_url": url}, environ={}).redis_url
    return address.rename_hosts(as_a_worker_reads_it, qualified)


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def canonical(host: str) -> str:
    """One spelling for all the names of a Service."""
    return host.lower().rstrip(".").removesuffix(".cluster.local").removesuffix(".svc")
