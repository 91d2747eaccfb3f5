"""Answering what code asks about jobs, in place of reading their records."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from msgspec.structs import replace

from qwp.client import Client, JobId
from qwp.producer import id_as_text
from qwp.records import Cancellation, Status

_ENDINGS = "succeeded", "failed", "cancelled"


@contextmanager
def given_statuses(*statuses: Status) -> Iterator[list[tuple[str, str]]]:
    """Answer every client's `status`, `wait` and `cancel` from these, and collect (call, id).

    Several with one id are a job's course: each `status` moves on by one, and `wait` to the last.
    The id "*" stands for each job that has none of its own.
    """
    calls: list[tuple[str, str]] = []
    courses: dict[str, list[Status]] = {}
    answers: dict[str, Cancellation] = {}
    if wrong := [each for each in statuses if not isinstance(each, Status)]:
        raise TypeError(f"each argument of given_statuses is a qwp.Status, not {wrong[0]!r}")

    def course_of(call: str, job_id: str) -> list[Status]:
        calls.append((call, job_id))
        own = [each for each in statuses if str(each.id) == job_id]
        given = own or [each for each in statuses if each.id == "*"] or [Status(id=job_id)]
        course = [replace(s, id=job_id, ended=s.ended or s.state in _ENDINGS) for s in given]
        return courses.setdefault(job_id, course)

    def status(_: Client, job_id: JobId) -> Status:
        course = course_of("status", id_as_text(job_id))
        return course.pop(0) if course[1:] else course[0]

    def wait(_: Client, job_id: str, *__: object) -> Status:
        course = course_of("wait", job_id)
        del course[:-1]
        return course[0]

    def cancel(_: Client, job_id: JobId) -> Cancellation:
        course = course_of("cancel", id_as_text(job_id))
        now = course[0]
        if now.ended:
            return answers.get(now.id, "too_late") if now.state == "cancelled" else "too_late"
        if now.state == "unknown":
            return "unknown"
        if now.state == "pending":
            course[:] = [replace(now, state="cancelled", ended=True)]
        answers[now.id] = "waiting" if now.state == "pending" else "running"
        return answers[now.id]

    with mock.patch.multiple(Client, status=status, _wait=wait, cancel=cancel):
        yield calls
