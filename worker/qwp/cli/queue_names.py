"""Telling a queue that is empty from a name that is mistyped."""

import difflib

from qwp.admin.activity import queue_exists
from qwp.admin.display import printable
from qwp.errors import QueueError, SettingError
from qwp.protocol import QueueView
from qwp.store import Store

WHERE_TO_LOOK = "check --redis-url and --key-prefix, or run `qwp doctor`"


class UnknownQueueError(QueueError):
    """Offers the names that were probably meant."""

    def __init__(self, queue: str, store: Store) -> None:
        known = {name.casefold(): name for name in store.queues.discover()}
        typed = queue.casefold()
        listed = [name for name in map(str.strip, typed.split(",")) if name in known]
        close = listed or difflib.get_close_matches(typed, known, n=3, cutoff=0.75)
        self.looks_mistyped = bool(close)
        if close:
            hint = f"did you mean {' or '.join(repr(known[name]) for name in close)}?"
        elif known:
            names = sorted(known.values())
            hint = f"the queues are {', '.join(names[:20])}{' and more' if names[20:] else ''}."
        else:
            hint = f"Redis at {store.address} has none; {WHERE_TO_LOOK}."
        super().__init__(printable(f"there is no queue named {queue!r}: {hint}"))


def look_up(store: Store, queue: str) -> QueueView:
    """The state of a queue that has had a job, a worker or a pause."""
    if not queue.strip():
        raise SettingError("the name of the queue is empty")
    if queue == "*":
        raise SettingError("* means every queue only in --queues: name the queue")
    try:
        view = store.snapshot([queue]).queues[queue]
    except UnicodeEncodeError:
        raise SettingError("the name of the queue is not UTF-8") from None
    if not queue_exists(store, queue, view):
        raise UnknownQueueError(queue, store)
    return view


def look_up_readable(store: Store, queue: str) -> QueueView:
    """As `look_up`, but a queue with a broken key is an error too."""
    view = look_up(store, queue)
    if view.error:
        raise QueueError(printable(view.error))
    return view
