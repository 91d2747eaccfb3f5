"""Hand one mail to an SMTP server, in as many transactions as its recipients need."""

import smtplib
from dataclasses import dataclass, field

from qwp.builtin.mail.connection import SmtpConnection, connect, expect
from qwp.builtin.mail.replies import SmtpReply, reason_not_to_send
from qwp.builtin.mail.settings import SmtpSettings
from qwp.errors import PermanentError, QueueError


@dataclass
class Envelope:
    """How the server answered the recipients of one transaction."""

    accepted: list[str] = field(default_factory=list)
    refused: dict[str, SmtpReply] = field(default_factory=dict)
    overflow: list[str] = field(default_factory=list)  # those for whom it had no room


def deliver(
    settings: SmtpSettings,
    sender: str,
    recipients: list[str],
    message: bytes,
    *,
    last_attempt: bool,
    debug: bool,
) -> dict[str, str]:
    """Send the mail and return the recipients who did not get it, each with the reason.

    Raises only while nobody has the mail, because a retry starts again from the first recipient.
    """
    pending = recipients
    refused: dict[str, SmtpReply] = {}
    unsent: dict[str, str] = {}
    sent = False
    while pending and not unsent:
        sent_on_this_connection = False
        try:
            with connect(settings, debug) as connection:
                while pending:
                    if sent:
                        envelope = _start_transaction(connection, sender, pending)
                    else:
                        envelope = _start_first(connection, sender, pending, last_attempt)
                    if envelope.accepted:
                        connection.stage = "the message"
                        expect(connection.data(message))
                        sent = sent_on_this_connection = True
                    refused |= envelope.refused
                    pending = envelope.overflow
        except (QueueError, PermanentError) as error:
            if not sent:
                raise
            # Servers limit the mails per connection, so reconnect for as long as that helps.
            if not sent_on_this_connection:
                unsent = dict.fromkeys(pending, str(error))
    return {recipient: str(reply) for recipient, reply in refused.items()} | unsent


def _start_first(
    connection: SmtpConnection, sender: str, recipients: list[str], last_attempt: bool
) -> Envelope:
    """Start the first transaction, or raise if the job should fail or wait with nothing sent."""
    envelope = _start_transaction(connection, sender, recipients)
    accepted, refused = [*envelope.accepted], {**envelope.refused}
    needs_several = bool(envelope.overflow)
    # Hear the answer for every recipient now, while the job can still be retried.
    while envelope.overflow:
        expect(connection.rset())
        envelope = _start_transaction(connection, sender, envelope.overflow)
        accepted += envelope.accepted
        refused |= envelope.refused
    if reason := reason_not_to_send(accepted, refused, last_attempt):
        raise smtplib.SMTPResponseException(*reason)
    if not needs_several:
        return envelope
    expect(connection.rset())
    envelope = _start_transaction(connection, sender, accepted)
    # The server may have changed its mind since it accepted them.
    if reason := reason_not_to_send(envelope.accepted, envelope.refused, last_attempt):
        raise smtplib.SMTPResponseException(*reason)
    envelope.refused |= refused
    return envelope


def _start_transaction(connection: SmtpConnection, sender: str, recipients: list[str]) -> Envelope:
    connection.stage = f"the sender {sender}"
    expect(connection.mail(sender))
    connection.stage = "the recipients"
    envelope = Envelope()
    for position, recipient in enumerate(recipients):
        reply = SmtpReply(*connection.rcpt(recipient))
        if reply.code in (250, 251):
            envelope.accepted.append(recipient)
        elif reply.code == 421:  # the server is closing the connection
            raise smtplib.SMTPResponseException(*reply)
        elif reply.may_be_recipient_limit and envelope.accepted:
            # If the cause is this recipient's mailbox, the next transaction will show it.
            envelope.overflow = recipients[position:]
            break
        else:
            envelope.refused[recipient] = reply
    return envelope
