from typing import NamedTuple


class Problem(NamedTuple):
    text: str
    job: int | str | None = None  # as `Facts.runs` names it
