"""A real nginx, unprivileged, with all of its files in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import trustme

from tests.support.tools import find
from tests.support.wait import wait_until

MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include servers.conf;
}
"""


@contextlib.contextmanager
def nginx(servers, port):
    """Run these `server` blocks, once `port` answers. They may name tls.crt and tls.key."""
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "nginx.conf").write_text(MAIN)
        (folder / "servers.conf").write_text(servers)
        certificate = trustme.CA().issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        account = {}
        if os.geteuid() == 0:
            account = {"user": "nobody", "group": "nogroup", "extra_groups": []}
            shutil.chown(folder, "nobody")
        command = [find("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command, **account) as process:
            try:
                wait_until(lambda: process.poll() is not None or _answers(port))
                assert process.poll() is None, "nginx did not start"
                yield
            finally:
                process.kill()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
