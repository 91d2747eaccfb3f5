"""The queue_metrics table in MySQL or MariaDB: its definition, and adding to its rows."""

from __future__ import annotations

import hashlib
import importlib.util
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from qwp.errors import QueueError, SettingError

if TYPE_CHECKING:
    from pymysql import Connection

DEFINITION = """\
CREATE TABLE IF NOT EXISTS queue_metrics (
  id                BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
  minute_bucket     DATETIME NOT NULL,
  queue_name        VARCHAR(100) NOT NULL,
  job_name          VARCHAR(190) NOT NULL,
  system_id         VARCHAR(64) NULL,
  status            ENUM('success', 'failed_retry', 'failed_terminal') NOT NULL,
  events_count      INT UNSIGNED NOT NULL DEFAULT 0,
  duration_ms_total BIGINT UNSIGNED NOT NULL DEFAULT 0,
  attempts_total    BIGINT UNSIGNED NOT NULL DEFAULT 0,
  created_at        TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP,
  updated_at        TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  PRIMARY KEY (id),
  UNIQUE KEY uq_queue_metrics (minute_bucket, queue_name, job_name, system_id, status),
  KEY idx_queue_metrics_status_bucket (status, minute_bucket),
  KEY idx_queue_metrics_queue_bucket (queue_name, minute_bucket),
  KEY idx_queue_metrics_system_bucket (system_id, minute_bucket)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;"""
QUEUE_WIDTH, JOB_WIDTH, SYSTEM_WIDTH = 100, 190, 64

# VALUES() is the one spelling that both servers take: MariaDB has no `AS alias`.
_UPSERT = """
INSERT INTO queue_metrics (minute_bucket, queue_name, job_name, system_id, status,
                           events_count, duration_ms_total, attempts_total)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s)
ON DUPLICATE KEY UPDATE events_count = events_count + VALUES(events_count),
                        duration_ms_total = duration_ms_total + VALUES(duration_ms_total),
                        attempts_total = attempts_total + VALUES(attempts_total)"""
# NULL never matches the unique key, so such a row is looked for first. When it is absent,
# REPEATABLE READ locks the gap, and two workers cannot both insert it.
_UPDATE_WITHOUT_SYSTEM = """
UPDATE queue_metrics
SET events_count = events_count + %(events)s,
    duration_ms_total = duration_ms_total + %(duration_ms)s,
    attempts_total = attempts_total + %(attempts)s
WHERE minute_bucket = %(minute)s AND queue_name = %(queue)s AND job_name = %(job_name)s
  AND system_id IS NULL AND status = %(status)s
LIMIT 1"""
_SESSION = (
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    # A worker that freezes in mid-flush loses its locks after 15 s.
    "SET SESSION wait_timeout = 15, innodb_lock_wait_timeout = 5",
)
_TIMEOUT_SECONDS = 10
_DEADLOCK_TRIES = 20
_NO_SUCH_TABLE, _DEADLOCK, _CONNECTION_LOST = 1146, 1213, 2013
_URL_HELP = (
    "--db-metrics-url (QUEUE_DB_METRICS_URL) takes mysql://user:password@host:port/database, "
    "with an optional ?ssl_ca=FILE. Percent-encode / ? # [ ] and % in the password"
)


class Row(NamedTuple):
    """What to add to one row of the table."""

    minute: str
    queue: str
    job_name: str
    system_id: str | None
    status: str
    events: int
    duration_ms: int
    attempts: int


class DatabaseError(QueueError):
    """Nothing was written, so the rows can be sent again."""


class DoNotResend(DatabaseError):
    """Sending these rows again could count them twice, or would be refused again."""


