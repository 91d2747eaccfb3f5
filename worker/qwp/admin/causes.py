"""Telling which errors have the same cause.

All the jobs of a cause can be deleted at once, so what may be a name or a code is never masked.
"""

import hashlib
import re
from http import HTTPStatus

from qwp.admin.display import clip

_MAX_LENGTH = 160
_CONTEXT = 32  # characters on either side of a number that can say what it is
_ERROR_TYPE = re.compile(r"[A-Za-z_][\w.\\]*+: ")

# Every pattern starts only at the start of a word, and none goes back over more than a few
# characters. So the time is linear in the length of the line.
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)*+")
_VARYING_SHAPE = re.compile(
    r"""(?<![A-Za-z\d])(?:
      (?=[\dA-Fa-f:])(?:
        [\dA-Fa-f]{8}(?:-[\dA-Fa-f]{4}){3}-[\dA-Fa-f]{12}             # UUID
      | (?<!\.)\d{1,3}(?:\.\d{1,3}){3}(?::\d++)?                      # IPv4
      | (?:[\dA-Fa-f]{1,4}:){7}[\dA-Fa-f]{1,4}                        # IPv6
      | (?=[A-Fa-f:]{0,12}\d)(?:[\dA-Fa-f]{1,4}(?::[\dA-Fa-f]{1,4}){0,6})?
        ::[\dA-Fa-f]{1,4}(?::[\dA-Fa-f]{1,4}){0,6}(?:(?:\.\d{1,3}){3})?
      | (?:\d{4}-\d\d-\d\d[T\ ])?\d\d?:\d\d(?::\d\d)?(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?
      | \d{4}-\d\d-\d\d | \d\d?\.\d\d?\.\d{4}
      | (?:\d++(?:\.\d++)?(?:[nuµm]?s|secs?|min|[mhd]|[kKMGT]i?B|B)){1,4}  # 250ms, 1m30s, 8MB
      | (?<=-)[\da-f]{8,10}-[a-z\d]{5}                                # a pod's name
      )
    | (?<=\ at\ )0x[\dA-Fa-f]++
    | (?<=/tmp/)(?:tmp\w{8}|php\w{6,})
    | (?:acct|ch|cus|evt|in|pi|pm|re|req|sub|tok|txn)_(?=[a-z]*+[A-Z\d])[A-Za-z\d]{14,}+  # Stripe
    )(?![A-Za-z\d])""",
    re.VERBOSE,
)
_WORD_WITH_DIGIT = re.compile(
    r"(?<![A-Za-z\d])(?:(?P<number>\d++(?:[.-]\d++|,\d{3}(?!\d))*+)(?![A-Za-z])"
    r"|[A-Za-z]*+\d[A-Za-z\d]*+(?:\.\d++)*+)"
)
_DIGITS = re.compile(r"\d+")
_HEX = re.compile(r"(?:0x)?([\dA-Fa-f]++)")
_LAST_WORD_REVERSED = re.compile(r"""[\s:=\[("'`/#_-]{0,5}([A-Za-z]*)""")

# What the word before a number says that it is.
_CODE_WORD = re.compile(
    r"(?!(?:bar|zip|post|qr)code).*(?:code|status|errno|error|exception|state|version)"
    r"|err|exit|exited|signal|rc|result"
    r"|returned|answered|replied|responded|response|https?|smtp|tls|ssl|php|python"
    r"|iso|rfc|cp|windows|sha|aes|rsa|utf"
)
_ID_WORD = re.compile(
    r"id|uid|pid|no|number|port|line|column|row|char|position|offset|index|key|entry|record|item"
    r"|user|customer|account|tenant|system|order|ord|invoice|inv|payment|product|sku|ref|ticket"
    r"|job|task|batch|chunk|page|attempt|worker|process|thread|transaction|document|report|file"
)
# After a count.
_UNIT = re.compile(
    r"%| (?:ms|s|[kKMGT]i?B|(?:milli)?seconds?|secs?|minutes?|hours?|days?|bytes?|characters?"
    r"|rows?|items?|records?|jobs?|files?|times|attempts?|retries|requests|results|errors)\b"
)
# Where a code stands with no word to say so: `(1062, "...`, `[2002]` or `: 1213 Deadlock`.
_BRACKETED_CODE = re.compile(r"""(?<![\w=])[(\[]['"]?-?\d{1,5}['"]?(?:[)\]:]|, (?!\d))""")
_LEADING_CODE = re.compile(r"\d{1,5}:? [A-Z(]")
_SMTP_REPLIES = 221, 235, 250, 354, 432, *range(450, 456), *range(530, 557)
_STATUSES = {str(int(code)) for code in (*HTTPStatus, 419, 499, *range(520, 530), *_SMTP_REPLIES)}


