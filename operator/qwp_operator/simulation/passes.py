"""The operator's passes over a simulated pool: the real policy, on what an operator would see."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from qwp.protocol import Snapshot
from qwp_operator.policy import windows
from qwp_operator.policy.follow_up import Applied, follow_up
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import DeploymentView, Observed
from qwp_operator.policy.pacing import IDLE_POLL_SECONDS, RESTING_SECONDS, SOONEST_SECONDS
from qwp_operator.policy.plan import plan
from qwp_operator.policy.sizing import Decision
from qwp_operator.policy.wait import lessons
from qwp_operator.simulation.pods import REVISION, Deployment
from qwp_operator.spec import Status

_RESTING_CODES = "Idle", "AtMinimum", "Window", "Pinned"
# Passes go on for this long at both ends of an idle time: the last heartbeats must have been read,
# and the pass that finds the next job must have had one just before it.
_SETTLING_SECONDS = 2 * RESTING_SECONDS


class Moment(NamedTuple):
    at: float
    pods: int
    running: int


class Passes:
    def __init__(self, deployment: Deployment, unix_time_at_zero: float = 0) -> None:
        self._deployment, self._epoch = deployment, unix_time_at_zero
        self._clock, self._queues = deployment.clock, deployment.queues
        self._passed_at, self._due_at = -SOONEST_SECONDS, -1.0
        self._idle = False
        self._active_at, self._unfinished = 0.0, self._queues.unfinished
        self.memory, self.lessons = Memory(), ""
        self.status = Status(revision=REVISION, ready_revision=REVISION)
        self.decision: Decision | None = None
        self.timeline: list[Moment] = []
        self._begin_at_rest()
        deployment.on_change = self._wake
        self._queues.on_backlog.append(self._poll_soon)
        self._wake()

    def observe(self) -> Observed:
        now, deployment = self._clock.now, self._deployment
        return Observed(
            pool=deployment.pool,
            status=self.status,
            timestamp=self._timestamp(now),
            deployment=DeploymentView({"kind": "Deployment"}, deployment.workload()),
            snapshot=Snapshot(now, self._queues.views(), deployment.workers()),
            lessons=self.lessons,
        )

    def _timestamp(self, time: float) -> str:
        return datetime.fromtimestamp(self._epoch + time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _window_minimum(self, time: float) -> int:
        window = windows.minimum(self._deployment.pool.spec.scaling.windows, self._timestamp(time))
        return window.replicas if window else 0

    def _begin_at_rest(self) -> None:
        """The pool's minimum is already running, and the operator knows how long a start takes."""
        deployment, spec = self._deployment, self._deployment.pool.spec
        if pods := spec.replicas or max(spec.scaling.min_replicas, self._window_minimum(0)):
            deployment.resize(pods, ready_at_once=True)
            timed = lessons.Lessons(start_seconds=(deployment.conditions.start_seconds(),))
            self.lessons = lessons.encode(timed)

    def _wake(self) -> None:
        self._pass_at(max(self._clock.now, self._passed_at + SOONEST_SECONDS))

    def _poll_soon(self) -> None:
        if self._idle:
            self._idle = False
            self._clock.after(IDLE_POLL_SECONDS - self._clock.now % IDLE_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        if any(queue.pending and not queue.paused for queue in self._queues.by_name.values()):
            self._wake()
        else:
            self._idle = True

    def _pass_at(self, when: float) -> None:
        if not 0 <= self._due_at <= when:
            self._due_at = when
            self._clock.at(when, self._pass_if_due, periodic=True)

    def _pass_if_due(self) -> None:
        now, deployment = self._clock.now, self._deployment
        if now != self._due_at:
            return
        self._passed_at, self._due_at = now, -1.0
        observed = self.observe()
        planned, held = plan(observed, self.memory, now), None
        if planned.grow:
            deployment.resize(planned.grow.replicas)
        if planned.markers is not None:
            held = deployment.set_markers({pod.uid for pod in planned.markers})
        self.decision, self.lessons = planned.decision, planned.lessons or self.lessons

        step = follow_up(observed, planned, Applied(held), now)
        deployment.set_deletion_costs(step.deletion_costs)
        if step.shrink:
            deployment.resize(step.shrink.replicas)
        if step.publication.write:
            self.status = step.publication.status
        self.memory, self._idle = step.memory_once_published, step.next_pass.idle
        self._pass_at(now + step.next_pass.seconds)
        running = sum(pod.held for pod in deployment.pods.values())
        self.timeline.append(Moment(now, len(deployment.pods), running))
        if running or self._queues.unfinished != self._unfinished or not self._is_at_rest():
            self._active_at, self._unfinished = now, self._queues.unfinished
        elif now - self._active_at >= _SETTLING_SECONDS:
            self._skip_idle_time()

    def _is_at_rest(self) -> bool:
        """Passes may be skipped: the policy's memory only fades, and one long step does as well."""
        decision, pods = self.decision, self._deployment.pods.values()
        if self._queues.pending or decision is None or decision.code not in _RESTING_CODES:
            return False
        if len(pods) != decision.replicas or not all(pod.ready and pod.takes_jobs for pod in pods):
            return False
        wait = self.memory.rule_history.wait
        if wait is None:
            return True
        holds_pods = wait.held is not None and wait.held.size > 0
        return not holds_pods and not any(one.arrivals for one in wait.histories.by_queue.values())

    def _skip_idle_time(self) -> None:
        now = self._clock.now
        # Floats lose a digit at each power of two. A skip stops short of the next, so that times
        # are rounded as they would be without it.
        until = min(self._clock.quiet_until(), 2 ** math.ceil(math.log2(now)))
        until = self._next_window_edge(until) - _SETTLING_SECONDS
        # A multiple of every period, so that passes and heartbeats keep their rhythm.
        seconds = (until - now) // RESTING_SECONDS * RESTING_SECONDS
        if seconds > 0:
            self._clock.postpone_periodic(seconds)
            self._due_at += seconds

    def _next_window_edge(self, latest: float) -> float:
        if not self._deployment.pool.spec.scaling.windows:
            return latest
        now = self._clock.now
        minimum, minute = self._window_minimum(now), now + 60 - (self._epoch + now) % 60
        # The middle of a minute is safe from rounding.
        while minute < latest and self._window_minimum(minute + 30) == minimum:
            minute += 60
        return min(minute, latest)
