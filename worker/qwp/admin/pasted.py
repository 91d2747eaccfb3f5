"""Text as people paste it, from a log, a chat or JSON."""

import re

_BLANK = r"\s\u200b-\u200f\u2060\ufeff"
_BLANKS = re.compile(rf"^[{_BLANK}]+|(?<![{_BLANK}])[{_BLANK}]+\Z")
_QUOTES = {'""', "''", "``", "\u201c\u201d", "\u2018\u2019", "\u00ab\u00bb"}


def unwrapped(text: str) -> str:
    """Without the blanks and pairs of quotes around it, or a comma after those quotes."""
    for _ in range(3):
        text = _BLANKS.sub("", text)
        quoted = text.removesuffix(",")
        if len(quoted) < 2 or quoted[0] + quoted[-1] not in _QUOTES:
            break
        text = quoted[1:-1]
    return text