def cause_of(error: str) -> str:
    """The first line of an error, with what differs from job to job masked."""
    line = (error.splitlines() or [""])[0]
    error_type = found[0] if (found := _ERROR_TYPE.match(line)) else ""
    message = line[len(error_type) :]
    if "@" in message:
        message = _EMAIL.sub("#", message)
    cause = error_type + _WORD_WITH_DIGIT.sub(_mask, _VARYING_SHAPE.sub("#", message))
    if len(cause) <= _MAX_LENGTH:
        return cause
    # The digest keeps apart causes that differ only in the part that is cut off.
    digest = hashlib.blake2s(cause.encode(errors="replace"), digest_size=4).hexdigest()
    return f"{clip(cause, _MAX_LENGTH - len(digest) - 3)} [{digest}]"


def _mask(found: re.Match[str]) -> str:
    before = found.string[max(found.start() - _CONTEXT, 0) : found.start()]
    if found["number"]:
        after = found.string[found.end() : found.end() + _CONTEXT]
        varies = _number_varies(found[0], before, after)
    else:
        varies = _word_varies(found[0], before)
    return "#" if varies else found[0]


def _last_word(text: str) -> str:
    found = _LAST_WORD_REVERSED.match(text[::-1])
    return found[1][::-1] if found else ""


def _number_varies(number: str, before: str, after: str) -> bool:
    """True of an id, a count or a port. False of a status, an error number or a version."""
    if number.count(".") > 1:  # a version, or SMTP's 5.1.1
        return False
    if _UNIT.match(after):
        return True
    word = _last_word(before)
    if _CODE_WORD.fullmatch(word.lower()):
        return False
    if after.startswith((" not found", " does not exist")):
        return True
    if len(number) > 5 or _ID_WORD.fullmatch(word.lower()) or word.endswith(("Id", "ID")):
        return True
    if before.endswith("/"):
        return "." not in number
    if before.endswith((f"{word}-", f"{word}_")) and word:  # latin-1 and ORA-00942 are names
        names_a_file = after[:1] == "." and after[1:2].isalpha() and "/" in before
        return names_a_file or (len(number) > 3 and not word.isupper())
    if number in _STATUSES or before.endswith(("exited with ", "failed with ")):
        return False
    if (not before or before.endswith(": ")) and _LEADING_CODE.match(number + after):
        return False
    if before == f"{word} " and word.istitle() and after.startswith(": "):  # Twilio 21211: ...
        return False
    opening = len(before.rstrip("'\"-")) - 1
    return not (opening >= 0 and _BRACKETED_CODE.match(before + number + after, opening))


def _word_varies(word: str, before: str) -> bool:
    """True of a hash or a token. False of a name, such as boto3, utf8mb4 or 42S02."""
    if len(word) <= 10 and _CODE_WORD.fullmatch(_last_word(before).lower()):
        return False
    runs = _DIGITS.findall(word.partition(".")[0])
    if _ID_WORD.fullmatch(word.removesuffix(runs[0]).lower()):  # user42
        return True
    if hexadecimal := _HEX.fullmatch(word):
        if word.startswith("0x"):  # a shorter one is as likely to be a code as an address
            return len(hexadecimal[1]) > 8
        if len(word) >= 8 or (len(word) >= 6 and len(runs) > 1):
            return True
    if max(map(len, runs)) >= 6 or (len(word) >= 6 and len(runs) >= 3):
        return True
    mostly_lower_case = sum(map(str.islower, word)) > 0.65 * len(word)
    return len(word) >= 16 and not mostly_lower_case
