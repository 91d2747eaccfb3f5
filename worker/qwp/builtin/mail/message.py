"""Turn a request into the bytes of a mail."""

import hashlib
import json
import mimetypes
import re
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr, formatdate
from typing import Any

from qwp.builtin.mail.addresses import MailAddress
from qwp.builtin.mail.request import MailRequest
from qwp.builtin.steps import Attachment

# 7bit: accents survive any server. No refolding: headers go out exactly as encoded here.
POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
CONTENT_TYPE = re.compile(r"(?!multipart/|message/)([a-z0-9.+-]+)/([a-z0-9.+_-]+)")


def message_id(job_id: str, email_struct: Any, sender: MailAddress) -> str:
    """The same for every attempt, so that mail systems can drop a repeat."""
    digest = hashlib.sha256(json.dumps([job_id, email_struct], sort_keys=True).encode())
    return f"<{digest.hexdigest()[:32]}@{sender.email.rpartition('@')[2]}>"


def build_message(
    request: MailRequest, sender: MailAddress, attachments: list[Attachment], mail_id: str
) -> bytes:
    message = EmailMessage(policy=POLICY)
    headers = {
        "From": _addresses([sender]),
        "To": _addresses(request.to) or ("" if request.cc else "undisclosed-recipients:;"),
        "Cc": _addresses(request.cc),
        "Reply-To": _addresses(request.reply_to),
        "Subject": _text("Subject", request.subject),
        "Date": formatdate(usegmt=True),
        "Message-ID": mail_id,
        "X-Ref": _text("X-Ref", request.ref),
    }
    # Raw, because assigning a header decodes "=?utf-8?q?=0A?=" in it into a real line break.
    for name, value in headers.items():
        if value:
            message.set_raw(name, value)
    if request.html and not request.text:
        message.set_content(request.html, subtype="html")
    else:
        message.set_content(request.text)
        if request.html:
            message.add_alternative(request.html, subtype="html")
    for attachment in attachments:
        maintype, subtype = _content_type(attachment)
        name = _one_line(attachment.name).replace("=?", "=_")
        message.add_attachment(attachment.content, maintype, subtype, filename=name)
    if request.language:
        message["Content-Language"] = request.language
    return message.as_bytes()


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _text(name: str, text: str) -> str:
    text = _one_line(text)
    plain = text.isascii() and "=?" not in text and len(text) < 900
    return text if plain else Header(text, "utf-8", header_name=name).encode()


def _addresses(addresses: list[MailAddress]) -> str:
    return ",\n ".join(
        f"{_text('Reply-To', address.name)} <{address.email}>"
        if "=?" in address.name
        else formataddr((_one_line(address.name), address.email))
        for address in addresses
    )


def _content_type(attachment: Attachment) -> tuple[str, str]:
    guessed, compression = mimetypes.guess_type(attachment.name)
    wanted = attachment.content_type or (guessed if not compression else None) or ""
    # MIME forbids base64 for the composite types, so those go as plain bytes.
    match = CONTENT_TYPE.match(wanted.strip().lower())
    return (match[1], match[2]) if match else ("application", "octet-stream")
