"""A connection to an SMTP server: encrypted, logged in, and with its failures as our errors."""

import base64
import contextlib
import functools
import logging
import re
import smtplib
import ssl
from collections.abc import Iterator

from qwp.builtin.mail.replies import SmtpReply
from qwp.builtin.mail.settings import SmtpSettings
from qwp.errors import PermanentError, QueueError, SettingError

# Asked for by the job's smtp_debug, so the worker's log level does not hide it.
transcript = logging.getLogger("qwp.email.smtp")
transcript.setLevel(logging.INFO)


class SmtpConnection(smtplib.SMTP):
    """smtplib's own debugging prints the password and the whole mail; this logs neither."""

    debug = False
    logging_in = False
    stage = "EHLO"  # what an error says that the server refused
    secrets = b""

    def putcmd(self, cmd: str, args: str = "") -> None:
        if self.logging_in:
            self.secrets += f" {cmd} {args}".encode()
        if self.debug:
            transcript.info("> %s", "(login)" if self.logging_in else f"{cmd} {args}".strip())
        super().putcmd(cmd, args)

    def getreply(self) -> tuple[int, bytes]:
        code, text = super().getreply()
        if self.logging_in:
            text = _redact(text, self.secrets)
        if self.debug:
            transcript.info("< %s", SmtpReply(code, text))
        return code, text


class TlsConnection(SmtpConnection, smtplib.SMTP_SSL):
    """TLS from the first byte."""


@contextlib.contextmanager
def connect(settings: SmtpSettings, debug: bool) -> Iterator[SmtpConnection]:
    """Yield a connection that is ready for MAIL FROM."""
    server = f"SMTP server {settings.host}:{settings.port}"
    connection = None
    ready = False

    def stage() -> str:
        return connection.stage if connection else "the connection"

    try:
        connection = _open(settings)
        connection.debug = debug
        _prepare(connection, settings)
        ready = True
        yield connection
    except smtplib.SMTPResponseException as error:
        reply = SmtpReply(error.smtp_code, error.smtp_error)
        # Before MAIL FROM the server has seen nothing of the mail, so the mail is not at fault.
        kind = PermanentError if ready and reply.is_permanent else QueueError
        raise kind(f"{server} refused {stage()}: {reply}") from None
    except smtplib.SMTPNotSupportedError:
        raise SettingError(
            f"{server} does not offer {stage()}; check QUEUE_SMTP_SECURITY and QUEUE_SMTP_PORT"
        ) from None
    except OSError as error:
        raise QueueError(f"{server} failed at {stage()}: {error}") from None
    finally:
        if connection:
            # A server that hangs up after taking the mail has still taken it.
            with contextlib.suppress(OSError), contextlib.closing(connection):
                if connection.sock:
                    connection.sock.settimeout(1)
                    connection.quit()


def expect(reply: tuple[int, bytes]) -> None:
    if not 200 <= reply[0] < 300:
        raise smtplib.SMTPResponseException(*reply)


def _open(settings: SmtpSettings) -> SmtpConnection:
    address = (settings.host, settings.port)
    if settings.security == "tls":
        context = _tls_context(settings.ca_file)
        return TlsConnection(*address, timeout=settings.timeout, context=context)
    return SmtpConnection(*address, timeout=settings.timeout)


def _prepare(connection: SmtpConnection, settings: SmtpSettings) -> None:
    connection.ehlo_or_helo_if_needed()
    if settings.security == "starttls":
        connection.stage = "STARTTLS"
        connection.starttls(context=_tls_context(settings.ca_file))
        connection.stage = "EHLO"
        connection.ehlo_or_helo_if_needed()
    if settings.username:
        connection.stage = "the login"
        connection.logging_in = True
        try:
            _log_in(connection, settings)
        finally:
            connection.logging_in = False


def _log_in(connection: SmtpConnection, settings: SmtpSettings) -> None:
    if settings.token:
        _log_in_with_token(connection, settings)
    elif (settings.username + settings.password).isascii():
        connection.login(settings.username, settings.password)
    else:  # smtplib's login takes only ASCII
        credentials = _base64(f"\0{settings.username}\0{settings.password}")
        expect(connection.docmd("AUTH", f"PLAIN {credentials}"))


def _log_in_with_token(connection: SmtpConnection, settings: SmtpSettings) -> None:
    connection.secrets += settings.token.encode()
    # The token gets a line of its own: it may not fit in the 512 bytes of a command.
    reply = connection.docmd("AUTH", "XOAUTH2")
    if reply[0] == 334:
        reply = connection.docmd(
            _base64(f"user={settings.username}\1auth=Bearer {settings.token}\1\1")
        )
    if reply[0] == 334:  # Gmail gives its refusal only after an empty line
        reply = connection.docmd("")
    expect(reply)


def _redact(reply: bytes, secrets: bytes) -> bytes:
    """A server may quote a line that it did not understand, cut short or in capitals."""
    return re.sub(
        rb"[\w+/-]{8,}",
        lambda word: b"(hidden)" if word[0].lower() in secrets.lower() else word[0],
        reply,
    )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@functools.cache
def _tls_context(ca_file: str) -> ssl.SSLContext:
    """Cached: loading the system's certificates takes longer than sending a mail."""
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise SettingError(f"QUEUE_SMTP_CA_FILE: cannot load {ca_file}: {error}") from None
