"""A MariaDB in the cluster, at mariadb:3306, that the test can also reach as root."""

import contextlib

import pymysql

from e2e.support import images
from e2e.support.cluster import RESTRICTED, is_ready, until

# A forwarded port arrives on the pod's loopback, the only address from which root may log in.
START = """
options='--no-defaults --datadir=/tmp/data --skip-name-resolve --innodb-buffer-pool-size=16M
    --innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=2 --innodb-use-native-aio=0'
mariadb-install-db $options --skip-test-db --auth-root-authentication-method=normal
exec mariadbd $options --socket=/tmp/mariadb.sock --pid-file=/tmp/mariadb.pid
"""


@contextlib.contextmanager
def mariadb(namespace):
    """Start the server, and yield root's connection to it."""
    container = {
        "name": "mariadb",
        "image": namespace.cluster.load(images.MARIADB),
        "command": ["sh", "-ec", START],
        "readinessProbe": {"tcpSocket": {"port": 3306}, "periodSeconds": 1},
        "securityContext": RESTRICTED,
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    metadata = {"name": "mariadb", "labels": {"app": "mariadb"}}
    pod = {"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]}
    service = {"selector": {"app": "mariadb"}, "ports": [{"port": 3306}]}
    namespace.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    )
    until(lambda: is_ready(namespace.get("pods", "mariadb")), "MariaDB's pod")
    with (
        namespace.cluster.forward(namespace.name, "pod/mariadb", 3306) as forward,
        pymysql.connect(
            host="127.0.0.1", port=forward.port, user="root", autocommit=True, ssl_disabled=True
        ) as connection,
    ):
        yield connection
