"""Runs a pool's passes through `plan` and `follow_up`, with pods and workers that a test sets."""

from dataclasses import replace
from datetime import UTC, datetime

from qwp.protocol import PROTOCOL_VERSION, QueueView, Snapshot, WorkerView
from qwp_operator.policy import rollout
from qwp_operator.policy.follow_up import Applied, follow_up
from qwp_operator.policy.memory import Memory
from qwp_operator.policy.observed import DeploymentView, FollowedView, Observed
from qwp_operator.policy.plan import plan
from qwp_operator.policy.problems import Problem
from qwp_operator.policy.replica_sets import read_replica_set
from qwp_operator.spec import Status
from tests.operator.pools import pool, workload

UNREACHABLE = Problem("RedisUnreachable", "Redis is unavailable.")
PROVEN = Status(revision="new", ready_revision="new")


def worker(pod, held=0, **fields):
    defaults = {"name": f"{pod}-worker", "live": True, "slots": 1, "protocol": PROTOCOL_VERSION}
    return WorkerView(pod=pod, held=held, **defaults | {"follows": True} | fields)


class Passes:
    """Each ready pod has a worker. It holds a job for each time that `busy` names the pod."""

    def __init__(self, *pods, status=PROVEN, **spec):
        self.pool, self.status, self.workload = pool(**spec), status, workload(*pods)
        self.memory, self.now, self.events = Memory(), 0, []
        self.busy, self.workers, self.status_is_writable = "", None, True
        self.strategy, self.new_replica_set = rollout.SURGE, {}
        self.replica_sets_refused, self.declared, self.followed = False, None, FollowedView()

    def set_pods(self, *pods, **changes):
        self.workload = replace(self.workload, pods=pods, **changes)

    def change_leader(self):
        self.memory = Memory()

    def run(self, seconds=1, *, snapshot=None, readable=True, answer=None, **queue):
        """A pass a second. `answer` replaces Redis's answer to the plan. Returns the size."""
        for _ in range(seconds):
            self.now += 1
            seen = (snapshot or self._snapshot(queue)) if readable else None
            self.strategy = rollout.strategy(self._observe(seen))
            self.observed = observed = self._observe(seen)
            self.plan = plan(observed, self.memory, self.now)
            self.follow_up = follow_up(observed, self.plan, answer or self._answer(), self.now)
            self._apply()
        return self.workload.replicas

    @property
    def marked(self):
        return None if self.plan.markers is None else "".join(p.name for p in self.plan.markers)

    @property
    def event_reasons(self):
        return [event.reason for event in self.events]

    def condition(self, kind):
        return self.status.condition(kind).status, self.status.condition(kind).reason

    def _observe(self, snapshot):
        body = {"spec": {"strategy": self.strategy}}
        deployment = DeploymentView(body, self.workload, self.new_replica_set)
        return Observed(
            self.pool,
            self.status,
            datetime.fromtimestamp(self.now, UTC).isoformat(),
            replace(deployment, replica_sets_refused=self.replica_sets_refused),
            snapshot,
            None if snapshot else UNREACHABLE,
            declared=self.declared,
            followed=self.followed,
        )

    def _snapshot(self, queue):
        ready = [pod.uid for pod in self.workload.pods if pod.ready]
        workers = {uid: worker(uid, held=self.busy.count(uid)) for uid in ready}
        queues = {"emails": QueueView(**queue)}
        return Snapshot(self.now, queues, workers if self.workers is None else self.workers)

    def _answer(self):
        markers = self.plan.markers
        held = None if markers is None else {pod.uid: self.busy.count(pod.uid) for pod in markers}
        return Applied(held, list(self.plan.leases_to_end))

    def _apply(self):
        step = self.follow_up
        self.set_pods(
            *map(self._patched_pod, self.workload.pods),
            replica_sets=tuple(map(self._patched_replica_set, self.workload.replica_sets)),
        )
        if resize := self.plan.grow or step.shrink:
            self.workload = replace(self.workload, replicas=resize.replicas)
            self.events.append(resize.event)
        self.memory = step.memory
        self.events += [*step.events, *filter(None, [step.replica_sets_event])]
        if step.publication.write and not self.status_is_writable:
            return
        if step.publication.write:
            self.status = step.publication.status
        self.memory = step.memory_once_published
        self.events += step.publication.events

    def _patched_pod(self, pod):
        merged = pod.annotations | self.follow_up.annotations.get(pod.name, {})
        return replace(
            pod,
            lowest_cost=self.follow_up.deletion_costs.get(pod.name, pod.lowest_cost),
            annotations={key: value for key, value in merged.items() if value is not None},
        )

    def _patched_replica_set(self, before):
        change = next((c for c in self.follow_up.replica_sets if c.name == before.name), None)
        if change is None:
            return before
        meta = {"name": before.name, "labels": {}, "annotations": change.annotations}
        written = read_replica_set({"metadata": meta, "spec": {"replicas": change.replicas}})
        return replace(
            before,
            replicas=before.replicas if change.replicas is None else change.replicas,
            room_made=written.room_made or before.room_made,
            retried_at=written.retried_at or before.retried_at,
        )
