import json
import subprocess
import sys
import time
import urllib.request

import pytest

from tests.support.tools import find
from tests.support.wait import free_port, wait_until

MAIL = {"from": "shop@example.com", "to": "ana@example.com", "subject": "Olá", "text": "Olá"}


def php_push(redis_server, name, payload):
    """Push as the PHP application does. `payload` is PHP source."""
    code = f"""
        $redis = new Redis();
        $redis->connect('127.0.0.1', {redis_server.port});
        $redis->lPush('queue:q:pending', json_encode([
            'id' => uniqid('', true), 'queue' => 'q', 'job' => '{name}', 'payload' => {payload},
            'attempts' => 0, 'max_attempts' => 3, 'created_at' => time(),
        ]));
    """
    subprocess.run([find("php"), "-r", code], check=True)


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.read()
    except OSError:
        return None


@pytest.fixture
def mailpit(tmp_path):
    """A mail server that is not written in Python, to check our mail with another parser."""
    smtp, http = free_port(), free_port()
    flags = [f"--smtp=127.0.0.1:{smtp}", f"--listen=127.0.0.1:{http}", f"--database={tmp_path}/db"]
    quiet = ["--smtp-disable-rdns", "--disable-version-check"]
    with subprocess.Popen([find("mailpit"), *flags, *quiet]) as process:
        try:
            wait_until(lambda: fetch(f"http://127.0.0.1:{http}/api/v1/messages"))
            yield smtp, f"http://127.0.0.1:{http}/api/v1/message/latest"
        finally:
            process.kill()


def test_a_mail_from_php_is_read_back_from_mailpit(redis_server, start_worker, mailpit, tmp_path):
    port, latest = mailpit
    (tmp_path / "f.pdf").write_bytes(b"%PDF\xff")
    payload = """[
        'system_id' => '1047',
        'email_struct' => [
            'to' => array_filter(['', '"Conceição, João" <joao@example.com>']), 'cc' => [],
            'subject' => 'Confirmação da sua reserva para São Tomé e Príncipe, com transferes',
            'text' => 'Olá, João', 'html' => '<p>Olá</p>',
            'attachments' => [['path' => 'f.pdf', 'name' => 'Fatura nº 1.pdf']],
        ],
        'e_fact' => false, 'ref' => '', 'certify_pdf' => false, 'remove_files' => true,
        'save_log' => false, 'smtp_debug' => '', 'language' => 'pt',
    ]"""
    php_push(redis_server, "send_email_struct", payload)
    env = {
        "QUEUE_SMTP_HOST": "127.0.0.1",
        "QUEUE_SMTP_PORT": str(port),
        "QUEUE_SMTP_SECURITY": "none",
        "QUEUE_SMTP_FROM_1047": "Agência <loja@example.com>",
        "QUEUE_SMTP_ATTACHMENTS_DIR": str(tmp_path),
    }
    assert start_worker("--queues=q", "--burst", env=env).wait() == 0

    mail = json.loads(fetch(latest))
    assert mail["From"] == {"Name": "Agência", "Address": "loja@example.com"}
    assert mail["To"] == [{"Name": "Conceição, João", "Address": "joao@example.com"}]
    assert mail["Subject"] == "Confirmação da sua reserva para São Tomé e Príncipe, com transferes"
    assert (mail["Text"].strip(), mail["HTML"].strip()) == ("Olá, João", "<p>Olá</p>")
    (attachment,) = mail["Attachments"]
    assert attachment["FileName"] == "Fatura nº 1.pdf"
    assert fetch(f"{latest}/part/{attachment['PartID']}") == b"%PDF\xff"
    assert not (tmp_path / "f.pdf").exists()


def test_4xx_backs_off_and_keeps_its_message_id(redis_server, client, start_worker, smtp):
    redis = redis_server.client
    smtp.replies["DATA"] = "451 try later"
    pushed_at = time.time()
    client.push("q", "send_email_struct", {"email_struct": MAIL})
    start_worker("--queues=q", env=smtp.env)
    ((job, due),) = wait_until(lambda: redis.zrange("queue:q:delayed", 0, -1, withscores=True))
    assert due > pushed_at + 10

    smtp.replies.clear()
    redis.zadd("queue:q:delayed", {job: 0}, xx=True)
    wait_until(lambda: client.processed_total("q") == 1)
    client.push("q", "send_email_struct", {"email_struct": MAIL})
    wait_until(lambda: client.processed_total("q") == 2)
    first, retry, other_job = (mail.message["Message-ID"] for mail in smtp.offered)
    assert first == retry != other_job


def test_5xx_goes_straight_to_failed(redis_server, client, start_worker, smtp):
    smtp.replies["DATA"] = "554 spam"
    client.push("q", "send_email_struct", {"email_struct": MAIL})
    assert start_worker("--queues=q", "--burst", env=smtp.env).wait() == 0
    assert "554 spam" in json.loads(redis_server.client.lpop("queue:q:failed"))["last_error"]
    assert len(smtp.offered) == 1


def test_a_handlers_module_adds_the_bundled_ones_and_a_step(client, start_worker, smtp):
    handlers = """
        import qwp.builtin

        @qwp.builtin.email_step("e_fact")
        def invoice(attachments, payload):
            return [qwp.builtin.Attachment("invoice.pdf", b"due")]

        @qwp.handler("mine")
        def mine(payload): ...
    """
    client.push("q", "send_email_struct", {"email_struct": MAIL, "e_fact": 1})
    client.push("q", "mine")
    assert start_worker("--queues=q", "--burst", handlers=handlers, env=smtp.env).wait() == 0
    assert client.processed_total("q") == 2
    assert smtp.inbox[0].attachments == [("invoice.pdf", "application/pdf", b"due")]


def test_write_content_log_writes_one_record_at_any_log_level(redis_server, start_worker):
    payload = """[
        'system_id' => 1047, 'domain' => 'queue', 'subject' => 'Operação',
        'email' => 'o@example.com',
        'content' => "two\\nlines %s", 'context' => ['job_id' => '123'], 'message' => 'extra',
    ]"""
    php_push(redis_server, "write_content_log", payload)
    php_push(redis_server, "write_content_log", "['content' => 'short', 'context' => []]")
    worker = start_worker("--queues=q", "--burst", "--log-format=json", "--log-level=error")
    assert worker.wait() == 0

    full, short = map(json.loads, worker.log.splitlines())
    expected = {
        "system_id": "1047",
        "domain": "queue",
        "subject": "Operação",
        "email": "o@example.com",
        "content": "two\nlines %s",
        "context": {"job_id": "123"},
        "other": {"message": "extra"},
    }
    assert {name: full[name] for name in expected} == expected
    assert (short["content"], short["context"], short["domain"]) == ("short", {}, None)


def test_loading_the_bundled_handlers_does_not_load_the_mail_libraries():
    code = "import sys, qwp.builtin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "qwp.builtin" in modules
    assert not {"smtplib", "email.policy", "qwp.builtin.mail"} & set(modules)
