"""The variables that the code reads, found by watching it: many of their names are computed."""

import contextlib
import os
import re
import socket
from unittest import mock

from click.testing import CliRunner

import qwp
import qwp.builtin
import qwp.testing

DISABLED = {"QUEUE_ENABLED": "0"}  # the worker reads its settings, and exits
NOT_UTF8 = os.fsdecode(b"\xff")


@contextlib.contextmanager
def noting_reads():
    names, look_up = set(), type(os.environ).__getitem__

    def note(environ, name):
        if name.startswith("QUEUE_"):
            names.add(name)
        return look_up(environ, name)

    with mock.patch.object(type(os.environ), "__getitem__", note):
        yield names


def start_everything(main):
    """Take a producer, a worker and the mail handler as far as reading their settings."""
    qwp.Client().close()
    result = CliRunner().invoke(main, ["worker", "--enabled=0"])
    assert result.exit_code == 0, result.output

    mail = {"to": "ana@example.com", "subject": "Hello", "text": "No sender, so it is not sent."}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        # Setting these must not count as reading them, which mock.patch.dict would do.
        os.environ.update(QUEUE_SMTP_HOST="127.0.0.1", QUEUE_SMTP_PORT=str(closed.getsockname()[1]))
        for system in {}, {"system_id": "system-id"}:
            try:
                payload = {"email_struct": mail, **system}
                qwp.testing.run_handler(qwp.builtin.send_email_struct, payload)
            except qwp.PermanentError as error:
                assert "missing from" in str(error), error


def lines(main, names):
    for name in names:
        yield f"{name}: is read"
        # No setting takes this value, and the refusal says what it does take.
        refusal = CliRunner().invoke(main, ["worker"], env=DISABLED | {name: NOT_UTF8}).output
        if found := re.search(r" accepts (.+), not ", refusal):
            is_choice = re.fullmatch(r"\w+( or \w+)+", found[1])
            for accepted in found[1].split(" or ") if is_choice else [found[1]]:
                yield f"{name}: accepts {accepted}"
