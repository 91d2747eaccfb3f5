"""The code and commands of the pages on handlers, testing and mail, run as they stand."""

import re
from pathlib import Path

import pytest

from qwp.builtin.mail import request
from tests.support.manual import ROOT, Terminal, unpack


@pytest.fixture
def shell(redis_server, tmp_path):
    return Terminal(tmp_path, QUEUE_REDIS_URL=redis_server.url).run


def test_the_examples_of_the_handlers_page_run(shell, tmp_path, client):
    assert "report 987 written" in shell(unpack("docs/handlers.md", tmp_path))
    unpack("docs/testing.md", tmp_path)
    assert "2 passed" in shell("python -m pytest -p no:cacheprovider test_handlers.py")
    assert "2 passed" in shell("python -m pytest -p no:cacheprovider test_following.py")
    assert shell("python produce.py") == "1 0\n"
    log = shell("qwp worker --handlers=php_handlers --burst")
    assert "PHP ran run_simulation for 1" in log
    assert client.processed_total("reports") == 4


def test_the_examples_of_the_email_page_run(shell, tmp_path, client, smtp):
    shell(unpack("docs/email.md", tmp_path))
    (tmp_path / "billing.py").write_text("issue_invoice = str.encode\nsign_pdf = bytes.upper")
    struct = {"from": "a@example.com", "to": "b@example.com", "subject": "", "text": "Hi"}
    payload = {"email_struct": struct, "ref": "f7", "e_fact": True, "certify_pdf": True}
    client.push("emails", "send_email_struct", payload)
    shell("qwp worker --handlers=mail_handlers.py --burst", **smtp.env)
    first, second = smtp.inbox
    assert first.message["Subject"] == "A sua reserva"
    assert second.attachments == [("invoice.pdf", "application/pdf", b"F7")]


def test_the_email_page_lists_every_field_and_variable():
    page = (ROOT / "docs/email.md").read_text()
    source = Path(request.__file__).with_name("settings.py").read_text()
    variables = {f"QUEUE_SMTP_{name}" for name in re.findall(r'\("([A-Z_]+)"', source)}
    assert len(variables) > 5
    assert not [name for name in (*variables, *request.STRUCT_FIELDS) if f"`{name}`" not in page]
