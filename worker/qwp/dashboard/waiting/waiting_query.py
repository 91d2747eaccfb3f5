"""Which waiting jobs a request is about."""

from typing import NamedTuple

import flask
from flask import request

from qwp.admin.display import clip
from qwp.admin.failures import Filter
from qwp.admin.pasted import unwrapped
from qwp.admin.waiting import GROUP_NAME_LENGTH
from qwp.dashboard.site import link
from qwp.store.waiting import WaitingKind

_FILTERS = {
    "job": "name is",
    "system_id": "system_id is",
    "error": "error contains",
    "id": "id is",
}


class WaitingQuery(NamedTuple):
    """The list and the filter. Its fields are the URL's parameters."""

    queue: str
    kind: WaitingKind
    job: str = ""
    system_id: str = ""
    error: str = ""
    id: str = ""

    @classmethod
    def from_request(cls) -> "WaitingQuery":
        asked = request.args.get("kind", "pending")
        if asked not in ("pending", "delayed"):
            flask.abort(400, "The parameter “kind” must be pending or delayed.")
        texts = {name: request.args.get(name, "") for name in _FILTERS}
        if any(len(text) > GROUP_NAME_LENGTH for text in texts.values()):
            flask.abort(400, f"A filter can have at most {GROUP_NAME_LENGTH} characters.")
        if "exact" not in request.args:
            # Quotes may be part of an error, and a filter that became empty would match every job.
            texts = {
                name: text.strip() if name == "error" else unwrapped(text) or text.strip()
                for name, text in texts.items()
            }
        return cls(request.args["queue"], "delayed" if asked == "delayed" else "pending", **texts)

    @property
    def filter(self) -> Filter:
        return Filter((self.id,) if self.id else (), self.job, self.system_id, self.error)

    @property
    def filtered(self) -> bool:
        return any(self.filter)

    def in_words(self) -> str:
        """The filter, to follow "whose"."""
        texts = self._asdict()
        return " and ".join(
            f'{words} "{clip(texts[name], 120)}"' for name, words in _FILTERS.items() if texts[name]
        )

    def link(self, **changes: str) -> str:
        fields = self._asdict() | changes
        # A real name may have blanks or quotes around it, which typed text would lose.
        exact = any(unwrapped(fields[name]) != fields[name] for name in _FILTERS)
        return link("waiting.listing", **fields, exact=int(exact))
