"""What an SMTP server's replies mean for a mail. Pure."""

from typing import NamedTuple


class SmtpReply(NamedTuple):
    code: int
    text: bytes | str

    @property
    def is_permanent(self) -> bool:
        # 530 asks for a login or for STARTTLS: our settings are at fault, not the mail.
        return self.code >= 500 and self.code != 530

    @property
    def may_be_recipient_limit(self) -> bool:
        """RFC 5321, 4.5.3.1.10: 452, or 552 from older servers. A full mailbox gets them too."""
        return self.code in (452, 552)

    def __str__(self) -> str:
        words = self.text.decode(errors="replace") if isinstance(self.text, bytes) else self.text
        return " ".join([str(self.code), *words.split()])


def reason_not_to_send(
    accepted: list[str], refused: dict[str, SmtpReply], last_attempt: bool
) -> SmtpReply | None:
    """The refusals as one reply, or None if the mail should go to those who were accepted."""
    temporary = [reply for reply in refused.values() if not reply.is_permanent]
    # Sending to some now and retrying for the rest would mail the first ones twice.
    if accepted and (last_attempt or not temporary):
        return None
    reasons = "; ".join(f"{recipient}: {reply}" for recipient, reply in refused.items())
    return SmtpReply(min(reply.code for reply in temporary or refused.values()), f"({reasons})")
