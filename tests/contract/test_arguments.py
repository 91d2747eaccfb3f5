"""Flags and variables as people type them."""

import pytest
from click.testing import CliRunner

import qwp
from qwp.cli.worker import worker as worker_command
from qwp.config.settings import DECLARATIONS, load
from qwp.errors import SettingError
from qwp.store import Store
from tests.support.wait import wait_until

PASSWORD = "s3cr3t-w0rd"


def read(variable, text):
    return getattr(load(environ={variable: text}), variable.removeprefix("QUEUE_").lower())


def test_the_defaults_are_those_of_php():
    expected = {
        "enabled": True,
        "queues": (),
        "sleep": 1,
        "auto_retry_failed": False,
        "failed_retry_every": 60,
        "failed_retry_limit": 25,
        "failed_retry_delay": 60,
        "failed_retry_max_requeues": 3,
        "max_len": 0,
        "trim_every": 10,
        "trim_overflow_pct": 10,
        "db_metrics_enabled": False,
        "db_metrics_flush_every_seconds": 30,
        "db_metrics_flush_max_items": 200,
        "db_metrics_buffer_hard_limit": 5000,
    }
    settings = load(environ={})

    assert {name: getattr(settings, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("variable", "texts", "value"),
    [
        ("QUEUE_QUEUES", ["a,b", "a, b,", " a ,,b", '"a, b,"', "a,b,a", "a,b\r"], ("a", "b")),
        ("QUEUE_QUEUES", ["", " ", "*", "'*'"], ()),
        ("QUEUE_ENABLED", ["1", "true", "TRUE", "On", "yes", "", "'1'"], True),
        ("QUEUE_ENABLED", ["0", "false", "False", "off", "no", " 0 ", '"0"', "0\r"], False),
        ("QUEUE_MAX_LEN", ["10000", " 10000\n", "10_000", '"10000"'], 10_000),
        ("QUEUE_MAX_LEN", ["", "0", '""'], 0),
        ("QUEUE_SLEEP", ["0.5", ".5"], 0.5),
        ("QUEUE_PUSH_SIDE", ["right", "RIGHT"], "right"),
        ("QUEUE_REDIS_PASSWORD", [" 'a b' ", " 'a b' \n"], " 'a b' "),
    ],
)
def test_values_as_people_type_them(variable, texts, value):
    assert [read(variable, text) for text in texts] == [value] * len(texts)


def test_rates_and_sizes_as_people_type_them():
    rates = load(environ={"QUEUE_RATE_LIMIT": "emails=10/s, sms = 100/min,billing:eu=5/10m"})
    sizes = [load({"max_memory": size}, {}).max_memory_bytes for size in ("512", "512Mi", "0.5 GB")]

    assert rates.rate_limits == {
        "emails": [(10, 1)],
        "sms": [(100, 60)],
        "billing:eu": [(5, 600)],
    }
    assert sizes == [512 * 2**20] * 3


@pytest.mark.parametrize(
    ("variable", "text", "accepts"),
    [
        ("QUEUE_ENABLED", "maybe", "1 or 0"),
        ("QUEUE_MAX_LEN", "10k", "a whole number"),
        ("QUEUE_MAX_LEN", "10.000", "a whole number"),
        ("QUEUE_MAX_LEN", "-1", "from 0"),
        ("QUEUE_SLEEP", "1,5", "a number of seconds"),
        ("QUEUE_SLEEP", "nan", "a number of seconds"),
        ("QUEUE_JOB_TIMEOUT", "5m", "a number of seconds"),
        ("QUEUE_CONCURRENCY", "0", "from 1"),
        ("QUEUE_QUEUE_ORDER", "random", "fair or strict"),
        ("QUEUE_RATE_LIMIT", "10/s", "emails=10/s"),
        ("QUEUE_MAX_MEMORY", "lots", "512Mi"),
    ],
)
def test_a_wrong_value_names_the_setting_and_what_it_accepts(variable, text, accepts):
    with pytest.raises(SettingError, match=f"{variable}.* accepts .*{accepts}.*{text}"):
        read(variable, text)


def test_a_producer_reads_its_own_variables_and_none_of_a_workers(monkeypatch):
    def stops_a_client(variable):
        with monkeypatch.context() as patch:
            patch.setenv(variable, "\udce9")  # not UTF-8, which no setting accepts
            try:
                qwp.Client()
            except SettingError:
                return True
        return False

    variables = [setting.variable for setting in DECLARATIONS]

    assert [name.removeprefix("QUEUE_") for name in variables if stops_a_client(name)] == [
        "ENABLED",
        *("REDIS_URL", "REDIS_PASSWORD", "REDIS_CA_FILE", "REDIS_CERT_FILE", "REDIS_KEY_FILE"),
        *("KEY_PREFIX", "PUSH_SIDE", "MAX_LEN", "TRIM_EVERY", "TRIM_OVERFLOW_PCT"),
    ]


def test_a_client_takes_every_setting_as_a_keyword_and_checks_it():
    for setting in DECLARATIONS:
        qwp.Client(**{setting.name: setting.default})
        with pytest.raises(SettingError, match=setting.variable):
            qwp.Client(**{setting.name: object()})
    with pytest.raises(SettingError, match="no setting named concurency"):
        qwp.Client(concurency=2)


def test_every_flag_of_php_is_accepted_and_beats_its_variable(harness, client, monkeypatch):
    flag_and_variable = {
        "queues": ("a", "b"),
        "consumer_name": ("emails-worker-01", "another"),
        "sleep": ("0", "9"),
        "auto_retry_failed": ("1", "0"),
        "failed_retry_every": ("61", "7"),
        "failed_retry_limit": ("26", "7"),
        "failed_retry_delay": ("62", "7"),
        "failed_retry_max_requeues": ("4", "7"),
    }
    flags, variables = [], {"QUEUE_MAX_LEN": "", "QUEUE_DB_METRICS_ENABLED": "off"}
    for name, (in_flag, in_variable) in flag_and_variable.items():
        flags.append(f"--{name.replace('_', '-')}={in_flag}")
        variables[f"QUEUE_{name.upper()}"] = in_variable
    client.push("a", "ok")
    client.push("b", "ok")

    harness.run_burst(*flags, env=variables)

    assert [run["queue"] for run in harness.runs()] == ["a"]

    # Most of them leave no trace in a short run, so also see what the command starts a worker with.
    started_with = []
    monkeypatch.setattr("qwp.runtime.supervisor.loop.run_worker", started_with.append)
    CliRunner().invoke(worker_command, flags, env=variables, catch_exceptions=False)

    [settings] = started_with
    assert {name: getattr(settings, name) for name in flag_and_variable} == {
        "queues": ("a",),
        "consumer_name": "emails-worker-01",
        "sleep": 0,
        "auto_retry_failed": True,
        "failed_retry_every": 61,
        "failed_retry_limit": 26,
        "failed_retry_delay": 62,
        "failed_retry_max_requeues": 4,
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sleep=soon"], "--sleep (QUEUE_SLEEP) accepts a number of seconds"),
        (["--queue=a"], "--queues"),
        (["--queues=a", "--forward-unknown-to=a"], "forward jobs to itself"),
        (["--queues=emails", "--rate-limit=email=1/s"], "not in --queues"),
        (["--redis-url=redis://redis..svc"], "needs a host"),
        (["--redis-url=redis://127.0.0.1?socket_timeout=99999999999999"], "socket_timeout"),
        (["--redis-url=rediss://127.0.0.1", f"--redis-key-file={__file__}"], "--redis-cert-file"),
        (["--db-metrics-enabled", "--db-metrics-url=mysql://db..svc/shop"], "takes mysql://"),
    ],
)
def test_a_wrong_command_line_exits_2_with_the_cause(qwp_cli, flags, cause):
    done = qwp_cli("worker", *flags)

    assert done.returncode == 2
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{password}@127.0.0.1:{port}/0",
        "redis://nobody:{password}@127.0.0.1:{port}/0",
        "redis://:{password}@127.0.0.1:{port}/zero",
        "redis://127.0.0.1:{port}/0?password={password}",
        "redsi://:{password}@127.0.0.1:{port}/0",
        ":{password}@127.0.0.1:{port}",
    ],
)
def test_errors_do_not_repeat_the_password(redis_server, url):
    redis_server.client.config_set("requirepass", "another")

    with pytest.raises(qwp.QueueError) as raised:
        qwp.Client(url.format(password=PASSWORD, port=redis_server.port)).push("q", "ok")

    assert PASSWORD not in str(raised.value)


