"""Telling which errors have the same cause."""

import re

from qwp.admin.display import clip

# What differs between failures of one cause: a word, id or address with a digit or an @ in it.
_VARYING_WORD = re.compile(r"(?<![\w.+-])[A-Za-z_.+-]*+[\d@](?:[\w.:@+-]*\w)?")
_STATUS = re.compile(r"(?:http|smtp|status|code|error|answered|replied)\W{1,3}[45]\d\d$", re.I)
_ERROR_TYPE = re.compile(r"[A-Za-z_][\w.]*: ")


def cause_of(error: str) -> str:
    """The first line of an error, with ids and numbers masked."""
    line = error.splitlines()[0]
    error_type = found[0] if (found := _ERROR_TYPE.match(line)) else ""
    message = _VARYING_WORD.sub(_mask_unless_status, line[len(error_type) :])
    return clip(error_type + message, 160)


def _mask_unless_status(found: re.Match[str]) -> str:
    word = found[0]
    is_status = len(word) == 3 and _STATUS.search(found.string, 0, found.end())
    return word if is_status else "#"
