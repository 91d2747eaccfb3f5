"""A success has the same line without `logging`, which is bypassed only if that is safe."""

import io
import logging
import re
import select

import pytest

from qwp.telemetry.logs import LineHandler
from qwp.telemetry.success_log import SuccessLog
from tests.support.harness import entry

TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[,.]\d+[+-]\d\d:?\d\d")
FIELDS = {"job_id": "7", "queue": "q", "attempt": 1, "system_id": None, "duration": 0.0001}
LOGGER = logging.getLogger("qwp")


class Stream(io.StringIO):
    def __init__(self):
        super().__init__()
        self.writes = []

    def write(self, text):
        self.writes.append(text)


@pytest.fixture
def written(monkeypatch):
    """Logs these jobs as an executor would, after the application has done `configure`."""
    level = LOGGER.level
    LOGGER.setLevel(logging.INFO)

    def write(jobs, form="text", configure=lambda handler: None):
        stream, log = Stream(), SuccessLog()
        handler = LineHandler(form, stream, {"worker": "pod 1"})
        with monkeypatch.context() as patch:
            patch.setattr(logging.root, "handlers", [handler])
            log.may_bypass_logging(handler)
            configure(handler)
            log.write(jobs)
        return [TIME.sub("time", text) for text in stream.writes]

    yield write
    LOGGER.setLevel(level)


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_lines_are_those_that_logging_writes(written, form):
    ids = "", "é 漢", 'a"b\\c', "x\nINFO job success", "\x1b[2J\x85\u2028", "100%s"
    jobs = [FIELDS | {"job_id": job_id} for job_id in ids]

    through_logging = written(jobs, form, lambda handler: handler.addFilter(lambda record: True))

    assert len(through_logging) == len(jobs)
    assert written(jobs, form) == ["".join(through_logging)]


def test_each_write_is_whole_lines_that_a_pipe_keeps_together(written):
    writes = written([FIELDS | {"job_id": "漢" * 100}] * 100)

    assert "".join(writes).count("\n") == 100
    assert all(text.endswith("\n") and len(text.encode()) <= select.PIPE_BUF for text in writes)


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_line_that_cannot_be_formatted_costs_no_other_line(written, form):
    writes = written([FIELDS, FIELDS | {"attempt": 10**4300}, FIELDS], form)

    assert "".join(writes).count("job success") == 2


def test_a_process_that_started_without_stderr_goes_on(written):
    assert written([FIELDS], configure=lambda handler: setattr(handler, "stream", None)) == []


def wrapping(function, seen):
    def wrapper(*arguments, **keywords):
        seen.append(arguments)
        return function(*arguments, **keywords)

    return wrapper


@pytest.mark.parametrize(
    "place", ["a filter", "our logger's handler", "a root handler", "a factory", "callHandlers"]
)
def test_an_application_that_has_joined_in_sees_each_record(written, monkeypatch, place):
    seen, theirs = [], logging.Handler()
    theirs.emit = seen.append
    owner, name, value = {
        "a filter": (LOGGER, "filters", [seen.append]),
        "our logger's handler": (LOGGER, "handlers", [theirs]),
        "a root handler": (logging.root, "handlers", [theirs]),
        "a factory": (logging, "_logRecordFactory", wrapping(logging.LogRecord, seen)),
        "callHandlers": (logging.Logger, place, wrapping(logging.Logger.callHandlers, seen)),
    }[place]

    def configure(handler):
        if owner is logging.root:
            logging.root.addHandler(theirs)
        else:
            monkeypatch.setattr(owner, name, value)

    written([FIELDS, FIELDS], configure=configure)

    assert len(seen) == 2


# Like wrapt's wrappers, this one is equal to the function that it wraps.
TRACER = """
import functools, logging

class Wrapper:
    def __init__(self, wrapped):
        self.wrapped = wrapped
    def __eq__(self, other):
        return self.wrapped == other
    def __get__(self, logger, owner):
        return self if logger is None else functools.partial(self, logger)
    def __call__(self, logger, record):
        print("the tracer saw:", record.getMessage(), flush=True)
        self.wrapped(logger, record)

logging.Logger.callHandlers = Wrapper(logging.Logger.callHandlers)
"""


@pytest.mark.parametrize("module", ["jobs", "sitecustomize"])
def test_a_tracer_sees_successes_whether_the_application_or_a_launcher_starts_it(
    redis_server, start_worker, tmp_path, module
):
    (tmp_path / f"{module}.py").write_text(TRACER)
    with (tmp_path / "jobs.py").open("a") as file:
        file.write("HANDLERS = {'ok': lambda payload: None}")
    redis_server.client.lpush("queue:q:pending", entry("1"), entry("2"))

    flags = "--handlers=jobs.py", "--queues=q", "--burst"
    worker = start_worker(*flags, env={"PYTHONPATH": str(tmp_path)})

    assert worker.wait() == 0
    assert worker.log.count("the tracer saw: job success") == 2