def test_a_password_that_the_server_echoes_is_not_repeated(redis_server):
    redis_server.stop()
    redis_server.options = "--rename-command", "AUTH", ""
    redis_server.start()

    with pytest.raises(qwp.RedisError, match="AUTH") as raised:
        qwp.Client(redis_server.url, redis_password=PASSWORD).push("q", "ok")

    assert PASSWORD not in str(raised.value)


def test_the_password_reaches_neither_the_log_nor_redis(harness, client, redis_server):
    harness.redis.execute_command("ACL", "SETUSER", "app", "on", f">{PASSWORD}", "~*", "+@all")
    url = redis_server.url.replace("//", f"//app:{PASSWORD}@")
    client.push("q", "fail", max_attempts=1)
    worker = harness.start("--log-level=debug", env={"QUEUE_REDIS_URL": url})
    harness.wait_for(failed=1)
    stored = repr(
        [harness.jobs("failed"), *map(harness.redis.hgetall, harness.redis.keys("qwp:worker:*"))]
    )

    redis_server.stop()

    wait_until(lambda: "unavailable" in worker.log)
    assert PASSWORD not in worker.log + stored


@pytest.mark.parametrize("url", [f"redis://:{PASSWORD}@a".encode(), f"redis://:{PASSWORD}\udce9@a"])
def test_a_url_that_is_not_text_is_refused_without_being_shown(url):
    with pytest.raises(SettingError, match=r"QUEUE_REDIS_URL.* accepts text, not bytes") as refused:
        qwp.Client(url)

    assert PASSWORD not in str(refused.value)


@pytest.mark.parametrize("arguments", [("worker", b"--queues=caf\xe9"), ("stats", b"caf\xe9")])
def test_latin_1_on_the_command_line_exits_2_with_the_cause(qwp_cli, arguments):
    done = qwp_cli(*arguments)

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "not UTF-8" in done.stderr


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("unix:///run/redis@jobs.sock", "/run/redis@jobs.sock"),
        ("unix://:secret@/run/redis.sock", "/run/redis.sock"),
        ("redis+sentinel://:a@b@one/main?sentinel_password=c@d/e", "one:26379"),
        ("redis://redis.shop.svc.:7000", "redis.shop.svc.:7000"),
    ],
)
def test_the_host_or_socket_is_read_from_urls_with_unusual_characters(url, place):
    assert Store(load({"redis_url": url}, {})).address == place
