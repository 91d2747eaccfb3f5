"""What an action on jobs did, in the words that the commands and the dashboard both use."""

from typing import Literal

from qwp.admin.display import counted
from qwp.store.tally import Tally

Verb = Literal["retry", "delete", "run", "merge"]

_PAST = {"retry": "Retried", "delete": "Deleted", "run": "Queued", "merge": "Merged"}


class ActionOutcome(Tally):
    """It is filled in as the action goes, so it is right when the action is cut off, too."""

    def __init__(self, verb: Verb, queue: str, noun: str = "job", asked: int | None = None) -> None:
        super().__init__()
        self.verb, self.queue, self.noun = verb, queue, noun
        self.asked = asked  # how many jobs the person was shown, if any were counted first
        self.unreadable = 0  # left in place, because they cannot be retried

    @property
    def gone(self) -> int:
        """Of a finished action's jobs, how many had left the list before it got to them."""
        return max((self.asked or 0) - self.done - self.unreadable, 0)

    def dry_run_sentence(self) -> str:
        jobs, now = counted(self.asked or 0, self.noun), " now" if self.verb == "run" else ""
        return f"Would {self.verb} {jobs} of {self.queue}{now}."

    def finished(self) -> list[str]:
        """Sentences for an action that ran to its end."""
        moved = [f"{counted(self.gone, 'job')} had moved meanwhile."] if self.gone else []
        return [*self._so_far(), *moved]

    def cut_off(self) -> list[str]:
        """Sentences for an action that an error or a person has stopped."""
        if self.verb == "merge":  # a call that got no answer may have merged any number
            merged = f"Merged at least {counted(self.done, self.noun)} of {self.queue}."
            return ["Stopped before the end.", merged, "Run it again for the rest."]
        if not (self.done or self.in_doubt):
            return ["Stopped before the end. Nothing was done."]
        doubt = f"It is unknown what became of {counted(self.in_doubt, 'more job')}."
        return [
            "Stopped before the end.",
            *self._so_far(),
            *([doubt] if self.in_doubt else []),
            "The rest were left as they were.",
        ]

    def left_unreadable(self) -> list[str]:
        jobs = counted(self.unreadable, "unreadable job")
        return [f"Left {jobs}, which no handler could run."] if self.unreadable else []

    def _so_far(self) -> list[str]:
        now = " to run now" if self.verb == "run" else ""
        did = f"{_PAST[self.verb]} {counted(self.done, self.noun)} of {self.queue}{now}."
        return [did, *self.left_unreadable()]
