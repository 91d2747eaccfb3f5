"""One conversation with an SMTP server."""

import base64
import contextlib
import functools
import logging
import smtplib
import ssl

from qwp.builtin.mail.settings import SmtpSettings
from qwp.errors import PermanentError, QueueError, SettingError

# Asked for by the job's smtp_debug, so the worker's log level does not hide it.
transcript = logging.getLogger("qwp.email.smtp")
transcript.setLevel(logging.INFO)


class SmtpConnection(smtplib.SMTP):
    """smtplib's own debugging prints the password and the whole mail; this logs neither."""

    debug = False
    logging_in = False

    def putcmd(self, cmd: str, args: str = "") -> None:
        if self.debug:
            transcript.info("> %s", "(login)" if self.logging_in else f"{cmd} {args}".strip())
        super().putcmd(cmd, args)

    def getreply(self) -> tuple[int, bytes]:
        code, text = super().getreply()
        if self.debug:
            transcript.info("< %s", _reply(code, text))
        return code, text


class TlsConnection(SmtpConnection, smtplib.SMTP_SSL):
    """TLS from the first byte."""


def deliver(
    settings: SmtpSettings,
    sender: str,
    recipients: list[str],
    message: bytes,
    *,
    last_attempt: bool,
    debug: bool,
) -> dict[str, str]:
    """Send the mail and return the recipients who were refused, each with the server's reply."""
    server = f"SMTP server {settings.host}:{settings.port}"
    stage = "the connection"
    connection = None
    try:
        connection = _connect(settings, debug)
        if settings.security == "starttls":
            stage = "STARTTLS"
            connection.starttls(context=_tls_context(settings.ca_file))
        connection.ehlo_or_helo_if_needed()
        if settings.username:
            stage = "the login"
            _log_in(connection, settings)
        stage = f"the sender {sender}"
        _expect(connection.mail(sender))
        stage = "the recipients"
        refused = _name_recipients(connection, recipients, last_attempt)
        stage = "the message"
        _expect(connection.data(message))
        return refused
    except smtplib.SMTPResponseException as error:
        kind = PermanentError if error.smtp_code >= 500 else QueueError
        raise kind(
            f"{server} refused {stage}: {_reply(error.smtp_code, error.smtp_error)}"
        ) from None
    except smtplib.SMTPNotSupportedError:
        raise SettingError(
            f"{server} does not offer {stage}; check QUEUE_SMTP_SECURITY and QUEUE_SMTP_PORT"
        ) from None
    except OSError as error:
        raise QueueError(f"{server} failed at {stage}: {error}") from None
    finally:
        if connection:
            # A server that hangs up after taking the mail has still taken it.
            with contextlib.suppress(OSError), contextlib.closing(connection):
                if connection.sock:
                    connection.sock.settimeout(1)
                    connection.quit()


def _connect(settings: SmtpSettings, debug: bool) -> SmtpConnection:
    address = (settings.host, settings.port)
    if settings.security == "tls":
        context = _tls_context(settings.ca_file)
        connection: SmtpConnection = TlsConnection(
            *address, timeout=settings.timeout, context=context
        )
    else:
        connection = SmtpConnection(*address, timeout=settings.timeout)
    connection.debug = debug
    return connection


def _log_in(connection: SmtpConnection, settings: SmtpSettings) -> None:
    connection.logging_in = True
    try:
        if (settings.username + settings.password).isascii():
            connection.login(settings.username, settings.password)
        else:  # smtplib's login takes only ASCII
            token = base64.b64encode(f"\0{settings.username}\0{settings.password}".encode())
            _expect(connection.docmd("AUTH", f"PLAIN {token.decode()}"))
    finally:
        connection.logging_in = False


def _name_recipients(
    connection: SmtpConnection, recipients: list[str], last_attempt: bool
) -> dict[str, str]:
    codes, refused = [], {}
    for recipient in recipients:
        code, text = connection.rcpt(recipient)
        if code not in (250, 251):
            codes.append(code)
            refused[recipient] = _reply(code, text)
            if code == 421:  # the server is closing the connection
                raise smtplib.SMTPResponseException(code, text)
    # Sending to some now and retrying for the rest would mail the first ones twice.
    wait_for_all = not last_attempt and any(code < 500 for code in codes)
    if wait_for_all or len(refused) == len(recipients):
        reasons = "; ".join(f"{recipient}: {reply}" for recipient, reply in refused.items())
        raise smtplib.SMTPResponseException(min(codes), f"({reasons})")
    return refused


@functools.cache
def _tls_context(ca_file: str) -> ssl.SSLContext:
    """Cached: loading the system's certificates takes longer than sending a mail."""
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise SettingError(f"QUEUE_SMTP_CA_FILE: cannot load {ca_file}: {error}") from None


def _expect(reply: tuple[int, bytes]) -> None:
    if not 200 <= reply[0] < 300:
        raise smtplib.SMTPResponseException(*reply)


def _reply(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return " ".join([str(code), *words.split()])