def fit_to_column(name: str, width: int) -> str:
    """Shorten a name to its column; a digest keeps names with the same beginning apart."""
    if len(name) <= width:
        return name
    return f"{name[: width - 13]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def connection_options(url: str) -> dict[str, Any]:
    """pymysql's arguments for a URL. Errors never quote it: it holds a password."""
    if not url:
        raise SettingError(f"DB metrics need a database. {_URL_HELP}")
    try:
        parts = urlsplit(url)
        port = parts.port or 3306
        (parts.hostname or "").encode("idna")  # as connecting will: it refuses `db..example`
    except ValueError:
        raise SettingError(_URL_HELP) from None
    database, query = unquote(parts.path.strip("/")), dict(parse_qsl(parts.query))
    if (
        parts.scheme not in ("mysql", "mariadb")
        or not (parts.hostname and database)
        or "@" in parts.path + parts.fragment
        or query.keys() - {"ssl_ca", "charset"}  # PHP's URLs name a charset; the table fixes ours
    ):
        raise SettingError(_URL_HELP)
    options = {
        "host": parts.hostname,
        "port": port,
        "user": unquote(parts.username or ""),
        "password": unquote(parts.password or "").encode(),  # pymysql would take text as Latin-1
        "database": database,
    }
    if authority := query.get("ssl_ca"):
        if not Path(authority).is_file():
            raise SettingError(f"--db-metrics-url names ssl_ca={authority}, which is not a file")
        options |= {"ssl_ca": authority, "ssl_verify_cert": True, "ssl_verify_identity": True}
    return options


class Table:
    """Connects for each use, so there is no idle connection for a server or proxy to close."""

    def __init__(self, url: str) -> None:
        self._options = connection_options(url)
        self.location = "{host}:{port}/{database}".format_map(self._options)
        if importlib.util.find_spec("pymysql") is None:
            raise SettingError("DB metrics need the mysql extra: pip install 'pymysql[rsa]'")

    def create(self) -> bool:
        """Create the table unless it is there; say whether it was created."""
        with self._connect() as connection, connection.cursor() as cursor:
            if cursor.execute(r"SHOW TABLES LIKE 'queue\_metrics'"):
                return False
            cursor.execute(DEFINITION)
            return True

    def add(self, rows: Sequence[Row]) -> None:
        """Add all of these rows' counts or none, or raise DatabaseError."""
        import pymysql

        # The same order in every worker makes deadlocks rare; locks on gaps still cause some.
        ordered = sorted(rows, key=lambda row: (*row[:3], row.system_id or "", row.status))
        with self._connect() as connection:
            for tries_left in reversed(range(_DEADLOCK_TRIES)):
                try:
                    return self._transact(connection, ordered)
                except pymysql.OperationalError as error:
                    if error.args[0] != _DEADLOCK or not tries_left:
                        raise
                    time.sleep(random.uniform(0, 0.1))

    def _transact(self, connection: Connection[Any], rows: Sequence[Row]) -> None:
        import pymysql

        with connection.cursor() as cursor:
            for row in rows:
                if row.system_id is None and not cursor.execute(
                    _UPDATE_WITHOUT_SYSTEM, row._asdict()
                ):
                    cursor.execute(_UPSERT, tuple(row))
            cursor.executemany(_UPSERT, [tuple(row) for row in rows if row.system_id is not None])
        try:
            connection.commit()
        except pymysql.OperationalError as error:
            if error.args[0] == _CONNECTION_LOST:
                raise DoNotResend(f"{self.location} did not answer the commit") from None
            raise

    @contextmanager
    def _connect(self) -> Iterator[Connection[Any]]:
        import pymysql

        try:
            connection = pymysql.connect(
                **self._options,
                charset="utf8mb4",
                connect_timeout=_TIMEOUT_SECONDS,
                read_timeout=_TIMEOUT_SECONDS,
                write_timeout=_TIMEOUT_SECONDS,
            )
            with closing(connection):
                for statement in _SESSION:
                    connection.query(statement)
                yield connection
        except pymysql.DataError as error:
            raise DoNotResend(f"{self.location} refused a value: {error.args[-1]}") from None
        except (pymysql.MySQLError, OSError) as error:
            if error.args[0] == _NO_SUCH_TABLE:
                raise DatabaseError(
                    f"the table queue_metrics does not exist in {self.location}; "
                    "create it with `qwp db-metrics --create`"
                ) from None
            raise DatabaseError(f"{self.location}: {error.args[-1]}") from None
