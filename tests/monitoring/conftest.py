import functools
from contextlib import ExitStack

import pytest

from qwp.telemetry.db_metrics_table import Table
from tests.monitoring.database import DatabaseServer


@pytest.fixture(scope="session")
def database_server(tmp_path_factory):
    """Each kind of server starts once, when first asked for: MySQL takes several seconds."""
    with ExitStack() as servers:
        yield functools.cache(
            lambda kind: servers.enter_context(DatabaseServer(kind, tmp_path_factory.mktemp(kind)))
        )


@pytest.fixture(params=["mariadb", "mysql"])
def empty_database(request, database_server):
    server = database_server(request.param)
    server.sql("DROP DATABASE IF EXISTS shop")
    server.sql("CREATE DATABASE shop")
    return server


@pytest.fixture
def database(empty_database):
    Table(empty_database.url).create()
    return empty_database
