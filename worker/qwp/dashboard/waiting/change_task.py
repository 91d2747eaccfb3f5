"""Deleting or running waiting jobs that a person was shown, and saying what came of it."""

import logging
import threading
from collections.abc import Generator
from typing import NamedTuple

from qwp.admin.chosen import Chosen
from qwp.admin.display import clip, counted
from qwp.admin.outcome import ActionOutcome
from qwp.admin.waiting import Selection
from qwp.dashboard.notices import Tone
from qwp.dashboard.waiting.tasks import BULK_CHANGES, HUGE, HUGE_CHANGES, SINGLE_CHANGES, Task
from qwp.store.waiting import WaitingAction

log = logging.getLogger("qwp")


class Origin(NamedTuple):
    """Who asked for a change, and where."""

    client: str | None
    page: str  # a link that counts, or searches, again
    filter: str = ""  # in words
    job: str = ""  # the name and id, if it is about one job


class ChangeTask(Task):
    """Takes `selection.limit` jobs at most, and only from `chosen`."""

    def __init__(
        self, selection: Selection, action: WaitingAction, chosen: Chosen, origin: Origin
    ) -> None:
        super().__init__()
        many = HUGE_CHANGES if len(chosen) > HUGE else BULK_CHANGES
        self.lane = SINGLE_CHANGES if origin.job else many
        self.queue, self.kind, self.action = selection.queue, selection.kind, action
        self.origin = origin
        self.outcome = ActionOutcome(
            action, clip(self.queue, 120), f"{self.kind} job", selection.limit
        )
        self._selection, self._chosen = selection, chosen
        self._paused = False
        self._report_lock = threading.Lock()
        self._left_to_request = True  # the request that starts it waits a moment for its end
        self._logged = False

    @property
    def title(self) -> str:
        jobs = self.origin.job or counted(self.outcome.asked or 0, self.outcome.noun)
        whose = f", whose {self.origin.filter}" if self.origin.filter else ""
        verb = "Delete" if self.action == "delete" else "Run now"
        return f"{verb} {jobs} of {self.outcome.queue}{whose}"

    @property
    def did_nothing(self) -> bool:
        """Whether it was cut off, and surely before it changed anything."""
        cut_off = self.status().state not in ("running", "finished")
        return cut_off and not (self.outcome.done or self.outcome.in_doubt)

    def result(self) -> tuple[str, Tone]:
        status, outcome, job = self.status(), self.outcome, self.origin.job
        if status.state != "finished":
            exiting = status.state == "exiting" or status.stopping
            cause = status.error or ("The dashboard was shut down." if exiting else "")
            return " ".join([*outcome.cut_off(), cause]).strip(), "bad" if cause else "warn"
        if job and outcome.gone:
            gone = f"{job} is no longer among the {outcome.noun}s of {outcome.queue}"
            return f"{gone}, so nothing was done. Search for its id to see where it is.", "warn"
        message = " ".join(outcome.finished())
        message = f"{message.removesuffix('.')}: {job}." if job else message
        if self._paused and outcome.done:
            return f"{message} The queue is paused, so nothing runs until it is resumed.", "warn"
        return message, "warn" if outcome.gone else "good"

    def log_fields(self) -> dict[str, object]:
        return {
            "action": f"{self.action}-waiting",
            "task": self.id,
            "queue": self.queue,
            "kind": self.kind,
            "client": self.origin.client,
            "filter": self.origin.filter or None,
            "asked": self.outcome.asked,
        }

    def result_fields(self) -> dict[str, object]:
        counts = {"count": self.outcome.done, "in_doubt": self.outcome.in_doubt}
        return self.log_fields() | counts

    def ends_within(self, seconds: float) -> bool:
        """For the request that started it, which must log the result if this returns True."""
        self.wait(seconds)
        with self._report_lock:
            self._left_to_request = not self.running
            return self._left_to_request

    def report(self) -> None:
        with self._report_lock:
            if self._left_to_request or self._logged:
                return
            self._logged = True
            message, tone = self.result()
            level = logging.INFO if tone == "good" else logging.WARNING
            log.log(level, "dashboard: %s", message, extra=self.result_fields())

    def _steps(self) -> Generator[None]:
        log.info("dashboard: Started: %s.", self.title, extra=self.log_fields())
        selection, outcome = self._selection, self.outcome
        chosen, self._chosen = self._chosen, Chosen()  # the result is kept for long, but not these
        if self.action == "run":
            self._paused = selection.store.snapshot([self.queue]).queues[self.queue].paused
        walk = selection.walk()
        for _ in selection.change(walk, self.action, outcome, chosen):
            self.read, self.total = walk.read, walk.total
            if outcome.done != outcome.asked:  # or a late Stop would call a whole action partial
                yield
